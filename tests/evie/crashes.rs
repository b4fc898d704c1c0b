//! Kills, a full disk, damage, moves and backups.

use std::{fs, process::Command};

use crate::support::*;

#[test]
fn after_a_kill_every_message_is_answered_in_order_also_those_sent_meanwhile() {
    let mut world = World::started("");
    world.send("@hold go\none");
    world.model.asked("one");
    world.kill();
    wait_until("pi to go with the daemon", || world.children().is_empty());
    ["two", "three"].iter().for_each(|text| world.send(text));
    // What a killed pi leaves behind would stall the next one.
    fs::create_dir(world.path("state/pi/auth.json.lock")).unwrap();
    world.model.release("go");
    world.start();
    assert!(!world.exists("state/pi/auth.json.lock") || !world.pis().is_empty());
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["echo: one", "echo: two", "echo: three"]);
}

#[test]
fn a_turn_killed_in_a_tool_call_is_continued_not_repeated_and_can_be_undone() {
    let mut world = World::started("");
    world.send(&format!("{}the task", bash("echo once >> ran; sleep 600")));
    wait_until("the command", || world.read("notes/ran") == "once\n");
    world.kill();
    world.start();
    world.sees("resumed: the task");
    let receipt = world.sees("ran +1 −0 (new)");
    world.ask("hi", "echo: hi");
    assert_eq!((world.read("notes/ran").as_str(), world.children().len()), ("once\n", 2));
    world.press(&receipt, "Undo", "Undid turn");
    assert!(!world.exists("notes/ran"));
}

#[test]
fn a_message_that_keeps_dying_is_given_up_after_three_tries() {
    let mut world = World::started("");
    world.send("@hold never\ncursed");
    for tries in 1..=3 {
        wait_until("a try", || world.model.requests().len() == tries);
        world.kill();
        world.start();
    }
    assert_has!(world.sees("gave up after 3 tries").text, "kept in inbox.md");
    world.ask("hi", "echo: hi");
}

#[test]
fn a_message_steers_a_running_turn_and_survives_a_kill_meanwhile() {
    let mut world = World::started(&yearly("bell", "message = 'Tea?'"));
    let steer = |world: &World, gate: &str, text: &str| {
        world.send(&bash(&format!("touch {gate}.began; until [ -e {gate} ]; do sleep 0.05; done")));
        world.appears(&format!("notes/{gate}.began"));
        world.after(|| drop(world.evie_ok(&["schedules", "run", "bell"])), "Tea?");
        world.send(text);
        world.ask("/status", "1 waiting");
    };
    steer(&world, "a", "use oat milk");
    world.put("notes/a", "");
    world.sees("echo: use oat milk");
    assert_has!(world.model.last().prompt(), "Tea?");
    assert_eq!(world.model.requests().len(), 2, "both made one turn");

    steer(&world, "b", "not lost");
    world.kill();
    world.start();
    assert!(world.sees("resumed").id < world.sees("echo: not lost").id);
}

#[test]
fn a_full_disk_confirms_nothing_and_evie_recovers_when_there_is_room() {
    let world = World::started("");
    world.ask("/help", "/undo");
    world.settle();
    // The log is far shorter than the write-ahead file, so it can still grow.
    let limit = |bytes: u64| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        assert_eq!(unsafe { libc::prlimit(world.pid() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) }, 0);
    };
    limit(world.path("state/evie.db-wal").metadata().unwrap().len());
    world.send("precious");
    world.logs("is the disk full?");
    assert_eq!(world.telegram.inner().updates.len(), 1, "it was confirmed");
    limit(libc::RLIM_INFINITY);
    world.sees("echo: precious");
}

#[test]
fn a_damaged_session_file_is_set_aside_and_the_user_told_and_a_torn_end_is_no_damage() {
    type Harm = fn(&str) -> String;
    let cases: [(Harm, Option<&str>); 5] = [
        (|_| "{\"type\":\"sess".into(), Some("was damaged")),
        (|whole| whole.replacen("echo: quince", "\"\n", 1), Some("was damaged")),
        (|whole| " ".repeat(1 << 20) + whole, Some("was damaged")),
        (|_| String::new(), Some("is empty or gone")),
        (|whole| format!("{whole}{{\"type\":\"mess"), None),
    ];
    for (harm, told) in cases {
        let mut world = World::started("");
        world.ask("quince", "echo: quince");
        world.stop();
        let sessions = world.path("state/sessions");
        let files = || sessions.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let file = files().next().unwrap();
        let harmed = harm(&fs::read_to_string(&file).unwrap());
        fs::write(&file, &harmed).unwrap();
        for text in ["two", "three"] {
            world.start();
            world.ask(text, &format!("echo: {text}"));
            world.stop();
        }
        assert_eq!(world.model.last().contains("quince"), told.is_none());
        assert_eq!(world.telegram.count(OWNER, told.unwrap_or("afresh")), usize::from(told.is_some()));
        assert_eq!(files().any(|file| fs::read_to_string(file).unwrap() == harmed), told == Some("was damaged"));
    }
}

#[test]
fn a_backup_taken_while_running_restores_elsewhere_with_the_notes_moved() {
    let mut world = World::started("");
    world.put("state/pi/auth.json", "{}");
    world.put("notes/a.md", "old\n");
    world.run(&format!(
        "the word is quince\n{}{}",
        write("a.md", "new\n"),
        tool("add_schedule", json!({ "name": "r", "in": "1d", "message": "x" }))
    ));
    let receipt = world.sees("a.md +1 −1");
    world.settle();
    let backup = world.path("backup.tar").display().to_string();
    (0..2).for_each(|_| drop(world.evie_ok(&["backup", &backup])));
    assert_has!(world.evie(&["backup", &world.path("notes/a.md").display().to_string()]).err, "left as it is");
    world.stop();

    fs::remove_dir_all(world.path("state")).unwrap();
    fs::rename(world.path("notes"), world.path("moved")).unwrap();
    fs::create_dir(world.path("restored")).unwrap();
    assert!(Command::new("tar").args(["-xf", &backup, "-C"]).arg(world.path("restored")).status().unwrap().success());
    world.configure("notes_dir = 'moved'\nstate_dir = 'restored'");
    world.start();
    assert_has!(world.run(&tool("read", json!({ "path": "a.md" }))), "new");
    assert!(world.model.last().contains("quince") && world.exists("restored/pi/auth.json"));
    assert_eq!(world.evie_json(&["schedules"])[0]["name"], "r");
    world.press(&receipt, "Undo", "Undid turn");
    assert_eq!(world.read("moved/a.md"), "old\n");
}

#[test]
fn a_new_message_does_not_steer_past_one_that_was_taken_up_before_a_kill() {
    let mut world = World::started("");
    world.send("@hold go\none");
    world.model.asked("one");
    world.send("two");
    world.ask("/status", "1 waiting");
    world.kill();
    // As if pi had just taken the second up.
    world.database().execute("UPDATE tasks SET state = 'running'", []).unwrap();
    world.start();
    wait_until("the second try", || world.model.requests().len() == 2);
    world.send("three");
    world.ask("/status", "1 waiting");
    world.model.release("go");
    assert!(world.sees("echo: two").id < world.sees("echo: three").id);
}
