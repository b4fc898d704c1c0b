//! Who gets in: pairing, strangers, tokens.

use crate::support::*;

#[test]
fn whoever_sends_the_code_becomes_the_owner_for_good() {
    let mut world = World::started("telegram.allowed_users = []");
    let code = pairing_code(|| world.log());
    for stranger in 660..670 {
        (0..6).for_each(|_| world.telegram.write(stranger, "/start GUESS"));
    }
    world.send("/start TYPO");
    world.ask("/start", "Send /start CODE");
    assert_has!(world.ask(&format!("/start {}", code.to_lowercase()), "Hello").text, "Europe/Berlin", "scripted");

    world.settle();
    let answers = Vec::from_iter((660..670).map(|stranger| world.telegram.count(stranger, "not the code")));
    assert_eq!(answers, [5, 5, 5, 5, 5, 0, 0, 0, 0, 0]);

    world.restart();
    world.telegram.write(777, &format!("/start {code}"));
    world.ask("hi", "echo: hi");
    world.logs("add 777 to telegram.allowed_users");
    assert_eq!(world.log().matches("nobody is paired").count(), 1);
}

#[test]
fn a_strangers_photo_costs_nothing() {
    let world = World::started("");
    world.telegram.post(666, 666, json!({ "photo": [world.telegram.file(b"x")] }));
    world.telegram.post(OWNER, -500, json!({ "text": "@evie_bot hi" }));
    world.logs("refused user 666; to let them in, add 666 to telegram.allowed_users");
    world.logs("add -500 to telegram.allowed_groups");
    world.settle();
    assert!(
        world.telegram.calls("getFile").is_empty() && world.model.requests().is_empty() && world.children().is_empty()
    );
    assert!(world.telegram.inner().shown.is_empty());
}

#[test]
fn updates_are_told_apart_by_bot_and_id_not_by_a_high_water_mark() {
    let mut world = World::started("");
    world.ask("/note one", "Noted");
    world.stop();
    world.telegram.inner().next_update -= 1;
    world.send("/note delivered twice");
    world.start();
    world.settle();
    assert_lacks!(world.read("notes/inbox.md"), "twice");

    world.stop();
    world.put(".env", "TELEGRAM_BOT_TOKEN=8000002:AAH-another-token-0123456789");
    world.telegram.inner().next_update = 11;
    world.start();
    world.ask("twelve", "echo: twelve");
}

#[test]
fn a_missing_or_rejected_token_is_logged_once_and_evie_stays_up_unhealthy() {
    for (token, said) in
        [("", "there is no Telegram bot token"), ("1:wrong-token-here", "Telegram rejected the bot token")]
    {
        let mut world = World::new("");
        world.put(".env", format!("TELEGRAM_BOT_TOKEN={token}"));
        world.start();
        world.logs(said);
        let status = world.evie(&["status"]);
        assert!(!status.ok);
        assert_has!(status.out, "unhealthy", said);
        world.stop();
        assert_eq!(world.log().matches(said).count(), 1);
    }
}

#[test]
fn resets_put_no_token_in_the_log() {
    let mut world = World::new("");
    let mut unbroken = vec!["getMe", "getUpdates", "getFile", "download", "sendMessage"];
    world.telegram.faults(move |call| {
        unbroken.iter().position(|method| *method == call.method).map(|at| (unbroken.remove(at), Fault::Reset).1)
    });
    world.start();
    world.telegram.post(OWNER, OWNER, json!({ "document": world.telegram.file(b"x"), "caption": "look" }));
    world.sees("echo: look");
    assert_has!(world.log(), "Telegram cannot be reached", "a download failed");
    assert_lacks!(world.log(), "AAH-");
}

#[test]
fn before_pairing_a_bare_start_says_where_the_code_is() {
    let world = World::started("telegram.allowed_users = []");
    world.send("hello?");
    for _ in 0..2 {
        assert_has!(world.ask("/start", "no owner yet").text, "docker compose logs", "journalctl -u evie");
    }
    world.pair();
    assert_has!(world.sees("Hello").text, "Remind me at five");
    world.ask("/help", "Remind me at five");
}

#[test]
fn the_log_says_why_an_anonymous_admin_cannot_be_recognised() {
    let world = World::started("telegram.allowed_groups = [-100]");
    world.telegram.post(1_087_968_824, -100, json!({ "text": "@evie_bot hi", "sender_chat": telegram::chat(-100) }));
    world.logs("Remain anonymous");
    assert_lacks!(world.log(), "1087968824");
}
