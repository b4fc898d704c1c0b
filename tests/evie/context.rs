//! Any window: compaction in time, overflows, and a long chat with a small and unreliable model.

use std::sync::{Arc, Mutex};

use crate::support::*;

const VLLM: &str = "This model's maximum context length is 16384 tokens. However, your request has more.";

/// About `tokens` tokens, and then `last` on a line of its own.
fn padded(tokens: usize, last: &str) -> String {
    format!("{}\n{last}", "lorem ipsum ".repeat(tokens / 4))
}

fn summaries(world: &World) -> usize {
    world.model.requests().iter().filter(|request| request.is_for_summary()).count()
}

#[test]
fn compaction_is_scaled_to_the_window_and_leaves_room_to_answer() {
    for (window, turn_tokens, turns, most) in [(8192, 600, 24, 8), (16_384, 1800, 24, 8), (32_000, 1800, 30, 4)] {
        let mut world = World::new("");
        world.add_env(&format!("EVIE_CONTEXT_WINDOW={window}"));
        world.model.set_window(window, "the test's server refuses");
        world.start();
        for turn in 0..turns {
            world.ask(&padded(turn_tokens, &format!("turn {turn}.")), &format!("echo: turn {turn}."));
        }
        assert!((2..=most).contains(&summaries(&world)), "{} summaries with {window}", summaries(&world));
        let least = world.model.requests().iter().map(|request| request.body["max_tokens"].as_u64().unwrap()).min();
        assert!(least > Some(800), "{least:?} with {window}");
    }
}

#[test]
fn an_overflow_is_compacted_and_answered_in_each_server_s_words() {
    let wordings = [
        "the prompt is longer than the context length currently available to the model; shorten the prompt",
        "input length (9000 tokens) exceeds the model's maximum context length (128000 tokens)",
        "the request exceeds the available context size, try increasing it",
        "Context size has been exceeded.",
        "prompt too long; exceeded max context length by 1200 tokens",
        "The decoder prompt (length 200000) is longer than the maximum model length of 128000.",
        "Trying to keep the first 200000 tokens when context the overflows. However, the model is loaded with less",
        "Cannot truncate prompt with n_keep (200000) >= n_ctx (128000)",
    ];
    let world = World::started("");
    for (number, wording) in wordings.into_iter().enumerate() {
        world.model.script(move |request| {
            let is_too_long = request.contains(&format!("old {number}")) && !request.is_for_summary();
            (is_too_long && request.prompt().ends_with("new"))
                .then(|| Reply::Status(400 + 100 * (number as u16 % 2), wording.into()))
        });
        world.ask(&padded(200, &format!("old {number}")), "echo: old");
        world.ask("new", "echo: new");
        assert_eq!(summaries(&world), number + 1, "{wording}");
        assert!(world.model.last().body["max_tokens"].as_u64() > Some(1000), "{wording}");
    }
}

#[test]
fn a_server_with_a_smaller_window_than_the_config_s_is_believed() {
    let world = World::started("");
    world.model.set_window(16_384, VLLM);
    for turn in 0..12 {
        world.ask(&padded(1800, &format!("turn {turn}.")), &format!("echo: turn {turn}."));
    }
    assert_eq!(world.model.requests().len(), 1 + 12 + summaries(&world));
}

#[test]
fn what_can_never_fit_fails_alone_and_a_long_file_is_read_in_parts() {
    let world = World::started("pi.context_window = 16384");
    world.model.set_window(16_384, VLLM);
    world.ask("the word is quince", "echo");
    world.ask(&padded(20_000, "a whole book"), "does not fit in the model's context");
    world.ask("hello", "echo: hello");

    world.put("notes/long.md", "a line of the long note\n".repeat(1900));
    world.model.script(|request| match request.results().len() {
        0 if request.prompt().ends_with("read") => {
            Some(Reply::Calls(String::new(), vec![("read".into(), json!({ "path": "long.md" })); 3]))
        }
        3 => Some(Reply::Text("Read it.".into())),
        _ => None,
    });
    world.ask("read", "Read it.");
    assert!(world.model.last().results().iter().all(|result| result.contains("read it in parts")));
}

#[test]
fn a_summary_that_fails_or_rambles_blocks_nothing() {
    let world = World::started("pi.context_window = 16384");
    world.model.set_window(16_384, VLLM);
    let summaries: [fn() -> Reply; 2] = [|| Reply::Fail, || Reply::Text("on and on ".repeat(9000))];
    for summary in summaries {
        world.model.script(move |request| request.is_for_summary().then(summary));
        for turn in 0..14 {
            world.ask(&padded(1800, &format!("turn {turn}.")), &format!("echo: turn {turn}."));
        }
    }
    world.ask("/new", "Started");
    (0..3).for_each(|_| drop(world.ask(&padded(2000, "more"), "echo: more")));
    world.model.script(|request| request.is_for_summary().then(|| Reply::Status(402, "no".into())));
    world.ask("/compact", "out of credit");
}

#[test]
fn max_context_tokens_bounds_a_huge_window_and_old_photos_are_not_sent_again() {
    let mut world = World::new("pi = { context_window = 1000000, max_context_tokens = 10000 }");
    world.add_env("EVIE_IMAGES=true");
    world.model.set_window(1_000_000, VLLM);
    world.start();
    world.after(|| world.send_photo("look"), "echo: look");
    let pictures = ["and?", "so?", "well?"].map(|text| {
        world.ask(text, "echo");
        world.model.last().occurrences("data:image/")
    });
    assert_eq!(pictures, [1, 1, 0]);
    assert!(world.model.last().contains("saved as attachments/"));
    (0..15).for_each(|_| drop(world.ask(&padded(1800, "more"), "echo: more")));
    assert!(world.model.requests().iter().all(|request| request.tokens() < 12_000));
}

#[test]
fn a_window_that_is_too_small_loads_and_the_log_and_the_chat_say_why_it_cannot_work() {
    let world = World::started("pi.context_window = 4096");
    world.logs("A context of 4096 tokens cannot hold");
    assert_has!(world.ask("hi", "4096 tokens cannot hold").text, "OLLAMA_CONTEXT_LENGTH", "kept in inbox.md");
    assert!(world.model.requests().is_empty());
}

#[test]
fn two_hundred_turns_with_a_strict_and_unreliable_16k_model() {
    let mut world = World::started("pi = { context_window = 16384, images = true }");
    world.retry_quickly();
    world.model.set_window(16_384, VLLM);
    world.put("notes/long.md", "a line of the long note\n".repeat(1900));

    // Every tenth call fails. What is counted is the failures that nothing but the user could try again.
    let lasting_faults = Arc::new(Mutex::new(0));
    let (calls, lasting) = (Mutex::new(0), lasting_faults.clone());
    world.model.script(move |request| {
        let mut calls = calls.lock().unwrap();
        *calls += 1;
        let status = |status, message: &str| Reply::Status(status, message.into());
        let (fault, is_lasting) = match (*calls % 10, *calls / 10 % 10) {
            (1.., _) => return request.is_for_summary().then(|| Reply::Text("Much was said. ".repeat(150))),
            (_, 0) => (status(500, "internal error"), false),
            (_, 1) => (status(400, "invalid request"), true),
            (_, 2) => (Reply::Broken("half an ans".into()), false),
            (_, 3) => (status(429, "rate limit"), false),
            (_, 4) => (status(401, "bad key"), true),
            (_, 5) => (Reply::Text(String::new()), true),
            (_, 6) => (status(529, "overloaded"), false),
            (_, 7) => (Reply::Text("<tool_call>{\"name\": \"read\"}</tool_call>".into()), true),
            (_, 8) => (status(503, "unavailable"), false),
            _ => (status(402, "no credit"), true),
        };
        *lasting.lock().unwrap() += usize::from(is_lasting && !request.is_for_summary());
        Some(fault)
    });

    let mut answered = 0;
    for turn in 0..200 {
        let faults_before = *lasting_faults.lock().unwrap();
        let name = format!("turn {turn}.");
        let answer = say(&format!("{name} {}", "An answer. ".repeat(turn % 7 * 30)));
        let is_stopped = turn % 17 == 16;
        match turn % 5 {
            _ if is_stopped => {
                world.send(&format!("{}@hold never\n{name}", if turn % 2 == 0 { bash("true") } else { String::new() }));
                world.model.asked(&name);
                world.send("/stop");
            }
            0 => world.send_photo(&answer),
            1 => world.send(&(tool("read", json!({ "path": "long.md" })) + &answer)),
            2 => world.send(&format!("@remark One moment.\n{}{answer}", write("diary.md", &name))),
            _ => world.send(&padded(turn % 4 * 600, &answer)),
        }
        wait_until(&name, || world.count("SELECT count(*) FROM tasks") > turn as i64);
        world.settle();
        let is_answered = world.telegram.count(OWNER, &name) == 1;
        let met_fault = *lasting_faults.lock().unwrap() > faults_before;
        assert!(is_answered || is_stopped || met_fault, "{name} failed for no fault of its own");
        answered += usize::from(is_answered);
        match turn % 40 {
            19 => world.restart(),
            39 => {
                world.kill();
                world.start();
            }
            _ => {}
        }
    }
    println!("{answered} answered, {} model calls, {} summaries", world.model.requests().len(), summaries(&world));
    assert!(answered > 160 && summaries(&world) > 10, "{answered} answered, {} summaries", summaries(&world));
    assert_lacks!(world.telegram.texts(OWNER).concat(), "half an ans", "tool_call", "length limit");
}

#[test]
fn a_request_that_fails_after_a_summary_in_its_middle_is_closed() {
    let world = World::started("pi.context_window = 16384");
    world.model.set_window(16_384, VLLM);
    world.put("notes/long.md", "a line of the long note\n".repeat(400));
    let read = || Reply::Tool("read".into(), json!({ "path": "long.md" }));
    world.model.script(move |request| match () {
        () if request.is_for_summary() || request.prompt().ends_with("What day is it?") => None,
        () if request.contains("A summary.") => Some(Reply::Fail),
        () => Some(read()),
    });
    world.ask("Delete the trips folder", "refused the request");
    world.ask("What day is it?", "echo: What day");
    assert_lacks!(world.model.last().prompt(), "trips");
    assert!(world.model.last().contains("was cancelled"));
}

#[test]
fn a_server_s_own_limit_on_answers_costs_no_history() {
    let world = World::started("");
    world.ask("the word is quince", "echo");
    world.model.script(|request| request.prompt().ends_with("story").then(|| Reply::Capped("Once upon".into())));
    world.ask("story", "stopped at its length limit");
    world.ask("hello", "echo: hello");
    let limits = [0, 2].map(|call| world.model.requests()[call].body["max_tokens"].clone());
    assert!(summaries(&world) == 0 && limits[0] == limits[1], "{limits:?}");
}

#[test]
fn a_long_paste_does_not_push_earlier_messages_out_of_the_summary() {
    let world = World::started("pi.context_window = 16384");
    world.model.set_window(32_000, VLLM);
    world.ask("the word is quince", "echo");
    world.ask(&format!("It begins. {}", padded(15_000, "It ends.")), "echo: It ends.");
    world.ask("hello", "echo: hello");
    world.settle();
    let requests = world.model.requests();
    let summarised: String = requests.iter().filter(|it| it.is_for_summary()).map(|it| it.prompt()).collect();
    assert_has!(summarised, "quince", "It begins.", "The middle of this message is left out", "It ends.");
    assert!(requests.iter().filter(|it| it.is_for_summary()).all(|it| it.tokens() < 16_384));
}
