//! Checkboxes that ring and the list of the day, on a clock that the test sets.

use insta::assert_snapshot;
use serde_json::json;

use super::ringing;
use crate::{
    engine::{
        files::handle::Notes,
        journal::act::Act,
        log::{Body, conversation::Conversation},
    },
    features::notes::{CheckboxEdit, RungCheckbox, edit_rung_checkbox, refresh_index},
    sys::timing::{self, Time},
    testing::Fixture,
};

fn at(time: &str) -> Time {
    timing::parse_time(time, chrono_tz::UTC).unwrap()
}

/// What is sent at this time, and when the next pass is wanted.
async fn pass(home: &Fixture, time: &str) -> (Vec<String>, Option<Time>) {
    let main = Conversation::main_terminal();
    let before = home.db(|db| db.log_after(&main, None)).last().map(|entry| entry.id);
    let now = at(time);
    let next =
        home.notes.run(move |notes: Notes| refresh_index(notes, None).and_then(|_| ringing::ring(notes, now))).await;
    let text = |body| if let Body::New(message) = body { message.text() } else { String::new() };
    (home.db(|db| db.log_after(&main, before)).into_iter().map(|entry| text(entry.body)).collect(), next.unwrap())
}

#[tokio::test]
async fn a_checkbox_rings_once_whatever_then_happens_to_its_note_or_the_index() {
    let home = Fixture::new("");
    let line = "- [ ] Pay rent ⏰ 2027-03-01 09:00\n";
    ["a.md", "a 2.md", "a-LAPTOP-7Q.md"].iter().for_each(|note| home.put(note, line));
    home.put("a.sync-conflict-20270228-101010-ABCDEFG.md", line);
    assert_eq!(pass(&home, "2027-03-01 08:59").await, (vec![], Some(at("2027-03-01 09:00"))));
    assert_eq!(pass(&home, "2027-03-01 09:00").await, (vec!["⏰ Pay rent\n\nIn a.md".into()], None));
    for copy in ["a.sync-conflict-20270228-101010-ABCDEFG.md", "a 2.md", "a-LAPTOP-7Q.md"] {
        std::fs::remove_file(home.path(copy)).unwrap();
    }
    std::fs::rename(home.path("a.md"), home.path("b.md")).unwrap();
    std::fs::remove_dir_all(home.registry.owner().config.state_dir.join("index")).unwrap();
    for time in ["2027-03-01 12:00", "2027-03-02 08:59", "2027-03-02 09:30", "2027-04-01 00:00"] {
        assert!(pass(&home, time).await.0.is_empty(), "{time}");
    }
}

#[tokio::test]
async fn another_task_of_the_same_time_rings_too_and_done_ticks_only_its_own_note() {
    let home = Fixture::new("");
    let line = "- [ ] Tablets ⏰ 2027-03-01 09:00\n";
    ["Mum.md", "Dad.md"].iter().for_each(|note| home.put(note, line));
    assert_eq!(pass(&home, "2027-03-01 09:00").await.0, ["⏰ Tablets\n\nIn Dad.md", "⏰ Tablets\n\nIn Mum.md"]);
    let rung = RungCheckbox {
        workspace: "default".into(),
        note: "Dad.md".into(),
        text: "Tablets".into(),
        alarm: at("2027-03-01 09:00").naive_utc(),
    };
    for is_open in [true, false] {
        let (act, rung) = (Act::unasked(&Conversation::main_terminal(), "Done"), rung.clone());
        assert_eq!(
            home.notes
                .run(move |notes| edit_rung_checkbox(notes, &act, &rung, CheckboxEdit::Tick))
                .await
                .unwrap()
                .is_some(),
            is_open
        );
    }
    assert_eq!([home.read("Mum.md").unwrap(), home.read("Dad.md").unwrap()], [line, &line.replace("[ ]", "[x]")]);
    home.put("Mum.md", line.replace("Tablets", "Synced late") + line);
    assert_eq!(pass(&home, "2027-03-01 09:01").await.0, ["⏰ Synced late\n\nIn Mum.md"]);
}

#[tokio::test]
async fn what_is_ticked_deleted_quoted_as_code_or_a_template_does_not_ring() {
    let home = Fixture::new("");
    let line = |text: &str| format!("- [ ] {text} (@2027-03-01 09:00)\n");
    home.put(".obsidian/templates.json", r#"{ "folder": "Vorlagen" }"#);
    for note in ["ticked", "deleted", "Vorlagen/a", "_Templates/b", ".trash/c"] {
        home.put(&format!("{note}.md"), line(note));
    }
    home.put("code.md", format!("```\n{}```\n%%\n{}%%\n", line("code"), line("comment")));
    home.put("ticked (Conflicted copy phone 202702281010).md", line("ticked") + &line("only here"));
    pass(&home, "2027-03-01 08:00").await;
    home.put("ticked.md", line("ticked").replace("[ ]", "[x]"));
    std::fs::remove_file(home.path("deleted.md")).unwrap();
    let (sent, _) = pass(&home, "2027-03-01 09:00").await;
    assert!(sent.len() == 1 && sent[0].starts_with("⏰ only here"), "{sent:?}");
}

#[tokio::test]
async fn an_old_vault_is_silent_and_what_came_due_in_an_outage_comes_late_or_as_one_list() {
    let home = Fixture::new("");
    let lines = |month: &str, count| {
        (1..=count).map(|day| format!("- [ ] Task {day} ⏰ {month}-{day:02} 09:00\n")).collect::<String>()
    };
    home.put("a.md", lines("2026-01", 28) + &lines("2027-04", 1) + &lines("2027-05", 20));
    assert!(pass(&home, "2027-03-01 12:00").await.0.is_empty());
    home.put("copied in later.md", lines("2027-02", 20));
    assert_eq!(
        pass(&home, "2027-04-20 12:00").await.0,
        ["⏰ Task 1\n\nIn a.md\nLate: this was due Thu 2027-04-01 09:00."]
    );
    let (sent, _) = pass(&home, "2027-06-01 12:00").await;
    assert!(
        sent.len() == 1 && sent[0].starts_with("⏰ 20 tasks came due") && sent[0].lines().count() == 21,
        "{sent:?}"
    );
}

#[tokio::test]
async fn the_digest_comes_once_on_each_day_that_has_a_task() {
    let home = Fixture::new("notes.task_digest = '8:00'");
    home.put(
        "a.md",
        "- [ ] Bins 📅 2027-03-01\n- [ ] Old [due:: 2027-01-01]\n- [x] Done 📅 2027-03-01\n- [ ] Later 📅 2027-03-03",
    );
    assert_eq!(pass(&home, "2027-03-01 07:00").await, (vec![], Some(at("2027-03-01 08:00"))));
    let expected = "Your tasks for Mon 2027-03-01\n☐ Bins (a.md)\n\nOverdue: 1\n☐ Old (a.md), since 2027-01-01";
    assert_eq!(pass(&home, "2027-03-01 08:00").await, (vec![expected.into()], Some(at("2027-03-02 08:00"))));
    assert!(pass(&home, "2027-03-01 09:00").await.0.is_empty() && pass(&home, "2027-03-02 08:00").await.0.is_empty());
    assert_eq!(pass(&home, "2027-03-03 15:00").await.0.len(), 1);
}

#[tokio::test]
async fn today_has_what_is_due_and_overdue_until_it_is_ticked() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.put("Tasks.md", "- [ ] Pay rent 📅 2027-03-01\n- [ ] Call Sam 📅 2027-02-20\n- [ ] Later 📅 2027-04-01\n");
    home.call("add_schedule", json!({ "name": "tea", "at": "2027-03-01 16:00", "message": "Tea" })).await;
    home.typed("/today").await;
    home.call("tick_task", json!({ "task": "rent" })).await;
    home.call("agenda", json!({ "to": "2027-04-30" })).await;
    assert_snapshot!(home.transcript());
}
