//! Files that hold keys or passwords, and so go to no remote unless the owner says so.

use std::{path::Path, sync::LazyLock};

use regex::bytes::Regex;
use wildmatch::WildMatch;

use crate::sys::safe_fs;

const NAMES: &str = ".env .env.* *.env .envrc id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk *.ppk *.p12 \
                     *.pfx .netrc .git-credentials .pgpass";
/// These show which variables there are, without their values.
const EXAMPLES: &str = "*.example *.sample *.template *.dist *.md";
/// No key is larger, and hardly a note.
const MAX_SEARCHED_BYTES: u64 = 200_000;

/// With the beginning of the key itself, so that a note about keys is none.
static PRIVATE_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?-u)-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(?s:.){0,300}?[A-Za-z0-9+/]{40}|AGE-SECRET-KEY-1[A-Z0-9]{50}",
    )
    .ok()
});

pub fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_among =
        |patterns: &str| patterns.split_whitespace().any(|it| WildMatch::new_case_insensitive(it).matches(&name));
    is_among(NAMES) && !is_among(EXAMPLES)
}

/// It reads the file.
pub fn holds_secret(real: &Path) -> bool {
    let has_key = |bytes: Vec<u8>| PRIVATE_KEY.as_ref().is_some_and(|key| key.is_match(&bytes));
    has_secret_name(real) || safe_fs::read(real, MAX_SEARCHED_BYTES).is_ok_and(has_key)
}

#[cfg(test)]
#[test]
fn a_key_is_found_behind_its_headers_and_a_note_about_keys_is_none() {
    let has_key = |text: &str| PRIVATE_KEY.as_ref().unwrap().is_match(text.as_bytes());
    let begin = "-----BEGIN RSA PRIVATE KEY-----\n";
    assert!(has_key(&format!("{begin}Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,1F\n\n{}", "MIIE".repeat(16))));
    assert!(!has_key(&format!("A key starts with {begin} and must stay private.")));
}
