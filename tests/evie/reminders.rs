//! Schedules that are made by asking.

use crate::support::*;

fn add(wish: Value) -> String {
    tool("add_schedule", wish)
}

#[test]
fn a_reminder_is_confirmed_in_local_time_and_a_bad_one_is_refused_with_the_reason() {
    let world = World::started(&yearly("taken", "message = 'x'"));
    let wishes = [
        json!({ "name": "dentist", "at": "2099-03-01T16:00:00Z", "message": "Call the dentist" }),
        json!({ "name": "Dentist", "in": "1h", "message": "x" }),
        json!({ "name": "taken", "in": "1h", "message": "x" }),
        json!({ "name": "past", "at": (chrono::Utc::now() - chrono::TimeDelta::minutes(5)).to_rfc3339(), "message": "x" }),
    ];
    world.run(&(wishes.map(add).concat() + &tool("list_schedules", json!({}))));
    let results = world.model.last().results();
    let expected =
        ["Next: Sun 2099-03-01 17:00 (Europe/Berlin)", "is in use", "is in use", "in the past", "Call the dentist"];
    results.iter().zip(expected).for_each(|(result, expected)| assert_has!(result, expected));

    world
        .telegram
        .write(2, &(tool("list_schedules", json!({})) + &tool("remove_schedule", json!({ "name": "dentist" }))));
    assert_has!(world.telegram.sees(2, "done:").text, "has no schedules", "no schedule named");
    let removals = ["dentist", "taken"].map(|name| tool("remove_schedule", json!({ "name": name })));
    assert_has!(world.run(&removals.concat()), "Removed \"dentist\"", "is in the config file");
}

#[test]
fn a_reminder_is_literal_and_its_buttons_work_after_a_restart_without_the_model() {
    let mut world = World::started("");
    world.script("run.sh", "#!/bin/sh\ntouch ran; echo ran");
    let script = world.path("run.sh").display().to_string();
    world.run(
        &[
            json!({ "name": "a", "in": "1s", "message": "Drink water" }),
            json!({ "name": "b", "in": "1s", "message": script }),
        ]
        .map(add)
        .concat(),
    );
    let water = world.sees("Drink water");
    let other = world.sees(&script);
    world.settle();
    assert_eq!(world.evie_json(&["schedules"]), json!([]));
    world.restart();
    world.model.forget();

    assert!(world.press(&other, "Done", "✅ Done").buttons().is_empty());
    world.after(|| (0..2).for_each(|_| world.telegram.press(&water, "Snooze 10")), "Snoozed until");
    world.settle();
    let snoozed = world.evie_json(&["schedules"]);
    assert_eq!(snoozed.as_array().unwrap().len(), 1, "a press counts once");
    world.fire(snoozed[0]["name"].as_str().unwrap());
    world.telegram.nth(2, OWNER, "Drink water");
    assert!(world.model.requests().is_empty() && !world.exists("notes/ran"));
}

#[test]
fn a_reminder_whose_time_comes_while_it_waits_for_approval_arrives_at_once() {
    let world = World::started("security.mode = 'manual'");
    let question = world.ask(&add(json!({ "name": "tea", "in": "1ms", "message": "Steeped" })), "May I");
    world.press(&question, "Approve", "Scheduled");
    wait_until("the reminder", || world.telegram.texts(OWNER).contains(&"Steeped".into()));
}

#[test]
fn a_scheduled_turn_cannot_schedule_unless_its_config_allows_it() {
    let again = add(json!({ "name": "again", "in": "1h", "message": "x" }));
    let world = World::started(&yearly("allowed", &format!("may_schedule = true\nprompt = '''{again}'''")));
    world.send(&add(json!({ "name": "once", "in": "1s", "prompt": again })));
    world.sees("cannot change schedules");
    world.after(|| world.fire("allowed"), "Scheduled \"again\"");
}

#[test]
fn a_schedule_can_have_a_zone_of_its_own() {
    let world = World::started("");
    world.run(&add(json!({ "name": "a", "cron": "0 9 1 1 *", "timezone": "asia/tokyo", "message": "x" })));
    world.sees("-01-01 01:00 (Europe/Berlin)");
    assert_has!(world.evie_ok(&["schedules", "--json"]), "-01-01T09:00:00+09:00");
}

#[test]
fn whoever_has_lost_access_keeps_no_agent_at_work() {
    let world = World::started("");
    world.telegram.write(2, &add(json!({ "name": "job", "every": "1d", "prompt": "read the diary" })));
    world.telegram.sees(2, "Scheduled");
    world.reload("telegram.allowed_users = [4242]");
    world.fire("job");
    assert_has!(world.evie_ok(&["schedules"]), "its chat is no longer allowed");
    assert_eq!(world.telegram.texts(2).len(), 1);
}

#[test]
fn a_reminder_set_in_a_topic_arrives_there() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    let text = add(json!({ "name": "a", "in": "1s", "message": "In the topic", "chat_id": 666 }));
    world.telegram.post(OWNER, -100, json!({ "text": text, "message_thread_id": 9, "is_topic_message": true }));
    assert_eq!(world.telegram.sees(-100, "In the topic").body["message_thread_id"], 9);
}

#[test]
fn schedules_are_listed_with_buttons_to_run_pause_and_remove() {
    let world = World::started("");
    world.run(&add(json!({ "name": "due", "cron": "0 7 1 1 *", "message": "Check what is due" })));
    let list = world.ask("/schedules", "due (cron 0 7 1 1 *): next ");
    world.press(&list, "Run", "Check what is due");
    world.settle();
    world.press(&list, "Pause", "Paused");
    world.ask("/schedules", "paused; last: sent");
    assert_has!(world.evie_ok(&["schedules", "resume", "due"]), "Resumed");
    world.press(&list, "Remove", "Removed");
    world.press(&list, "Run", "is gone");
}
