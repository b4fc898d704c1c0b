//! An input that always fails, or that brings Evie down, is set aside and reported.

use crate::support::*;

/// From now on, each such write fails.
fn break_on(world: &World, write: &str, condition: &str) {
    let sql = format!("CREATE TRIGGER broken BEFORE {write} WHEN {condition} BEGIN SELECT RAISE(ABORT, 'broken'); END");
    world.database().execute_batch(&sql).unwrap();
}

/// As if work on it had begun three times, and Evie had died of it each time.
fn crashed_on(world: &World, kind: &str, id: i64) {
    world.database().execute("INSERT INTO facts VALUES (?, '3')", [format!("tries/{kind}/{id}")]).unwrap();
}

fn reminder(world: &World) -> Shown {
    world.after(|| world.fire("bell"), "ding")
}

#[test]
fn a_schedule_s_name_cannot_block_a_snooze() {
    let world = World::started(&yearly("bell", "message = 'ding'"));
    let shown = reminder(&world);
    let name = format!("snooze-{}", world.count("SELECT max(id) FROM outbox"));
    world.run(&tool("add_schedule", json!({ "name": name, "cron": "0 0 1 1 *", "message": "x" })));
    world.press(&shown, "Snooze 1 h", "Snoozed until");
}

#[test]
fn a_button_whose_step_always_fails_does_not_block_the_next() {
    let world = World::started(&yearly("bell", "message = 'ding'"));
    let shown = reminder(&world);
    break_on(&world, "INSERT ON schedules", "1");
    world.telegram.press(&shown, "Snooze 1 h");
    world.press(&shown, "Done", "✅ Done");
    world.sees("I failed on that button 3 times");
}

#[test]
fn a_task_and_a_reminder_whose_end_cannot_be_stored_do_not_block_the_next() {
    let world = World::started(&yearly("bell", "message = 'poison'"));
    break_on(&world, "INSERT ON transcript", "new.text LIKE '%poison%'");
    world.ask("poison", "keeps failing inside me");
    world.ask("hello", "echo: hello");
    world.after(|| world.fire("bell"), "\"bell\" failed");
}

#[test]
fn an_update_an_event_and_a_reply_that_brought_evie_down_are_not_met_again() {
    let config = "[[route]]\non = 'door'\nmessage = 'door {{ payload.n }}'\n\
                  [[route]]\non = 'evie/error/#'\nmessage = 'trouble: {{ payload.error }}'";
    let world = World::started(config);
    // The first message of the log is the user's.
    crashed_on(&world, "message", 2);
    world.send(&say("**fatal**"));
    wait_until("the file", || !world.telegram.calls("sendDocument").is_empty());

    crashed_on(&world, "update", 2);
    world.ask("fatal", "I failed on your message \"fatal\"");
    world.ask("hello", "echo: hello");

    crashed_on(&world, "event", 1);
    (1..=2).for_each(|n| world.emit("door", json!({ "n": n })));
    world.sees("door 2");
    world.sees("trouble: the event is set aside");
    world.settle();
    assert_eq!(world.telegram.count(OWNER, "door 1"), 0);
    assert_eq!(world.count("SELECT count(*) FROM facts WHERE key GLOB 'tries/[ue]*'"), 0);
}
