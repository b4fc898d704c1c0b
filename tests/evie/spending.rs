//! What ends a turn that would not end by itself.

use crate::support::*;

fn looping(world: &World) {
    world.put("notes/a.md", "text");
    world.model.script(|request| {
        (!request.prompt().contains("Continue from")).then(|| Reply::Tool("read".into(), json!({ "path": "a.md" })))
    });
}

#[test]
fn the_budget_stops_a_looping_job_in_the_middle() {
    let world = World::started(&format!("budget.daily_tokens = 500\n{}", yearly("loop", "prompt = 'go'")));
    looping(&world);
    world.fire("loop");
    assert_has!(world.sees("The schedule loop failed").text, "budget is spent");
    assert_eq!(world.model.requests().len(), 5);
    world.ask("/usage", "schedule loop: 550 tokens");
}

#[test]
fn tokens_count_as_each_call_ends_and_outlive_a_kill() {
    let mut world = World::started("");
    world.send(&format!("{}@hold never", bash("true")));
    wait_until("the second call", || world.model.requests().len() == 2);
    world.ask("/usage", "Today: 110 tokens");
    world.kill();
    assert_eq!(world.count("SELECT sum(tokens) FROM usage"), 110);
}

#[test]
fn max_steps_ends_any_turn_and_a_person_can_have_it_continue() {
    let world = World::started(&format!("pi.max_steps = 3\n{}", yearly("loop", "prompt = 'go'")));
    looping(&world);
    let stopped = world.ask("tidy up", "3 model calls");
    assert_eq!(world.model.requests().len(), 3);
    assert!(!world.exists("notes/inbox.md"));
    assert_has!(world.press(&stopped, "Continue", "echo: Continue from").text, "tidy up");
    assert_eq!(world.model.last().occurrences(r#""role":"tool""#), 3);

    // A tool that does not exist never reaches the daemon.
    world.model.forget();
    world.model.script(|_| Some(Reply::Tool("invented".into(), json!({}))));
    world.fire("loop");
    assert_has!(world.sees("The schedule loop failed").text, "pi.max_steps");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn guests_are_capped_and_held_to_the_budget() {
    let config = "budget.daily_tokens = 200\ntelegram = { allowed_groups = [-100], group_guests = true, require_mention = false }";
    let world = World::started(config);
    let guest = |text: &str| world.telegram.post(999, -100, json!({ "text": text }));
    (0..15).for_each(|number| guest(&format!("@hold all\nguest {number}")));
    world.telegram.sees(-100, "Too many guests");
    wait_until("the inbox", || world.count("SELECT count(*) FROM inbox WHERE body IS NULL") == 15);
    assert_eq!(world.count("SELECT count(*) FROM tasks"), 10);
    world.model.release("all");
    world.settle();
    ["late", "later"].into_iter().for_each(guest);
    world.telegram.post(OWNER, -100, json!({ "text": "the owner" }));
    world.telegram.sees(-100, "echo: the owner");
    assert_eq!(world.model.requests().len(), 3);
    assert_eq!([world.telegram.count(-100, "Too many"), world.telegram.count(-100, "guests again tomorrow")], [1, 1]);
    world.ask("/usage", "guests: 220 tokens");
}
