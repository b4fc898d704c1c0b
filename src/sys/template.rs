//! `{{ payload.a.b }}` templates from the config. What they insert is never expanded again.

use std::{
    collections::BTreeSet,
    io,
    path::{Component, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Result, anyhow, bail, ensure};
use chrono_tz::Tz;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, value::Serde};
use serde_json::{Value, json};

use super::{text, timing::Time};

/// The most characters that the insertions of one template may have together.
pub const MAX_INSERT_CHARS: usize = 20_000;
/// MiniJinja's measure of work: one for each step, and for each 64 bytes that it makes.
const FUEL: u64 = 1_000_000;
/// In one tag. MiniJinja compiles a chain of them by recursion.
const MAX_OPERATORS: usize = 200;
pub const VARIABLES: [&str; 6] = ["payload", "topic", "state", "result", "date", "time"];

#[derive(Clone, Debug, PartialEq)]
pub struct Template(String);

/// What every template can use: `date` and `time`.
pub fn clock(now: Time, zone: Tz) -> Value {
    let local = now.with_timezone(&zone);
    json!({ "date": local.format("%Y-%m-%d").to_string(), "time": local.format("%H:%M").to_string() })
}

impl Template {
    pub fn parse(source: &str) -> Result<Self> {
        check_length(source)?;
        let environment = environment();
        let template =
            environment.template_from_str(source).map_err(|error| anyhow!("the template is broken: {error}"))?;
        let is_known = |name: &str| VARIABLES.contains(&name) || environment.globals().any(|(known, _)| known == name);
        // MiniJinja also lists what an `if` sets, so a template with statements is taken on trust.
        let unknown = template.undeclared_variables(false).into_iter().find(|name| !is_known(name));
        if let Some(name) = unknown
            && !source.contains("{%")
        {
            bail!("a template has no {name}; it can use {}", VARIABLES.join(", "));
        }
        Ok(Self(source.into()))
    }

    /// For a template from a chat. These make a value of any size in one step, which fuel does not bound.
    pub fn check_bounded(source: &str) -> Result<()> {
        check_length(source)?;
        let costly = regex::Regex::new(r"\*|(\||filter)[[:space:]\p{Z}\u{85}]*(batch|format|indent|map|slice)")?;
        // The sign is harmless in text and in quotes, and an error anywhere else.
        let blunted = costly.replace_all(source, "¤");
        let is_bounded = blunted == source || environment().template_from_str(&blunted).is_ok();
        ensure!(
            is_bounded,
            "the template is broken, or uses what only the config file can: *, batch, format, indent, map or slice"
        );
        Ok(())
    }

    /// A template for a path that stays inside the notes.
    pub fn parse_path(source: &str) -> Result<Self> {
        inside(source)?;
        Self::parse(source)
    }

    /// As it was written.
    pub fn source(&self) -> &str {
        &self.0
    }

    /// What it reads, such as `payload.name`.
    pub fn paths(&self) -> BTreeSet<String> {
        let paths = environment().template_from_str(&self.0).map(|template| template.undeclared_variables(true));
        paths.into_iter().flatten().collect()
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
            if room_before == 0 {
                return String::new();
            }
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
            Some(expression) => Ok(bounded_json(&expression.eval(Serde(context)).map_err(failure)?)?),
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
            let inserted = match bounded_json(value)
                .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?
            {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            };
            Ok(out.write_str(&shape(&inserted))?)
        });
        let text = environment.render_str(&self.0, Serde(context)).map_err(failure)?;
        // What a loop repeats counts as inserted.
        Ok(text::clip(&text, MAX_INSERT_CHARS + self.0.chars().count()))
    }
}

fn failure(error: Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::OutOfFuel => anyhow!("the template takes over {FUEL} steps; loop over less, or use a script"),
        _ => anyhow!("the template failed: {error}"),
    }
}

/// A list such as `[1] * 100000000` costs no fuel until it is written out.
fn bounded_json(value: &minijinja::Value) -> Result<Value> {
    struct Room(usize);
    impl io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or_else(|| io::Error::other("a value is over 2 MB"))?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    if let Some(text) = value.as_str() {
        return Ok(text.into());
    }
    serde_json::to_writer(Room(2_000_000), value)?;
    Ok(serde_json::to_value(value)?)
}

/// Counts from every place where a tag could begin, so that no quote in a comment can hide one.
fn has_long_chain(source: &str) -> bool {
    let rests = source.match_indices('{').filter_map(|(at, _)| source.get(at + 1..)?.strip_prefix(['{', '%']));
    rests.map(code_of_tag).any(|code| {
        let is_operator = |word: &&str| ["and", "or", "if", "is"].contains(&word.trim_start_matches(char::is_numeric));
        let words = code.split(|c: char| !c.is_alphanumeric()).filter(is_operator);
        words.count() + code.matches(['+', '-', '*', '/', '%', '~', '|', '.', '[', '(']).count() > MAX_OPERATORS
    })
}

/// Up to the tag's end, without its strings.
fn code_of_tag(rest: &str) -> String {
    let (mut code, mut quote, mut depth) = (String::new(), None, 0);
    let mut chars = rest.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => drop(chars.next()),
            (Some(open), _) => quote = (c != open).then_some(open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => break,
            (None, '}') => depth -= 1,
            (None, _) => {}
        }
        code.push(if quote.is_some() { ' ' } else { c });
        // MiniJinja refuses far less than this.
        if depth > MAX_OPERATORS {
            break;
        }
    }
    code
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_fuel(Some(FUEL));
    environment
}

/// A relative path with no `..` in it.
pub fn inside(path: &str) -> Result<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let stays = parts.clone().all(|part| matches!(part, Component::Normal(_))) && !path.starts_with('~');
    ensure!(stays && parts.clone().count() > 0, "{path:?} must be a path inside the notes, such as \"inbox.md\"");
    Ok(parts.collect())
}

/// The parser recurses once for each operator.
fn check_length(source: &str) -> Result<()> {
    ensure!(!has_long_chain(source), "a tag of the template has over {MAX_OPERATORS} operators; split it up");
    Ok(())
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

    #[test]
    fn no_quote_or_brace_hides_a_long_chain_of_operators() {
        let starts = [r#"{{ "'""#, r#"{{ "}}""#, r#"{{ "\"""#, "{{ {'a':{'b':1}}", r#"{# {{ " #}{{ 1"#];
        for (start, link) in starts.into_iter().flat_map(|start| [(start, "~1"), (start, "or''")]) {
            let chain = |length| Template::parse(&format!("{start} {} }}}}", link.repeat(length)));
            assert!(chain(5).is_ok(), "{start} {link}");
            assert!(chain(5000).unwrap_err().to_string().contains("operators"), "{start} {link}");
        }
    }
}
