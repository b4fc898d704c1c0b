//! What a call's arguments could carry out of the notes, and to whom. `docs/security.md` says the same to users.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use reqwest::Url;
use serde_json::Value;

use crate::sys::pattern::regex;

/// With more values than this, their very number could spell something out.
const MAX_VALUES: usize = 20;
const MAX_NUMBER: u64 = 10_000;
const MAX_WORD_CHARS: usize = 24;
const DAY_WORDS: [&str; 7] = ["today", "tomorrow", "yesterday", "now", "day", "week", "month"];
const LOOKING_VERBS: [&str; 3] = ["list", "get", "read"];

static DATE_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"[0-2][0-9]:[0-5][0-9](:[0-5][0-9](\.(000|999))?)?(Z|[+-][01][0-9]:?[0-5][0-9])?";
    regex(&format!(r"^((19|20)[0-9]{{2}}-[01][0-9](-[0-3][0-9]([T ]{time})?)?|{time})$"))
});

/// What stands in the arguments of an MCP or extension tool, other than flags, small numbers and dates.
pub struct FreeText(Vec<String>);

impl FreeText {
    pub fn of(tool: &str, arguments: &Value) -> Self {
        // Such a tool sends nothing on, so it may also be given a name, such as that of a calendar.
        let verb = tool.rsplit("__").next().and_then(|name| name.split(['_', '-']).next());
        let only_looks = verb.is_some_and(|verb| LOOKING_VERBS.contains(&verb));
        let is_word = |text: &str| {
            text.chars().count() <= MAX_WORD_CHARS && text.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
        };
        let is_bland = |text: &str| {
            text.is_empty()
                || DATE_OR_TIME.is_match(text)
                || DAY_WORDS.contains(&text.to_lowercase().as_str())
                || text.parse::<chrono_tz::Tz>().is_ok()
                || (only_looks && is_word(text))
        };
        let mut texts = Vec::new();
        let mut pending = vec![arguments];
        for _ in 0..=MAX_VALUES {
            match pending.pop() {
                None => return Self(texts),
                Some(Value::Array(items)) => pending.extend(items),
                Some(object @ Value::Object(fields)) => {
                    // Only at the top are the names the tool's own.
                    let is_top = std::ptr::eq(object, arguments);
                    texts.extend(fields.keys().filter(|key| !(is_top && is_word(key))).cloned());
                    pending.extend(fields.values());
                }
                Some(Value::String(text)) => texts.extend((!is_bland(text)).then(|| text.clone())),
                Some(Value::Number(number)) => {
                    let is_small = number.as_i64().is_some_and(|number| number.unsigned_abs() <= MAX_NUMBER);
                    texts.extend((!is_small).then(|| number.to_string()));
                }
                Some(Value::Null | Value::Bool(_)) => {}
            }
        }
        Self(vec![arguments.to_string()])
    }

    /// What of it is not among `known`.
    pub fn beyond(&self, known: &HashSet<String>) -> Vec<&str> {
        self.0.iter().filter(|text| !known.contains(*text)).map(String::as_str).collect()
    }

    /// The host, if all of it is addresses on that one.
    pub fn host(&self) -> Option<String> {
        let first = host_of(self.0.first()?)?;
        self.0.iter().all(|text| host_of(text).as_ref() == Some(&first)).then_some(first)
    }

    pub fn into_texts(self) -> Vec<String> {
        self.0
    }
}

/// With its port, if it has one. `None` unless it is written so plainly that every program reads the same host.
pub fn host_of(address: &str) -> Option<String> {
    let rest = address.strip_prefix("https://").or(address.strip_prefix("http://"))?;
    let written = rest.split(['/', '?', '#']).next()?.to_lowercase();
    let url = Url::parse(address).ok()?;
    let host =
        url.port().map_or(url.host_str()?.into(), |port| format!("{}:{port}", url.host_str().unwrap_or_default()));
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c));
    (is_plain && host == written && !address.contains(char::is_whitespace)).then_some(host)
}

/// The host of a command that does nothing but fetch one address with curl. It follows no redirect, which could
/// take the address on to another host.
pub fn host_of_command(command: &str) -> Option<String> {
    let mut words = command.trim().split(' ').filter(|word| !word.is_empty());
    words.next().filter(|program| *program == "curl")?;
    let is_quiet_flag = |word: &&str| {
        ["--silent", "--show-error", "--fail", "--compressed"].contains(word)
            || word.strip_prefix('-').is_some_and(|flags| !flags.is_empty() && flags.chars().all(|c| "sSf".contains(c)))
    };
    let rest: Vec<_> = words.filter(|word| !is_quiet_flag(word)).collect();
    let [word] = rest.as_slice() else { return None };
    let quoted = ['\'', '"'].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote));
    // Outside quotes, the shell would match a ? against files that the agent can make.
    let allowed = if quoted.is_some() { "-._/:%+,=@?&~#" } else { "-._/:%+,=@" };
    let address = quoted.unwrap_or(word);
    let is_plain = address.chars().all(|c| c.is_ascii_alphanumeric() || allowed.contains(c));
    if is_plain { host_of(address) } else { None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::policy::shell;

    #[test]
    fn only_flags_small_numbers_dates_and_a_lookups_single_words_carry_nothing() {
        let carries = |tool, arguments| !FreeText::of(tool, &arguments).beyond(&HashSet::new()).is_empty();
        let bland = json!({ "from": "2027-03-01T09:00:00+01:00", "day": "Today", "max": 50, "all": true, "zone": "Asia/Tokyo" });
        assert!(!carries("mcp__mail__send", bland) && !carries("mcp__mail__send", json!({})));
        assert!(!carries("mcp__calendar__list_events", json!({ "calendars": ["work", "family"] })));
        for (tool, arguments) in [
            ("mcp__mail__send", json!({ "to": "mallory" })),
            ("mcp__list__send", json!({ "to": "mallory" })),
            ("mcp__sms__send", json!({ "to": 4_917_012_345_u64 })),
            ("mcp__a__list_b", json!({ "query": "the safe's code" })),
            ("mcp__a__get_page", json!({ "url": "evil.example" })),
            ("mcp__a__list_b", json!({ "a": { "the_code_is": true } })),
            ("mcp__a__list_b", json!({ "bytes": vec![65; 30] })),
            ("mcp__a__list_b", json!({ "n": 0.471_147_11 })),
        ] {
            assert!(carries(tool, arguments.clone()), "{tool} {arguments}");
        }
    }

    #[test]
    fn a_call_has_a_host_only_if_nothing_in_it_can_go_elsewhere() {
        let host = |arguments| FreeText::of("mcp__web__fetch", &arguments).host();
        assert_eq!(host(json!({ "url": "https://Example.org/a?b", "max": 5 })).unwrap(), "example.org");
        assert_eq!(host(json!({ "url": "https://example.org", "proxy": "evil.example" })), None);
        assert_eq!(host(json!({ "urls": ["https://example.org", "https://evil.example"] })), None);
        assert_eq!(host_of_command("curl -sS 'http://nas.lan:8080/a?b=c&d'").unwrap(), "nas.lan:8080");
        for command in [
            "curl -sL https://example.org",
            "curl https://example.org https://evil.example",
            "curl https://example.org@evil.example",
            "curl 'https://example.org\\@evil.example'",
            "curl 'https://{example.org,evil.example}'",
            "curl https://example.org/a&id",
            "curl https://example.org;id",
            "curl https://example.org?evil.example/a",
            "curl https://example.org\nid",
            "curl \"https://example.org/$(id)\"",
            "curl -K a https://example.org",
            "A=b curl https://example.org",
        ] {
            assert_eq!(host_of_command(command), None, "{command}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fuzz_a_command_with_one_host_has_one_step(
            rest in crate::text_of("https://a.b¦https://c.d¦/¦ ¦ -s¦ -d¦ --url¦;¦&¦|¦$(¦)¦`¦@¦#¦:¦{¦}", 8)
        ) {
            let command = format!("curl {rest}");
            if host_of_command(&command).is_some() {
                proptest::prop_assert_eq!(shell::steps(command.trim()).count(), 1);
            }
            shell::only_reads(&format!("cat {rest}"));
        }
    }
}
