//! `add_to_note` and `tick_task`.

use serde_json::json;

use crate::testing::{Fixture, turn::Turn};

#[tokio::test]
async fn todays_note_is_where_obsidian_or_else_the_config_says_and_starts_from_its_template() {
    let config = "[notes]\ndaily_folder = 'Days'\ndaily_name = '[c]'\ndaily_template = 'T'";
    let cases = [
        (r#"{ "folder": "Journal/", "format": "[o]", "template": "T" }"#, "Journal/o.md", "# o\n\n- a\n- b\n"),
        ("\u{feff}{ \"format\": \"[o]\" }\r\n", "o.md", "# o\n\n- a\n- b\n"),
        ("{ broken", "Days/c.md", "# c\n\n- a\n- b\n"),
        (r#"{ "folder": "../out", "format": "[o]", "template": "link" }"#, "o.md", "- a\n- b\n"),
    ];
    for (settings, path, expected) in cases {
        let home = Fixture::new(config);
        home.put(".obsidian/daily-notes.json", settings);
        home.put("T.md", "# {{title}}\n");
        std::os::unix::fs::symlink("../config.toml", home.path("link.md")).unwrap();
        let mut turn = Turn::begin(&home);
        assert_eq!(turn.call("add_to_note", json!({ "text": "- a" })).await.unwrap(), format!("Created {path}."));
        assert_eq!(turn.call("add_to_note", json!({ "text": "- b" })).await.unwrap(), format!("Added to {path}."));
        assert_eq!(home.read(path).unwrap(), expected);
        assert!(turn.end().await.unwrap().lines[0].starts_with(path));
    }
}

#[tokio::test]
async fn a_name_or_a_day_finds_its_note_and_other_files_are_left_alone() {
    let home = Fixture::new("");
    ["Mum/Care.md", "Daily/x.md", "a/Twice.md", "b/Twice.md", "c.canvas", "a/d.pdf"]
        .iter()
        .for_each(|note| home.put(note, ""));
    let mut turn = Turn::begin(&home);
    let cases = [
        ("care", "Added to Mum/Care.md."),
        ("2027-03-01", "Created Daily/2027-03-01.md."),
        ("Node.js", "Created Node.js.md."),
        ("Twice", "Several files"),
        ("c.canvas", "is not a note"),
        ("d.pdf", "is not a note"),
    ];
    for (path, expected) in cases {
        let result =
            turn.call("add_to_note", json!({ "path": path, "text": "x" })).await.unwrap_or_else(|it| it.to_string());
        assert!(result.contains(expected), "{result}");
    }
    assert!(
        turn.call("add_to_note", json!({ "text": "- [ ] x ⏰ tomorrow 9" })).await.unwrap().contains("will not ring")
    );
}

#[tokio::test]
async fn a_name_that_is_stored_decomposed_stays_one_file() {
    let home = Fixture::new("");
    home.put("Ku\u{308}che/Einka\u{308}ufe.md", "old\n");
    let mut turn = Turn::begin(&home);
    turn.call("add_to_note", json!({ "path": "Küche/Einkäufe", "text": "new" })).await.unwrap();
    assert_eq!(home.read("Ku\u{308}che/Einka\u{308}ufe.md").unwrap(), "old\n\nnew\n");
    assert_eq!(home.path("").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn ticking_changes_one_line_adds_the_next_occurrence_and_asks_which_where_several_match() {
    let home = Fixture::new("");
    home.put("a.md", "\u{feff}- [ ] Water plants 🔁 every week 📅 2099-03-02\r\n- [ ] Buy water\r\n- [x] Water lawn");
    home.put("Templates/day.md", "- [ ] Water plants");
    let mut turn = Turn::begin(&home);
    let several = turn.call("tick_task", json!({ "task": "water" })).await.unwrap_err().to_string();
    assert_eq!(several, "Several match. Give more words, or the path:\nBuy water (a.md)\nWater plants (a.md)");
    assert_eq!(
        turn.call("tick_task", json!({ "task": "PLANTS" })).await.unwrap(),
        "Ticked \"Water plants\". The next is on Mon 2099-03-09."
    );
    assert!(
        turn.call("tick_task", json!({ "task": "plants" })).await.unwrap_err().to_string().contains("today already")
    );
    let note = home.read("a.md").unwrap();
    assert!(note.starts_with(
        "\u{feff}- [ ] Water plants 🔁 every week 📅 2099-03-09\r\n- [x] Water plants 🔁 every week 📅 2099-03-02 ✅ 20"
    ));
    assert!(note.ends_with("\r\n- [ ] Buy water\r\n- [x] Water lawn"), "{note}");
    assert!(
        turn.call("tick_task", json!({ "task": "lawn" })).await.unwrap_err().to_string().contains("No open checkbox")
    );
}

#[tokio::test]
async fn a_daily_note_that_is_named_by_its_path_starts_as_its_template() {
    let home = Fixture::new("[notes]\ndaily_folder = 'Daily'\ndaily_template = 'T.md'");
    home.put("T.md", "# {{title}}\n");
    let mut turn = Turn::begin(&home);
    turn.call("add_to_note", json!({ "path": "Daily/2020-03-01.md", "text": "- a" })).await.unwrap();
    assert!(home.read("Daily/2020-03-01.md").unwrap().starts_with("# 2020-03-01\n"));
}
