//! Replies on their way through a Telegram that fails: parts, pauses, previews and files.

use crate::support::{telegram::Call, *};

fn sends(call: &Call, text: &str) -> bool {
    call.method == "sendMessage" && call.body["text"].as_str().unwrap().contains(text)
}

/// About 18,000 characters, with bold and code in every part.
fn long_reply() -> String {
    (0..30).map(|n| format!("**<{n}>** {}\n\n```sh\n{}```\n\n", "word ".repeat(60), "echo line\n".repeat(28))).collect()
}

fn assert_whole(texts: &[String]) {
    let all = texts.concat();
    assert_eq!(all.matches("echo line").count(), 30 * 28);
    let marks: Vec<_> =
        all.split('<').skip(1).map(|rest| rest.split('>').next().unwrap().parse::<usize>().unwrap()).collect();
    assert_eq!(marks, (0..30).collect::<Vec<_>>());
}

fn world_with_long_reply() -> World {
    let world = World::started("");
    world.model.script(|request| request.prompt().ends_with("long").then(|| Reply::Text(long_reply())));
    world
}

#[test]
fn a_refused_part_is_sent_again_plain_and_nothing_is_lost_or_repeated() {
    let world = world_with_long_reply();
    world.telegram.fail_once(Fault::Refuse(400, "Bad Request: can't parse entities"), |call| sends(call, "<16>"));
    world.ask("long", "<29>");
    let parts = world.telegram.shown(OWNER);
    assert_eq!(
        parts.iter().map(|part| part.body["entities"].is_array()).collect::<Vec<_>>(),
        [true, true, false, true, true]
    );
    assert_whole(&world.telegram.texts(OWNER));
}

#[test]
fn a_429_silences_that_chat_alone_also_across_a_kill_and_the_reply_resumes_at_its_part() {
    let mut world = world_with_long_reply();
    world.telegram.fail_once(Fault::RetryAfter(3600), |call| sends(call, "<10>"));
    world.send("long");
    wait_until("the pause to be stored", || world.count("SELECT count(*) FROM facts WHERE key LIKE 'quiet%'") == 1);
    world.kill();
    world.start();
    world.send("next");
    wait_until("the next reply", || world.count("SELECT count(*) FROM outbox") == 2);
    world.telegram.write(2, "/help");
    world.telegram.sees(2, "/undo");
    assert_eq!(world.telegram.count(OWNER, "<10>"), 0);

    // As if the hour were over.
    world.kill();
    world
        .database()
        .execute("UPDATE facts SET value = '\"2020-01-01T00:00:00Z\"' WHERE key LIKE 'quiet%'", [])
        .unwrap();
    world.telegram.inner().quiet.clear();
    world.start();
    assert!(world.sees("echo: next").id > world.sees("<29>").id);
    assert_whole(&world.telegram.texts(OWNER));
}

#[test]
fn an_outage_is_sat_out_and_a_lost_answer_is_the_one_way_to_a_duplicate() {
    let world = World::started("");
    let mut faults =
        vec![Fault::LoseAnswer, Fault::Reset, Fault::BadGateway, Fault::Refuse(500, "Internal"), Fault::BadGateway];
    world.telegram.faults(move |call| (call.method == "sendMessage").then(|| faults.pop()).flatten());
    ["/note a", "/stop"].iter().for_each(|text| world.send(text));
    world.sees("Nothing is running");
    assert_eq!(world.telegram.texts(OWNER), ["Noted in inbox.md.", "Noted in inbox.md.", "Nothing is running."]);
}

#[test]
fn a_permanent_refusal_is_recorded_and_shown() {
    let world = World::started("[[route]]\non = 'evie/error/#'\nchat_id = 2\nmessage = 'Trouble: {{ payload.error }}'");
    world
        .telegram
        .fail_once(Fault::Refuse(403, "Forbidden: bot was blocked by the user"), |call| call.method == "sendMessage");
    world.send("/help");
    world.ask("/stop", "Nothing is running");
    assert_has!(world.evie_ok(&["status"]), "refused a message to 4242: Forbidden: bot was blocked");
    world.telegram.sees(2, "Trouble: Forbidden");

    world.reload(&yearly("bell", "message = 'ding'"));
    world.telegram.fail_once(Fault::Refuse(403, "Forbidden"), |call| sends(call, "ding"));
    world.fire("bell");
    assert_has!(world.evie_ok(&["schedules"]), "last: refused by Telegram");

    world.reload(&yearly("job", "prompt = 'dong'"));
    world.telegram.fail_once(Fault::Refuse(403, "Forbidden"), |call| sends(call, "dong"));
    world.fire("job");
    assert_has!(world.evie_ok(&["schedules"]), "job (", "last: refused by Telegram");
}

#[test]
fn hung_polls_and_a_second_poller_show_in_health_and_lose_nothing() {
    let world = World::started("telegram.poll_timeout = '1s'");
    let faults: [(fn() -> Fault, _); 2] = [
        (|| Fault::Hang, "timed out"),
        (|| Fault::Refuse(409, "Conflict: terminated by other getUpdates request"), "second poller"),
    ];
    for (fault, said) in faults {
        wait_until("health", || world.evie(&["status"]).ok);
        world.telegram.faults(move |call| (call.method == "getUpdates").then(fault));
        wait_until("the stall to show", || {
            Some(world.evie(&["status"])).is_some_and(|it| !it.ok && it.out.contains(said))
        });
        world.send(&format!("/note {said}"));
        world.after(|| world.telegram.faults(|_| None), "Noted");
    }
    // Each is logged once, until another failure comes between.
    let logged = |text| world.log().matches(text).count();
    assert!((1..=logged("cannot be reached")).contains(&logged("second poller")));
}

#[test]
fn a_private_reply_is_previewed_with_the_tool_at_work_and_no_secret() {
    let mut world = World::new("");
    world.add_env("MAIL_PASSWORD=hunter2-hunter2");
    world.start();
    world.send(
        &(bash("until [ -e go ]; do sleep 0.05; done") + &say("It is hunter2-h⏸a⏸unter2, **so** far⏸b⏸ and⏸c⏸ done")),
    );
    world.previews("⚙️ bash until");
    world.put("notes/go", "");
    world.previews("It is");
    world.model.release("a");
    world.previews("It is [redacted], so far");
    // A 429 on a preview silences the chat too, which the stand-in checks.
    world.telegram.fail_once(Fault::RetryAfter(3), |call| call.method == "editMessageText");
    world.model.release("b");
    world.logs("3 s of quiet");
    world.model.release("c");
    world.sees("It is [redacted], so far and done");
    assert_eq!(world.telegram.count(OWNER, "It is"), 1);
    assert!(world.telegram.inner().calls.iter().all(|call| !call.body.to_string().contains("hunter")));
}

#[test]
fn a_preview_is_edited_and_then_removed_also_after_a_kill() {
    let mut world = World::started("");
    // A last letter up to f may begin the API's random token, and a preview would hold it back.
    world.send(&say("sun⏸a⏸ moon⏸b⏸ star"));
    world.previews("sun");
    world.model.release("a");
    world.previews("sun moon");
    world.kill();
    world.model.release("b");
    world.start();
    world.sees("sun moon star");
    wait_until("the previews to go", || {
        world.telegram.inner().shown.iter().filter(|shown| !shown.is_deleted).count() == 1
    });
}

#[test]
fn a_reply_and_a_file_for_a_topic_that_is_gone_go_to_the_group() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    world.put("notes/a.png", "content");
    let gone = || Fault::Refuse(400, "Bad Request: message thread not found");
    world.telegram.faults(move |call| (call.body["message_thread_id"] == 5).then(gone));
    let text = tool("send_file", json!({ "path": "a.png" }));
    world.telegram.post(OWNER, -100, json!({ "text": text, "message_thread_id": 5, "is_topic_message": true }));
    world.telegram.sees(-100, "done:");
    assert_eq!(world.telegram.shown(-100)[0].body["photo"], "a.png:content");
}

#[test]
fn send_file_sends_photos_and_documents() {
    let world = World::started("");
    ["cat.PNG", "odd.jpg", "Täx list.pdf"].iter().for_each(|name| world.put(&format!("notes/{name}"), "content"));
    world.telegram.faults(|call| {
        call.body["photo"]
            .as_str()?
            .starts_with("odd")
            .then_some(Fault::Refuse(400, "Bad Request: PHOTO_INVALID_DIMENSIONS"))
    });
    let send = |path: &str| tool("send_file", json!({ "path": path, "caption": "Here" }));
    assert_has!(world.run(&["cat.PNG", "odd.jpg", "Täx list.pdf", "gone.txt"].map(send).concat()), "No such file");
    let sent = world.telegram.shown(OWNER);
    assert_eq!(sent[0].text, "Here");
    assert_eq!(
        [&sent[0].body["photo"], &sent[1].body["document"], &sent[2].body["document"]],
        ["cat.PNG:content", "odd.jpg:content", "Täx list.pdf:content"]
    );
}
