//! All that the model says to the user arrives, and its reasoning and control text do not.

use crate::support::*;

const TIMER: &str = "@remark Bake it for 40 minutes.\n@list_schedules {}\n";

fn job(name: &str, lines: &str) -> String {
    yearly(name, &format!("prompt = {}", json!(lines)))
}

#[test]
fn what_is_said_before_a_tool_call_arrives_however_the_turn_ends() {
    let mut world = World::started("");
    world.send(&format!("{TIMER}{}", say("Timer⏸a⏸ set.")));
    world.previews("Bake it for 40 minutes.");
    world.model.release("a");
    assert_eq!(world.sees("Timer set.").text, "Bake it for 40 minutes.\n\nTimer set.");
    world.ask(&format!("{TIMER}@fail"), "I could not answer");
    wait_until("the earlier previews to go", || !world.telegram.has_preview(""));
    world.send(&format!("{TIMER}@hold never"));
    world.previews("Bake it for 40 minutes.");
    world.send("/stop");
    world.telegram.nth(3, OWNER, "Bake it");

    world.model.forget();
    world.send(&format!("{TIMER}@hold never"));
    wait_until("the second call", || world.model.requests().len() == 2);
    world.kill();
    world.start();
    assert_has!(world.sees("resumed").text, "Bake it for 40 minutes.");
    assert_eq!(world.evie_ok(&["ask", &format!("{TIMER}{}", say("Done."))]), "Bake it for 40 minutes.\n\nDone.\n");
}

#[test]
fn reasoning_shows_neither_in_the_reply_nor_in_its_preview() {
    let world = World::started("");
    world.send(&say("<think>musing</think>Four⏸a⏸."));
    world.previews("Four");
    world.model.release("a");
    assert_eq!(world.sees("Four").text, "Four.");
    assert_eq!(world.ask(&say("musing</think>Five."), "Five").text, "Five.");

    // Now Evie knows that this model begins in its reasoning. A tool's line shows that a preview was due.
    world.model.script(|request| {
        let calls = vec![("bash".into(), json!({ "command": "until [ -e go ]; do sleep 0.05; done" }))];
        request.results().is_empty().then(|| Reply::Calls("musing".into(), calls))
    });
    world.send(&say("musing</think>Six⏸b⏸."));
    world.previews("⚙️ bash");
    world.put("notes/go", "");
    world.model.script(|_| None);
    world.model.release("b");
    world.sees("Six.");
    let calls = world.telegram.inner().calls.clone();
    let first_previews = calls.iter().take_while(|call| !call.body.to_string().contains("⚙️"));
    assert!(first_previews.into_iter().all(|call| !call.body.to_string().contains("musing")));
    assert_eq!(world.ask(&say("```\n<think>kept</think>\n```"), "kept").text, "<think>kept</think>");
}

#[test]
fn the_silence_marker_never_shows_and_an_empty_answer_fails_a_job() {
    let jobs = [
        job("post", &say("No post.\n\nNO_REPLY")),
        job("quiet", &format!("{TIMER}{}", say("NO_REPLY"))),
        job("empty", &say("<think>only this</think>")),
    ];
    let world = World::started(&jobs.concat());
    world.fire("post");
    world.fire("quiet");
    world.ask(&format!("thanks\n{}", say("NO_REPLY")), "👍");
    assert_eq!(world.telegram.texts(OWNER), ["No post.", "👍"]);
    world.fire("empty");
    assert_has!(world.sees("The schedule empty failed").text, "answer was empty");
    assert_has!(world.evie_ok(&["schedules"]), "last: failed");
}

#[test]
fn a_tool_call_printed_as_text_is_reported_as_not_done() {
    let world = World::started("");
    let printed = r#"I will add it. <tool_call>{"name": "write", "arguments": {"path": "a.md"}}</tool_call>"#;
    assert_has!(world.ask(&say(printed), "wrote a tool call as text").text, "did nothing", "evie doctor");
    assert_lacks!(world.telegram.texts(OWNER).concat(), "tool_call", "a.md");
}

#[test]
fn a_placeholder_key_is_no_secret() {
    let mut world = World::new(&format!(
        "pi.api_key = 'lm-studio'\n{}",
        yearly("a", "prompt = 'lm-studio, postgresql'\nsave_to = 'a.md'")
    ));
    world.add_env("POSTGRES_PASSWORD=postgres");
    world.start();
    world.fire("a");
    world.sees("echo: lm-studio, postgresql");
    assert_has!(world.read("notes/a.md"), "lm-studio, postgresql");
}

#[test]
fn arguments_nested_too_deep_fail_their_call_and_swallow_nothing() {
    let world = World::started("");
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    world.model.script(move |request| {
        let is_first = request.prompt().ends_with("deep") && request.results().is_empty();
        is_first.then(|| Reply::Tool("list_schedules".into(), json!({ "a": deep })))
    });
    assert_has!(world.run("deep"), "nested more than 64 deep");
    world.ask("next", "echo: next");
    assert_lacks!(world.telegram.texts(OWNER).concat(), "evie:request");
    assert_has!(world.evie_ok(&["tasks", "1"]), "220 tokens");
}

#[test]
fn a_model_that_misuses_deferred_tools_is_told_the_way() {
    let world = World::started("");
    assert_has!(world.run(&tool("read_status", json!({}))), "Load it with tool_search first");
    assert_has!(world.run(&tool("tool_search", json!({ "query": "zzz" }))), "have already are not listed");
}
