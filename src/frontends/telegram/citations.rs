//! Makes each note that an answer cites a link into the web app.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::Url;

use crate::sys::{
    markdown::{self, link},
    pattern::regex,
};

/// A Markdown link, a web address, a wikilink, or a note's path without spaces.
static CITATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?<label>!?\[[^\[\]\n]*\])\((?:<(?<bracketed>[^<>\n]+)>|(?<plain>[^ ()\n]+))\)|[a-z]+://[^ \n]+",
        r"|(?<wiki>!?\[\[(?<name>[^\[\]|\n]+)(?:\|[^\[\]\n]*)?\]\])",
        r"|(?<path>[\p{L}\p{N}][\p{L}\p{M}\p{N}_/-]*\.md)(?-u:\b)",
    ))
});

/// `app` is the web app's address.
pub fn link_notes(text: &str, app: &Url) -> String {
    // Telegram refuses a link whose host has no dot.
    if !app.host_str().is_some_and(|host| host.contains('.')) {
        return text.into();
    }
    let linked = |label: &str, target: &str| {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("name", target).finish();
        format!("[{label}]({app}open?{query})")
    };
    let cite = |found: &Captures| {
        let part = |name| found.name(name).map(|part| part.as_str());
        match (part("label"), part("bracketed").or(part("plain")), part("wiki").zip(part("name")), part("path")) {
            (Some(label), Some(target), ..) if let Some(target) = link::local_target(target) => {
                linked(label.trim_matches(['!', '[', ']']), &target)
            }
            (.., Some((wiki, name)), _) if link::as_shown(wiki) != wiki => linked(&link::as_shown(wiki), name),
            (.., Some(path)) => linked(path, path),
            _ => found[0].into(),
        }
    };
    // A table is shown as plain text, where a link's address would stand in its cell.
    let cite_line =
        |line: &str| if line.contains(" | ") { line.into() } else { CITATION.replace_all(line, cite).into_owned() };
    let cite_piece = |(piece, is_code): (&str, bool)| match piece.trim_matches('`') {
        path if is_code && path.ends_with(".md") && !path.contains(['\n', '[', ']', '*']) && !path.contains(" -") => {
            linked(path, path)
        }
        _ if is_code => piece.into(),
        _ => piece.split_inclusive('\n').map(cite_line).collect(),
    };
    markdown::pieces(text).into_iter().map(cite_piece).collect()
}

#[cfg(test)]
#[test]
fn only_notes_become_links() {
    let link = |text| link_notes(text, &"https://e.org".parse().unwrap()).replace("https://e.org/open?name=", "@");
    assert_eq!(
        link("See [[Boiler#Service|it]], a/b.md and `My (old) list.md`."),
        "See [it](@Boiler%23Service), [a/b.md](@a%2Fb.md) and [My (old) list.md](@My+%28old%29+list.md)."
    );
    assert_eq!(link("[x](My%20note.md)"), "[x](@My+note.md)");
    for untouched in
        ["https://a.org/README.md", "[x](https://a.org/a.md)", "[[1, 2]]", "```\na.md\n```", "| a.md | b |"]
    {
        assert_eq!(link(untouched), untouched);
    }
}
