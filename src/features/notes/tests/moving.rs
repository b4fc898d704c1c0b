//! `move_note`, and the links that a turn breaks.

use serde_json::json;

use crate::{
    engine::files::{handle, workspace},
    testing::{
        Fixture,
        turn::{Turn, all_of, changes},
    },
};

async fn move_note(home: &Fixture, from: &str, to: &str) -> anyhow::Result<String> {
    Turn::begin(home).call("move_note", json!({ "from": from, "to": to })).await
}

#[tokio::test]
async fn every_kind_of_link_follows_no_other_byte_changes_and_one_undo_takes_all_back() {
    let home = Fixture::new("");
    let note = |[short, quoted, whole, relative, bracketed]: [&str; 5]| {
        let text = format!(
            "\u{feff}---\r\nup: \"[[{short}]]\"\r\nalso: '[[{quoted}]]'\r\n---\r\n[[{short}#Top|it]] ![[{short}.md]] | [[{whole}\\|x]] |\r\n\
             [a]({relative}.md#top \"t\") [b](<{bracketed}.md>) `[[Old one]]` [[Old one too]] Old one\r\n\r\n[1]: {relative}.md\r\n"
        );
        [text.as_bytes(), b"caf\xe9 \r\n"].concat()
    };
    let before = note(["Old one", "Old one", "a/Old one", "../a/Old%20one", "../a/Old one"]);
    home.put("b/links.md", &before);
    home.put("a/Old one.md", "# Top\n![](pic.png) [[pic.png]] [[#Top]] [[Old one]]");
    home.put("a/pic.png", "");
    let mut turn = Turn::begin(&home);
    let report = turn.call("move_note", json!({ "from": "a/Old one", "to": "c/d/Ann's (new)" })).await.unwrap();
    assert!(report.starts_with("Moved to c/d/Ann's (new).md. Mended 10 links in 2 notes."), "{report}");
    let after =
        note(["Ann's (new)", "Ann''s (new)", "c/d/Ann's (new)", "../c/d/Ann's%20%28new%29", "../c/d/Ann's (new)"]);
    assert_eq!(
        std::fs::read(home.path("b/links.md")).unwrap().escape_ascii().to_string(),
        after.escape_ascii().to_string()
    );
    assert_eq!(
        home.read("c/d/Ann's (new).md").unwrap(),
        "# Top\n![](../../a/pic.png) [[pic.png]] [[#Top]] [[Ann's (new)]]"
    );

    let receipt = turn.end().await.unwrap();
    assert!(!receipt.lines.concat().contains('⚠'), "{:?}", receipt.lines);
    changes(&home).undo(all_of(receipt.turn)).await.unwrap();
    assert_eq!(std::fs::read(home.path("b/links.md")).unwrap(), before);
    assert!(home.path("a/Old one.md").exists() && !home.path("c").exists());
}

#[tokio::test]
async fn a_note_stays_a_note_and_what_is_not_mended_is_named() {
    let home = Fixture::new("");
    home.put("Daily/Movies.md", "");
    home.put("all.base", "filter: link(\"Movies\")");
    home.put("query.md", "```dataview\nLIST FROM [[Movies]]\n```");
    home.put("prose.md", "I like \"Movies\".");
    home.put(".obsidian/daily-notes.json", r#"{ "folder": "Daily" }"#);
    let report = move_note(&home, "Daily/Movies.md", "Daily/Node.js").await.unwrap();
    assert!(report.starts_with("Moved to Daily/Node.js.md.") && !report.contains("prose"), "{report}");
    assert!(report.contains("all.base") && report.contains("query.md"), "{report}");
    assert!(move_note(&home, "Daily", "Journal").await.unwrap().contains("in: .obsidian/daily-notes.json."));
    assert_eq!(
        move_note(&home, "Journal/Node.js.md", "/").await.unwrap(),
        "Moved to Node.js.md. Mended 0 links in 0 notes."
    );
}

#[tokio::test]
async fn a_name_alone_finds_the_file_and_a_new_name_keeps_its_folder() {
    let home = Fixture::new("");
    ["Home/Boiler.md", "Old/a.md", "New/a.md", "Home/pic.png", "Home/b.md"].iter().for_each(|file| home.put(file, ""));
    let cases = [
        ("boiler", "Heating", "Moved to Home/Heating.md."),
        ("Heating.md", "Old", "Moved to Old/Heating.md."),
        ("pic.png", "New/", "Moved to New/pic.png."),
        ("Old/Heating.md", "Stove", "Moved to Old/Stove.md."),
        ("Stove", "/", "Moved to Stove.md."),
        ("Home/", "a", "Moved to a."),
    ];
    for (from, to, said) in cases {
        let report = move_note(&home, from, to).await.unwrap();
        assert!(report.starts_with(said), "{from} → {to}: {report}");
    }
    assert!(move_note(&home, "a", "b").await.unwrap_err().to_string().contains("is a folder, and also a note's name"));
    let refusal = move_note(&home, "a.md", "b").await.unwrap_err().to_string();
    assert!(refusal.contains("Several") && refusal.contains("Old/a.md") && refusal.contains("New/a.md"), "{refusal}");
}

#[tokio::test]
async fn a_move_that_would_lose_or_leak_something_is_refused() {
    let home = Fixture::new("[agents.work]\nworkspace = 'notes/work'");
    ["a.md", "b.md", "dir/c.md"].iter().for_each(|note| home.put(note, note));
    std::os::unix::fs::symlink("b.md", home.path("link.md")).unwrap();
    let cases = [
        ("a.md", "b", "exists already"),
        ("a.md", "../a.md", "inside the notes"),
        ("a.md", ".obsidian/plugins/x/main.js", "not hidden"),
        ("../config.toml", "x.toml", "inside the notes"),
        ("dir", "dir/in", "into itself"),
        ("nope.md", "x.md", "There is no nope.md"),
        ("a.md", "C# notes.md", "A link cannot lead"),
        ("link.md", "x.md", "symbolic link"),
        ("work", "play", "must stay"),
    ];
    for (from, to, reason) in cases {
        let refusal = move_note(&home, from, to).await.unwrap_err().to_string();
        assert!(refusal.contains(reason), "{from} → {to}: {refusal}");
    }
    assert_eq!(home.read("a.md").unwrap(), "a.md");
}

#[tokio::test]
async fn a_receipt_names_the_links_that_its_turn_broke_and_no_others() {
    let home = Fixture::new("");
    home.put("index.md", "[[Gone]] [[Moved]] [[Kept#Old heading]] [[Kept#Stays]] [[Never there]]");
    home.put("Gone.md", "gone");
    home.put("Moved.md", "![](./pic.png)");
    home.put("pic.png", "");
    home.put("Kept.md", "# Old heading\n# Stays\n");
    let mut turn = Turn::begin(&home);
    let command = "rm Gone.md; mkdir sub; mv Moved.md sub; sed -i s/Old/New/ Kept.md";
    let id = turn.id;
    let change = move |notes: handle::Notes| {
        let call = notes.begin(id, &workspace::Workspace::of(notes.viewer, &notes.viewer.default_agent)?)?;
        std::process::Command::new("sh").args(["-c", command]).current_dir(&notes.viewer.notes_dir).status()?;
        notes.end(&call)
    };
    home.notes.run(change).await.unwrap();
    turn.write("new.md", "[[Not yet]]").await.unwrap();
    let mut lines = turn.end().await.unwrap().lines;
    lines.retain(|line| line.contains("Broken"));
    assert_eq!(
        lines,
        ["index.md: Gone", "index.md: Kept#Old heading", "sub/Moved.md: ./pic.png"]
            .map(|it| format!("⚠️ Broken link in {it}"))
    );
}
