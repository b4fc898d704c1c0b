//! Markdown to Telegram's entities. Every part here passes the stand-in's rules.

use evie::{Block, Part};
use proptest::{prelude::*, test_runner::RngSeed};
use unicode_segmentation::UnicodeSegmentation;

use crate::support::{bot_rules, json};

fn render(markdown: &str) -> Vec<Part> {
    let parts = evie::render(&[Block::Markdown(markdown.into())]);
    for part in &parts {
        bot_rules::check_text(&part.text, &json!(part.entities))
            .unwrap_or_else(|why| panic!("{why}: {part:?} from {markdown:?}"));
    }
    parts
}

/// `styles` names each entity and the text that it covers.
fn check(markdown: &str, text: &str, styles: &[&str]) {
    let part = render(markdown).remove(0);
    let units: Vec<_> = part.text.encode_utf16().collect();
    let show = |entity: &teloxide::types::MessageEntity| {
        let fields = json!(entity);
        let covered = String::from_utf16(&units[entity.offset..][..entity.length]).unwrap();
        let about: Vec<_> = ["type", "url", "language"].iter().filter_map(|key| fields[key].as_str()).collect();
        format!("{}: {covered}", about.join(" "))
    };
    assert_eq!(
        (part.text.as_str(), part.entities.iter().map(show).collect::<Vec<_>>()),
        (text, styles.iter().map(|style| style.to_string()).collect())
    );
}

/// Whether all of `wanted`, white space aside, stands in the parts in its order.
fn keeps(wanted: &str, parts: &[Part]) -> bool {
    let mut sent = parts.iter().flat_map(|part| part.text.chars());
    wanted.chars().filter(|c| !c.is_whitespace()).all(|c| sent.any(|sent| sent == c))
}

#[test]
fn markdown_becomes_entities() {
    check("😀 **a *b* c** ~~d~~", "😀 a b c d", &["bold: a b c", "italic: b", "strikethrough: d"]);
    check(
        "**Kim <kim@example.com>** & co <b>x</b>",
        "Kim <kim@example.com> & co <b>x</b>",
        &["bold: Kim <kim@example.com>"],
    );
    check("Saved to todo.md, see example.com", "Saved to todo.md, see example.com", &["code: todo.md"]);
    check("**a `b` c**", "a b c", &["bold: a", "code: b", "bold:  c"]);
    check("[a](https://example.com/x) [b](notes/b)", "a b (notes/b)", &["text_link https://example.com/x: a"]);
    check(
        "# Title\ntext\n```rust\n  let a;\n```\nend",
        "Title\n\ntext\n\n  let a;\n\nend",
        &["bold: Title", "pre rust:   let a;"],
    );
    check("> a\n> > b\n\nc", "a\n\nb\n\nc", &["blockquote: a\n\nb"]);
    check("3. a\n   - b\n   - [x] c\n4. [ ] d", "3. a\n   • b\n   ☑ c\n4. ☐ d", &[]);
    check("- [ ] a\n\n- **b**\n", "☐ a\n• b", &["bold: b"]);
}

#[test]
fn a_table_is_aligned_if_narrow_and_labelled_if_wide() {
    let aligned = "a   b  c  d  e\n──  ─  ─  ─  ─\n茶  2  3  4  5";
    check("a|b|c|d|e\n-|-|-|-|-\n茶|2|3|4|5", aligned, &[&format!("pre: {aligned}")]);
    let wide = render(
        "Day|Place|Who|What|Cost\n-|-|-|-|-\nMonday|The old harbour|Kim and Lee|Lunch|12\nTuesday|Home|Kim|Rest|0",
    )
    .remove(0);
    assert!(
        wide.text.starts_with(
            "Day: Monday\nPlace: The old harbour\nWho: Kim and Lee\nWhat: Lunch\nCost: 12\n\nDay: Tuesday"
        ),
        "{}",
        wide.text
    );
}

#[test]
fn splits_fall_at_a_paragraph_then_a_line_then_a_grapheme() {
    let lines = "a line\n".repeat(400);
    assert_eq!(render(&format!("{lines}\n{lines}"))[0].text, lines.trim_end());
    assert!(
        render(&lines.repeat(2)).iter().all(|part| part.text.starts_with("a line") && part.text.ends_with("a line"))
    );
    for text in [format!("a{}", "語".repeat(9000)), format!("a{}", "👨‍👩‍👧🇩🇪".repeat(900))] {
        let parts = render(&text);
        assert!(parts.len() > 1 && parts.iter().flat_map(|part| part.text.graphemes(true)).eq(text.graphemes(true)));
    }
    assert!(keeps(&"b".repeat(500), &render(&"**b** ".repeat(500))));
    assert!(keeps("deep", &render(&format!("{}deep", "> - ".repeat(5000)))));
}

#[test]
fn no_commonmark_example_is_refused_or_loses_text() {
    let Some(examples) = bot_rules::public_data("commonmark-examples.json") else { return };
    let tags = regex_lite::Regex::new(r"(?s)<[^>]*>").unwrap();
    for example in examples.as_array().unwrap() {
        let markdown = example["markdown"].as_str().unwrap();
        let html = example["html"].as_str().unwrap();
        let parts = render(markdown);
        let text = tags
            .replace_all(html, "")
            .replace("&quot;", "\"")
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&");
        assert!(!parts.is_empty() && keeps(&text, &parts), "{markdown:?} lost part of {text:?}: {parts:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..Default::default() })]
    #[test]
    fn any_markdown_is_accepted_and_keeps_its_words(
        pieces in prop::collection::vec(
            prop::sample::select(vec!["**", "*", "~~", "`", "\n```\n", "\n", "\n\n", "\n> ", "\n- ", "\n  1. ", "\n# ", " ", "[", "](http://a.b)", "<i>", "😀", "語", "語語 語", "x.md ", "\r"]),
            0..300,
        ),
        times in 1..25usize,
    ) {
        // What follows an opening fence on its line is the language, not text.
        let markdown = pieces.concat().repeat(times).replace("```", "```\n").replace("~~~", "~~~\n");
        let words: String = markdown.chars().filter(|c| "語😀".contains(*c)).collect();
        prop_assert!(keeps(&words, &render(&markdown)));
    }
}
