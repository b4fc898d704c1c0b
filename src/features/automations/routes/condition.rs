//! One test of a route's `when`.

use std::{cmp::Ordering, fmt};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::{
    features::automations::regexp::Regexp,
    sys::{redact, text},
};

pub const OPERATORS: [&str; 10] = ["eq", "ne", "in", "gt", "gte", "lt", "lte", "exists", "contains", "regex"];

#[derive(Clone, Debug)]
pub struct Condition {
    path: String,
    test: Test,
    /// As the config has it, such as `gt 30`.
    written: String,
}

#[derive(Clone, Debug)]
enum Test {
    Equal(Value),
    NotEqual(Value),
    In(Vec<Value>),
    Compare(fn(Ordering) -> bool, Value),
    Exists(bool),
    Contains(Value),
    Regex(Regexp),
}

/// `path` has dots between its steps. In a list, a step is a number from 0.
pub fn at_path<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

impl Condition {
    pub fn new(path: &str, operator: &str, operand: Value) -> Result<Self> {
        let root = path.split('.').next().unwrap_or_default();
        ensure!(
            ["payload", "state", "topic"].contains(&root),
            "a path starts with payload, state or topic, such as \"payload.{path}\""
        );
        Ok(Self { path: path.into(), written: format!("{operator} {operand}"), test: Test::new(operator, operand)? })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether it looks at this key of the shared state.
    pub fn tests_state(&self, is_key: impl Fn(&str) -> bool) -> bool {
        let mut steps = self.path.split('.');
        steps.next() == Some("state") && steps.next().is_none_or(is_key)
    }

    /// `None` if it holds; else what failed, and what was there instead.
    pub fn failure(&self, context: &Value) -> Result<Option<String>> {
        let found = at_path(context, &self.path);
        let found = found.filter(|found| !found.is_null());
        if self.test.holds(found)? {
            return Ok(None);
        }
        let found = found.map_or("missing".into(), |found| text::clip(&redact::text(&found.to_string()), 60));
        Ok(Some(format!("{} is {found}, which fails {}", self.path, self.written)))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (operator, operand) = self.written.split_once(' ').unwrap_or_default();
        let words = match operator {
            "eq" => "is",
            "ne" => "is not",
            "in" => "is one of",
            "gt" => "is over",
            "gte" => "is at least",
            "lt" => "is under",
            "lte" => "is at most",
            "regex" => "fits",
            other => other,
        };
        write!(f, "{} {words} {operand}", self.path)
    }
}

impl Test {
    fn new(operator: &str, operand: Value) -> Result<Self> {
        let is_ordered = operand.is_number() || operand.is_string();
        Ok(match (operator, operand) {
            ("eq", value) => Self::Equal(value),
            ("ne", value) => Self::NotEqual(value),
            ("in", Value::Array(choices)) => Self::In(choices),
            ("gt", value) if is_ordered => Self::Compare(Ordering::is_gt, value),
            ("gte", value) if is_ordered => Self::Compare(Ordering::is_ge, value),
            ("lt", value) if is_ordered => Self::Compare(Ordering::is_lt, value),
            ("lte", value) if is_ordered => Self::Compare(Ordering::is_le, value),
            ("exists", Value::Bool(wanted)) => Self::Exists(wanted),
            ("contains", value) => Self::Contains(value),
            ("regex", Value::String(pattern)) => Self::Regex(Regexp::new(&pattern)?),
            (_, operand) if OPERATORS.contains(&operator) => bail!("{operator} cannot take {operand}"),
            _ => bail!("{operator:?} is not a test; the tests are {}", OPERATORS.join(", ")),
        })
    }

    fn holds(&self, found: Option<&Value>) -> Result<bool> {
        let Some(found) = found else { return Ok(matches!(self, Self::NotEqual(_) | Self::Exists(false))) };
        Ok(match (self, found) {
            (Self::Equal(wanted), _) => equal(found, wanted),
            (Self::NotEqual(unwanted), _) => !equal(found, unwanted),
            (Self::In(choices), _) => choices.iter().any(|choice| equal(found, choice)),
            (Self::Compare(accepts, limit), _) => order(found, limit).is_some_and(accepts),
            (Self::Exists(wanted), _) => *wanted,
            (Self::Contains(wanted), Value::Array(items)) => items.iter().any(|item| equal(item, wanted)),
            (Self::Contains(wanted), _) => plain(found).contains(&plain(wanted)),
            (Self::Regex(regex), _) => regex.is_match(&plain(found))?,
        })
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Forms and many sensors send numbers and booleans as text, so `"21"` is 21 and `"true"` is true.
fn equal(found: &Value, wanted: &Value) -> bool {
    found == wanted
        || order(found, wanted) == Some(Ordering::Equal)
        || (wanted.is_boolean() && plain(found).eq_ignore_ascii_case(&plain(wanted)))
}

fn order(found: &Value, wanted: &Value) -> Option<Ordering> {
    match wanted {
        Value::Number(wanted) => match plain(found).trim().parse::<i128>().ok().zip(wanted.as_i128()) {
            Some((found, wanted)) => Some(found.cmp(&wanted)),
            None => plain(found).trim().parse::<f64>().ok()?.partial_cmp(&wanted.as_f64()?),
        },
        Value::String(wanted) => Some(plain(found).cmp(wanted)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_test_holds_and_fails_where_it_should() {
        let context =
            json!({ "payload": { "n": 21, "form": "21.0", "on": "True", "tags": ["a", "b"], "who": "Kim Lee" } });
        let cases = [
            ("form", "eq", json!(21), json!(22)),
            ("on", "eq", json!(true), json!(false)),
            ("tags.1", "eq", json!("b"), json!("a")),
            ("n", "ne", json!(1), json!(21.0)),
            ("n", "in", json!([1, 21]), json!([])),
            ("n", "gt", json!(3), json!(21)),
            ("n", "gte", json!(21), json!(21.5)),
            ("form", "lt", json!(100), json!(21)),
            ("n", "lte", json!(21), json!(20)),
            ("no.such", "exists", json!(false), json!(true)),
            ("tags", "contains", json!("a"), json!("\"")),
            ("who", "contains", json!("Lee"), json!("lee")),
            ("who", "regex", json!("(?i)^kim"), json!("^Lee")),
        ];
        for (path, operator, holding, failing) in cases {
            let failure = |operand| {
                Condition::new(&format!("payload.{path}"), operator, operand).unwrap().failure(&context).unwrap()
            };
            assert_eq!((failure(holding), failure(failing).is_some()), (None, true), "{path} {operator}");
        }
    }
}
