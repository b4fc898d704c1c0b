//! What a release stored opens whole in every later one.
//!
//! `EVIE_WRITE_FIXTURE=tests/fixtures/state-N scripts/test upgrade` adds a state of today's format.

use std::{path::Path, process::Command};

use crate::support::*;

const CONFIG: &str = "task_retention = '99y'\nevent_retention = '99y'\ntelegram.allowed_users = []\n\
    notes = { history_retention = '99y', search_retention = '99y' }\n\
    [[route]]\non = 'mode'\nset = { mode = '{{ payload.mode }}' }\n\
    [[route]]\non = 'door'\ndebounce = '99y'\nmessage = 'door {{ state.mode }}'\n";

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success());
}

/// Leaves one of everything in `to`, as `state` and `notes`.
fn write_state(to: &Path) {
    let mut world = World::started(CONFIG);
    world.pair();
    world.put("notes/a.md", "old\n");
    let reminder = tool("add_schedule", json!({ "name": "passport", "at": "2099-03-01 17:00", "message": "Renew it" }));
    world.run(&format!("the word is quince\n{}{reminder}", write("a.md", "new\n")));
    world.emit("mode", json!({ "mode": "away" }));
    world.emit("door", json!({}));
    world.sees("a.md +1 −1");
    let skill = deferred("set_up", json!({ "toml": "[skills.tea]\ndescription = 'Makes tea'\ntext = 'Boil'" }));
    world.press(&world.ask(&skill, "May I?"), "Approve", "Set up: tea");
    world.telegram.faults(|call| (call.method == "sendMessage").then_some(Fault::BadGateway));
    world.send("unsent");
    wait_until("the reply", || world.count("SELECT count(*) FROM outbox WHERE body LIKE '%echo: unsent%'") == 1);
    world.send("@hold old\nunanswered");
    world.model.asked("unanswered");
    world.evie_ok(&["backup", &world.path("backup.tar").display().to_string()]);
    world.kill();
    std::fs::create_dir_all(to.join("state")).unwrap();
    run(Command::new("tar")
        .arg("-xf")
        .arg(world.path("backup.tar"))
        .args(["--exclude=api-token", "--exclude=hooks", "-C"])
        .arg(to.join("state")));
    run(Command::new("cp").arg("-r").arg(world.path("notes")).arg(to));
}

fn check_opens_whole(from: &Path) {
    let mut world = World::new(CONFIG);
    run(Command::new("cp").arg("-r").args([from.join("state"), from.join("notes")]).arg(world.path("")));
    // Git keeps no modes.
    run(Command::new("chmod").arg("644").arg(world.path("notes/a.md")));
    world.database().execute("UPDATE route_runs SET due = 0", []).unwrap();
    world.database().execute("UPDATE usage SET day = '2001-01-01'", []).unwrap();
    let has_setups = world.count("SELECT user_version FROM pragma_user_version") >= 8;
    world.model.release("old");
    world.telegram.inner().next_update += 1000;
    world.start();
    for text in ["echo: unsent", "echo: unanswered", "door away"] {
        world.sees(text);
    }
    assert!(world.model.last().contains("the word is quince"));
    assert_has!(world.run(&tool("search_history", json!({ "query": "quince" }))), "user: the word is quince");
    assert_eq!(world.evie_json(&["schedules"])[0]["next"], json!(["2099-03-01T17:00:00+01:00"]));
    assert_has!(world.evie_ok(&["tasks", "2"]), "quince", "330 tokens");
    assert_has!(world.evie_ok(&["events"]), "set mode");
    assert_eq!(
        world.count("SELECT sum(tokens) FROM usage WHERE day = '2001-01-01'"),
        if has_setups { 770 } else { 440 }
    );
    assert_eq!(world.model.last().system().contains("Makes tea"), has_setups);

    let receipt = world.count("SELECT id FROM outbox WHERE body LIKE '%a.md +1%'");
    let press = json!({ "id": "1", "from": telegram::user(OWNER), "message": { "chat": telegram::chat(OWNER) }, "data": format!("{receipt}:1") });
    world.after(|| world.telegram.update("callback_query", press), "Undid turn 2.");
    assert_eq!(world.read("notes/a.md"), "old\n");
}

#[test]
fn what_format_2_had_flagged_keeps_its_trust() {
    let flag = "UPDATE tasks SET options = json_set(options, '$.untrusted', json('true')) WHERE finished IS NULL;
                UPDATE conversations SET settings = json_set(settings, '$.marked', json('true'));
                UPDATE schedules SET asked = json_set(asked, '$.outside', json('true'));
                UPDATE transcript SET outside = 1 WHERE text LIKE '%quince%'";
    let world = format_2_with("", flag);
    assert_eq!(world.model.asked("unanswered").tools(), ["read", "search_notes"]);
    world.settle();
    let is_marked = || world.ask("/status", "Context:").text.contains("Outside content");
    assert!(is_marked());
    for lookup in [tool("search_history", json!({ "query": "quince" })), tool("list_schedules", json!({}))] {
        world.ask("/new", "Started");
        assert!(!is_marked());
        world.run(&lookup);
        assert!(is_marked());
    }
}

#[test]
fn the_state_of_this_version_and_of_every_release_opens_whole() {
    let temporary = tempfile::tempdir().unwrap();
    let today = std::env::var_os("EVIE_WRITE_FIXTURE").map_or(temporary.path().into(), |dir| repository().join(dir));
    write_state(&today);
    let fixtures = repository().join("tests/fixtures").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let released: Vec<_> = fixtures.filter(|path| path.join("state").exists()).collect();
    assert!(!released.is_empty());
    released.iter().chain([&today]).for_each(|state| check_opens_whole(state));
}

/// Format 2's fixture, with more rows in that format.
fn format_2_with(config: &str, sql: &str) -> World {
    let mut world = World::new(&format!("{CONFIG}{config}"));
    run(Command::new("cp").arg("-r").arg(repository().join("tests/fixtures/state-2/.")).arg(world.path("")));
    world.database().execute_batch(&format!("DELETE FROM route_runs; {sql}")).unwrap();
    world.model.release("old");
    world.telegram.inner().next_update += 1000;
    world.start();
    world
}

#[test]
fn work_of_every_kind_that_was_waiting_in_format_2_still_runs() {
    let task = |origin: &str, source: &str, prompt: &str, options: Value| {
        format!(
            "INSERT INTO tasks (conversation, lane, origin, source, prompt, options, created) \
             SELECT conversation, lane, '{origin}', '{source}', '{prompt}', json_set(options, {}), created \
             FROM tasks WHERE id = 3;",
            Vec::from_iter(options.as_object().unwrap().iter().map(|(key, it)| format!("'$.{key}', json('{it}')")))
                .join(",")
        )
    };
    let schedule = |name: &str, timing: Value, kind: &str| {
        let asked = json!({ "timing": timing, "kind": kind, "text": format!("{name}.sh"), "outside": false });
        format!(
            "INSERT INTO schedules SELECT NULL, conversation, '{name}', '{asked}', progress FROM schedules WHERE id = 1;"
        )
    };
    let sql = [
        task("user", "", "/model", json!({ "control": { "model": "" } })),
        task("user", "", "/new", json!({ "control": "new" })),
        task("user", "", "after new", json!({ "control": null })),
        task("user", "", "/nope", json!({ "control": "invoke" })),
        task("schedule", "passport", "the job", json!({ "schedule": 1, "heading": "Late:", "save_to": "job.md" })),
        task("event", "door", "the event", json!({ "untrusted": true, "fresh": true, "hops": 1 })),
        schedule("water", json!({ "every": { "secs": 3_000_000_000_u64, "nanos": 0 } }), "message"),
        schedule("rent", json!({ "every": { "secs": 2_630_016, "nanos": 0 } }), "message"),
        schedule("brief", json!({ "cron": "0 0 29 2 *" }), "prompt"),
    ];
    let world = format_2_with("", &sql.concat());
    for text in ["custom/scripted", "Started", "I do not know /nope", "Late:\n\necho: the job", "echo: the event"] {
        world.sees(text);
    }
    assert!(!world.model.asked("after new").contains("quince"));
    assert_eq!(world.model.asked("the event").tools(), ["read", "search_notes"]);
    assert_has!(world.read("notes/job.md"), "echo: the job");
    for (name, text) in [("water", "water.sh"), ("brief", "echo: brief.sh")] {
        world.after(|| world.fire(name), text);
    }
    assert_has!(world.evie_ok(&["schedules"]), "rent (every month on day ");
    assert_eq!(world.evie_json(&["tasks"]).as_array().unwrap().len(), 11);
}

#[test]
fn buttons_of_every_kind_under_messages_of_format_2_still_work() {
    let cases = [
        (json!({ "command": "/diff 2" }), "+new"),
        (json!({ "command": "/retry 3" }), "echo: unsent"),
        (json!({ "command": "/agent other" }), "other"),
        (json!({ "command": "/model custom/scripted" }), "custom/scripted"),
        (json!({ "schedule": [1, "pause"] }), "Paused \"passport\""),
        (json!({ "approve_memory": { "agent": "", "digest": "0" } }), "Kept"),
        (json!({ "snooze": { "minutes": 10 } }), ""),
    ];
    let row = |(number, (action, _)): (usize, &(Value, &str))| {
        let buttons = json!([[{ "label": "First", "action": "done" }], [{ "label": "Second", "action": action }]]);
        let body = json!({ "new": { "blocks": [{ "plain": "old" }], "buttons": buttons, "file": null } });
        format!(
            "INSERT INTO outbox SELECT {}, conversation, chat, '{body}', NULL, 1, NULL, 1, {0}, NULL, created, finished FROM outbox WHERE id = 3;",
            100 + number
        )
    };
    let world = format_2_with("[agents.other]", &cases.iter().enumerate().map(row).collect::<String>());
    world.sees("echo: unanswered");
    world.settle();
    for (number, (_, expected)) in cases.iter().enumerate() {
        let under = json!({ "chat": telegram::chat(OWNER) });
        let press = json!({ "id": "1", "from": telegram::user(OWNER), "message": under, "data": format!("{}:1", 100 + number) });
        match *expected {
            "" => world.telegram.update("callback_query", press),
            _ => drop(world.after(|| world.telegram.update("callback_query", press), expected)),
        }
    }
    wait_until("the snooze", || world.evie_ok(&["schedules"]).contains("snooze-106"));
}
