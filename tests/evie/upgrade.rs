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

    let receipt = world.count("SELECT id FROM outbox WHERE body LIKE '%a.md +1%'");
    let press = json!({ "id": "1", "from": telegram::user(OWNER), "message": { "chat": telegram::chat(OWNER) }, "data": format!("{receipt}:1") });
    world.after(|| world.telegram.update("callback_query", press), "Undid turn 2.");
    assert_eq!(world.read("notes/a.md"), "old\n");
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
