//! Secret values, and text without them. The list is process-wide because the logger needs it too.

use std::sync::{LazyLock, PoisonError, RwLock};

use regex::Regex;

const MIN_SECRET_CHARS: usize = 8;
/// What servers that need no key, and images with a default password, are given. They are ordinary words too.
const PLACEHOLDERS: [&str; 14] = [
    "lmstudio",
    "llamacpp",
    "notneeded",
    "notrequired",
    "nokeyrequired",
    "sknokeyrequired",
    "noapikey",
    "anything",
    "placeholder",
    "password",
    "changeme",
    "postgres",
    "mosquitto",
    "minioadmin",
];
/// A shorter secret that is all letters may be a word, and so a part of other words.
const MAX_WORD_CHARS: usize = 16;
const MASK: &str = "[redacted]";

/// Longest first, so that a secret that holds another goes whole.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Secrets of set-ups that could as well be words, a name or a date.
static WORDS: RwLock<Vec<String>> = RwLock::new(Vec::new());

const MAX_ORDINARY_CHARS: usize = 24;

/// What stands before a secret in an address, a header or a setting.
static BEFORE_A_SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u:=|%3[ad]|(?:pass|password|token|key|secret|bearer|basic|authorization)[\x22':= ]{1,4}|://[!-~]*)$",
    )
    .ok()
});

/// For a secret that a person has entered. Anybody can choose one, so an ordinary word is masked only where it stands
/// as a secret does. Else it would be taken out of everybody's messages and file names.
pub fn register_entered(secret: &str) {
    // Given for a secret link by mistake, a site's bare address would be taken out of every link to that site.
    if reqwest::Url::parse(secret).is_ok_and(|url| url.as_str() == format!("{}/", url.origin().ascii_serialization())) {
        return;
    }
    let is_word = |run: &str| {
        run.chars().count() <= MAX_WORD_CHARS
            && (run.chars().all(char::is_numeric)
                || run.chars().all(char::is_uppercase)
                || (run.starts_with(char::is_alphabetic)
                    && run.chars().skip(1).all(|c| c.is_alphabetic() && !c.is_uppercase())))
    };
    if secret.chars().count() > MAX_ORDINARY_CHARS || !secret.split([' ', '-', '.', '\'', '/']).all(is_word) {
        return register(secret);
    }
    let mut words = WORDS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.chars().count() >= MIN_SECRET_CHARS && !words.iter().any(|known| known == secret) {
        words.push(secret.into());
    }
}

pub fn register(secret: &str) {
    if WORDS.read().unwrap_or_else(PoisonError::into_inner).iter().any(|word| word == secret) {
        return;
    }
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    let is_placeholder = PLACEHOLDERS.contains(&secret.to_lowercase().replace(['-', '_', '.', ' '], "").as_str());
    if secret.chars().count() >= MIN_SECRET_CHARS && !is_placeholder && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Registers a variable's value if its name says that it is secret, and the password of a URL.
pub fn register_variable(name: &str, value: &str) {
    if is_secret_name(name) {
        register(value);
    }
    register_url_password(value);
}

/// For a variable or an HTTP header.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase().replace('-', "_");
    let endings = ["TOKEN", "KEY", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "AUTHORIZATION"];
    let is_secret = name.split('_').any(|word| endings.iter().any(|ending| word.ends_with(ending)));
    is_secret && !["_FILE", "_PATH", "_DIR", "_URL"].iter().any(|ending| name.ends_with(ending))
}

pub fn register_url_password(url: &str) {
    if let Some(password) = reqwest::Url::parse(url).ok().as_ref().and_then(|url| url.password()) {
        register(password);
    }
}

/// For another process of Evie's, which knows none.
pub fn found_in(text: &str) -> Vec<String> {
    let [secrets, words] = [&SECRETS, &WORDS].map(|list| list.read().unwrap_or_else(PoisonError::into_inner).clone());
    secrets.iter().chain(&words).filter(|secret| text.contains(secret.as_str())).cloned().collect()
}

pub fn text(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let mut text = text.to_owned();
    for secret in secrets.iter() {
        if text.contains(secret.as_str()) {
            text = mask(&text, secret);
        }
        // A model writes `sk\_live` in Markdown.
        if text.contains('\\') && text.replace('\\', "").contains(secret.as_str()) {
            let unescape = |word: &str| {
                Some(mask(&word.replace('\\', ""), secret)).filter(|masked| *masked != word.replace('\\', ""))
            };
            text =
                text.split_inclusive(char::is_whitespace).map(|word| unescape(word).unwrap_or(word.into())).collect();
        }
    }
    for word in WORDS.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if text.contains(word.as_str()) {
            text = mask_as_secret(&text, word);
        }
    }
    text
}

fn mask_as_secret(text: &str, word: &str) -> String {
    let mut pieces = text.split(word);
    let mut masked = pieces.next().unwrap_or_default().to_owned();
    for after in pieces {
        let (_, just_before) = masked.split_at(masked.floor_char_boundary(masked.len().saturating_sub(200)));
        let is_secret = BEFORE_A_SECRET.as_ref().is_none_or(|before| before.is_match(just_before));
        masked.extend([if is_secret { MASK } else { word }, after]);
    }
    masked
}

fn mask(text: &str, secret: &str) -> String {
    let may_be_word = secret.chars().count() <= MAX_WORD_CHARS && secret.chars().all(|c| c.is_ascii_alphabetic());
    // In an escape such as `\n` or `%3A`, the last letter is not part of a word.
    let ends_in_word = |before: &str| {
        let last: Vec<_> = before.chars().rev().take(3).collect();
        before.ends_with(|c: char| c.is_ascii_alphabetic()) && last.get(1) != Some(&'\\') && last.get(2) != Some(&'%')
    };
    let mut pieces = text.split(secret);
    let mut masked = pieces.next().unwrap_or_default().to_owned();
    for after in pieces {
        let is_in_word = may_be_word && (ends_in_word(&masked) || after.starts_with(|c: char| c.is_ascii_alphabetic()));
        masked.extend([if is_in_word { secret } else { MASK }, after]);
    }
    masked
}

/// For text that is still growing: also holds back an ending that could become a secret.
pub fn partial(growing: &str) -> String {
    // Markup in an unfinished word may hide the beginning of one.
    let finished = growing.trim_end_matches(|c: char| c.is_ascii_graphic());
    let has_markup = growing.strip_prefix(finished).is_some_and(|word| word.contains(['\\', '&', '*', '`']));
    let whole = text(if has_markup { finished } else { growing });
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let beginnings = secrets.iter().flat_map(|secret| secret.char_indices().filter_map(|(at, _)| secret.get(..at)));
    let shortest = beginnings.filter_map(|beginning| whole.strip_suffix(beginning)).min_by_key(|rest| rest.len());
    shortest.unwrap_or(&whole).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_beginning_of_a_secret_shows_while_it_streams() {
        register("zq-héllo-123456");
        let full = "key: zq-héllo-123456.";
        for (at, _) in full.char_indices() {
            assert!(!partial(&full[..at]).contains('z'));
        }
        assert_eq!(partial(full), "key: [redacted].");
    }

    #[test]
    fn placeholders_and_parts_of_longer_words_stay() {
        ["lm-studio", "postgres", "elephant"].into_iter().for_each(register);
        assert_eq!(text("lm-studio, postgres, elephantine"), "lm-studio, postgres, elephantine");
        assert_eq!(text(r"elephant a\nelephant me%3Aelephant"), r"[redacted] a\n[redacted] me%3A[redacted]");
    }

    #[test]
    fn an_entered_word_is_masked_only_where_it_stands_as_a_secret() {
        ["gardening", "Gift ideas.md", "k3y-of-mine"].into_iter().for_each(register_entered);
        let own = "Go gardening, see Hobbies/gardening.md and Gift ideas.md";
        assert_eq!(text(own), own);
        let said =
            text(r#"https://a.org/gardening/feed?k=gardening Bearer gardening {"token":"gardening"} k3y-of-mine"#);
        assert_eq!(
            said,
            r#"https://a.org/[redacted]/feed?k=[redacted] Bearer [redacted] {"token":"[redacted]"} [redacted]"#
        );
    }

    #[test]
    fn variables_are_secret_by_name_or_by_a_password_in_them() {
        register_variable("imap_password", "hunter2hunter2");
        register_variable("KEYBOARD", "dvorak-layout");
        register_variable("TOKEN_FILE", "/run/secrets/x");
        register_variable("SHORT_KEY", "1234567");
        register_variable("DB", "postgres://me:opensesame@localhost/db");
        let said = text("hunter2hunter2 dvorak-layout /run/secrets/x 1234567 opensesame");
        assert_eq!(said, "[redacted] dvorak-layout /run/secrets/x 1234567 [redacted]");
    }
}
