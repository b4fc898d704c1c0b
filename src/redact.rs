//! Secret values, and text without them. The list is process-wide because the logger needs it too.

use std::sync::{PoisonError, RwLock};

const MIN_SECRET_CHARS: usize = 8;
const MASK: &str = "[redacted]";

/// Longest first, so that a secret that holds another goes whole.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub fn register(secret: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.chars().count() >= MIN_SECRET_CHARS && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Registers a variable's value if its name says that it is secret, and the password of a URL.
pub fn register_variable(name: &str, value: &str) {
    let name = name.to_uppercase();
    let endings = ["TOKEN", "KEY", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE"];
    let is_secret = name.split('_').any(|word| endings.iter().any(|ending| word.ends_with(ending)));
    let is_pointer = ["_FILE", "_PATH", "_DIR", "_URL"].iter().any(|ending| name.ends_with(ending));
    if is_secret && !is_pointer {
        register(value);
    }
    if let Some(password) = reqwest::Url::parse(value).ok().as_ref().and_then(|url| url.password()) {
        register(password);
    }
}

pub fn text(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let mut text = text.to_owned();
    for secret in secrets.iter() {
        if text.contains(secret.as_str()) {
            text = text.replace(secret.as_str(), MASK);
        }
    }
    text
}

/// For text that is still growing: also holds back an ending that could become a secret.
pub fn partial(growing: &str) -> String {
    let whole = text(growing);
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
