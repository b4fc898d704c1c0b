//! The main job: a message in, pi at work, an answer out.

use crate::support::*;

#[test]
fn a_chat_writes_a_note_and_is_remembered_after_a_restart() {
    let mut world = World::started("");
    world.ask(&format!("the word is quince\n{}{}", write("shopping.md", "milk\n"), say("Added.")), "Added.");
    assert_eq!(world.read("notes/shopping.md"), "milk\n");
    assert!(!world.telegram.calls("sendChatAction").is_empty());
    world.restart();
    world.ask("which word?", "echo: which word?");
    assert!(world.model.last().contains("quince"));

    world.ask("/new", "Started a new conversation");
    world.ask("and now?", "echo: and now?");
    assert!(!world.model.last().contains("quince"));
}

#[test]
fn the_time_is_in_each_prompt_and_the_prefix_never_changes() {
    let world = World::started("timezone = 'America/Chicago'\npi.idle_timeout = '1s'\npi.api_key = 'key-$with!signs'");
    world.ask("one", "echo: one");
    world.run(&bash("date +%Z"));
    wait_until("pi's idle stop", || world.children().is_empty());
    world.ask("three", "echo: three");

    let requests = world.model.requests();
    let year = chrono::Utc::now().with_timezone(&chrono_tz::America::Chicago).format(" %Y-").to_string();
    assert_has!(requests[0].prompt(), year, "America/Chicago]");
    // The shipped prompt has fixed example dates, which may be of this year.
    let added = requests[0].system().replace(include_str!("../../src/engine/config/system_prompt.md").trim(), "");
    assert_lacks!(added, year);
    assert!(["CST", "CDT"].contains(&&*requests[2].results()[0]));
    assert_eq!(requests[0].authorization, "Bearer key-$with!signs");
    assert!(requests[0].raw.len() <= 9000, "{} bytes", requests[0].raw.len());
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn stop_ends_a_turn_and_its_command_at_once() {
    let world = World::started("");
    world.ask("/stop", "Nothing is running.");
    world.send(&bash("touch began; setsid sleep 600 & sleep 600"));
    world.appears("notes/began");
    assert_has!(world.ask("/status", "Model: scripted").text, "Working");
    world.ask("/stop", "Stopped.");
    world.ask("again", "echo: again");
    assert_eq!(world.children().len(), 2, "only pi and its keeper");
    assert_has!(world.ask("/help", "/undo").text, "/new", "/stop", "/status");
}

#[test]
fn conversations_run_side_by_side_and_an_idle_pi_yields() {
    let world = World::started("pi.max_processes = 2");
    world.send("@hold a\nfirst");
    world.telegram.write(2, "@hold b\nsecond");
    ["first", "second"].iter().for_each(|text| drop(world.model.asked(text)));
    world.telegram.write(3, "third");
    world.telegram.write(3, "/status");
    world.telegram.sees(3, "1 waiting");
    assert_eq!((world.pis().len(), world.model.requests().len()), (2, 2));
    world.model.release("b");
    world.telegram.sees(3, "echo: third");
    assert_eq!(world.pis().len(), 2);
    world.model.release("a");
    world.sees("echo: first");
}

#[test]
fn a_failing_crashed_or_hung_pi_gives_a_message_and_the_next_turn_works() {
    let world = World::started("");
    let generic = world.ask("@fail", "I could not answer.").text;
    assert_lacks!(generic, "refuses");
    assert_has!(generic, "\"task 1\"");
    world.logs("task 1 (a message in 4242) failed: the model failed");

    world.reload("expose_errors = true\npi.turn_timeout = '20s'");
    world.ask("@fail", "the scripted model refuses");
    for (signal, cause) in [(libc::SIGKILL, "pi exited with code 137"), (libc::SIGSTOP, "took longer than 20s")] {
        world.send(&format!("@hold never\n{signal}!"));
        world.model.asked(&format!("{signal}!"));
        kill(world.pis()[0], signal);
        world.sees(cause);
        world.ask("hello", "echo: hello");
    }
}

#[test]
fn without_a_model_or_pi_the_chat_is_told_how_to_get_one() {
    let world = World::started("pi = { model = '', base_url = '' }");
    assert_has!(world.ask("hi", "no model yet").text, "ANTHROPIC_API_KEY", "evie pi");

    // The welcome names the model without calling it.
    world.add_env("ANTHROPIC_API_KEY=sk-ant-not-a-real-key");
    world.evie_ok(&["reload"]);
    world.ask("/start", "Model: anthropic/");

    world.reload("pi.command = 'no-such-pi'");
    world.ask("hi", "npm install -g --ignore-scripts @earendil-works/pi-coding-agent@1.10.0");
}

#[test]
fn pi_never_gets_the_bot_token() {
    let mut world = World::new("security.mode = 'bypass'");
    world.add_env("PROVIDER_SETTING=from-dot-env");
    world.start_with(|command| _ = command.env("COPY", format!("https://example.org/bot{TOKEN}")));
    world.run(&bash("env"));
    let environment = std::fs::read(format!("/proc/{}/environ", world.pis()[0])).unwrap();
    for seen in [world.model.last().results().concat(), String::from_utf8(environment).unwrap()] {
        assert_has!(seen, "PROVIDER_SETTING=from-dot-env");
        assert_lacks!(seen, "AAH-");
    }
}

#[test]
fn sigterm_lets_a_turn_finish_cuts_a_long_one_short_and_leaves_no_child() {
    let mut world = World::started("");
    world.send("@hold quick\nquick");
    world.telegram.write(2, &bash("touch began; sleep 600"));
    world.model.asked("quick");
    world.appears("notes/began");
    world.signal(libc::SIGTERM);
    world.logs("shutting down");
    world.model.release("quick");
    world.stop();
    assert_eq!(world.telegram.texts(OWNER), ["echo: quick"]);
    assert_eq!(world.children(), [0; 0]);
    world.start();
    world.telegram.sees(2, "resumed");
}

#[test]
fn a_second_daemon_and_a_newer_database_are_refused() {
    let mut world = World::started("");
    assert_has!(world.evie(&["run"]).err, "another Evie is already running");
    world.evie_ok(&["tasks"]);
    world.stop();
    world.database().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(world.path("state/evie.db")).unwrap();
    let ran = world.evie(&["run"]);
    assert!(!ran.ok);
    assert_has!(ran.err, "newer Evie");
    assert!(std::fs::read(world.path("state/evie.db")).unwrap() == before);
}

#[test]
fn finished_rows_are_pruned() {
    let world = World::started("task_retention = '1s'");
    world.ask("hi", "echo: hi");
    wait_until("the pruning", || {
        world.count("SELECT (SELECT count(*) FROM tasks) + (SELECT count(*) FROM outbox)") == 0
    });
}

#[test]
fn an_idle_evie_calls_no_model_not_even_to_keep_a_cache_warm() {
    let mut world = World::new("pi = { base_url = '', model = 'own/dear', idle_timeout = '4s' }");
    // Left to itself, pi would refresh this cache a second after the turn.
    let cost = json!({ "input": 1000, "output": 0, "cacheRead": 1, "cacheWrite": 1000 });
    world.add_provider(json!([{ "id": "dear", "promptCache": { "short": 11 }, "cost": cost }]));
    world.model.script(|_| Some(Reply::Sized("the answer".into(), 50_000)));
    world.start();
    world.ask("hi", "the answer");
    wait_until("pi's idle stop", || world.children().is_empty());
    assert_eq!(world.model.requests().len(), 1);
}
