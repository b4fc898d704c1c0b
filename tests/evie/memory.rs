//! Instruction files, search, capture and the daily log.

use crate::support::*;

#[test]
fn instruction_files_join_the_system_prompt_once_and_capped() {
    let mut world = World::new("notes.max_memory_kb = 1\nsandbox.read = ['shared']");
    world.put("AGENTS.md", "ANCESTOR");
    world.put("notes/CLAUDE.md", "OTHER");
    world.put("shared/agents.md", "\u{feff}RULES\r\n");
    world.link("notes/AGENTS.md", "../shared/agents.md");
    world.put("notes/SOUL.md", format!("SOUL{}TAIL", "é".repeat(1000)));
    world.link("notes/MEMORY.md", "../.env");
    world.start();
    world.run(&write("USER.md", "LIKES QUINCE"));
    world.ask("/new", "Started");
    world.ask("hi", "echo");
    let system = world.model.last().system();
    assert_has!(system, "SOULé", "is cut off", "LIKES QUINCE", "USER.md, anything else to MEMORY.md");
    assert_lacks!(system, "ANCESTOR", "OTHER", "TAIL", "TELEGRAM_BOT_TOKEN");
    assert_eq!(system.matches("RULES\n").count(), 1);
    assert_has!(world.log(), "SOUL.md is over notes.max_memory_kb", "MEMORY.md is not loaded");
}

#[test]
fn search_finds_any_script_across_new_and_a_group_cannot_search_a_private_chat() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    for text in ["the Café is called Müller", "明日は東京で会議です", "ПАРОЛЬ от дачи, Ян"] {
        world.ask(text, "echo");
    }
    world.ask("/new", "Started");
    let search = |query: &str| tool("search_history", json!({ "query": query }));
    world.run(&["cafe muller", "東京", "пароль ян", "\"NEAR( OR *"].map(search).concat());
    let today = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format(" %Y-%m-").to_string();
    let results = world.model.last().results();
    assert_has!(results[0], today, "user: the Café is called Müller");
    results[1..]
        .iter()
        .zip(["user: 明日は", "user: ПАРОЛЬ", "Nothing found"])
        .for_each(|(result, expected)| assert_has!(result, expected));

    world.telegram.post(OWNER, -100, json!({ "text": search("Müller") + &search("東京") }));
    assert_eq!(world.telegram.sees(-100, "done:").text.matches("Nothing found").count(), 2);

    world.configure("notes.search_retention = '1s'");
    let mut world = world;
    world.restart();
    wait_until("the pruning", || world.count("SELECT count(*) FROM transcript") == 0);
}

#[test]
fn capture_needs_no_model_and_a_message_that_fails_is_kept_and_can_be_retried() {
    let world = World::started("");
    world.put("notes/inbox.md", "# Inbox");
    world.ask("/note buy milk\nand eggs", "Noted in inbox.md.");
    assert!(world.read("notes/inbox.md").starts_with("# Inbox\n- 20") && world.children().is_empty());

    world.model.script(|_| Some(Reply::Fail));
    let failed = world.ask("call the dentist", "Your message is kept in inbox.md.");
    let again = world.press(&failed, "Retry", "I could not answer");
    assert_has!(world.read("notes/inbox.md"), "buy milk\n  and eggs\n");
    assert_eq!(world.read("notes/inbox.md").matches("call the dentist").count(), 1);
    world.model.script(|_| None);
    world.press(&again, "Retry", "echo: call the dentist");
}

#[test]
fn the_daily_log_tells_the_day_without_secrets() {
    let world = World::started(&format!("security.mode = 'manual'\n{}", yearly("bell", "message = 'ding'")));
    let question = world.ask(&format!("{TOKEN}\n{}", write("a.md", "x\n")), "May I");
    world.press(&question, "Approve", "a.md +1");
    world.fire("bell");
    world.ask("@fail", "could not answer");
    let log = wait_for("the last entry", || {
        Some(world.ask("/log", "Turn 1 in 4242").text).filter(|log| log.contains("Turn 2"))
    });
    assert_has!(
        log,
        "for a message",
        "Approval for write in turn 1, approved",
        "Tools: write.",
        "Changed: a.md +1 −0",
        "Cost: 220 tokens",
        "Schedule bell fired",
        "failed: the model"
    );
    let file =
        std::fs::read_to_string(world.path("state/log").read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    assert_has!(file, "[redacted]");
    assert_lacks!(file + &world.evie_ok(&["tasks", "1"]), "AAH-");
}
