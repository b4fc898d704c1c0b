//! A route's regular expression, with a bound on the work that any text can make of it.

use anyhow::{Result, anyhow};
use regex_automata::{
    Input,
    hybrid::dfa::{Config, DFA},
    nfa::thompson,
};

use crate::sys::text;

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
            .build(&with_ascii_classes(pattern));
        let refusal = |error| anyhow!("the regex is broken or too large: {}", anyhow::Error::new(error).root_cause());
        Ok(Self(Box::new(built.map_err(refusal)?)))
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        let found = self.0.try_search_fwd(&mut self.0.create_cache(), &Input::new(text).earliest(true));
        let too_costly = |_| anyhow!("the regex is too costly on this text; make its repetitions {{N}} smaller");
        Ok(found.map_err(too_costly)?.is_some())
    }
}

/// The first match, or its first group. Here `\w` knows the letters of every script, so that no word is cut short.
pub fn first_match(pattern: &str, text: &str) -> Result<Option<String>> {
    let pieces = pattern.split(r"\\").map(|piece| piece.replace(r"\w", r"[\p{L}\p{M}\p{N}_]"));
    let pattern = &Vec::from_iter(pieces).join(r"\\");
    // This search gives up on a pattern that is too costly, which the other would not.
    if !Regexp::new(pattern)?.is_match(text)? {
        return Ok(None);
    }
    let found = regex::bytes::Regex::new(&with_ascii_classes(pattern))?.captures(text.as_bytes());
    Ok(found.and_then(|found| found.get(1).or(found.get(0))).map(|part| text::decode(part.as_bytes())))
}

/// `\d`, `\s`, `\w` and `\b` know only ASCII here. This kind of search cannot find another word boundary.
fn with_ascii_classes(pattern: &str) -> String {
    let mut chars = pattern.chars().peekable();
    let mut result = String::new();
    while let Some(next) = chars.next() {
        let Some(escaped) = chars.next_if(|_| next == '\\') else {
            result.push(next);
            continue;
        };
        let not = if escaped.is_ascii_uppercase() { "^" } else { "" };
        result += &match escaped.to_ascii_lowercase() {
            'd' => format!("[[:{not}digit:]]"),
            's' => format!("[[:{not}space:]]"),
            'w' => format!("[[:{not}word:]]"),
            'b' if chars.next_if_eq(&'{').is_some() => {
                format!(r"(?-u:\b{{{}}})", chars.by_ref().take_while(|c| *c != '}').collect::<String>())
            }
            'b' | '<' | '>' => format!(r"(?-u:\{escaped})"),
            _ => format!(r"\{escaped}"),
        };
    }
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        /// The first release matched with regex-lite.
        #[test]
        fn it_matches_what_regex_lite_matches(
            pattern in r"(\\[dDsSwWb<>.\\]|\\b\{end\}|\[\^?\\[wD]é\]|[aé1 .^$|]|a[*+?]|\.\{1,2\}){1,4}",
            text in r"[aé1٣ .\\\n]{0,6}",
        ) {
            let expected = regex_lite::Regex::new(&pattern).unwrap().is_match(&text);
            prop_assert_eq!(Regexp::new(&pattern).unwrap().is_match(&text).unwrap(), expected);
        }
    }
}
