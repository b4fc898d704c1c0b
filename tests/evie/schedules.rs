//! Schedules of the config.

use crate::support::*;

/// As if Evie had been down since then.
fn set_cursors_back(world: &World) {
    world
        .database()
        .execute("UPDATE schedules SET progress = json_set(progress, '$.cursor', '2020-06-01T00:00:00Z')", [])
        .unwrap();
}

/// With `code` in the file that the script reads. Returns all that the owner has been sent.
fn fire_on_time(world: &mut World, code: &str) -> Vec<String> {
    world.put("notes/code", code);
    world.stop();
    set_cursors_back(world);
    world.start();
    wait_until("the fire", || world.count("SELECT count(*) FROM schedules WHERE progress ->> 'cursor' < '2021'") == 0);
    world.settle();
    world.telegram.texts(OWNER)
}

#[test]
fn a_cron_fire_resolves_its_script_in_the_notes_and_the_answer_goes_to_the_chat() {
    let mut world = World::new("[[schedule]]\nname = 'brief'\ncron = '*/2 * * * * *'\nchat_id = 2\nprompt = 'a.sh'");
    let variables =
        "$EVIE_TRIGGER $EVIE_CHAT_ID $EVIE_NOTES_DIR $PWD $# [$(cat)] $INHERITED $FROM_FILE $TZ $EVIE_SCHEDULE_NAME";
    world.script(
        "a.sh",
        &format!("#!/bin/sh\necho /mcp; echo \"\\`{variables}\\` last=${{EVIE_LAST_SUCCESS:-never}}\""),
    );
    world.add_env("FROM_FILE=yes");
    world.start_with(|command| _ = command.env("INHERITED", "too"));
    let notes = world.path("notes").display().to_string();
    world.telegram.sees(2, &format!("echo: schedule 2 {notes} {notes} 0 [] too yes Europe/Berlin brief last=never"));
    world.telegram.sees(2, "last=20");
    world.script("a.sh", "#!/bin/sh\necho edited");
    world.telegram.sees(2, "echo: edited");
}

#[test]
fn a_slow_or_failing_script_delays_no_other_schedule() {
    let every = |name: &str| format!("[[schedule]]\nname = '{name}'\nevery = '1s'\nmessage = '{name}.sh'\n");
    let mut world =
        World::new(&format!("prompt_script_timeout_secs = 600\n{}", ["slow", "bad", "good"].map(every).concat()));
    world.script("slow.sh", "#!/bin/sh\necho x >> slow; sleep 600");
    world.script("bad.sh", "#!/bin/sh\necho hidden-stderr >&2; exit 7");
    world.script("good.sh", "#!/bin/sh\nsleep 600 & echo '**tick**'");
    world.start();
    world.telegram.nth(3, OWNER, "**tick**");
    world.logs("exit_code=7");
    assert_eq!(wait_for("the slow one", || Some(world.read("notes/slow")).filter(|runs| !runs.is_empty())), "x\n");
    assert_has!(world.log(), "WARN", "hidden-stderr", "surface=schedule");
    assert_lacks!(world.telegram.texts(OWNER).concat(), "hidden-stderr", "code 7");
    world.stop();
    wait_until("the scripts to go", || world.children().is_empty());
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_gate_skips_quietly_and_three_failures_are_told_once_and_so_is_the_recovery() {
    let mut world =
        World::new(&format!("expose_errors = true\n{}", yearly("news", "message = 'News!'\nonly_if = 'gate'")));
    world.script("gate", "#!/bin/sh\necho hidden >&2; exit $(cat code)");
    world.put("notes/code", "1");
    world.start();
    world.fire("news");
    assert_eq!(world.evie_json(&["schedules"])[0]["last_result"], "skipped, only_if said no");
    assert_eq!(["2", "2", "2", "2"].map(|code| fire_on_time(&mut world, code).len()), [0, 0, 1, 1]);
    let texts = fire_on_time(&mut world, "0");
    assert_has!(texts[0], "failed 3 times in a row", "exited with code 2");
    assert_has!(texts[1..].concat(), "News!", "works again");
    assert_lacks!(texts.concat(), "hidden");
}

#[test]
fn a_failed_turn_is_told_also_after_a_scripts_failure_that_was_not() {
    let mut world = World::new(&yearly("news", "prompt = 'news.sh'\nsession = 'new'"));
    world.script("news.sh", "#!/bin/sh\n. ./code");
    world.start();
    let (bad_script, bad_turn, good) = ("exit 2", "echo @fail", "echo fine");
    let counts = [bad_script, bad_turn, good, bad_turn, bad_turn].map(|code| fire_on_time(&mut world, code).len());
    assert_eq!(counts, [0, 1, 2, 3, 3]);
    assert_has!(world.telegram.texts(OWNER)[0], "failed", "Its text was: @fail");
}

#[test]
fn what_was_missed_runs_once_marked_late() {
    let config = [
        yearly("a", "message = 'caught up'"),
        yearly("b", "prompt = 'asked'"),
        yearly("c", "message = 'never'\ncatch_up = false"),
    ];
    let mut world = World::started(&(config.concat() + "[[schedule]]\nevery = '30d'\nmessage = 'monthly'"));
    wait_until("the rows", || world.count("SELECT count(*) FROM schedules") == 4);
    world.stop();
    set_cursors_back(&world);
    world.start();
    for text in ["caught up", "echo: asked"] {
        assert_has!(world.sees(text).text, "Late: this was due Fri 2021-01-01 00:00");
    }
    assert_has!(world.sees("monthly").text, "Late: this was due");
    world.settle();
    world.restart();
    world.ask("/schedules", "every 30 days");
    assert_eq!(world.telegram.texts(OWNER).len(), 4);
}

#[test]
fn a_one_off_further_ahead_is_woken_for_fires_once_and_goes_away() {
    let at = (chrono::Utc::now() + chrono::TimeDelta::seconds(15)).to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    let world = World::started(&format!(
        "[[schedule]]\nat = {at}\nchat_id = -5\ntopic = 7\nmessage = 'now'\nsave_to = 'out/{{{{ date }}}}.md'"
    ));
    let sent = world.telegram.sees(-5, "now");
    assert!(chrono::Utc::now() >= at.parse::<chrono::DateTime<chrono::Utc>>().unwrap());
    assert_eq!((sent.text.as_str(), &sent.body["message_thread_id"]), ("now", &json!(7)));
    assert_eq!(world.evie_json(&["schedules"]), json!([]));
    world.appears("notes/out");
}

#[test]
fn the_times_are_listed_without_a_daemon() {
    let world = World::new(
        "[[schedule]]\nname = 'nine'\ncron = '0 9 * * *'\nprompt = 'x'\n[[schedule]]\nat = '2027-04-01 17:00'\ntimezone = 'Asia/Tokyo'\nmessage = 'x'",
    );
    let listed = world.evie_json(&["schedules", "--from", "2027-03-27T00:00:00Z", "--next", "2"]);
    assert_eq!(
        (&listed[0]["name"], &listed[0]["next"]),
        (&json!("nine"), &json!(["2027-03-27T09:00:00+01:00", "2027-03-28T09:00:00+02:00"]))
    );
    assert_eq!(listed[1]["next"], json!(["2027-04-01T17:00:00+09:00"]));
    assert!(!world.exists("state/evie.db"));
}

#[test]
fn a_schedule_can_be_acted_on_before_the_scheduler_has_seen_it() {
    let mut world = World::new(&yearly("bell", "message = 'ding'"));
    assert_has!(world.evie_ok(&["schedules", "pause", "bell"]), "Paused");
    world.start();
    world.ask("/schedules", "bell\nPaused");
}

#[test]
fn a_schedule_without_a_name_keeps_its_progress_when_another_is_put_above_it() {
    let old = "[[schedule]]\ncron = '0 0 1 1 *'\nmessage = 'old'\n";
    let world = World::started(old);
    world.evie_ok(&["schedules", "pause", "schedule-1"]);
    world.reload(&format!("[[schedule]]\ncron = '0 0 2 1 *'\nmessage = 'new'\n{old}"));
    let listed = world.evie_json(&["schedules"]);
    assert_eq!([&listed[0]["paused"], &listed[1]["paused"]], [false, true]);
}

#[test]
fn a_fire_that_is_paused_while_its_script_runs_is_not_delivered() {
    let mut world =
        World::new("prompt_script_timeout_secs = 600\n[[schedule]]\nname = 'a'\nevery = '1s'\nmessage = 'a.sh'");
    world.script("a.sh", "#!/bin/sh\ntouch began; until [ -e go ]; do sleep 0.05; done; echo ding");
    world.start();
    world.appears("notes/began");
    world.evie_ok(&["schedules", "pause", "a"]);
    world.put("notes/go", "");
    wait_until("the fire's end", || world.count("SELECT progress ->> 'starts' FROM schedules") == 0);
    assert_eq!(world.count("SELECT count(*) FROM outbox"), 0);
}

#[test]
fn a_job_that_is_killed_at_every_start_is_given_up_and_reported() {
    for keys in ["prompt = 'slow.sh'", "prompt = '@hold never'"] {
        let mut world = World::new(&format!("prompt_script_timeout_secs = 600\n{}", yearly("job", keys)));
        world.script("slow.sh", "#!/bin/sh\necho >> starts; sleep 600");
        world.start();
        world.evie_ok(&["schedules", "run", "job"]);
        for tries in 1..=3 {
            wait_until("a try", || world.read("notes/starts").len() + world.model.requests().len() == tries);
            world.kill();
            world.start();
        }
        assert_has!(world.sees("gave up after 3 tries").text, "job");
    }
}

#[test]
fn the_agent_knows_what_was_sent_whichever_way_and_silence_sends_nothing() {
    let config = [
        yearly("same", "prompt = 'Water the fern?'"),
        yearly("fresh", "prompt = 'Feed the cat?'\nsession = 'new'\nmodel = 'cheap'\nsave_to = 'out/cat.md'"),
        yearly("plain", "message = 'Walk the dog?'"),
        yearly("quiet", "prompt = '@say \"NO_⏸go⏸REPLY\"'"),
    ];
    let world = World::started(&config.concat());
    world.model.release("go");
    ["same", "quiet", "fresh", "plain"].iter().for_each(|name| world.fire(name));
    let fresh = world.model.asked("Feed the cat?");
    assert!(fresh.body["model"] == "cheap" && !fresh.contains("fern"));
    assert_has!(
        world.read("notes/out/cat.md"),
        "---\nsource: \"schedule fresh\"\ncreated: 20",
        "---\n\necho: Feed the cat?\n"
    );
    assert_eq!(world.telegram.texts(OWNER), ["echo: Water the fern?", "echo: Feed the cat?", "Walk the dog?"]);
    assert!(world.telegram.calls("sendMessageDraft").is_empty());

    world.ask("yes", "echo: yes");
    assert!(
        ["fern", "the cat", "the dog"].iter().all(|word| world.model.last().contains(word))
            && world.model.last().body["model"] == "scripted"
    );
}

#[test]
fn the_user_goes_ahead_of_waiting_jobs_and_a_pending_job_is_not_fired_again() {
    let world = World::started(
        &[yearly("first", "prompt = \"@hold go\\nfirst\""), yearly("second", "prompt = 'second'")].concat(),
    );
    world.evie_ok(&["schedules", "run", "first"]);
    world.model.asked("first");
    world.evie_ok(&["schedules", "run", "second"]);
    wait_until("the second job", || world.count("SELECT count(*) FROM tasks") == 2);
    assert_has!(world.evie_ok(&["schedules", "run", "second"]), "still pending");
    set_cursors_back(&world);
    world.evie_ok(&["reload"]);
    wait_until("the skips", || world.evie_ok(&["schedules"]).matches("still pending").count() == 2);
    world.send("mine");
    wait_until("the message", || world.count("SELECT count(*) FROM tasks") == 3);
    world.model.release("go");
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["echo: first", "echo: mine", "echo: second"]);
    assert_has!(world.evie_ok(&["tasks"]), "done     schedule second in 4242: second");
    assert_has!(world.evie_ok(&["tasks", "3"]), "Prompt:\nmine", "Result:\necho: mine");
}

#[test]
fn a_spent_budget_pauses_jobs_once_and_leaves_reminders_and_the_user_alone() {
    let schedules =
        [yearly("job", "prompt = 'work'"), yearly("other", "prompt = 'more'"), yearly("bell", "message = 'ding'")]
            .concat();
    let config =
        |limit: f64| format!("pi = {{ base_url = '', model = 'own/m' }}\nbudget.daily_cost = {limit}\n{schedules}");
    let mut world = World::new(&config(0.05));
    let model = json!({ "id": "m", "cost": { "input": 1000, "output": 0, "cacheRead": 0, "cacheWrite": 0 } });
    world.add_provider(json!([model]));
    world.start();
    world.fire("job");
    ["job", "other", "bell"].iter().for_each(|name| drop(world.evie_ok(&["schedules", "run", name])));
    world.sees("budget is spent");
    world.sees("ding");
    world.ask("hi", "echo: hi");
    assert_has!(
        world.ask("/usage", "This month").text,
        "Today: 220 tokens, $0.2000",
        "schedule job: 110 tokens, $0.1000"
    );
    assert_eq!((world.model.requests().len(), world.telegram.count(OWNER, "budget is spent")), (2, 1));

    assert_has!(world.evie_ok(&["status"]), "budget is spent");
    assert_has!(world.evie_ok(&["schedules", "pause", "job"]), "dropped its run that waited");

    world.configure(&config(5.0));
    world.signal(libc::SIGHUP);
    world.sees("echo: more");
    assert_eq!(world.telegram.count(OWNER, "echo: work"), 1);
}

#[test]
fn a_budget_in_tokens_pauses_an_events_turn() {
    let world = World::started("budget.daily_tokens = 200\n[[route]]\non = 'x'\nprompt = 'look {{ payload.n }}'");
    for n in [1, 2] {
        world.after(|| world.emit("x", json!({ "n": n })), "echo: look");
    }
    world.after(|| world.emit("x", json!({ "n": 3 })), "budget is spent");
    world.ask("/usage", "Daily limit: 200 tokens");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_reload_drops_no_turn_and_a_broken_config_is_not_taken() {
    let world = World::started("");
    world.send("@hold go\nslow");
    world.model.asked("slow");
    world.configure("nonsense = 1");
    assert_has!(world.evie(&["reload"]).err, "nonsense: unknown key", "the old one stays");
    world.signal(libc::SIGHUP);
    world.logs("nonsense: unknown key");
    world.put("config.toml", world.read("config.toml") + "bad =");
    let status = world.evie(&["status"]);
    assert!(status.ok && status.err.contains("warning: "), "{}", status.err);
    assert_has!(world.evie_ok(&["tasks"]), "slow");
    world.configure("pi.max_processes = 1");
    assert_has!(world.evie(&["reload"]).err, "pi.max_processes needs a restart");

    world.reload("[[schedule]]\nevery = '1s'\nmessage = 'tick'");
    world.sees("tick");
    world.model.release("go");
    world.sees("echo: slow");
}

#[test]
fn the_example_scripts_read_the_notes_and_nothing_else() {
    let example = |name: &str, file: &str| {
        yearly(name, &format!("prompt = '{}'", repository().join("scripts/prompts").join(file).display()))
    };
    let world = World::new(&[example("brief", "brief.py"), example("week", "weekly-review.sh")].concat());
    let today = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%Y-%m-%d");
    world.put(&format!("notes/daily/{today}.md"), "Dentist at ten");
    world.put("notes/todo list.md", "\u{feff}- [ ] pay rent\r\n- [x] done already\r\n- [ ] tax 📅 2020-01-01\r\n");
    world.put("notes/datetime.py", "print('planted')");
    world.put("secret/a.md", "- [ ] canary");
    ["a.md", ""]
        .iter()
        .zip(["link.md", "folder"])
        .for_each(|(to, link)| world.link(&format!("notes/{link}"), world.path("secret").join(to)));
    let brief = world.evie_ok(&["prompt", "brief"]);
    let week = world.evie_ok(&["prompt", "week"]);
    assert_has!(brief, "Dentist at ten", "- pay rent (todo list.md)", "- 2020-01-01 tax (todo list.md)");
    assert_has!(week, "- todo list.md", "- 2020-01-01 tax");
    assert_lacks!(brief + &week, "done already", "planted", "canary", "link.md", "folder");
}

#[test]
fn a_gate_that_says_no_does_not_hide_a_script_that_keeps_failing() {
    let mut world = World::new("[[schedule]]\nevery = '1s'\nmessage = 'bad.sh'\nonly_if = 'gate'");
    world.script("gate", "#!/bin/sh\n[ -e open ] && rm open || ! touch open");
    world.script("bad.sh", "#!/bin/sh\nexit 7");
    world.start();
    world.sees("failed 3 times in a row");
}

#[test]
fn reminders_that_nobody_has_read_yet_do_not_stop_the_next() {
    let world = World::started("");
    world.evie_ok(&["ask", &tool("add_schedule", json!({ "name": "beat", "every": "1h", "message": "Beat" }))]);
    world.database().execute("UPDATE schedules SET setup = json_set(setup, '$.every', '1s')", []).unwrap();
    world.evie_ok(&["reload"]);
    wait_until("three reminders", || world.count("SELECT count(*) FROM messages WHERE finished IS NULL") >= 3);
    assert_lacks!(world.evie_ok(&["schedules"]), "pending");

    let names = "SELECT group_concat(name) FROM pragma_table_info('messages') WHERE name != 'id'";
    let names: String = world.database().query_row(names, [], |row| row.get(0)).unwrap();
    let fill = format!(
        "WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < 997)
         INSERT INTO messages ({names}) SELECT {names} FROM copies, (SELECT * FROM messages ORDER BY id DESC LIMIT 1)"
    );
    world.database().execute(&fill, []).unwrap();
    wait_until("the limit", || world.evie_ok(&["schedules"]).contains("still pending"));
}

#[test]
fn a_reminder_that_cannot_be_saved_is_sent_and_says_so() {
    let world = World::started(&yearly("log", "message = 'Weigh the cat'\nsave_to = 'log.md'"));
    let _kept_open = std::fs::File::create(world.path("notes/log.md")).unwrap();
    world.evie_ok(&["schedules", "run", "log"]);
    world.sees("Weigh the cat");
    assert_has!(world.sees("was sent, but not saved as a note").text, "keeps it open");
}
