//! Notes as people write them.

use chrono::{NaiveDate, NaiveDateTime};
use proptest::prelude::*;
use serde_json::Value;

use crate::{
    features::notes::{daily, query::Query, resolver::Resolver},
    sys::markdown::{
        checkbox::{self, Checkbox},
        link::{self, Link},
        note::Note,
    },
};

fn day(text: &str) -> NaiveDate {
    checkbox::parse_date(text).unwrap()
}

fn time(text: &str) -> NaiveDateTime {
    NaiveDateTime::parse_from_str(text, "%F %R").unwrap()
}

fn written(link: &Link) -> String {
    format!("{}#{}", link.target, link.anchor).trim_end_matches('#').into()
}

#[test]
#[ignore = "needs EVIE_TEST_DATA"]
fn on_public_data_links_their_targets_and_tasks_are_obsidians() {
    let file = std::env::var("EVIE_TEST_DATA").unwrap() + "/obsidian-metadata.json";
    let notes: Vec<Value> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let targets = notes.iter().flat_map(|note| note["resolves"].as_object().unwrap().values());
    let paths: std::collections::BTreeSet<_> =
        notes.iter().map(|note| &note["path"]).chain(targets).filter_map(Value::as_str).collect();
    let resolver = Resolver::new(paths.into_iter().map(String::from));
    assert_eq!(notes.len(), 89);
    for expected in &notes {
        let (path, text) = (expected["path"].as_str().unwrap(), expected["text"].as_str().unwrap());
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let note = Note::parse(&text);
            let mut links: Vec<_> = note.links.iter().map(written).collect();
            let mut obsidians: Vec<String> = serde_json::from_value(expected["links"].clone()).unwrap();
            links.sort();
            obsidians.sort();
            assert_eq!(links, obsidians, "{path}");
            assert_eq!(Value::from_iter(note.checkboxes.keys().copied()), expected["task_lines"], "{path}");
            for link in &note.links {
                if let Some(target) = expected["resolves"].get(written(link)) {
                    assert_eq!(resolver.resolve(link, path), target.as_str(), "{} in {path}", written(link));
                }
            }
        }
    }
}

#[test]
fn front_matter_tags_and_links_are_read_and_code_is_not() {
    let text = "---\nTitle: Boiler\naliases: [Heating, \"Gas, old\"]\ntags: home, fix/urgent\ndate: 2027-03-01T10:00\nup: '[[It''s]]'\n\
                see: \"[a](b%20c.md)\"\n---\n# Top #inline\n`[[code]]` #123 | [[T\\|x]] [[L|`x`]] ![p](<a b.png>) [w](https://x.org)\n\n\
                ```\n[[fenced]] #no\n- [ ] no\n```\n[r][1]\n\n[1]: ref.md\n";
    let note = Note::parse(text);
    assert_eq!(note.titles, ["Boiler", "Heating", "Gas, old"]);
    assert_eq!(note.tags, ["home", "fix/urgent", "inline"]);
    assert_eq!((note.date, note.checkboxes.len()), (Some(day("2027-03-01")), 0));
    assert_eq!(Vec::from_iter(note.links.iter().map(written)), ["It's", "b c.md", "T", "L", "a b.png", "ref.md"]);
    let places: Vec<_> = note.links.iter().map(|link| &text[link.range.clone()]).collect();
    assert_eq!(places, ["It''s", "b%20c.md", "T", "L", "a b.png", "ref.md"]);
}

#[test]
fn an_alarm_is_read_however_it_is_spelt_or_else_is_said_to_be_unreadable() {
    let lines = [
        "- [ ] Pay rent ⏰ 2027-03-01 09:00",
        "* [ ] Pay rent (@2027-03-01 09:00)",
        "> 1. [/] Pay rent ⏰\u{fe0f}2027-03-01T9:00 ^id",
        "\t- [ ] Pay (@[[2027-03-01]] 9:00) rent",
        "- [ ] Pay rent ⏰\u{a0}1.3.2027, 9 AM",
        "- [ ] Pay rent ⏰ 2027/03/01 at 09.00",
        "- [ ] Pay rent (@2027-03-01)",
        "- [ ] Pay rent ⏰ 2027-03-01 um 9h00",
        "- [ ] Pay rent ⏰ 2027-03-01 - 9:00 a.m.",
        "- [ ] Pay rent ⏰ 09:00 📅 2027-03-01",
        "- [ ] Pay [[Flat|rent]] [Due:: [[2027-03-01]]] ⏰ 9am",
    ];
    for line in lines {
        let it = Checkbox::parse(line).unwrap();
        assert_eq!(
            (it.text.as_str(), it.alarm, it.is_open, it.is_unreadable),
            ("Pay rent", Some(time("2027-03-01 09:00")), true, false),
            "{line}"
        );
        let snoozed = Checkbox::parse(&it.snooze(time("2027-03-02 17:05"), day("2027-03-01")).concat()).unwrap();
        assert_eq!((snoozed.text, snoozed.alarm), (it.text, Some(time("2027-03-02 17:05"))), "{line}");
    }
    for date in [
        "⏰ 2027-02-30 09:00",
        "⏰ 01/03/2027 09:00",
        "⏰ 09:00",
        "(@2027-03-01 25:00)",
        "⏰ tomorrow",
        "⏰ 2027-03-01 1430",
        "📅 2027-13-01",
    ] {
        let it = Checkbox::parse(&format!("- [ ] x {date}")).unwrap();
        assert!(it.is_unreadable && it.alarm.is_none(), "{date}");
    }
}

#[test]
fn a_task_that_repeats_gets_its_next_occurrence() {
    // 2027-01-31 is a Sunday, and it is ticked on Wednesday 2027-02-10.
    let rules = [
        ("every day", "2027-02-01"),
        ("every 3 days", "2027-02-03"),
        ("every weekday", "2027-02-01"),
        ("every week", "2027-02-07"),
        ("every week when done", "2027-02-17"),
        ("every Friday", "2027-02-05"),
        ("every 2 weeks on Tuesday, Friday", "2027-02-09"),
        ("every month", "2027-02-28"),
        ("every month on the 31st", "2027-03-31"),
        ("every month on the last", "2027-02-28"),
        ("every month on the last Friday", "2027-02-26"),
        ("every month on the 2nd last Friday", "2027-02-19"),
        ("every 6 months on the 2nd Wednesday", "2027-07-14"),
        ("every April and December on the 1st and 24th", "2027-04-01"),
        ("every year", "2028-01-31"),
    ];
    let tick = |line: &str| Checkbox::parse(line).unwrap().tick(day("2027-02-10"));
    for (rule, next) in rules {
        let expected =
            [format!("- [ ] Bins 🔁 {rule} 📅 {next}"), format!("- [x] Bins 🔁 {rule} 📅 2027-01-31 ✅ 2027-02-10")];
        assert_eq!(tick(&format!("- [ ] Bins 🔁 {rule} 📅 2027-01-31")).lines, expected);
    }
    assert_eq!(
        tick("  * [ ] Bins #home 🆔 a1 🔁 every week ⏰ 2027-01-30 20:00 📅 2027-01-31 ^b").lines,
        [
            "  * [ ] Bins #home 🔁 every week ⏰ 2027-02-06 20:00 📅 2027-02-07",
            "  * [x] Bins #home 🆔 a1 🔁 every week ⏰ 2027-01-30 20:00 📅 2027-01-31 ✅ 2027-02-10 ^b"
        ]
    );
    assert_eq!(
        tick("- [ ] a [repeat:: every day] [due:: 2027-01-31]").lines[0],
        "- [ ] a [repeat:: every day] [due:: 2027-02-01]"
    );
    assert_eq!(tick("- [ ] milk").lines, ["- [x] milk"]);
    for rule in ["every full moon", "every February on the 30th"] {
        let ticked = tick(&format!("- [ ] a 🔁 {rule} 📅 2027-01-31"));
        assert!(ticked.lines.len() == 1 && ticked.remark.contains("add the next one yourself"), "{rule}");
    }
}

#[test]
fn a_snooze_moves_one_occurrence_and_not_the_series() {
    let pill = Checkbox::parse("- [ ] Pill 🔁 every day ⏰ 2027-03-01 2:30 p.m.").unwrap();
    assert_eq!(pill.alarm, Some(time("2027-03-01 14:30")));
    let expected = ["- [ ] Pill 🔁 every day ⏰ 2027-03-02 2:30 p.m.", "- [ ] Pill ⏰ 2027-03-01 15:30"];
    assert_eq!(pill.snooze(time("2027-03-01 15:30"), day("2027-03-01")), expected);
    assert!(pill.tick(day("2027-03-09")).remark.contains("That has passed"));
}

/// Each of these once took time in proportion to the square of its length, which here would be hours.
#[test]
fn a_long_line_of_nested_items_or_code_spans_is_parsed() {
    let note = Note::parse(&format!("{}[ ] x\n\n[[b]] [[a|{}", "- ".repeat(50_000), "`x` ".repeat(50_000)));
    assert_eq!((note.checkboxes.len(), note.links.len()), (1, 1));
}

#[test]
fn daily_notes_are_named_and_filled_as_obsidian_does() {
    let now = time("2027-01-03 07:05");
    assert_eq!(
        daily::format_date("YYYY/MM-MMMM/[Day] Do ddd, gggg-[W]ww GGGG-WW", now),
        "2027/01-January/Day 3rd Sun, 2027-W02 2026-53"
    );
    assert_eq!(daily::fill_template("# {{title}} {{date:dddd}} {{ time }} {{x}}", "T", now), "# T Sunday 07:05 {{x}}");
}

#[test]
fn an_addition_ends_its_section_or_the_note() {
    let cases = [
        ("", None, "- a\n"),
        ("## C++\n## C#\n", Some("C#"), "## C++\n## C#\n\n- a\n"),
        ("- x", None, "- x\n- a\n"),
        ("text\r\n", None, "text\r\n\r\n- a\r\n"),
        (
            "## ✅ To do\n- x\n### Sub\n- y\n\n## Log\n",
            Some("to do"),
            "## ✅ To do\n- x\n### Sub\n- y\n- a\n\n## Log\n",
        ),
        ("```\n# Log\n```\n", Some("# Log"), "```\n# Log\n```\n\n## Log\n\n- a\n"),
    ];
    for (note, heading, expected) in cases {
        let (at, addition) = daily::insertion(note, heading, "- a");
        assert_eq!([&note[..at], &addition, &note[at..]].concat(), expected);
    }
}

#[test]
fn a_query_has_words_and_filters() {
    let query = Query::parse("What is the Größe #Home folder:“My Flat/” date:2028-02 of #4711?").unwrap();
    assert_eq!(query.words, ["grosse", "4711"]);
    assert_eq!((query.tags, query.folder), (vec!["home".into()], Some("my flat".into())));
    assert_eq!([query.first_day, query.last_day], [Some(day("2028-02-01")), Some(day("2028-02-29"))]);
    assert_eq!(Query::parse("the who").unwrap().words, ["the", "who"]);
    assert!(Query::parse("after:1/2/2027").unwrap_err().to_string().contains("not a date"));
}

#[test]
fn a_wikilink_is_shown_by_its_label_and_other_brackets_stay() {
    assert_eq!(
        link::as_shown("[[a|b]] [[c#d]] ![[e.png|300]] [[f|2027]] [[1, 2]] [[ -f x ]]"),
        "b c › d e.png 2027 [[1, 2]] [[ -f x ]]"
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_is_parsed_and_its_links_lie_in_it_in_order(
        text in r"(\[\[|\]\]|\]\(|[\[\]()<>|#`\\!%\n\r\t é⏰📅]|- \[ \] |---\n|a\.md|2027-03-01|🔁 every day|: ){0,60}"
    ) {
        let note = Note::parse(&text);
        prop_assert!(note.links.iter().all(|link| text.get(link.range.clone()).is_some()));
        prop_assert!(note.links.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        prop_assert_eq!(squeezed(&note.passages(&text).iter().map(|it| it.text.as_str()).collect::<String>()), squeezed(&text));
        for checkbox in note.checkboxes.values() {
            let ticked = checkbox.tick(day("2027-03-01"));
            prop_assert!(!Checkbox::parse(ticked.lines.last().unwrap()).unwrap().is_open);
        }
    }
}

const FILES: [&str; 6] = ["a.md", "x/a.md", "x/b.md", "x/y/a.md", "z/b c.md", "z/p.png"];
const TARGETS: [&str; 12] =
    ["a", "A.md", "b", "x/a", "y/a", "./a.md", "../a.md", "/x/b.md", "b c", "../z/b c.md", "p.png", "z/p.png"];

#[test]
fn after_any_move_each_link_leads_to_the_file_that_it_led_to() {
    let text: String = TARGETS.iter().map(|it| format!("[[{it}]] [t](<{it}>)\n")).collect();
    let links = Note::parse(&text).links;
    let before = Resolver::new(FILES.map(String::from));
    let places = ["", "x/", "z/", "new/", "x/y/"]
        .into_iter()
        .flat_map(|folder| ["a", "b", "b c", "y"].map(|name| format!("{folder}{name}")));
    let mut mended = 0;
    for (from, to) in
        places.flat_map(|to| FILES.into_iter().chain(["x", "x/y", "z"]).map(move |from| (from, to.clone())))
    {
        let to = from.split_once('.').map_or(to.clone(), |(_, ending)| format!("{to}.{ending}"));
        if FILES.iter().any(|file| file.starts_with(&to)) {
            continue;
        }
        let moved = |path: &str| path.strip_prefix(from).map_or(path.into(), |rest| format!("{to}{rest}"));
        let after = Resolver::new(FILES.map(moved));
        for (source, link) in FILES.into_iter().flat_map(|source| links.iter().map(move |link| (source, link))) {
            let Some(file) = before.resolve(link, source) else { continue };
            let target =
                before.retarget(link, source, &after, moved).inspect(|_| mended += 1).unwrap_or(link.target.clone());
            let found = after.resolve(&Link { target, ..link.clone() }, &moved(source)).map(String::from);
            assert_eq!(found, Some(moved(file)), "{from} → {to}: {link:?} in {source}");
        }
    }
    assert!(mended > 1000);
}
