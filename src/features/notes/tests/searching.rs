//! `search_notes`.

use serde_json::{Value, json};

use crate::{
    engine::{log::conversation::Conversation, trust::Trust},
    features::notes::{
        query::Query,
        search::{SearchLimits, search},
    },
    testing::{Fixture, turn::Turn},
};

async fn paths(home: &Fixture, agent: &str, query: &str) -> Vec<String> {
    let limits = SearchLimits { hits: 5, listed: 10, patience: None };
    let results =
        search(&home.notes, home.registry.owner().agent(agent).unwrap(), &Query::parse(query).unwrap(), limits).await;
    results.unwrap().found.into_iter().map(|found| found.path).collect()
}

#[tokio::test]
async fn a_word_is_found_in_any_script_and_whatever_its_accents_case_or_ending() {
    let cases = [
        ("We went running", "RUNS"),
        ("Die Rechnungen vom März", "rechnung"),
        ("Zwei Ba\u{308}ume", "Baum"),
        ("Crème brûlée", "brulee"),
        ("Hauptstraße", "hauptstrasse"),
        ("Żółty Wrocław", "wroclawiu"),
        ("Купил новые книги", "книга"),
        ("Ο ΓΙΑΤΡΌΣ", "γιατρού"),
        ("明日は東京で会議があります", "東京"),
        ("我家有一只猫", "猫"),
        ("내일 병원에 갑니다", "병원"),
        ("พรุ่งนี้ไปโรงพยาบาล", "พยาบาล"),
        ("ذهبت إلى المَدرَسة", "مدرسة"),
        ("मैंने किताबें खरीदीं", "किताब"),
        ("新しいiPhone15を買う", "iphone15"),
    ];
    let home = Fixture::new("");
    cases.iter().enumerate().for_each(|(number, (text, _))| home.put(&format!("{number}.md"), text));
    for (number, (_, query)) in cases.iter().enumerate() {
        assert_eq!(paths(&home, "default", query).await, [format!("{number}.md")], "{query}");
    }
    assert!(paths(&home, "default", "\"x\" OR NEAR(y* -z) labels:^").await.is_empty());
}

#[tokio::test]
async fn titles_aliases_tags_and_folders_count_and_narrow_as_does_a_date() {
    let home = Fixture::new("");
    home.put(
        "Home/Boiler.md",
        "---\naliases: [Heating]\ntags: [fix/urgent]\ndate: 2020-05-01\n---\n# Service\n\nCall the plumber.",
    );
    home.put("Daily/2021-03-01.md", "The boiler man came, a plumber. #log");
    home.put("Home/Old/Sink.txt", "A plumber would know.");
    (0..5).for_each(|number| home.put(&format!("other/{number}.md"), "nothing"));
    let boiler = "Home/Boiler.md";
    let daily = "Daily/2021-03-01.md";
    let cases: [(&str, &[&str]); 11] = [
        ("boiler", &[boiler, daily]),
        ("heating", &[boiler]),
        ("urgent", &[boiler]),
        ("plumber tag:fix", &[boiler]),
        ("plumber #log", &[daily]),
        ("plumber folder:old", &["Home/Old/Sink.txt"]),
        ("plumber title:heat", &[boiler]),
        ("date:2021-03", &[daily]),
        ("plumber before:2021", &[boiler]),
        ("folder:home", &["Home/Old/", boiler]),
        ("folder:/", &["Daily/", "Home/", "other/"]),
    ];
    for (query, expected) in cases {
        assert_eq!(paths(&home, "default", query).await, expected, "{query}");
    }
    let found = Turn::begin(&home).call("search_notes", json!({ "query": "call" })).await.unwrap();
    assert_eq!(found, "== Home/Boiler.md, line 6, under \"Service\"\n# Service\nCall the plumber.");
}

#[tokio::test]
async fn the_index_follows_edits_and_can_be_deleted_or_damaged() {
    let home = Fixture::new("");
    let index = home.registry.owner().config.state_dir.join("index");
    home.put("a.md", "quince");
    assert_eq!(paths(&home, "default", "quince").await, ["a.md"]);
    home.put("a.md", "medlar");
    std::fs::rename(home.path("a.md"), home.path("b.md")).unwrap();
    assert!(paths(&home, "default", "quince").await.is_empty());
    std::fs::remove_dir_all(&index).unwrap();
    assert_eq!(paths(&home, "default", "medlar").await, ["b.md"]);
    index.read_dir().unwrap().for_each(|file| std::fs::write(file.unwrap().path(), [7; 5000]).unwrap());
    assert_eq!(paths(&home, "default", "medlar").await, ["b.md"]);
}

#[tokio::test]
async fn an_agent_finds_only_what_it_could_read_without_asking() {
    let home = Fixture::new(
        "notes.exclude = 'Big'\nsecurity = { approve = 'read:*/diary/*', outside_content = 'read:*/clips/*' }\n\
         [agents.work]\nworkspace = 'notes/work'\n[agents.wide]\nworkspace = 'own'\nsandbox.read = 'notes/work'",
    );
    for note in
        ["a.md", "work/b.md", "workshop/c.md", "diary/d.md", "Big/e.md", ".trash/f.md", "../own/g.md", "../secret/h.md"]
    {
        home.put(note, "canary");
    }
    home.put("clips/i.md", "stranger");
    std::os::unix::fs::symlink(home.path("../secret/h.md"), home.path("link.md")).unwrap();
    std::os::unix::fs::symlink(home.path("../secret"), home.path("linked")).unwrap();
    let shared = home.path("work/b.md").display().to_string();
    for (agent, expected) in
        [("default", &["a.md", "work/b.md", "workshop/c.md"][..]), ("work", &["b.md"]), ("wide", &[&shared, "g.md"])]
    {
        for query in ["canary", ""] {
            let mut found = paths(&home, agent, query).await;
            found.retain(|path| path != "clips/i.md");
            found.sort();
            assert_eq!(found, expected, "{agent}");
        }
    }
    for (query, trust) in [("canary", Trust::Own), ("stranger", Trust::Outside)] {
        Turn::begin(&home).call("search_notes", json!({ "query": query })).await.unwrap();
        assert_eq!(home.db(|db| db.settings(&Conversation::main_terminal())).trust, trust);
    }
}

#[tokio::test]
#[ignore = "needs EVIE_TEST_DATA"]
async fn on_public_data_a_right_note_comes_first_for_73_percent_and_among_five_for_93() {
    let file = std::env::var("EVIE_TEST_DATA").unwrap() + "/locomo-notes.json";
    let data: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let home = Fixture::new("");
    data["notes"].as_object().unwrap().iter().for_each(|(path, text)| home.put(path, text.as_str().unwrap()));
    let questions = data["questions"].as_array().unwrap();
    let mut places = Vec::new();
    for question in questions {
        let found = paths(&home, "default", question["question"].as_str().unwrap()).await;
        places.extend(found.into_iter().position(|path| question["notes"].as_array().unwrap().contains(&path.into())));
    }
    let percent = |count: usize| 100.0 * count as f64 / questions.len() as f64;
    let (first, among_five) = (percent(places.iter().filter(|place| **place == 0).count()), percent(places.len()));
    println!("first: {first:.1}%, among five: {among_five:.1}%");
    assert!(first >= 73.0 && among_five >= 93.0);
}
