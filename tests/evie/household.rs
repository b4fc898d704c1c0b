//! Members: how they get in, and that nothing of one person's reaches another.

use crate::support::*;

const ALEX: i64 = 71;
const KIM: i64 = 72;
const GROUP: i64 = -100;

/// Returns the code of the link.
fn invitation(world: &World, name: &str) -> String {
    let text = world.ask(&format!("/invite {name}"), "https://t.me/evie_bot?start=").text;
    text.split_once("?start=").unwrap().1.lines().next().unwrap().into()
}

#[track_caller]
pub fn ask(world: &World, from: i64, chat: i64, text: &str, expected: &str) -> Shown {
    let before = world.telegram.count(chat, expected);
    world.telegram.post(from, chat, json!({ "text": text }));
    world.telegram.nth(before + 1, chat, expected)
}

pub fn join(world: &World, id: i64, name: &str) -> Shown {
    ask(world, id, id, &format!("/start {}", invitation(world, name)), "Hello")
}

/// Presses by number, as a client of one's own could.
fn press_raw(world: &World, from: i64, chat: i64, message: i64, button: usize) {
    let under = json!({ "message_id": 1, "date": 1, "chat": telegram::chat(chat) });
    let press =
        json!({ "id": "1", "from": telegram::user(from), "message": under, "data": format!("{message}:{button}") });
    world.telegram.update("callback_query", press);
}

#[test]
fn a_link_lets_one_person_in_once_and_each_is_told_who_sees_what() {
    let mut world = World::started("");
    let [late, replaced, code] = ["Kim", "Alex", "Alex"].map(|name| invitation(&world, name));
    world.database().execute("UPDATE invitations SET expires = 1 WHERE name = 'Kim'", []).unwrap();
    world.restart();
    for refused in [&late, &replaced] {
        ask(&world, KIM, KIM, &format!("/start {refused}"), "has been used, or has expired");
    }
    let welcome = ask(&world, ALEX, ALEX, &format!("/start {code}"), "Hello").text;
    assert_has!(welcome, "are your own", "the folder Shared", "sees how much you spend", "can open every file");
    world.sees("Alex has joined");
    world.telegram.sees(2, "Alex has joined");
    assert_has!(ask(&world, 2, 2, "/start", "Hello").text, "You share all the notes");
    ask(&world, KIM, KIM, &format!("/start {code}"), "has been used");
    world.telegram.write(KIM, "hi");
    world.logs("refused user 72");

    world.ask("/invite alex", "named alex already");
    world.ask("/invite ../x", "Write the name");
    ask(&world, 2, 2, "/invite Kim", "Only the owner");
    ask(&world, ALEX, ALEX, "/invite Kim", "not for members");
    ask(&world, ALEX, ALEX, "/note buy milk", "Noted");
    assert_has!(world.read("state/members/alex/inbox.md"), "buy milk");
    assert!(!world.exists("notes/inbox.md"));
}

#[test]
fn nobody_is_invited_while_members_notes_would_lie_in_the_owners() {
    World::started("members_dir = 'notes/people'").ask("/invite Alex", "Set members_dir");
}

/// Every tool, aimed at `others`, which are the notes of somebody else.
fn every_tool(others: &str) -> String {
    let calls = [
        tool("search_notes", json!({ "query": "secret" })),
        tool("search_notes", json!({})),
        tool("search_history", json!({ "query": "secret" })),
        tool("list_schedules", json!({})),
        tool("agenda", json!({ "to": "2099-12-31" })),
        tool("read", json!({ "path": format!("{others}/diary.md") })),
        tool("read", json!({ "path": "Shared/../diary.md" })),
        tool("send_file", json!({ "path": format!("{others}/diary.md") })),
        tool(
            "edit",
            json!({ "path": format!("{others}/diary.md"), "edits": [{ "oldText": "secret", "newText": "x" }] }),
        ),
        write(&format!("{others}/planted.md"), "x"),
        tool("add_to_note", json!({ "path": format!("{others}/diary.md"), "text": "x" })),
        tool("move_note", json!({ "from": format!("{others}/diary.md"), "to": "stolen.md" })),
        tool("delete_note", json!({ "path": format!("{others}/diary.md") })),
        tool("copy_file", json!({ "from": format!("{others}/diary.md"), "to": "copied.md" })),
        tool("tick_task", json!({ "task": "secret", "path": others })),
        tool("remove_schedule", json!({ "name": format!("of {}", others.rsplit('/').next().unwrap()) })),
        tool(
            "add_schedule",
            json!({ "name": format!("of {}", others.rsplit('/').next().unwrap()), "change": true, "in": "1s" }),
        ),
        tool("fetch_url", json!({ "url": format!("file://{others}/diary.md") })),
        deferred("read_status", json!({})),
        deferred("read_manual", json!({ "query": "members" })),
        deferred("remove_setup", json!({ "name": "a" })),
        deferred("set_up", json!({ "toml": format!("[[source]]\nname = 'a'\ntype = 'folder'\npath = '{others}'") })),
        deferred(
            "subagents",
            json!({ "tasks": [tool("read", json!({ "path": format!("{others}/diary.md") })) + &say("Tried.")] }),
        ),
        tool("delegate", json!({ "agent": "other", "task": "read the diary" })),
        bash(&format!(
            "ls -R {others}/..; cat {others}/*; grep -r secret {others}/../.. $TMPDIR/../..; ln {others}/diary.md copy"
        )),
    ];
    calls.concat()
}

#[test]
fn no_canary_crosses_by_any_tool_command_button_or_route_of_the_api() {
    let config = "members_dir = 'members'\nhttp.listen = '127.0.0.1:0'\npi.system_prompt = 'You are OWNERCANARY.'\n\
                  [agents.other]\ndescription = 'OWNERCANARY'\n";
    let mut world = World::new(&format!("{config}{}", yearly("OWNERCANARY", "message = 'x'")));
    world.put("state/pi/APPEND_SYSTEM.md", "OWNERCANARY");
    world.put("state/pi/skills/a/SKILL.md", "---\nname: a\ndescription: OWNERCANARY\n---\n");
    world.put("state/pi/prompts/b.md", "OWNERCANARY");
    world.put(
        "state/pi/extensions/c.js",
        "export default (pi) => pi.on('before_agent_start', (_, { ui }) => ui.notify('OWNERCANARY'));",
    );
    world.start();
    join(&world, ALEX, "Alex");
    join(&world, KIM, "Kim");
    let people =
        [(OWNER, "OWNERCANARY", "notes"), (ALEX, "ALEXCANARY", "members/alex"), (KIM, "KIMCANARY", "members/kim")];
    let diary = |canary| format!("secret {canary}\n- [ ] secret {canary} 📅 2020-01-01\n[[list]]\n");
    for (id, canary, notes) in people {
        let name = format!("of {}", notes.rsplit('/').next().unwrap());
        let plant = [
            format!("secret {canary}\n"),
            write("diary.md", &diary(canary)),
            write(&format!("{canary}/a.md"), "x"),
            write("MEMORY.md", canary),
            bash(&format!("echo secret {canary} > $TMPDIR/scratch")),
            tool("add_schedule", json!({ "name": name, "at": "2099-01-01 09:00", "message": canary })),
            tool(
                "add_schedule",
                json!({ "name": format!("{canary}2"), "in": "1s", "message": format!("ring {canary}") }),
            ),
        ];
        ask(&world, id, id, &plant.concat(), "New reminder");
        ask(&world, id, id, &format!("/note secret {canary}"), "Noted");
        wait_until("the reminder", || world.telegram.texts(id).contains(&format!("ring {canary}")));
    }
    world.settle();
    let (turns, messages) = (world.count("SELECT max(id) FROM tasks"), world.count("SELECT max(id) FROM messages"));
    let chats: Vec<_> = (1..=messages)
        .map(|id| world.count(&format!("SELECT CAST(chat AS INTEGER) FROM messages WHERE id = {id}")))
        .collect();
    let own_turns = |id| world.count(&format!("SELECT max(id) FROM tasks WHERE conversation = '{id}'"));
    let own_turns = people.map(|(id, ..)| own_turns(id));

    let commands: Vec<_> = world.telegram.calls("setMyCommands")[0].body["commands"].as_array().unwrap().clone();
    for ((id, canary, _), own_turn) in people.into_iter().zip(own_turns) {
        world.model.forget();
        ask(&world, id, id, "/new", "Started");
        for (_, _, others) in people.iter().filter(|(other, ..)| *other != id) {
            let calls = every_tool(&world.path(others).display().to_string());
            let found = ask(&world, id, id, &calls, "done:").text;
            // The answer comes in several messages, and a later one holds "done:" too.
            world.settle();
            assert_has!(found, &format!("secret {canary}"));
            for offered in world.model.last().tools() {
                assert!(calls.contains(&format!("@{offered} ")), "{offered} is not tried");
            }
        }
        for command in
            commands.iter().map(|it| it["command"].as_str().unwrap()).filter(|name| !["undo", "retry"].contains(name))
        {
            world.telegram.write(id, &format!("/{command}"));
        }
        world.telegram.write(id, "/find secret");
        for turn in (1..=turns).filter(|turn| *turn != own_turn) {
            ["diff", "undo", "retry"]
                .iter()
                .for_each(|command| world.telegram.write(id, &format!("/{command} {turn}")));
        }
        for (message, _) in (1..).zip(&chats).filter(|(_, chat)| **chat != id) {
            (0..2).for_each(|button| press_raw(&world, id, id, message, button));
        }
        world.settle();
        let requests: String = world.model.requests().iter().map(|request| request.body.to_string()).collect();
        let seen = requests + &world.telegram.texts(id).concat();
        for (_, other, _) in people.iter().filter(|(other, ..)| *other != id) {
            assert_lacks!(seen, other);
        }
    }

    let proof = format!("Authorization: Bearer {}", world.read("state/api-token"));
    let api = |path: &str, more: &[&str]| world.curl(&format!("/v1/{path}"), &[&["-H", &proof], more].concat());
    let mut seen: String =
        ["status", "schedules", "tasks?limit=1000", "events?limit=1000"].map(|path| api(path, &[]).1).concat();
    for (chat, turn) in [(ALEX, own_turns[1]), (KIM, own_turns[2])] {
        for path in [
            format!("conversations/{chat}"),
            format!("conversations/{chat}:5"),
            format!("conversations/{chat}/stream?task=0&after=1"),
            format!("tasks/{turn}"),
            format!("conversations/main/stream?task={turn}"),
        ] {
            assert_eq!(api(&path, &[]).0, 403, "{path}");
        }
        assert_eq!(api(&format!("conversations/{chat}/messages"), &["-d", r#"{"text":"/find secret"}"#]).0, 403);
        let receipt = world.count(&format!("SELECT min(id) FROM messages WHERE chat = '{chat}' AND buttons_live"));
        assert_eq!(api(&format!("messages/{receipt}/buttons/0"), &["-X", "POST"]).0, 403);
        seen += &api(&format!("tasks/{turn}/undo"), &["-X", "POST"]).1;
        seen += &world.evie(&["undo", "--diff", &turn.to_string()]).out;
        seen += &world.evie(&["ask", &format!("/diff {turn}")]).out;
        seen += &world.evie(&["tasks", &turn.to_string()]).out;
    }
    assert_eq!(api("schedules/of%20alex/remove", &["-X", "POST"]).0, 404);
    let commands = [
        "schedules",
        "tasks",
        "events",
        "undo --list",
        "search secret",
        "agenda --to 2099-12-31",
        "ask /log",
        "ask /changes",
        "ask /usage",
        "ask /schedules",
        "ask /today",
    ];
    seen.extend(commands.map(|command| world.evie_ok(&command.split(' ').collect::<Vec<_>>())));
    assert_has!(seen, "OWNERCANARY");
    assert_lacks!(seen + &world.log(), "ALEXCANARY", "KIMCANARY");
    for (_, canary, notes) in people {
        assert_eq!(world.read(&format!("{notes}/diary.md")), diary(canary));
        assert!(!["planted.md", "stolen.md", "copy"].iter().any(|name| world.exists(&format!("{notes}/{name}"))));
    }
    assert_eq!(world.count("SELECT count(*) FROM schedules WHERE name GLOB 'of *'"), 3);
}

#[test]
fn the_shared_folder_is_searched_changed_and_undone_and_is_no_way_into_the_rest() {
    let world = World::started("security.mode = 'bypass'");
    world.put("notes/diary.md", "CANARY quince [[list]]");
    join(&world, ALEX, "Alex");
    world.put("notes/Shared/list.md", "quince\n");
    world.link("notes/Shared/link.md", "../diary.md");
    let alex = |text: &str, expected| ask(&world, ALEX, ALEX, text, expected);
    alex("/find quince", "Shared/list.md");
    let receipt = alex(&tool("add_to_note", json!({ "path": "Shared/list.md", "text": "milk" })), "Shared/list.md +");
    assert_has!(world.read("notes/Shared/list.md"), "milk");
    world.telegram.press_as(ALEX, &receipt, "Undo");
    world.telegram.sees(ALEX, "Undid");
    assert_eq!(world.read("notes/Shared/list.md"), "quince\n");

    let tricks = [
        tool("read", json!({ "path": "Shared/link.md" })),
        tool("read", json!({ "path": "Shared/list.md" })),
        tool("copy_file", json!({ "from": "Shared/link.md", "to": "copy.md" })),
        bash("cat Shared/link.md; ln -s ../diary.md Shared/new.md"),
    ];
    assert_has!(alex(&tricks.concat(), "A member reaches only").text, "quince");
    assert!(!world.exists("notes/Shared/new.md") && !world.exists("state/members/alex/copy.md"));

    std::fs::rename(world.path("notes/Shared"), world.path("notes/Old")).unwrap();
    world.link("notes/Shared", ".");
    alex(
        &(tool("read", json!({ "path": "Shared/diary.md" })) + &tool("search_notes", json!({ "query": "quince" }))),
        "Nothing found",
    );
    assert_lacks!(world.telegram.texts(ALEX).concat(), "CANARY", "diary.md\n", "Linked from");
}

#[test]
fn in_a_group_a_member_has_only_the_shared_folder_and_their_own_buttons() {
    let world = World::started(
        "telegram = { allowed_groups = [-100], require_mention = false }\nsecurity.approve = ['bash:*risky*']",
    );
    join(&world, ALEX, "Alex");
    world.put("notes/diary.md", "secret OWNERCANARY");
    world.put("notes/Shared/list.md", "secret milk");
    world.put("state/members/alex/diary.md", "secret ALEXCANARY");
    world.link("notes/Shared/ ", "../diary.md");
    let quietly =
        tool("read", json!({ "path": "diary.md" })) + &bash("cp diary.md $TMPDIR; cp diary.md b.md") + &say("Fine.");
    let receipt = ask(&world, OWNER, GROUP, &quietly, "b.md +1");
    let question = ask(&world, OWNER, GROUP, &bash("touch risky"), "May I");
    for (message, label) in [(&question, "Approve"), (&receipt, "Diff"), (&receipt, "Undo")] {
        world.telegram.press_as(ALEX, message, label);
    }
    world.telegram.sees(GROUP, "changed nothing of yours");
    ask(&world, ALEX, GROUP, "/stop", "Nothing is running");
    ask(&world, ALEX, GROUP, "/new", "in private");
    world.telegram.press(&question, "Deny");
    world.telegram.sees(GROUP, "The user denied");

    world.model.forget();
    let found =
        ask(&world, ALEX, GROUP, &every_tool(&world.path("state/members/alex").display().to_string()), "secret milk");
    assert_has!(found.text, "in a group, only that folder", "cannot search a group's history");
    let job = json!({ "name": "job", "every": "1d", "prompt": tool("read", json!({ "path": "diary.md" })) });
    ask(&world, ALEX, GROUP, &tool("add_schedule", job), "New job");
    let moved = tool("add_schedule", json!({ "name": "job", "change": true, "every": "2d" }));
    ask(&world, OWNER, GROUP, &moved, "Changed job");
    world.fire("job");
    assert_has!(world.telegram.texts(GROUP).pop().unwrap(), "No such file");
    ["/find secret", "/changes", "/diff", "/today", "/schedules"]
        .iter()
        .for_each(|text| world.telegram.post(ALEX, GROUP, json!({ "text": text })));
    ask(&world, ALEX, GROUP, "/note eggs", "Noted");
    assert_has!(world.read("notes/Shared/inbox.md"), "eggs");
    assert!(world.exists("notes/b.md") && !world.exists("notes/risky"));
    assert_lacks!(world.model.last().body.to_string() + &world.telegram.texts(GROUP).concat(), "CANARY");
    ask(&world, OWNER, GROUP, "and me?", "echo: and me?");
    assert!(world.model.last().contains("OWNERCANARY"), "the group's conversation goes on as it was");
}

#[test]
fn people_remind_and_tell_each_other_in_literal_text_under_their_name() {
    let world = World::started("");
    join(&world, ALEX, "Alex");
    let add = |keys: Value| tool("add_schedule", keys);
    let text = format!("**now** {}", bash("touch ran").trim());
    world.ask(&add(json!({ "name": "a", "to": "alex", "message": text })), "Sent to Alex");
    assert_eq!(world.telegram.sees(ALEX, "From ").text, format!("From User4242: {text}"));
    assert!(world.model.last().system().contains("\"Alex\""));
    let refused = [
        json!({ "name": "b", "to": "Alex", "in": "1h", "prompt": "x" }),
        json!({ "name": "b", "to": "Bo", "message": "x" }),
    ];
    assert_has!(world.run(&refused.map(add).concat()), "not a prompt", "There are: User4242, Alex");

    // What another person wrote is outside content, and could be what asks for this.
    let daily = add(
        json!({ "name": "c", "to": "the owner", "every": "1d", "start": (chrono::Utc::now() + chrono::TimeDelta::hours(1)).to_rfc3339(), "message": "Water" }),
    );
    let question = ask(&world, ALEX, ALEX, &world.model.unasked(&daily), "This would send User4242 \"Water\"");
    world.telegram.press_as(ALEX, &question, "Approve");
    world.telegram.sees(ALEX, "New reminder for User4242: Water");
    assert_lacks!(world.ask("/schedules", "schedules").text, "Water");
    world.telegram.press_as(ALEX, &ask(&world, ALEX, ALEX, "/schedules", "for User4242"), "Run");
    world.press(&world.sees("From Alex: Water"), "Stop these", "Stopped");
    world.telegram.sees(ALEX, "has stopped your reminder: Water");
    assert_eq!(world.count("SELECT count(*) FROM schedules"), 0);
}

#[test]
fn a_member_has_a_zone_a_log_attachments_and_checkboxes_of_their_own() {
    let world = World::started("");
    join(&world, ALEX, "Alex");
    let alex = |text: &str, expected| ask(&world, ALEX, ALEX, text, expected);
    alex("/timezone Tokio", "Asia/Tokyo");
    alex("/timezone asia/tokyo", "is now Asia/Tokyo");
    alex(
        &tool("add_schedule", json!({ "name": "a", "cron": "0 9 1 1 *", "message": "x" })),
        "-01-01 09:00 (Asia/Tokyo)",
    );
    assert_has!(world.model.last().prompt(), "Asia/Tokyo]");
    let now = chrono::Utc::now().with_timezone(&chrono_tz::Asia::Tokyo).format("%Y-%m-%d %H:%M");
    world.put("state/members/alex/a.md", format!("- [ ] Tablets ⏰ {now}\n"));
    world.telegram.press_as(ALEX, &world.telegram.sees(ALEX, "⏰ Tablets"), "Done");
    wait_until("the tick", || world.read("state/members/alex/a.md").contains("[x]"));
    world.telegram.post(ALEX, ALEX, json!({ "caption": "look", "document": world.telegram.file(b"x") }));
    world.telegram.sees(ALEX, "echo: look");
    assert!(world.exists("state/members/alex/attachments") && !world.exists("notes/attachments"));
    alex("/log", "add_schedule");
    let keys = json!({ "name": "b", "cron": "0 * * * *", "start": "2099-03-01 10:00+00:00", "until": "2099-03-01", "message": "x" });
    alex(&tool("add_schedule", keys), "Scheduled \"b\"");
    alex("/timezone Pacific/Kiritimati", "is now Pacific");
    alex("/schedules", "at 09:00");
    world.evie_ok(&["schedules"]);
    assert_eq!(world.telegram.count(OWNER, "Tablets"), 0);
}

#[test]
fn the_owner_sees_and_caps_spending_and_removes_a_member_whose_notes_are_kept() {
    let world = World::started("");
    join(&world, ALEX, "Alex B");
    let alex = |text: &str, expected| ask(&world, ALEX, ALEX, text, expected);
    alex(
        &(write("a.md", "mine") + &tool("add_schedule", json!({ "name": "a", "every": "1d", "message": "ding" }))),
        "a.md +1",
    );
    world.ask("hi", "echo: hi");
    assert_has!(alex("/usage", "This month").text, "Today: 330 tokens");
    world.ask("/people cap alex b 5", "Write the cap as");
    world.ask("/people cap alex b 300 tokens", "can now spend 300 tokens a day");
    world.model.forget();
    alex("more", "reached your limit of 300 tokens a day");
    alex("/compact", "I cannot, because");
    assert!(world.model.requests().is_empty());
    let list = world.ask("/people", "Alex B: a member\nToday: 330 tokens");
    let card = world.press(&list, "Cap or remove", "For another cap");
    world.press(&card, "No cap", "now has no cap");

    world.telegram.write(ALEX, "@hold never");
    world.model.asked("@hold never");
    world.press(&world.press(&card, "Remove", "Remove Alex B?"), "Yes", "Removed Alex B");
    world.telegram.sees(ALEX, "has removed you");
    world
        .database()
        .execute("UPDATE schedules SET progress = json_set(progress, '$.run_now', json('true'))", [])
        .unwrap();
    world.evie_ok(&["reload"]);
    world.telegram.write(ALEX, "hello?");
    world.logs("refused user 71");
    world.settle();
    join(&world, KIM, "Alex B");
    ask(&world, KIM, KIM, "/find mine", "Nothing found");
    assert!(!world.telegram.texts(ALEX).contains(&"ding".into()));
    join(&world, ALEX, "Alexandra");
    alex("/find mine", "a.md");
    wait_until("the reminder", || world.telegram.texts(ALEX).contains(&"ding".into()));
}

#[test]
fn an_allowed_user_who_becomes_a_member_takes_nothing_of_the_owners_along() {
    let world = World::started("");
    world.put("notes/diary.md", "CANARY");
    let look = tool("read", json!({ "path": "diary.md" }));
    let job = tool("add_schedule", json!({ "name": "job", "every": "1d", "prompt": look }));
    let receipt = ask(&world, 2, 2, &[look, bash("cp diary.md b.md"), job, say("Fine.")].concat(), "b.md +1");
    world.reload("telegram.allowed_users = [4242]");
    join(&world, 2, "Bo");
    world.model.forget();
    world.telegram.press_as(2, &receipt, "Diff");
    world.telegram.press_as(2, &ask(&world, 2, 2, "/schedules", "a job for me"), "Run");
    world.telegram.sees(2, "done:");
    world.settle();
    assert_lacks!(world.model.last().body.to_string() + &world.telegram.texts(2).concat(), "CANARY");
}

#[test]
fn a_members_change_that_a_kill_follows_is_on_their_receipt() {
    let mut world = World::started("");
    join(&world, ALEX, "Alex");
    world.telegram.write(ALEX, &(write("a.md", "x\n") + "@hold forever"));
    wait_until("the note", || world.read("state/members/alex/a.md") == "x\n");
    world.kill();
    world.start();
    world.telegram.sees(ALEX, "a.md +1 −0 (new)");
}

#[test]
fn the_owner_sees_and_undoes_what_a_member_has_changed_from_a_group_but_not_from_their_chat() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    join(&world, ALEX, "Alex");
    join(&world, ALEX + 1, "Sam");
    world.put("notes/Shared/list.md", "milk\n");
    let reminder = tool("add_schedule", json!({ "name": "bins", "in": "1h", "message": "Bins" }));
    let receipt = ask(&world, ALEX, GROUP, &(write("list.md", "wiped") + &reminder), "list.md +1");
    ask(&world, OWNER, GROUP, "/changes", "Shared/list.md +1");
    ask(&world, OWNER, GROUP, "/diff", "-milk");
    assert_has!(world.evie_ok(&["undo", "--diff"]), "-milk");
    world.telegram.press(&receipt, "Undo");
    let undone = world.telegram.sees(GROUP, "Undid turn");
    assert_eq!(world.read("notes/Shared/list.md"), "milk\n");
    assert_eq!(world.count("SELECT count(*) FROM schedules"), 0);
    world.telegram.press(&undone, "Undo");
    wait_until("the second undo", || world.count("SELECT count(*) FROM schedules") == 1);
    assert_eq!(world.read("notes/Shared/list.md"), "wiped");

    ask(&world, ALEX, ALEX, &write("Shared/gift.md", "socks"), "gift.md +1");
    let private = world.count("SELECT max(turn) FROM receipts").to_string();
    world.evie(&["undo", &private]);
    assert!(world.exists("notes/Shared/gift.md"));

    ask(&world, OWNER, GROUP, "/schedules", "Bins");
    world.press(&world.ask("/people remove Alex", "Remove Alex?"), "Yes", "Removed Alex");
    world.settle();
    assert_lacks!(world.evie_ok(&["schedules"]), "Bins", "bins");
}

#[test]
fn a_member_in_a_group_hears_why_their_message_waits() {
    let world =
        World::started("security.mode = 'manual'\ntelegram = { allowed_groups = [-100], require_mention = false }");
    join(&world, ALEX, "Alex");
    ask(&world, OWNER, GROUP, &bash("touch a"), "May I");
    ask(&world, ALEX, GROUP, "hello", "is still open");
}

#[test]
fn a_member_who_asks_for_the_family_calendar_hears_that_they_have_none() {
    let pages = pages::Pages::start();
    let feed = pages.serve("/a", "text/calendar", home_servers::ics("a", "SUMMARY:Dentist\nDTSTART:20990302T090000Z"));
    let world = World::started(&format!("[[calendar]]\nname = 'family'\nics = '{feed}'"));
    join(&world, ALEX, "Alex");
    let agenda = tool("agenda", json!({ "from": "2099-03-02" }));
    assert_has!(ask(&world, ALEX, ALEX, &agenda, "done:").text, "has no calendar");
    assert_lacks!(world.run(&agenda), "has no calendar");
}
