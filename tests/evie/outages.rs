//! A model that fails: what the user is told, what the next turn meets, and who takes over.

use std::time::{Duration, Instant};

use crate::support::{model::Request, *};

fn failing(status: u16, which: impl Fn(&Request) -> bool + Send + 'static) -> impl Fn(&Request) -> Option<Reply> {
    move |request| which(request).then(|| Reply::Status(status, "the provider's own words".into()))
}

#[test]
fn each_class_of_failure_has_its_own_fixed_words() {
    let world = World::started("");
    world.retry_quickly();
    let classes = [(401, "rejected the key"), (402, "out of credit"), (404, "model's name"), (529, "overloaded")];
    for (status, words) in classes {
        world.model.script(failing(status, |_| true));
        assert_lacks!(world.ask("hi", words).text, "own words");
    }
    world.reload(&format!("pi.base_url = 'http://127.0.0.1:{}/v1'", services::free_port()));
    world.ask("hi", "unreachable");
}

#[test]
fn a_refused_photo_fails_its_own_turn_only() {
    let mut world = World::started("pi.images = true");
    world.retry_quickly();
    for (status, restarts) in [(400, false), (400, true), (500, false), (401, false)] {
        world.model.script(failing(status, |request| request.contains("data:image/")));
        world.after(|| world.send_photo("what is this?"), "I could not answer");
        if restarts {
            world.restart();
        }
        world.ask("hello", "echo: hello");
    }
}

#[test]
fn refused_words_leave_the_history_and_so_does_an_answer_that_the_server_later_refuses() {
    let world = World::started("");
    world.ask("the word is quince", "echo");
    world.model.script(failing(400, |request| request.contains("poison")));
    world.ask("poison", "refused the request");
    world.ask("hello", "echo: hello");
    assert!(world.model.last().contains("quince"));

    world.model.script(failing(400, |request| request.contains("echo: hello") && !request.is_for_summary()));
    let refused = world.ask("again", "refused the request");
    world.press(&refused, "Retry", "echo: again");
    assert!(world.model.last().contains("A summary."));
    world.sees("kept refusing our earlier conversation");
}

#[test]
fn a_history_that_cannot_even_be_summarised_is_left_out_unless_the_server_refuses_everything() {
    for status in [400, 500] {
        let world = World::started("");
        world.retry_quickly();
        world.ask("the word is quince", "echo");
        world.model.script(failing(status, |_| true));
        (0..2).for_each(|_| drop(world.ask("hello", "I could not answer")));
        world.model.script(|_| None);
        world.ask("hello", "echo: hello");
        assert!(world.model.last().contains("quince"));

        world.model.script(failing(status, |request| request.contains("quince")));
        world.ask("one", "I could not answer");
        world.ask("two", "echo: two");
        world.sees("kept refusing our earlier conversation");
    }
}

#[test]
fn a_stopped_request_is_known_to_be_cancelled() {
    let mut world = World::started("");
    for (request, restarts) in [("@hold never".into(), false), (bash("touch began; sleep 600"), true)] {
        world.send(&format!("Delete the trips folder\n{request}"));
        if restarts {
            world.appears("notes/began")
        } else {
            drop(world.model.asked("Delete the trips"))
        }
        world.ask("/stop", "Stopped");
        world.settle();
        if restarts {
            world.restart();
        }
        world.ask("What day is it?", "echo: What day");
        let last = world.model.last();
        assert_lacks!(last.prompt(), "trips");
        assert_has!(last.messages().iter().nth_back(1).unwrap().to_string(), "assistant", "was cancelled");
    }
}

#[test]
fn a_message_that_is_retried_reaches_the_model_once_and_leaves_the_inbox() {
    let world = World::started("");
    world.put("notes/inbox.md", "- my own line\n");
    world.model.script(failing(401, |request| request.prompt().contains("buy milk")));
    let failed = world.ask("buy milk\nand eggs", "kept in inbox.md");
    let failed = world.press(&failed, "Retry", "kept in inbox.md");
    world.ask("/note a later line", "Noted");
    world.ask("something else", "echo");
    assert_eq!(world.read("notes/inbox.md").matches("buy milk").count(), 1);

    world.put("notes/inbox.md", world.read("notes/inbox.md").replace('\n', "\r\n"));
    world.model.script(|_| None);
    world.press(&failed, "Retry", "echo: and eggs");
    assert_eq!(world.model.last().occurrences("buy milk"), 1);
    let inbox = world.read("notes/inbox.md");
    assert!(inbox.starts_with("- my own line\r\n- 2") && inbox.ends_with(" a later line\r\n"), "{inbox:?}");
    assert_lacks!(inbox, "milk", "eggs");
}

#[test]
fn a_slow_model_is_waited_for_whatever_pi_s_settings_say() {
    let world = World::started("");
    world.put("state/pi/settings.json", r#"{ "httpIdleTimeoutMs": 100 }"#);
    world.send("@hold slow\nslow");
    world.model.asked("slow");
    let asked = Instant::now();
    // pi's own timers tick once a second.
    wait_until("pi's limit to be long past", || asked.elapsed() > Duration::from_secs(4));
    world.model.release("slow");
    world.sees("echo: slow");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn fallbacks_take_over_in_order_say_so_once_and_hand_back() {
    let world = World::started("pi.fallback_models = ['keyless', 'own/spare']");
    world.retry_quickly();
    world.add_provider(json!([{ "id": "spare" }]));
    let models =
        || world.model.requests().iter().map(|it| it.body["model"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    let out = |status| {
        world.model.forget();
        world.model.script(move |request| match request.body["model"].as_str().unwrap() {
            "scripted" => Some(Reply::Status(status, "no".into())),
            "keyless" => Some(Reply::Status(401, "no".into())),
            _ => None,
        });
    };
    out(529);
    assert_has!(world.ask("one", "echo: one").text, "overloaded, so own/spare answers");
    assert_eq!(models(), ["scripted", "keyless", "spare"]);
    out(402);
    assert_lacks!(world.run(&bash("true")), "own/spare");
    assert_eq!(models(), ["scripted", "keyless", "spare", "spare"]);
    assert_has!(world.ask("/status", "Model: scripted").text, "own/spare");

    // A wrong key needs the user, and is not hidden.
    out(401);
    world.ask("two", "rejected the key");
    assert_eq!(models(), ["scripted"]);
    world.model.script(failing(503, |_| true));
    world.ask("three", "I could not answer. The model is overloaded");

    world.model.script(|_| None);
    assert_has!(world.ask("four", "echo: four").text, "The usual model is back");
    assert_eq!(world.ask("five", "echo: five").text, "echo: five");
    assert_eq!(world.model.last().body["model"], "scripted");
}

#[test]
fn a_job_that_finds_no_model_is_tried_again_and_at_last_hands_over_its_text() {
    let mut world = World::started("");
    world.retry_quickly();
    let add = |world: &World, name: &str| {
        world.run(&tool("add_schedule", json!({ "name": name, "in": "1s", "prompt": format!("check the {name}") })))
    };
    let postponed = |world: &World, times: i64| {
        wait_until("the delay", || {
            world.count("SELECT coalesce(max(postponed), 0) FROM tasks WHERE finished IS NULL") == times
        })
    };
    world.model.script(failing(503, |request| request.prompt().contains("From schedule")));
    add(&world, "oven");
    postponed(&world, 1);
    world.ask("meanwhile", "echo: meanwhile");
    world.model.script(|_| None);
    world.sees("echo: check the oven");
    assert_eq!(world.model.last().occurrences("From schedule oven"), 1);
    assert_eq!(world.telegram.count(OWNER, "failed"), 0);

    world.model.script(failing(503, |request| request.prompt().contains("From schedule")));
    add(&world, "stove");
    for times in 1..=4 {
        postponed(&world, times);
        world.stop();
        world.database().execute("UPDATE tasks SET not_before = 0", []).unwrap();
        world.start();
    }
    let failed = world.sees("The schedule stove failed");
    assert_has!(failed.text, "overloaded", "check the stove");
    world.model.script(|_| None);
    world.press(&failed, "Retry", "echo: check the stove");
}

#[test]
fn a_second_provider_s_key_does_not_change_the_model_and_a_lost_key_does_not_do_so_silently() {
    let world = World::new("pi = { model = '', base_url = '' }");
    let start_with = |keys: &str| {
        world.put(".env", format!("TELEGRAM_BOT_TOKEN={TOKEN}\n{keys}"));
        // The welcome names the model without calling it. Each name is a new conversation.
        world.evie_ok(&["ask", "-c", &format!("chat{}", keys.len()), "/start"])
    };
    assert_has!(start_with("GEMINI_API_KEY=not-a-real-key"), "Model: google/");
    assert_has!(start_with("GEMINI_API_KEY=not-a-real-key\nOPENAI_API_KEY=not-one-either"), "Model: google/");
    assert_has!(world.evie_ok(&["check"]), "Model: google/");
    assert_has!(start_with("OPENAI_API_KEY=x"), "I can no longer use google/", "Model: openai/");
}

#[test]
fn the_model_knows_what_its_tools_did_before_a_refusal_and_cannot_answer_with_the_note_of_that() {
    let world = World::started("");
    world.model.script(failing(400, |request| !request.results().is_empty()));
    world.ask(&write("b.md", "x"), "refused the request");
    let copy = |request: &Request| Reply::Text(request.messages()[2]["content"].as_str().unwrap().into());
    world
        .model
        .script(move |request| (request.contains("was cancelled") && !request.is_for_summary()).then(|| copy(request)));
    world.ask("hello", "echo: hello");
    assert!(world.model.asked("hello").contains("had run for it: write b.md"));
    assert_eq!(world.telegram.count(OWNER, "was cancelled"), 0);
}

#[test]
fn a_retry_after_a_refusal_knows_what_the_tools_did() {
    let world = World::started("");
    world.model.script(failing(400, |request| !request.results().is_empty()));
    let failed = world.ask(&write("b.md", "x"), "refused the request");
    world.model.script(|_| Some(Reply::Text("It is there already.".into())));
    world.press(&failed, "Retry", "there already");
    assert!(world.model.last().contains("had run for it: write b.md"));
}
