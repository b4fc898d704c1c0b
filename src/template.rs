//! `{{ payload.a.b }}` templates from the config. What they insert is never expanded again.

use std::{
    path::{Component, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Result, anyhow, bail, ensure};
use chrono_tz::Tz;
use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::{Value, json};

use crate::{text, timing::Time};

/// The most characters that the insertions of one template may have together.
pub const MAX_INSERT_CHARS: usize = 20_000;
const VARIABLES: [&str; 6] = ["payload", "topic", "state", "result", "date", "time"];

#[derive(Clone, Debug, PartialEq)]
pub struct Template(String);

/// What every template can use: `date` and `time`.
pub fn clock(now: Time, zone: Tz) -> Value {
    let local = now.with_timezone(&zone);
    json!({ "date": local.format("%Y-%m-%d").to_string(), "time": local.format("%H:%M").to_string() })
}

impl Template {
    pub fn parse(source: &str) -> Result<Self> {
        let environment = environment();
        let template =
            environment.template_from_str(source).map_err(|error| anyhow!("the template is broken: {error}"))?;
        let is_known = |name: &str| VARIABLES.contains(&name) || environment.globals().any(|(known, _)| known == name);
        // MiniJinja also lists what an `if` sets, so a template with statements is taken on trust.
        let unknown = template.undeclared_variables(false).into_iter().find(|name| !is_known(name));
        if let Some(name) = unknown.filter(|_| !source.contains("{%")) {
            bail!("a template has no {name}; it can use {}", VARIABLES.join(", "));
        }
        Ok(Self(source.into()))
    }

    /// A template for a path that stays inside the notes.
    pub fn parse_path(source: &str) -> Result<Self> {
        inside(source)?;
        Self::parse(source)
    }

    pub fn render(&self, context: &Value) -> Result<String> {
        self.render_within(context).map(|(text, _)| text)
    }

    /// Also returns how many characters the insertions have left.
    pub fn render_within(&self, context: &Value) -> Result<(String, usize)> {
        let room = Arc::new(AtomicUsize::new(MAX_INSERT_CHARS));
        let left = room.clone();
        let text = self.render_with(context, move |inserted| {
            let room_before = left.load(Relaxed);
            left.store(room_before.saturating_sub(inserted.chars().count()), Relaxed);
            text::clip(inserted, room_before)
        })?;
        Ok((text, room.load(Relaxed)))
    }

    /// An insertion can neither add a directory nor leave one.
    pub fn render_path(&self, context: &Value) -> Result<PathBuf> {
        inside(&self.render_with(context, text::file_name)?)
    }

    /// A template that is one expression and nothing else keeps that expression's type.
    pub fn render_value(&self, context: &Value) -> Result<Value> {
        let inner = self.0.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let environment = environment();
        match inner.and_then(|inner| environment.compile_expression(inner).ok()) {
            Some(expression) => Ok(serde_json::to_value(expression.eval(Serde(context))?)?),
            None => self.render(context).map(Value::String),
        }
    }

    /// Passes every insertion through `shape`.
    pub fn render_with(
        &self,
        context: &Value,
        shape: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Result<String> {
        let mut environment = environment();
        environment.set_formatter(move |out, _, value| {
            let inserted = match serde_json::to_value(value).unwrap_or_default() {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            };
            Ok(out.write_str(&shape(&inserted))?)
        });
        environment.render_str(&self.0, Serde(context)).map_err(|error| anyhow!("the template failed: {error}"))
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment
}

/// A relative path with no `..` in it.
pub fn inside(path: &str) -> Result<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let stays = parts.clone().all(|part| matches!(part, Component::Normal(_))) && !path.starts_with('~');
    ensure!(stays && parts.clone().count() > 0, "{path:?} must be a path inside the notes, such as \"inbox.md\"");
    Ok(parts.collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(source: &str) -> Template {
        Template::parse(source).unwrap()
    }

    #[test]
    fn insertions_are_not_expanded_again() {
        let context = json!({ "topic": "{{ result }} <&>", "result": true, "state": { "m": 3 } });
        let rendered = parse("{{ topic }} {{ result }} {{ state }}{{ payload.no.such }}").render(&context).unwrap();
        assert_eq!(rendered, r#"{{ result }} <&> true {"m":3}"#);
        assert_eq!(parse("{{ state.m }}").render_value(&context).unwrap(), json!(3));
        assert_eq!(parse("{{ result }}/{{ result }}").render_value(&context).unwrap(), json!("true/true"));
    }

    #[test]
    fn a_misspelt_variable_is_refused() {
        assert!(Template::parse("{{ paylod.who }}").unwrap_err().to_string().contains("has no paylod"));
        parse("{% if payload.open %}{% set word = 'open' %}{% endif %}{{ word }}");
        parse("{{ range(payload.n) | join }}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_insertion_leads_a_path_out_of_its_folder(name in "[./\\\\~a\u{0}\n ]{0,8}") {
            let template = Template::parse_path("scans/{{ payload }}").unwrap();
            let path = template.render_path(&json!({ "payload": name })).unwrap();
            prop_assert_eq!(path.parent(), Some(Path::new("scans")));
        }
    }
}
