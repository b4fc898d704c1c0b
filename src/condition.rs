//! One test of a route's `when`.

use std::cmp::Ordering;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;
use serde_json::Value;

use crate::text;

pub const OPERATORS: [&str; 10] = ["eq", "ne", "in", "gt", "gte", "lt", "lte", "exists", "contains", "regex"];

#[derive(Clone, Debug)]
pub struct Condition {
    path: String,
    operator: String,
    operand: Value,
    regex: Option<Regex>,
}

impl Condition {
    pub fn new(path: &str, operator: &str, operand: Value) -> Result<Self> {
        let root = path.split('.').next().unwrap_or_default();
        ensure!(
            ["payload", "state", "topic"].contains(&root),
            "a path starts with payload, state or topic, such as \"payload.{path}\""
        );
        let regex = match (operator, &operand) {
            ("regex", Value::String(pattern)) => Some(Regex::new(pattern)?),
            ("in", Value::Array(_)) | ("exists", Value::Bool(_)) | ("eq" | "ne" | "contains", _) => None,
            ("gt" | "gte" | "lt" | "lte", Value::Number(_) | Value::String(_)) => None,
            _ if OPERATORS.contains(&operator) => bail!("{operator} cannot take {operand}"),
            _ => bail!("{operator:?} is not a test; the tests are {}", OPERATORS.join(", ")),
        };
        Ok(Self { path: path.into(), operator: operator.into(), operand, regex })
    }

    /// `None` if it holds; else what failed, and what was there instead.
    pub fn failure(&self, context: &Value) -> Option<String> {
        let found = self.path.split('.').try_fold(context, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        });
        let found = found.filter(|found| !found.is_null());
        (!self.holds(found)).then(|| {
            let found =
                found.map_or("missing".into(), |found| text::clip(&crate::redact::text(&found.to_string()), 60));
            format!("{} is {found}, which fails {} {}", self.path, self.operator, self.operand)
        })
    }

    fn holds(&self, found: Option<&Value>) -> bool {
        let (operand, operator) = (&self.operand, self.operator.as_str());
        let Some(found) = found else { return operator == "ne" || (operator == "exists" && operand == false) };
        match operator {
            "exists" => operand == true,
            "eq" => equal(found, operand),
            "ne" => !equal(found, operand),
            "in" => operand.as_array().is_some_and(|choices| choices.iter().any(|choice| equal(found, choice))),
            "contains" => match found {
                Value::Array(items) => items.iter().any(|item| equal(item, operand)),
                _ => plain(found).contains(&plain(operand)),
            },
            "regex" => self.regex.as_ref().is_some_and(|regex| regex.is_match(&plain(found))),
            _ => order(found, operand).is_some_and(|order| match order {
                Ordering::Less => operator.starts_with("lt"),
                Ordering::Equal => operator.ends_with('e'),
                Ordering::Greater => operator.starts_with("gt"),
            }),
        }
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
            let failure =
                |operand| Condition::new(&format!("payload.{path}"), operator, operand).unwrap().failure(&context);
            assert_eq!((failure(holding), failure(failing).is_some()), (None, true), "{path} {operator}");
        }
    }
}
