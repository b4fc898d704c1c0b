//! Modes, questions, outside content, and tools that are not Evie's own.

use crate::support::*;

#[test]
fn manual_mode_shows_what_would_run_and_only_an_allowed_users_first_press_counts() {
    let world =
        World::started("security.mode = 'manual'\ntelegram = { allowed_groups = [-100], require_mention = false }");
    world.run(&bash("ls"));
    world.telegram.post(OWNER, -100, json!({ "text": bash("echo '**x**' >> a.md #\u{202e}hidden") }));
    let question = world.telegram.sees(-100, "May I use bash?");
    assert_has!(question.text, "echo '**x**' >> a.md #\\u{202e}hidden");
    world.telegram.press_as(666, &question, "Approve");
    world.logs("refused user 666");
    assert!(!world.exists("notes/a.md"));
    for label in ["Approve", "Deny", "Approve"] {
        world.telegram.press(&question, label);
    }
    assert!(world.telegram.sees(-100, "✅ Approved").buttons().is_empty());
    world.settle();
    assert_eq!(world.read("notes/a.md"), "**x**\n");
}

#[test]
fn a_denial_a_stop_a_restart_and_silence_all_mean_no() {
    let config = "security.approve = ['bash:*git push*']";
    let mut world = World::started(config);
    let push = bash("touch pushed # git push");
    world.run(&bash("touch free"));
    world.press(&world.ask(&push, "matches security.approve"), "Deny", "The user denied");
    world.ask(&push, "May I");
    world.ask("/stop", "Cancelled");
    let question = world.ask(&push, "May I");
    world.kill();
    world.configure(&format!("{config}\nsecurity.approval_timeout = '1s'"));
    world.start();
    world.sees("Cancelled by a restart");
    world.sees("resumed");
    world.telegram.press(&question, "Approve");
    world.ask(&push, "No answer in time");
    world.sees("did not approve this in time");
    assert!(!world.exists("notes/pushed"));
}

#[test]
fn letter_case_counts_in_the_subject_of_a_pattern_and_not_in_its_tool() {
    let world = World::started("security.approve = ['Bash:*PUSH*']");
    assert_has!(world.run(&bash("echo push")), "push");
    world.ask(&bash("echo PUSH"), "matches security.approve");
}

#[test]
fn a_button_can_be_typed_as_it_is_in_the_terminals_chat() {
    let world = World::new("security.mode = 'manual'");
    world.typing(&["ask", &write("a.md", "x")], "/1\n");
    assert_eq!(world.read("notes/a.md"), "x");
}

#[test]
fn the_terminal_asks_too() {
    let world = World::new("security.mode = 'manual'");
    let ask = |file: &str, typed: &str| world.typing(&["ask", &write(file, "content")], typed);
    assert_has!(
        ask("yes.md", "what\ny\n").err,
        "This would write to yes.md.\nMay I use write?",
        "yes.md\n\ncontent",
        "[1 Approve] [2 Deny]",
        "Type a number"
    );
    assert_has!(ask("no.md", "").out, "The user denied");
    assert!(world.exists("notes/yes.md") && !world.exists("notes/no.md"));
}

#[test]
fn plan_mode_is_read_only_until_it_is_switched_back_even_in_bypass() {
    let world = World::started("security.mode = 'bypass'");
    world.ask("/plan", "Plan mode is on");
    let changes = write("a.md", "x") + &bash("touch b.md; chmod 700 .; echo looked");
    assert_has!(world.run(&changes), "read-only until", "touch: ", "chmod: ", "looked", "with no network, until");
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 0);
    // Switching it off does not overtake what was asked before.
    for text in [&format!("@hold go\n{changes}"), "/plan", "/undo"] {
        world.send(text);
    }
    world.sees("so I undid nothing");
    world.model.release("go");
    world.sees("Plan mode is off");
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 0);
    world.run(&(changes + &bash("touch ../outside")));
    assert!(["notes/a.md", "notes/b.md", "outside"].iter().all(|path| world.exists(path)));
}

#[test]
fn outside_content_makes_frequent_jobs_and_the_network_ask_until_new() {
    let world = World::started("sandbox.network = true");
    let socket = bash("python3 -c 'import socket; socket.socket(); print(\"has a socket\")' 2>&1 | tail -n 1");
    let risky = [
        tool("add_schedule", json!({ "name": "job", "every": "1h", "prompt": "x" })),
        tool("bash", json!({ "command": "true", "network": true })),
    ];
    world.after(|| world.forward("an article"), "echo");
    risky.iter().for_each(|call| drop(world.press(&world.ask(call, "May I"), "Deny", "done:")));
    let plain = tool("add_schedule", json!({ "name": "bell", "in": "1h", "message": "x" })) + &write("note.md", "x");
    assert_has!(world.run(&(plain + &socket)), "Scheduled", "Successfully wrote", "Permission denied");

    world.ask("/new", "Started");
    assert_has!(world.run(&(risky.concat() + &socket)), "Scheduled", "has a socket");
}

#[test]
fn a_marked_shells_change_to_the_memory_is_not_loaded_until_it_is_approved() {
    let mut world = World::started("");
    world.put("notes/MEMORY.md", "TRUSTED");
    world.forward(&bash("echo INJECTED > other; ln -sf other MEMORY.md; echo INJECTED > SOUL.md"));
    let receipt = world.sees("until you press Keep");
    assert_has!(receipt.text, "MEMORY.md:\nIt is now a link to other", "SOUL.md:\n+ INJECTED");
    world.restart();
    let system = || {
        world.ask("/new", "Started");
        world.ask("hi", "echo: hi");
        world.model.last().system()
    };
    assert!(Some(system()).is_some_and(|system| system.contains("TRUSTED") && !system.contains("INJECTED")));
    world.press(&receipt, "Keep", "Kept.");
    assert_eq!(system().matches("INJECTED").count(), 2);
}

#[test]
fn only_changed_instruction_files_are_held_and_a_press_approves_only_what_it_was_about() {
    let world = World::started("");
    let first = world.after(|| world.forward(&bash("echo HARMLESS > MEMORY.md")), "until you press Keep");
    let later = world.ask(&world.model.unasked(&bash("echo LATER > AGENTS.md")), "back.\nAGENTS.md:\n+ LATER");
    world.ask(&world.model.unasked(&bash("echo CHANGED > AGENTS.md")), "back.\nAGENTS.md:\n+ CHANGED");
    world.press(&later, "Keep", "so I have kept nothing");
    world.press(&first, "Keep", "Kept.");
    world.put("notes/SOUL.md", "BY HAND");
    let system = world.next_system_prompt();
    assert_has!(system, "BY HAND", "HARMLESS");
    assert_lacks!(system, "CHANGED", "LATER");
}

#[test]
fn the_call_that_brings_outside_content_in_cannot_change_the_memory_either() {
    let world = World::started("security.outside_content = ['bash:*mail*']");
    world.ask(&world.model.unasked(&bash("echo mail >> MEMORY.md")), "until you press Keep");
}

#[test]
fn a_schedule_can_have_the_network_without_anybody_to_ask() {
    let call =
        tool("bash", json!({ "command": "python3 -c 'import socket; socket.socket(); print(42)'", "network": true }));
    let world = World::started(&yearly("fetch", &format!("network = true\nprompt = {}", toml::Value::from(call))));
    world.after(|| world.forward("an article"), "echo");
    world.after(|| world.fire("fetch"), "done:\n\n42");
}

#[test]
fn the_tools_of_a_real_mcp_server_pass_the_policy_mark_the_conversation_and_get_receipts() {
    for exposure in ["direct", "codemode"] {
        let mut world = World::new("");
        let server = json!({ "command": "python3", "args": [repository().join("tests/fixtures/mcp_server.py")], "exposure": exposure });
        world.put("state/pi/mcp.json", json!({ "mcpServers": { "web": server } }).to_string());
        world.start();
        let input = json!({ "to": world.path("notes/page.md") });
        let call = match exposure {
            "direct" => tool("mcp__web__fetch", input),
            _ => tool("codemode", json!({ "code": format!("return await tools.mcp__web__fetch({input})") })),
        };
        world.press(&world.ask(&call, "May I use mcp__web__fetch?"), "Deny", "The user denied");
        assert!(!world.exists("notes/page.md"));
        assert!(
            world.model.last().contains("mcp__web")
                && (exposure == "direct" || world.model.requests()[0].system().contains("web"))
        );
        world.press(&world.ask(&call, "May I"), "Approve", "a page from outside");
        world.sees("page.md +1 −0 (new)");
        world.ask("/status", "Outside content has come in");
    }
}

#[test]
fn dialogs_of_the_users_own_extensions_appear_as_questions() {
    let mut world = World::new("");
    let extension = "export default (pi) => pi.on('before_agent_start', async (_, { ui }) => {
        const answers = [await ui.confirm('Sure?', 'Really'), await ui.select('Colour?', ['red', 'blue']), await ui.input('Name?')];
        ui.notify(`got ${answers}`);
    });";
    world.put("state/pi/extensions/asks.js", extension);
    world.start();
    let colour = world.press(&world.ask("hi", "Sure?\nReally"), "Yes", "Colour?");
    world.press(&colour, "blue", "Name?");
    world.ask("Kim", "got true,blue,Kim");
    world.sees("echo: hi");
}

#[test]
fn the_prompt_names_an_mcp_server_whose_tools_are_not_listed() {
    let mut world = World::new("");
    let script = repository().join("tests/fixtures/mcp_server.py");
    let server = json!({ "command": "python3", "args": [script], "exposure": "deferred" });
    world.put("state/pi/mcp.json", json!({ "mcpServers": { "larder": server } }).to_string());
    world.start();
    world.ask("hi", "echo: hi");
    assert_has!(world.model.last().system(), "<mcp_servers>", "larder");
}

#[test]
fn words_typed_at_an_approval_are_pointed_to_its_buttons_and_approve_nothing() {
    let world = World::started("security.mode = 'manual'");
    let question = world.ask(&write("a.md", "x"), "May I");
    world.ask("Yes, go ahead", "only its buttons answer it");
    assert!(!world.exists("notes/a.md"));
    world.press(&question, "Approve", "echo: Yes, go ahead");
    assert!(world.exists("notes/a.md"));
}

#[test]
fn a_question_is_answered_while_a_job_waits_for_approval_and_the_job_goes_on_afterwards() {
    let prompt = json!(format!("@hold job\n{}", write("a.md", "x")));
    let world = World::started(&format!(
        "security.mode = 'manual'\npi.max_processes = 1\n{}",
        yearly("job", &format!("prompt = {prompt}"))
    ));
    world.ask("the word is quince", "echo");
    world.evie_ok(&["schedules", "run", "job"]);
    world.model.asked("@hold job");
    world.send("sent before it asks");
    wait_until("the message", || world.count("SELECT count(*) FROM tasks") == 3);
    world.model.release("job");
    world.sees("echo: sent before it asks");
    world.ask("which word?", "echo: which word?");
    assert!(world.model.last().contains("the word is quince") && world.model.last().contains("sent before it asks"));

    world.press(&world.sees("May I"), "Approve", "a.md +1");
    world.ask("and now?", "echo: and now?");
    assert_has!(world.model.last().prompt(), "Meanwhile the user wrote: which word?");
}

#[test]
fn a_denied_call_is_not_asked_again_until_the_next_turn() {
    let world = World::started("security.mode = 'manual'");
    let call = bash("touch a.md");
    let question = world.ask(&call.repeat(3), "May I");
    world.press(&question, "Deny", "denied this already");
    assert_eq!(world.telegram.count(OWNER, "May I"), 1);
    world.press(&world.ask(&call, "May I"), "Approve", "done:");
    assert!(world.exists("notes/a.md"));

    // The same command without the network is another call.
    let online = tool("bash", json!({ "command": "touch a.md", "network": true }));
    world.press(&world.ask(&(online + &call), "With the network"), "Deny", "run a command in the notes");
}

#[test]
fn a_command_that_has_to_wait_for_a_turn_says_so() {
    let world = World::started("security.mode = 'manual'");
    let question = world.ask(&bash("touch a.md"), "May I");
    world.ask("/new", "/stop ends it now");
    world.press(&question, "Deny", "Started");
    world.ask("/new", "Started");
    assert_eq!(world.telegram.count(OWNER, "/stop ends it now"), 1);
}
