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
#[ignore = "needs EVIE_TEST_DATA"]
fn on_public_data_no_commonmark_example_is_refused_or_loses_text() {
    let examples = bot_rules::public_data("commonmark-examples.json");
    let tags = regex::Regex::new(r"(?s)<[^>]*>").unwrap();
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
        // To Evie these are wikilinks, which she shows without their brackets.
        let is_wikilink = markdown.starts_with("[[*foo*") || markdown.starts_with("![[foo]]");
        let text = if is_wikilink { "foo".into() } else { text };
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

#[test]
fn meaning_goes_before_commonmark() {
    for text in [
        "3*4*5 = 60, 2**3**4 and (a+b)*c*d",
        r"\\nas\share, C:\Users\_old\*.txt and \d+\.\d",
        "__name__ and src/*/a/*",
        "$5 or $10, 5$=4€ and 6$, $HOME/$USER",
        "from ~5~ on",
        r"$\unknown{a_1} * b_2 *$",
    ] {
        check(text, text, &[]);
    }
    check("__init__.py", "__init__.py", &[]);
    check(
        "这是**重点**内容, **bold**ly and _so_",
        "这是重点内容, boldly and so",
        &["bold: 重点", "bold: bold", "italic: so"],
    );
    check(r"\*escaped\* and `\(x\)`", r"*escaped* and \(x\)", &[r"code: \(x\)"]);
}

#[test]
fn latex_becomes_plain_text() {
    for (latex, text) in [
        (r"A $\rightarrow$ B, \(\approx 5\), for $5 or $10", "A → B, ≈ 5, for $5 or $10"),
        (r"$20^\circ\text{C}$ and $x^2 \le a_{12}$", "20°C and x² ≤ a₁₂"),
        ("\\[\n\\frac{a+b}{2} \\times \\sqrt{2}\n\\]", "(a+b)/2 × √2"),
        (r"$1\frac{1}{2}$ cups", "1 1/2 cups"),
        (r"$6 \div \frac{1}{2} = \frac{1}{2}\pi$", "6 ÷ (1/2) = (1/2)π"),
        (r"$$\left(\frac{1}{2}x\right)^{k+1}$$", "((1/2)x)^(k+1)"),
    ] {
        check(latex, text, &[]);
    }
}
