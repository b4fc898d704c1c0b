//! Feeds the hand-written parsers their own words in any order, among extreme numbers and awkward characters. None may
//! panic. `PROPTEST_CASES=200000 cargo test --lib fuzz` is a long run.

use chrono::{NaiveDate, NaiveTime};
use chrono_tz::Europe::Berlin;
use proptest::prelude::*;
use serde_json::json;

use crate::{
    engine::{events::event, turn::answer},
    features::{
        automations,
        notes::{self, Query, Resolver},
        reminders::{Bounds, Series},
    },
    sys::{
        address,
        markdown::{
            self,
            checkbox::{self, Checkbox},
            front_matter, link, literal,
            note::Note,
            obsidian,
        },
        template::Template,
        timing::{self, Time, Timing},
        words,
    },
    text_of,
};

fn now() -> Time {
    "2027-03-28T00:30:00Z".parse().unwrap()
}

fn today() -> NaiveDate {
    now().date_naive()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn times(text in text_of(
        "2027-03-28¦0000-01-01¦9999-12-31¦+262142-12-31¦T¦02:30¦23:59:60¦24:00¦Z¦+02:00¦-23:59¦pm¦am¦s¦m¦h¦d¦weeks¦month¦years¦tomorrow¦March¦Mon¦.¦/¦-¦:", 6
    )) {
        let _ = (checkbox::parse_day(&text, today()), checkbox::find_date(&text), checkbox::parse_clock(&text));
        let _ = (timing::parse_zone(&text), timing::parse_duration(&text).map(|delay| now() + delay));
        if let Ok(time) = timing::parse_time_or_day(&text, NaiveTime::MIN, Berlin) {
            let _ = (timing::local(time, Berlin), timing::next_midnight(time, Berlin));
        }
        if let Ok(timing) = Timing::every(&text) {
            let series = Series::new(&timing, Berlin, Bounds::default(), now());
            series.words(now(), Berlin);
            prop_assert!(series.after(now()).take(3).all(|time| time > now()));
        }
    }

    #[test]
    fn a_schedule_that_starts_at_any_time(
        start in r"(-262143|-0001|0000|2027|9999|\+10000|\+262142)-(01-01|12-31)( (00:00|23:59)( \+00| -23| \+23)?)?",
        every in "1h|1 month|99 years",
    ) {
        if let Ok(start) = timing::parse_time_or_day(&start, NaiveTime::MIN, Berlin) {
            let (timing, bounds) = (Timing::every(&every).unwrap(), Bounds { start: Some(start), until: None, count: Some(3) });
            let series = Series::new(&timing, Berlin, bounds, now());
            let _ = (series.words(now(), Berlin), timing::day(start, Berlin));
            prop_assert!(series.after(now()).count() <= 3);
        }
    }

    #[test]
    fn crons(fields in prop::collection::vec(r"\*|\*|\*|\*/[0-9]{1,3}|[0-9]{1,2}([,/#-][0-9]{1,2})?|L|5L|1W|MON|MON-FRI|FEB|\?", 5..=6)) {
        if let Ok(timing) = Timing::cron(&fields.join(" "), now()) {
            let series = Series::new(&timing, Berlin, Bounds::default(), now());
            series.words(now(), Berlin);
            prop_assert!(series.after(now()).take(2).all(|time| time > now()));
        }
    }

    #[test]
    fn tasks_that_repeat(
        rule in text_of("day¦days¦week¦weeks¦weekday¦month¦months¦year¦years¦ on ¦the ¦last ¦2nd ¦31st¦Friday¦February ¦, ¦ and ¦ when done", 6),
        date in text_of("2027-01-31¦0000-01-01¦9999-12-31¦ 09:00¦ 📅 ¦ ⏰ ¦ ⏳ ¦ 🛫 ¦ ✅ ¦ (@¦)¦ [due:: ¦]¦ ^id", 6),
    ) {
        if let Some(checkbox) = Checkbox::parse(&format!("- [ ] a 🔁 every {rule} 📅 {date}")) {
            checkbox.snooze(now().naive_utc(), today());
            let ticked = checkbox.tick(today());
            prop_assert!(ticked.lines.iter().any(|line| Checkbox::parse(line).is_some_and(|it| !it.is_open)));
        }
    }

    #[test]
    fn notes(text in text_of(
        "---\n¦tags: ¦aliases: ¦- ¦&a ¦*a¦[[¦![[¦]]¦](¦[¦]¦(¦)¦<¦>¦|¦#¦# H\n¦^¦`¦```\n¦%%¦==¦> ¦[!tip]¦[^1]¦: ¦a.md¦../¦%2¦- [ ] ¦\t", 24
    )) {
        let (note, resolver) = (Note::parse(&text), Resolver::new(["a.md".into(), "b/é.md".into()]));
        for link in &note.links {
            prop_assert!(text.get(link.range.clone()).is_some());
            let _ = (resolver.resolve(link, "b/é.md"), link.spell("c d.md"), note.is_in_single_quotes(link, &text));
        }
        let _ = (note.anchors(&text), note.passages(&text), link::as_shown(&text), front_matter::properties(&text));
        let _ = (obsidian::as_markdown(&text), obsidian::as_markdown_with_wikilinks(&text));
        prop_assert!(text.is_char_boundary(front_matter::length(&text)));
        for heading in [None, Some("H"), Some(text.as_str())] {
            prop_assert!(text.is_char_boundary(notes::insertion(&text, heading, "- x").0));
        }
    }

    #[test]
    fn answers(text in text_of(
        r"$¦$$¦\(¦\)¦\[¦\]¦\frac¦\sqrt¦\text¦\alpha¦{¦}¦^¦_¦*¦**¦`¦```¦<think>¦</think>¦<tool_call>¦<b>¦&amp;¦[¦](¦)¦http://¦a.b¦/¦?¦@¦.", 24
    )) {
        prop_assert_eq!(&markdown::pieces(&text).iter().map(|(piece, _)| *piece).collect::<String>(), &text);
        let _ = (markdown::plain_text(&text), markdown::without_hidden_secret(&text), literal::protect(&text));
        let _ = (answer::CleanAnswer::of(&text, true), answer::so_far(&text, true), answer::so_far(&text, false));
        let _ = (address::keys_in(&text), obsidian::as_markdown(&text));
    }

    #[test]
    fn searches_and_names_of_daily_notes(text in text_of(
        "tag:¦folder:¦title:¦date:¦after:¦before:¦#¦2027¦9999¦-12¦-31¦/¦ing¦YYYY¦MM¦Do¦DDDD¦gggg¦ww¦Q¦[¦]¦{{¦date¦time¦title¦:¦+¦d¦}}", 10
    )) {
        let _ = (Query::parse(&text), Query::parse_unfinished(&text));
        let _ = (words::for_index(&text), words::for_query(&text), words::root(&text));
        let _ = (notes::format_date(&text, now().naive_utc()), notes::fill_template(&text, "a", now().naive_utc()));
    }

    #[test]
    fn routes(text in text_of("{{ ¦ }}¦{% ¦ %}¦payload¦.a¦[¦]¦ | ¦json¦/¦+¦#¦$private¦..¦.¦a", 10)) {
        let context = json!({ "payload": { "a": [1, "é"] } });
        let _ = (automations::at_path(&context, &text), event::split_private(&text), event::check_topic(&text));
        let _ = (event::level(&text), event::payload_of(text.as_bytes()));
        if let Ok(template) = Template::parse(&text) {
            let _ = (template.render(&context), template.render_value(&context));
        }
        if let Ok(path) = Template::parse_path(&text).and_then(|template| template.render_path(&context)) {
            prop_assert!(path.is_relative() && path.iter().all(|part| part != ".."));
        }
    }
}
