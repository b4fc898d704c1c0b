//! A wrong clock. libfaketime gives Evie another time, and leaves the machine's alone.

use crate::support::*;

const YEAR: &str = "+365d";

/// It also holds for an Evie that is running.
pub fn set_clock(world: &World, offset: &str) {
    world.put("clock.new", offset);
    std::fs::rename(world.path("clock.new"), world.path("clock")).unwrap();
}

pub fn start_at(world: &mut World, offset: &str) {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::path::Path::new(&library).exists(), "libfaketime is not installed; scripts/test sets it up");
    set_clock(world, offset);
    let file = world.path("clock");
    world.start_with(|evie| {
        evie.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", file);
        evie.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")));
    });
}

fn in_days(days: i64) -> String {
    (chrono::Utc::now() + chrono::TimeDelta::days(days)).format("%F 12:00").to_string()
}

fn next_times(world: &World) -> Vec<(Value, Value)> {
    let listed = world.evie_json(&["schedules"]);
    listed.as_array().unwrap().iter().map(|it| (it["name"].clone(), it["next"].clone())).collect()
}

/// 0 if it is overdue.
fn minutes_until(world: &World, name: &str) -> i64 {
    let (_, next) = next_times(world).into_iter().find(|(found, _)| found == name).unwrap();
    let time = next[0].as_str().map(|time| chrono::DateTime::parse_from_rfc3339(time).unwrap());
    time.map_or(0, |time| (time.to_utc() - chrono::Utc::now()).num_minutes())
}

#[test]
fn after_a_start_with_the_clock_a_year_off_all_goes_on_as_before() {
    for offsets in [&[YEAR][..], &["-365d"], &[YEAR, "-365d"], &["-365d", "+0", "-3d"], &["-365d", "-3d"]] {
        let mut world = World::started("");
        world.put("notes/a.md", "old\n");
        let schedules = [
            json!({ "name": "daily", "every": "day", "start": in_days(2), "message": "Tablets" }),
            json!({ "name": "rhythm", "every": "30h", "message": "Water" }),
            json!({ "name": "thrice", "every": "1 week", "count": 3, "message": "Drops" }),
            json!({ "name": "once", "at": in_days(30), "message": "Dentist" }),
        ];
        world.run(&(write("a.md", "new\n") + &schedules.map(|it| tool("add_schedule", it)).concat()));
        world.settle();
        let before = next_times(&world);
        let history = world.count("SELECT count(*) FROM transcript");
        for offset in offsets {
            world.stop();
            // Pruning takes this away, whatever else it spares.
            let stale = std::fs::File::create(world.path("state/outbox/stale")).unwrap();
            stale.set_modified(std::time::UNIX_EPOCH).unwrap();
            start_at(&mut world, offset);
            wait_until("the pruning", || !world.exists("state/outbox/stale"));
            world.settle();
        }
        world.restart();

        wait_until("the schedules to be as before", || next_times(&world) == before);
        assert!(world.count("SELECT count(*) FROM transcript") >= history);
        assert_eq!(world.count("SELECT count(*) FROM tasks"), 1);
        world.ask("/undo", "Undid turn 1.");
        assert_eq!(world.read("notes/a.md"), "old\n");
    }
}

#[test]
fn what_was_set_or_done_by_a_wrong_clock_follows_its_correction() {
    let mut world = World::new(
        "[[route]]\non = 'door'\nthrottle = '1s'\nmessage = 'The door'\n\
         [[schedule]]\nname = 'beat'\nevery = '1s'\nmessage = 'Beat'",
    );
    start_at(&mut world, "+0");
    world.run(&write("first.md", "1\n"));
    set_clock(&world, YEAR);
    world.run(
        &(write("second.md", "2\n") + &tool("add_schedule", json!({ "name": "oven", "in": "2h", "message": "Oven" }))),
    );
    world.after(|| world.emit("door", json!({})), "The door");
    set_clock(&world, "+0");

    world.ask("/status", "Context:");
    world.sees("My clock has been wrong, so \"Oven\" now comes");
    assert!((100..=120).contains(&minutes_until(&world, "oven")));
    world.after(|| (), "Beat");
    wait_until("the throttle to end", || {
        world.emit("door", json!({}));
        world.telegram.count(OWNER, "The door") > 1
    });
    world.ask("/undo", "Undid turn 2.");
}

#[test]
fn what_was_set_by_a_wrong_clock_comes_after_the_wait_that_was_meant() {
    for (days, has_run_before) in [(365, false), (-365, true)] {
        let mut world = World::new("");
        if has_run_before {
            world.start();
            world.ask("hi", "echo: hi");
            world.stop();
        }
        start_at(&mut world, &format!("{days:+}d"));
        let schedules = [
            json!({ "name": "oven", "in": "20m", "message": "Oven" }),
            json!({ "name": "daily", "every": "day", "start": in_days(days + 2), "message": "Tablets" }),
        ];
        world.run(&schedules.map(|it| tool("add_schedule", it)).concat());
        world.restart();
        wait_until("the oven to move", || (15..=25).contains(&minutes_until(&world, "oven")));
        let (_, next) = next_times(&world).into_iter().find(|(name, _)| name == "daily").unwrap();
        assert_has!(next[0].as_str().unwrap(), &in_days(2).replace(' ', "T"));
        world.settle();
        assert_eq!(world.telegram.count(OWNER, "Late"), 0);
    }
}

#[test]
fn a_reminder_rings_while_the_clock_stays_behind() {
    let mut world = World::started("");
    world.run(&tool("add_schedule", json!({ "name": "oven", "in": "20m", "message": "Take it out" })));
    world.stop();
    start_at(&mut world, "-365d");
    wait_until("the step", || world.count("SELECT count(*) FROM schedules WHERE progress ->> '$.shift' < 0") == 1);
    world.stop();
    start_at(&mut world, &format!("{}m", 11 - 365 * 24 * 60));
    world.sees("My clock has been wrong, so \"Take it out\" now comes");
    world.stop();
    start_at(&mut world, &format!("{}m", 21 - 365 * 24 * 60));
    world.sees("Late: this was due");
}

#[test]
fn a_clock_that_is_ahead_at_every_boot_until_it_is_set_changes_no_reminder() {
    let mut world = World::new("");
    let shifted = |world: &World| world.count("SELECT count(*) FROM schedules WHERE progress ->> '$.shift' > 0");
    start_at(&mut world, YEAR);
    world.ask("hi", "echo: hi");
    set_clock(&world, "+0");
    world.run(&tool("add_schedule", json!({ "name": "once", "at": in_days(3), "message": "Dentist" })));
    let before = next_times(&world);
    for _ in 0..2 {
        world.stop();
        start_at(&mut world, YEAR);
        wait_until("it to move", || shifted(&world) == 1);
        set_clock(&world, "+0");
        world.ask("/status", "Context:");
        wait_until("it to move back", || shifted(&world) == 0);
        assert_eq!(next_times(&world), before);
    }
    world.settle();
    assert_eq!(world.telegram.count(OWNER, "Late") + world.telegram.count(OWNER, "My clock"), 0);
}

#[test]
fn the_repeats_of_a_reminder_that_has_rung_too_early_end() {
    let mut world = World::started("");
    let nag = json!({ "name": "tax", "at": in_days(100), "until_done": "1h", "message": "Taxes" });
    world.run(&tool("add_schedule", nag));
    let before = next_times(&world);
    world.stop();
    start_at(&mut world, YEAR);
    world.sees("Late");
    world.restart();
    wait_until("only the reminder to be left", || next_times(&world) == before);
}

#[test]
fn a_first_start_in_the_future_silences_neither_schedules_nor_checkboxes() {
    let mut world = World::new("[[schedule]]\nname = 'beat'\nevery = '1s'\nmessage = 'Beat'");
    start_at(&mut world, YEAR);
    wait_until("the checkboxes", || world.count("SELECT count(*) FROM facts WHERE key GLOB 'rung-*'") == 1);
    world.sees("Beat");
    world.restart();
    world.settle();
    world.after(|| (), "Beat");
    let now = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%F %R");
    world.put("notes/a.md", format!("- [ ] Bins ⏰ {now}\n"));
    world.sees("⏰ Bins");
}

#[test]
fn a_checkbox_that_has_rung_by_a_wrong_clock_rings_again_at_its_time() {
    let mut world = World::new("");
    world.put("notes/a.md", format!("- [ ] Bins ⏰ {}\n", in_days(10)));
    world.start();
    wait_until("the checkboxes", || world.count("SELECT count(*) FROM facts WHERE key GLOB 'rung-*'") == 1);
    world.stop();
    start_at(&mut world, YEAR);
    world.sees("⏰ Bins");
    world.restart();
    wait_until("the record to go", || world.count("SELECT count(*) FROM facts WHERE value GLOB '*a.md*'") == 0);
    world.stop();
    start_at(&mut world, "+11d");
    world.telegram.nth(2, OWNER, "⏰ Bins");
}

#[test]
fn a_capital_m_is_refused_in_every_duration() {
    let world = World::new(
        "notes.history_retention = '6M'\nsandbox.timeout = '1 M'\n\
         [[schedule]]\nevery = '2M'\nmessage = 'x'\n[[route]]\non = 'a'\nrate_limit = '5/M'\nmessage = 'x'",
    );
    let ran = world.evie(&["check"]);
    assert!(!ran.ok);
    let said = ran.out + &ran.err;
    assert_eq!(said.matches("M could be minutes or months").count(), 3, "{said}");
    assert_has!(said, "\"5/M\" is not a rate");
}

#[test]
fn a_stored_schedule_that_no_longer_validates_fails_alone_and_is_reported() {
    let mut world = World::started("");
    let add = |name: &str| tool("add_schedule", json!({ "name": name, "cron": "0 0 1 1 *", "message": name }));
    world.run(&["odd", "torn", "sound"].map(add).concat());
    world.stop();
    let damage = "UPDATE schedules SET setup = json_set(setup, '$.timezone', 'Mars/Olympus') WHERE name = 'odd';
                  UPDATE schedules SET setup = '{' WHERE name = 'torn'";
    world.database().execute_batch(damage).unwrap();
    world.start();
    assert_has!(world.sees("\"odd\" does not run").text, "Mars/Olympus");
    world.after(|| world.fire("sound"), "sound");
    world.press(&world.sees("\"torn\" does not run"), "Remove", "Removed");
    world.run(&add("odd"));
    assert_eq!(next_times(&world).len(), 2);
    assert_eq!(world.count("SELECT count(*) FROM schedules"), 2);
}
