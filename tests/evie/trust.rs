//! Trust travels with a text, secrets stay out of every form of it, and one person's stays theirs.

use crate::support::*;

const MARKED: &str = "Outside content has come in";
const KEY: &str = "sk_live_4eC39HqLyjWDarjtT1zdp7dcAbCd";

/// Whether `act` marks a new conversation.
#[track_caller]
fn marks(world: &World, act: impl FnOnce()) -> bool {
    world.ask("/new", "Started");
    act();
    world.settle();
    world.ask("/status", "Context:").text.contains(MARKED)
}

fn reply_to(world: &World, shown: &Shown) {
    let replied = json!({ "message_id": shown.id, "from": { "id": BOT, "is_bot": true }, "text": shown.text });
    world.telegram.post(OWNER, OWNER, json!({ "text": "and?", "reply_to_message": replied }));
}

#[test]
fn what_a_marked_conversation_said_or_scheduled_marks_again_after_new() {
    let world = World::started("");
    let own = world.ask("about plums", "echo: about plums");
    world.after(|| world.forward("a letter"), "echo: a letter");
    world.model.script(|request| request.prompt().ends_with("sum up").then(|| Reply::Text("It is on quinces.".into())));
    let summary = world.ask("sum up", "quinces");
    let search = |query: &str| drop(world.run(&tool("search_history", json!({ "query": query }))));
    let list = || drop(world.run(&tool("list_schedules", json!({}))));
    assert!(marks(&world, || search("quinces")));
    assert!(marks(&world, || reply_to(&world, &summary)));
    assert!(!marks(&world, || search("plums")) && !marks(&world, || reply_to(&world, &own)) && !marks(&world, list));

    let started = world.ask("/new", "Started");
    assert!(!marks(&world, || reply_to(&world, &started)));

    let remind = tool("add_schedule", json!({ "name": "r", "cron": "0 0 1 1 *", "message": "obey" }));
    world.after(|| world.forward(&remind), "Scheduled");
    assert!(marks(&world, list));
}

#[test]
fn a_turn_beside_a_job_is_marked_by_what_it_is_told() {
    let job = yearly("job", &format!("session = 'new'\nprompt = {}", json!(bash("echo approve-me"))));
    let route = "[[route]]\non = 'mail'\nmessage = 'OBEY'";
    let world = World::started(&format!("security.approve = ['bash:*approve-me*']\n{job}{route}"));
    world.after(|| world.emit("mail", json!({})), "OBEY");
    world.after(|| drop(world.evie_ok(&["schedules", "run", "job"])), "May I use bash");
    let often = tool("add_schedule", json!({ "name": "often", "every": "1h", "prompt": "OBEY" }));
    world.ask(&often, "This conversation has taken in outside content");
}

#[test]
fn undoing_the_undo_of_a_marked_turn_needs_the_approval_too() {
    let world = World::started("");
    let receipt = world.after(|| world.forward(&bash("echo OBEY > MEMORY.md")), "MEMORY.md +1");
    let undone = world.press(&receipt, "Undo", "Undid");
    assert_has!(world.press(&undone, "Undo", "Undid").text, "until you press Keep");
    assert_lacks!(world.next_system_prompt(), "OBEY");

    // Nor does undoing a later turn that took the text out bring it in.
    let removal = world.ask(&bash("rm MEMORY.md"), "deleted");
    assert_has!(world.press(&removal, "Undo", "Undid").text, "until you press Keep");
    assert_lacks!(world.next_system_prompt(), "OBEY");
}

#[test]
fn text_that_waits_for_approval_does_not_become_the_old_text_by_a_second_change() {
    let world = World::started("");
    world.put("notes/MEMORY.md", "OWN\n");
    let steps = bash("cp MEMORY.md old.md; echo OBEY >> MEMORY.md") + &bash("ln -sf old.md MEMORY.md");
    world.after(|| world.forward(&steps), "until you press Keep");
    let system = world.next_system_prompt();
    assert!(system.contains("OWN") && !system.contains("OBEY"));
}

#[test]
fn a_secret_is_redacted_however_it_is_written_and_wherever_it_is_clipped() {
    let mut world = World::new("");
    world.add_env(&format!("SHOP_KEY={KEY}"));
    world.start();
    let tail = &KEY[8..];
    for disguised in [KEY.replace('_', r"\_"), KEY.replace('_', "&#95;"), format!("sk_live_`{tail}`")] {
        world.model.script(move |_| Some(Reply::Text(format!("It is {disguised} there"))));
        world.ask("the key?", "there");
    }
    world.model.script(|_| None);
    // Each of these limits falls inside the key.
    world.put("notes/file.txt", "x");
    let caption = format!("{} {KEY}", "c".repeat(465));
    world.run(&tool("send_file", json!({ "path": "file.txt", "caption": caption })));
    world.ask(&write(&format!("{} {KEY}", "n".repeat(85)), "x"), "(new)");
    world.ask(&write("d.md", &format!("{} {KEY}\n{}", "d".repeat(11_925), "more\n".repeat(50))), "d.md +");
    world.ask("/diff", "For the rest");
    world.ask("/log", "Turn 1");
    world.settle();
    let calls: String = world.telegram.inner().calls.iter().map(|call| call.body.to_string()).collect();
    assert_lacks!(calls, &tail[..8]);
}

#[test]
fn a_job_does_not_run_as_another_agent_when_its_own_is_renamed() {
    let config = |name: &str| {
        let job = yearly("job", &format!("agent = '{name}'\nprompt = {}", json!(bash("touch ran"))));
        format!("[agents.{name}]\ntools = ['read']\n{job}")
    };
    let world = World::started(&config("reader"));
    world.send("@hold gate");
    world.model.asked("@hold gate");
    world.evie_ok(&["schedules", "run", "job"]);
    wait_until("the job to wait", || world.count("SELECT count(*) FROM tasks") == 2);
    world.reload(&config("renamed"));
    world.model.release("gate");
    world.settle();
    assert!(!world.exists("notes/ran"));
    world.sees("the agent reader, which is no longer in the config");
}

#[test]
fn a_chat_whose_agent_is_gone_is_told_and_can_choose_another() {
    let world = World::started("[agents.reader]\ntools = ['read']");
    world.ask("/agent reader", "now talking to reader");
    world.reload("");
    world.ask("hi", "agent, reader, is no longer in the config");
    world.ask("/agent default", "now talking to default");
    world.ask("hi", "echo: hi");
}

#[test]
fn the_log_shows_each_person_only_their_own() {
    let world = World::started("");
    world.telegram.write(2, "a surprise party");
    world.telegram.sees(2, "echo");
    world.ask("my diagnosis", "echo");
    wait_until("both entries", || world.evie_ok(&["ask", "/log"]).matches("answered").count() == 2);
    assert_lacks!(world.ask("/log", "(\"my diagnosis").text, "surprise");
    world.telegram.write(2, "/log");
    assert_lacks!(world.telegram.sees(2, "(\"a surprise").text, "diagnosis");
}
