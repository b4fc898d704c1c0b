//! A route's regular expression, with a bound on the work that any text can make of it.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use regex_automata::{
    Input,
    hybrid::dfa::{Config, DFA},
    nfa::thompson,
};

use crate::sys::{pattern, text};

/// The search builds its states as it goes, and gives up when they fill this. So this also bounds its time.
const MAX_STATE_BYTES: usize = 8_000_000;
const MAX_COMPILED_BYTES: usize = 10_000_000;

#[derive(Clone, Debug)]
pub struct Regexp(Box<DFA>);

impl Regexp {
    pub fn new(pattern: &str) -> Result<Self> {
        let limits = Config::new().cache_capacity(MAX_STATE_BYTES).minimum_cache_clear_count(Some(0));
        let built = DFA::builder()
            .configure(limits)
            // With `(?-u)`, a pattern may match a part of a character.
            .syntax(regex_automata::util::syntax::Config::new().utf8(false))
            .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_COMPILED_BYTES)))
            .build(&with_ascii_boundaries(pattern));
        let refusal = |error| anyhow!("the regex is broken or too large: {}", anyhow::Error::new(error).root_cause());
        Ok(Self(Box::new(built.map_err(refusal)?)))
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        let found = self.0.try_search_fwd(&mut self.0.create_cache(), &Input::new(text).earliest(true));
        let too_costly = |_| anyhow!("the regex is too costly on this text; make its repetitions {{N}} smaller");
        Ok(found.map_err(too_costly)?.is_some())
    }
}

/// The first match, or its first group.
pub fn first_match(pattern: &str, text: &str) -> Result<Option<String>> {
    // This search gives up on a pattern that is too costly, which the other would not.
    if !Regexp::new(pattern)?.is_match(text)? {
        return Ok(None);
    }
    let found = regex::bytes::Regex::new(&with_ascii_boundaries(pattern))?.captures(text.as_bytes());
    Ok(found.and_then(|found| found.get(1).or(found.get(0))).map(|part| text::decode(part.as_bytes())))
}

/// A search with bounded work can find only the boundaries of ASCII words.
fn with_ascii_boundaries(pattern: &str) -> String {
    static ESCAPE: LazyLock<regex::Regex> = LazyLock::new(|| pattern::regex(r"\\\\|(\\b\{[a-z-]+\}|\\[bB<>])"));
    let mark = |found: &regex::Captures| match found.get(1) {
        Some(boundary) => format!("(?-u:{})", boundary.as_str()),
        None => r"\\".into(),
    };
    ESCAPE.replace_all(pattern, mark).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_know_every_script_and_a_boundary_works_beside_any_text() {
        let cases = [
            (r"^\w+$", "Müller", true),
            (r"^\d\s€$", "5\u{a0}€", true),
            (r"^(?-u:\w)+$", "Müller", false),
            (r"\bdoor\b", "Tür: door open", true),
            (r"\bdoor\b", "Tür: doors", false),
            (r"a\\b", r"a\b", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(Regexp::new(pattern).unwrap().is_match(text).unwrap(), expected, "{pattern} on {text}");
        }
    }
}
