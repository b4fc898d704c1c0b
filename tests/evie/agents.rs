//! Named agents, and delegation.

use crate::support::*;

fn delegate(agent: &str, task: &str) -> String {
    tool("delegate", json!({ "agent": agent, "task": task }))
}

#[test]
fn a_chat_a_schedule_and_the_agent_command_pick_an_agent_with_its_own_everything() {
    let config = "[agents.cook]\ndescription = 'Cooks'\nworkspace = 'kitchen'\nsystem_prompt = 'cook.sh'\nmodel = 'chef'\ntools = ['read', 'write']\n\
                  [[chat]]\nchat_id = 2\nagent = 'cook'\n";
    let mut world = World::new(&(config.to_owned() + &yearly("menu", "prompt = 'menu?'\nagent = 'cook'")));
    world.script("cook.sh", "#!/bin/sh\necho COOK in $PWD");
    world.start();
    let is_cook = || {
        let request = world.model.last();
        request.system().contains("COOK in") && request.body["model"] == "chef" && request.tools() == ["read", "write"]
    };
    world.telegram.write(2, &write("soup.md", "x"));
    let receipt = world.telegram.sees(2, "soup.md +1");
    assert!(is_cook() && world.exists("kitchen/soup.md"));
    world.telegram.press_as(2, &receipt, "Undo");
    wait_until("the undo", || !world.exists("kitchen/soup.md"));

    world.after(|| world.fire("menu"), "echo: menu?");
    assert!(is_cook());
    world.ask("hi", "echo: hi");
    assert!(!is_cook());
    world.press(&world.ask("/agent", "cook: Cooks"), "cook", "now talking to cook");
    world.ask("hi", "echo: hi");
    assert!(is_cook());
}

#[test]
fn a_topic_has_its_own_agent_or_else_its_chats_and_a_route_can_name_one() {
    let world = World::started(
        "telegram = { allowed_groups = [-100], require_mention = false }\n\
         agents = { cook.system_prompt = 'COOK', clerk.system_prompt = 'CLERK' }\n\
         chat = [{ chat_id = -100, agent = 'clerk' }, { chat_id = -100, topic = 7, agent = 'cook' }]\n\
         route = [{ on = 'x', agent = 'cook', prompt = 'from a route' }]",
    );
    for (topic, agent) in [(7, "COOK"), (8, "CLERK")] {
        let text = format!("in topic {topic}");
        world.telegram.post(OWNER, -100, json!({ "text": text, "message_thread_id": topic, "is_topic_message": true }));
        assert_has!(world.model.asked(&text).system(), agent);
    }
    world.emit("x", json!({}));
    assert_has!(world.model.asked("from a route").system(), "COOK");
}

#[test]
fn delegation_returns_the_answer_cannot_deadlock_and_stops_at_three_deep() {
    let world = World::started(
        "pi = { max_processes = 1, delegates = ['helper'] }\nagents.helper.delegates = ['helper']\nagents.other = {}",
    );
    assert_has!(
        world.run(&(delegate("helper", &write("by helper.md", "x")) + &delegate("other", "x"))),
        "Successfully wrote",
        "only delegate to: helper"
    );
    world.sees("by helper.md +1");
    world.model.script(|request| {
        Some(
            request
                .results()
                .pop()
                .map_or(Reply::Tool("delegate".into(), json!({ "agent": "helper", "task": "go on" })), Reply::Text),
        )
    });
    world.ask("go", "at most 3 deep");
    assert_eq!(world.count("SELECT count(*) FROM tasks WHERE origin = 'delegate' AND prompt = 'go on'"), 3);
}

#[test]
fn delegation_never_raises_trust_and_stops_with_stop() {
    let world = World::started("pi.delegates = ['wild']\nagents.wild.mode = 'bypass'");
    assert_has!(world.run(&delegate("wild", &bash("cat ../.env"))), "Permission denied");
    world.send(&delegate("wild", &bash("touch began; sleep 600")));
    world.appears("notes/began");
    world.ask("/stop", "Stopped.");
    world.sees("began +0");
    wait_until("the delegate to go", || world.children().len() <= 2);
    world.ask("hi", "echo: hi");
}

#[test]
fn an_agents_tools_may_be_written_in_any_letter_case() {
    let world = World::started("[agents.reader]\ntools = ['Read', 'SEARCH_notes']");
    world.ask("/agent reader", "reader");
    world.ask("hi", "echo: hi");
    assert_eq!(world.model.last().tools(), ["read", "search_notes"]);
}
