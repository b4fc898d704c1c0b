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
    let reminder = |text: &str| wait_for(text, || world.telegram.shown(OWNER).into_iter().find(|it| it.text == text));
    let (water, other) = (reminder("Drink water"), reminder(&script));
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
    assert_eq!(world.telegram.texts(OWNER).last().unwrap(), "Drink water");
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
    world.telegram.sees(2, "New job");
    world.reload("telegram.allowed_users = [4242]");
    world.fire("job");
    assert_has!(world.evie_ok(&["schedules"]), "its chat is no longer allowed");
    assert_eq!(world.telegram.texts(2).len(), 2);
}

#[test]
fn a_reminder_set_in_a_topic_arrives_there() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    let text = add(json!({ "name": "a", "in": "1s", "message": "In the topic" }));
    world.telegram.post(OWNER, -100, json!({ "text": text, "message_thread_id": 9, "is_topic_message": true }));
    let reminder = wait_for("it", || world.telegram.shown(-100).into_iter().find(|it| it.text == "In the topic"));
    assert_eq!(reminder.body["message_thread_id"], 9);
}

#[test]
fn schedules_are_listed_soonest_first_in_pages_with_buttons_only_for_the_chosen_one() {
    let world = World::started("");
    let wish = |day| {
        add(
            json!({ "name": format!("r{day}"), "at": format!("2099-03-{day:02} 17:00"), "message": format!("Errand {day}") }),
        )
    };
    let recycling = add(json!({ "name": "recycling2", "cron": "0 19 * * TUE#2", "message": "Put the recycling out" }));
    world.run(&((1..=11).rev().map(wish).collect::<String>() + &recycling));
    let list = world.ask("/schedules", "Page 1 of 2");
    assert_has!(
        list.text,
        "1. Put the recycling out\n",
        "on the 2nd Tuesday of the month at 19:00",
        "2. Errand 1\nSun 1 Mar 2099 at 17:00"
    );
    assert_lacks!(list.text, "recycling2", "cron", "Errand 8");
    assert_eq!(list.buttons().len(), 9);
    world.press(&list, "Later", "12. Errand 11");

    let chosen = world.press(&list, "1", "To change it");
    world.press(&chosen, "Run", "Running");
    world.settle();
    world.press(&chosen, "Pause", "Paused");
    world.ask(&add(json!({ "name": "recycling2", "change": true, "cron": "0 20 * * TUE#2" })), "It is paused");
    world.ask("/schedules 2", "12. Put the recycling out\nPaused");
    assert_has!(world.evie_ok(&["schedules", "resume", "recycling2"]), "Resumed");
    world.press(&world.press(&chosen, "Remove", "so I did nothing"), "Remove", "Removed");
    world.press(&chosen, "Run", "is gone");
}

#[test]
fn the_result_gives_the_next_three_times_of_what_can_be_said() {
    let world = World::started("");
    let wishes = [
        json!({ "every": "2 weeks", "start": "2099-03-17 19:00", "until": "2099-03-31" }),
        json!({ "every": "1 month", "start": "2099-01-31 09:00" }),
        json!({ "cron": "0 9 L * *", "start": "2099-02-01", "count": 2 }),
        json!({ "cron": "0 19 8-14 * 2", "start": "2099-03-08" }),
        json!({ "every": "1d", "start": "2099-03-08" }),
        json!({ "every": "1d", "until": "2020-03-08" }),
    ];
    let call = |(number, mut wish): (usize, Value)| {
        (wish["name"], wish["message"]) = (format!("r{number}").into(), "x".into());
        add(wish)
    };
    world.run(&wishes.into_iter().enumerate().map(call).collect::<String>());
    let expected = [
        "every 2 weeks on Tuesday at 19:00, until Tue 31 Mar 2099. Next: Tue 2099-03-17 19:00, Tue 2099-03-31 19:00 (",
        "Next: Sat 2099-01-31 09:00, Sat 2099-02-28 09:00, Tue 2099-03-31 09:00 (",
        "Next: Sat 2099-02-28 09:00, Tue 2099-03-31 09:00 (",
        "Next: Sun 2099-03-08 19:00, Mon 2099-03-09 19:00, Tue 2099-03-10 19:00 (",
        "needs its time of day",
        "all its times are in the past",
    ];
    world.model.last().results().iter().zip(expected).for_each(|(result, expected)| assert_has!(result, expected));
}

#[test]
fn adding_changing_and_removing_are_on_the_receipt_and_undo_takes_each_back() {
    let mut world = World::started("");
    let next = |world: &World| world.evie_json(&["schedules"])[0]["next"][0].clone();
    world.ask(&write("USER.md", "Vegetarian"), "USER.md +1");
    let dentist = add(json!({ "name": "dentist", "at": "2099-03-01 17:00", "message": "Call the dentist" }));
    let added = world.ask(&dentist, "⏰ New reminder: Call the dentist (Sun 1 Mar 2099 at 17:00)");
    let moved = add(json!({ "name": "Dentist", "change": true, "at": "2099-03-01 18:00" }));
    let changed = world.ask(&moved, "⏰ Changed reminder: Call the dentist (Sun 1 Mar 2099 at 18:00)");
    world.press(&added, "Undo", "it has been changed since");
    world.ask(&tool("remove_schedule", json!({ "name": "dentist" })), "⏰ Removed reminder: Call the dentist");
    world.restart();
    world.ask("/undo", "Undid");
    assert_eq!(next(&world), "2099-03-01T18:00:00+01:00");
    world.press(&changed, "Undo", "Undid");
    assert_eq!(next(&world), "2099-03-01T17:00:00+01:00");
    let undone = world.press(&added, "Undo", "Undid");
    assert_eq!((next(&world), world.read("notes/USER.md")), (Value::Null, "Vegetarian".into()));
    world.press(&undone, "Undo", "New reminder");
    world.press(&added, "Undo", "Undid");

    let sent = world.ask(&add(json!({ "name": "tea", "in": "1s", "message": "Steeped" })), "New reminder: Steeped");
    wait_until("the reminder", || world.telegram.texts(OWNER).contains(&"Steeped".into()));
    world.press(&sent, "Undo", "it has been sent or removed since");
}

#[test]
fn a_reminder_repeats_until_done_and_the_agent_learns_what_was_pressed() {
    let mut world = World::started(&yearly("pills", "message = 'Tablets'\nuntil_done = '1s'"));
    let reminders = |world: &World| {
        world.telegram.shown(OWNER).into_iter().filter(|it| it.text.starts_with("Tablets")).collect::<Vec<_>>()
    };
    world.evie_ok(&["schedules", "run", "pills"]);
    let second = world.telegram.nth(2, OWNER, "Tablets");
    world.restart();
    world.telegram.nth(reminders(&world).len() + 1, OWNER, "Tablets");
    assert_has!(world.press(&second, "Tomorrow", "Snoozed until").text, " 09:00");
    assert_has!(world.evie_json(&["schedules"])[1]["next"].to_string(), "T09:00:00");
    world.press(&reminders(&world)[0], "Done", "✅ Done");
    assert_eq!(world.evie_json(&["schedules"]).as_array().unwrap().len(), 1);

    world.ask("hi", "echo: hi");
    assert_has!(world.model.last().prompt(), "✅ Done: Tablets", "09:00: Tablets");
    world.ask("/new", "Started");
    assert_has!(world.run(&tool("list_schedules", json!({}))), "✅ Done: Tablets");
}

#[test]
fn a_schedule_of_the_config_ends_at_its_count_and_months_keep_their_time() {
    let config = "[[schedule]]\nname = 'a'\nevery = '1s'\ncount = 1\nmessage = 'tick'\n\
                  [[schedule]]\nname = 'b'\nevery = '1 month'\nmessage = 'x'\n\
                  [[schedule]]\nname = 'c'\nevery = '1w'\nstart = 2027-03-22T09:00:00\nuntil = 2027-03-29\nmessage = 'x'";
    let mut world = World::new(config);
    let listed = world.evie_json(&["schedules", "--from", "2027-01-31 09:00", "--next", "3"]);
    assert_eq!(
        listed[1]["next"],
        json!(["2027-02-28T09:00:00+01:00", "2027-03-31T09:00:00+02:00", "2027-04-30T09:00:00+02:00"])
    );
    assert_eq!(listed[2]["next"], json!(["2027-03-22T09:00:00+01:00", "2027-03-29T09:00:00+02:00"]));
    world.start();
    world.sees("tick");
    world.restart();
    assert_lacks!(world.evie_ok(&["schedules"]), "a (");
}

#[test]
fn a_change_ends_a_series_only_when_it_says_so() {
    let world = World::started("");
    world.ask(&add(json!({ "name": "pills", "every": "8h", "count": 21, "message": "Pills" })), "New reminder");
    let once = json!({ "name": "pills", "change": true, "at": "2099-03-01 22:00" });
    assert_has!(world.run(&add(once.clone())), "a single time would end that");
    world.ask(&add(json!({ "name": "pills", "change": true, "cron": "0 19 * * TUE#2" })), "it was every 8 hours");
    let later = json!({ "name": "pills", "change": true, "start": "2099-01-13 20:00" });
    assert_has!(world.run(&add(later)), "give a new cron");
    let mut ended = once;
    ended["every"] = "none".into();
    world.ask(&add(ended), "Pills (Sun 1 Mar 2099 at 22:00); it was");
}
