//! Web addresses in a text, in a form in which two spellings of one address are the same.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;

use super::pattern::regex;

const MAX_ADDRESSES: usize = 2000;

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let rest = r#"[^ \t\r\n<>"`]"#;
    let host = r"(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}|(?:[0-9]{1,3}\.){3}[0-9]{1,3}";
    regex(&format!("[Hh]ttps?://{rest}+|(?:{host})(?::[0-9]{{1,5}})?(?:/{rest}*)?"))
});

/// One without a scheme is taken for https.
pub fn parse(text: &str) -> Option<Url> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
    url.ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// Without its scheme, its fragment and a last slash.
pub fn key(url: &Url) -> String {
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{}{}{query}", url.authority(), url.path().strip_suffix('/').unwrap_or(url.path()))
}

/// It is not certain where an address ends, such as before a bracket, so each reading counts.
pub fn keys_in(text: &str) -> Vec<String> {
    let found = ADDRESS.find_iter(text).flat_map(|found| found.as_str().split("](")).take(MAX_ADDRESSES);
    let readings = found.flat_map(|whole| {
        let trimmed = std::iter::successors(Some(whole), |text| text.strip_suffix(|c| ".,;:!?)]*_'”。".contains(c)));
        trimmed.take(5).chain(whole.split(')').next()).chain(whole.split(|c| "，。、；：！？）」".contains(c)).next())
    });
    readings.filter_map(parse).map(|url| key(&url)).collect()
}

#[cfg(test)]
#[test]
fn an_address_is_found_however_it_is_written_but_not_with_more_added() {
    let text = "See Example.org/a, (https://en.wikipedia.org/wiki/Rust_(fungus)). [https://a.org/x](https://b.org/ä?q=1#top)and 看看https://c.org/zh，总结一下 nas.lan:8080/a 10.0.0.2:81/b";
    let keys = keys_in(text);
    let is_known = |address| keys.contains(&key(&parse(address).unwrap()));
    let written = [
        "https://example.org/a/",
        "en.wikipedia.org/wiki/Rust_(fungus)",
        "https://a.org/x",
        "https://c.org/zh",
        "http://nas.lan:8080/a",
        "http://10.0.0.2:81/b",
        "https://b.org/%C3%A4?q=1",
    ];
    assert!(written.into_iter().all(is_known));
    assert!(
        !["example.org/a?b", "x.example.org/a", "https://b.org/ä?q=12", "me:x@example.org/a"].into_iter().any(is_known)
    );
}
