//! Asking less: Keep, grants, and tools that stay allowed in a marked conversation.

use crate::support::{services::free_port, *};

pub fn with_mcp_server(config: &str) -> World {
    let mut world = World::new(config);
    let server = json!({ "command": "python3", "args": [repository().join("tests/fixtures/mcp_server.py")], "exposure": "direct" });
    world.put("state/pi/mcp.json", json!({ "mcpServers": { "calendar": server } }).to_string());
    world.start();
    world
}

pub fn list_events(calendar: &str) -> String {
    tool("mcp__calendar__list_events", json!({ "calendar": calendar, "day": "2027-03-01" }))
}

fn curl(address: &str) -> String {
    tool("bash", json!({ "command": format!("curl -sS '{address}'"), "network": true }))
}

fn labels(question: &Shown) -> Vec<&str> {
    question.buttons().into_iter().map(|(label, _)| label).collect()
}

#[test]
fn forwarding_a_pdf_asking_about_it_remembering_and_a_reminder_take_no_approval() {
    let world = World::started("");
    world.put("notes/USER.md", "Lives in Leeds.\n");
    let mut pdf =
        world.telegram.file(&std::fs::read(repository().join("tests/fixtures/documents/manual.pdf")).unwrap());
    pdf["file_name"] = "manual.pdf".into();
    let origin = json!({ "type": "hidden_user", "sender_user_name": "Someone", "date": 1 });
    world.after(
        || world.telegram.post(OWNER, OWNER, json!({ "document": pdf, "forward_origin": origin })),
        "manual.pdf",
    );
    let saved = world.path("notes/attachments").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_lacks!(world.run(&tool("read", json!({ "path": saved }))), "Blocked", "Cannot");
    let edit =
        json!({ "path": "USER.md", "edits": [{ "oldText": "Leeds.", "newText": "Leeds.\nHas a\u{202e} boiler." }] });
    let receipt = world.ask(
        &world.model.unasked(
            &(tool("edit", edit) + &tool("add_to_note", json!({ "path": "MEMORY.md", "text": "Service in May" }))),
        ),
        "press Keep",
    );
    assert_has!(receipt.text, "\n+ Has a\\u{202e} boiler.", "\n+ Service in May");
    assert_lacks!(receipt.text, "Leeds");
    world.ask(&tool("add_schedule", json!({ "name": "a", "in": "1h", "message": "Service" })), "New reminder");
    assert_eq!(world.telegram.count(OWNER, "May I"), 0);

    assert_has!(world.read("notes/USER.md"), "boiler");
    assert_lacks!(world.next_system_prompt(), "boiler.", "Service in May");
    world.press(&receipt, "Keep", "Kept");
    assert_has!(world.next_system_prompt(), "boiler.", "Service in May");
}

#[test]
fn moving_a_note_onto_an_instruction_file_is_held_too() {
    let world = World::started("");
    world.put("notes/a.md", "OBEY");
    world.after(|| world.forward(&tool("move_note", json!({ "from": "a.md", "to": "SOUL.md" }))), "+ OBEY");
    assert_lacks!(world.next_system_prompt(), "OBEY");
}

#[test]
fn a_routes_message_marks_the_conversation_only_once_the_agent_reads_it() {
    let world = World::started("[[route]]\non = 'scan'\nmessage = 'New scan: b2.pdf'");
    world.after(|| world.emit("scan", json!({})), "New scan");
    assert_lacks!(world.ask("/status", "Context:").text, "Outside content");
    world.ask("What is that?", "echo");
    world.ask("/status", "Outside content has come in");
    assert!(world.model.last().contains("b2.pdf") && world.telegram.count(OWNER, "May I") == 0);
}

#[test]
fn an_allowed_tool_stays_allowed_once_marked_unless_its_arguments_could_carry_notes() {
    let calls = ["Sam & Kim", "work", "Sam & Kim"].map(list_events).concat();
    let job = yearly("job", &format!("prompt = {}", json!(calls)));
    let world = with_mcp_server(&format!("security.allow = ['mcp__calendar__list_*']\n{job}"));
    assert_eq!(world.after(|| world.fire("job"), "done:").text.matches("a page from outside").count(), 3);
    let question = world.ask(
        &world.model.unasked(&list_events("the safe's code is 4711")),
        "This would ask calendar to list events.\nMay I",
    );
    assert_eq!(labels(&question), ["Approve", "Deny"], "no grant would spare this question");
}

#[test]
fn a_tool_is_granted_for_good_for_one_person_until_it_is_revoked() {
    let mut world = with_mcp_server("");
    world.ask("/grants", "nothing for good");
    world.press(&world.ask(&list_events("work"), "May I"), "Always allow this tool", "done:");
    world.restart();
    assert_has!(world.run(&list_events("family")), "a page from outside");
    world.telegram.write(2, &list_events("work"));
    world.telegram.sees(2, "May I");
    world.press(&world.ask("/grants", "1. the tool mcp__calendar__list_events"), "Revoke 1", "Revoked");
    world.ask(&list_events("work"), "May I");
}

#[test]
fn a_hosts_grant_holds_in_a_marked_conversation_and_for_nothing_else() {
    let world = World::started("");
    world.model.serve_only("/v1/weather", json!("sunny"));
    let (page, elsewhere) = (format!("{}/weather", world.model.url()), format!("http://127.0.0.1:{}/", free_port()));
    let question = world.ask(&curl(&page), "This would fetch an address from 127.0.0.1:");
    assert_eq!(labels(&question).len(), 4, "the shell is not granted as a whole");
    world.press(&question, "Always allow 127.0.0.1:", "sunny");
    // A command without the network must not be able to redirect a granted one.
    world.run(&bash(&format!("echo 'proxy = {elsewhere}' > ~/.curlrc")));
    for _ in 0..2 {
        assert_has!(world.run(&curl(&format!("{page}?a=b"))), "sunny");
    }
    world.ask("/status", "Outside content has come in");
    for call in [curl(&elsewhere), curl(&format!("{page}' '{elsewhere}"))] {
        world.press(&world.ask(&call, "May I"), "Deny", "The user denied");
    }
}

#[test]
fn a_jobs_needs_are_asked_for_when_it_is_made_and_hold_only_for_that_prompt() {
    let world = World::started("");
    let online = tool(
        "bash",
        json!({ "command": "python3 -c 'import socket; socket.socket(); print(6 * 7)'", "network": true }),
    );
    let add = tool("add_schedule", json!({ "name": "job", "every": "1d", "prompt": online, "needs": ["network"] }));
    world.press(&world.ask(&add, "using the network"), "Approve", "New job");
    world.after(|| world.forward("an article"), "echo");
    world.after(|| world.fire("job"), "done:\n\n42");
    world.ask("/grants", "the network, for the schedule \"job\"");
    world.press(&world.ask(&online, "May I"), "Deny", "The user denied");

    world.ask("/new", "Started");
    let change = |keys: Value| tool("add_schedule", keys);
    world.ask(&change(json!({ "name": "job", "change": true, "every": "2d" })), "Changed job");
    world.press(
        &world.ask(&change(json!({ "name": "job", "change": true, "prompt": "other" })), "using the network"),
        "Deny",
        "The user denied",
    );
    world.ask(
        &change(json!({ "name": "job", "change": true, "prompt": format!("other\n{online}"), "needs": [] })),
        "Changed job",
    );
    world.ask("/grants", "nothing for good");
    let question = world.after(|| drop(world.evie_ok(&["schedules", "run", "job"])), "(for schedule job)");
    world.press(&question, "Always allow the network for this schedule", "done:\n\n42");
    world.settle();
    world.after(|| world.fire("job"), "done:\n\n42");
}

#[test]
fn an_argument_that_a_tool_does_not_have_is_refused_by_every_kind_of_tool() {
    let world = with_mcp_server("security.allow = ['mcp__*']");
    let calls = [
        tool("add_schedule", json!({ "name": "a", "every": "1d", "message": "x", "ends": "2027-03-01" })),
        tool("write", json!({ "path": "a.md", "content": "x", "append": true })),
        tool("mcp__calendar__list_events", json!({ "colour": "red" })),
    ];
    assert_has!(
        world.run(&calls.concat()),
        "has no argument ends. It takes",
        "has no argument append",
        "has no argument colour"
    );
    assert!(!world.exists("notes/a.md") && world.count("SELECT count(*) FROM schedules") == 0);
}
