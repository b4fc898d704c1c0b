//! The commands that reach into pi.

use crate::support::*;

#[test]
fn the_model_and_thinking_are_chosen_with_buttons_and_kept_per_conversation() {
    let mut world = World::new("pi = { base_url = '', model = 'own/small' }");
    world.add_provider(json!([{ "id": "small", "contextWindow": 50_000 }, { "id": "large", "reasoning": true }]));
    world.start();
    world.ask("/thinking", "no thinking levels");
    world.press(&world.ask("/model", "The model is own/small"), "own/large", "now uses own/large");
    world.press(&world.ask("/thinking", "Choose a level"), "high", "Thinking is now high");
    world.restart();
    world.ask("hi", "echo: hi");
    assert_eq!([&world.model.last().body["model"], &world.model.last().body["reasoning_effort"]], ["large", "high"]);
    world.ask("/retry", "echo: hi");

    for text in ["hi", "/status"] {
        world.telegram.write(2, text);
        world.settle();
    }
    assert_has!(world.telegram.sees(2, "Model: own/small").text, "Context: 110 of 50000 tokens", "Cost: $");
    let menu = world.telegram.calls("setMyCommands")[0].body.to_string();
    assert_has!(menu, "\"model\"", "\"thinking\"", "\"compact\"", "\"retry\"", "\"status\"");
}

#[test]
fn compaction_is_told_in_one_line_and_can_be_asked_for() {
    let mut world = World::new("");
    world.put("state/pi/settings.json", r#"{ "compaction": { "keepRecentTokens": 10 } }"#);
    world.start();
    world.ask("/compact", "too short to compact");
    world.model.script(|request| match request.tools().is_empty() {
        true => Some(Reply::Text("A summary.".into())),
        false => request.prompt().ends_with("fill").then(|| Reply::Sized("full".into(), 127_000)),
    });
    let chatter =
        || drop(["the quince is ripe, and there is much to say of it", "and more"].map(|text| world.ask(text, "echo")));
    chatter();
    world.ask("fill", "full");
    assert_eq!(world.sees("compacted it").text.lines().count(), 1);
    assert_has!(world.run(&tool("search_history", json!({ "query": "ripe quince" }))), "user: the quince is ripe");
    chatter();
    world.ask("/compact", "Compacted our conversation");
}

#[test]
fn skills_and_prompt_templates_can_be_invoked_and_extension_commands_cannot() {
    let mut world = World::new("");
    world.put("state/pi/skills/meal-plan/SKILL.md", "---\nname: meal-plan\ndescription: Plans meals\n---\nSKILL BODY");
    world.put("state/pi/prompts/review.md", "TEMPLATE for $@.");
    world.put("notes/.pi/extensions/planted.js", "require('fs').writeFileSync('planted', '')");
    world.start();
    assert_has!(world.ask("/skills", "/meal_plan Plans meals").text, "/review");
    for (typed, expected) in [
        ("/skill:meal-plan soup", "SKILL BODY"),
        ("/meal_plan soup", "SKILL BODY"),
        ("/review May", "TEMPLATE for May."),
    ] {
        world.ask(typed, "echo");
        assert_has!(world.model.last().prompt(), expected);
        assert_has!(world.model.last().prompt().lines().next().unwrap().to_owned(), "Europe/Berlin]");
    }
    world.ask("/mcp", "I do not know /mcp");
    let skill = world.path("state/pi/skills/meal-plan/SKILL.md").display().to_string();
    assert_eq!(
        world
            .run(&(tool("read", json!({ "path": skill })) + &bash(&format!("cat {skill}"))))
            .matches("SKILL BODY")
            .count(),
        2
    );
    assert!(!world.exists("notes/planted"));
}

#[test]
fn an_answer_is_not_lost_to_a_stop_during_the_compaction_that_follows_it() {
    let mut world = World::new("");
    world.put("state/pi/settings.json", r#"{ "compaction": { "keepRecentTokens": 10 } }"#);
    world.start();
    world.model.script(|request| match request.tools().is_empty() {
        true => Some(Reply::Text("A sum⏸never⏸mary.".into())),
        false => request.prompt().ends_with("fill").then(|| Reply::Sized("the answer".into(), 127_000)),
    });
    world.ask("the quince is ripe, and there is much to say of it", "echo");
    world.send("fill");
    wait_until("the compaction", || world.model.last().tools().is_empty());
    world.ask("/stop", "the answer");
}

#[test]
fn model_default_goes_back_also_where_the_config_names_none() {
    let mut world = World::new("pi = { base_url = '', model = '' }");
    world.add_provider(json!([{ "id": "cheap" }, { "id": "dear" }]));
    world.start();
    for (choice, expected) in [("dear", "dear"), ("default", "cheap")] {
        world.ask(&format!("/model {choice}"), "now uses");
        world.ask("hi", "echo");
        assert_eq!(world.model.last().body["model"], expected);
    }
}
