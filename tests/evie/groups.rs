//! Groups and topics.

use crate::support::{
    telegram::{BOT, user},
    *,
};

const GROUP: i64 = -100;

#[test]
fn only_allowed_users_who_address_the_bot_are_answered_and_each_topic_is_its_own() {
    let world = World::started("telegram.allowed_groups = [-100]");
    let post = |from, fields| world.telegram.post(from, GROUP, fields);
    post(OWNER, json!({ "text": "chatter about @evie_bot_fan" }));
    post(OWNER, json!({ "text": "/new@other_bot" }));
    post(666, json!({ "text": "@evie_bot stranger" }));
    post(
        OWNER,
        json!({ "text": "in a topic", "message_thread_id": 5, "is_topic_message": true, "reply_to_message": { "from": user(BOT), "forum_topic_created": {} } }),
    );
    post(OWNER, json!({ "text": "quince, @Evie_Bot", "message_thread_id": 5, "is_topic_message": true }));
    assert_eq!(world.telegram.sees(GROUP, "echo: quince").body["message_thread_id"], 5);

    post(
        2,
        json!({ "text": "a reply", "message_thread_id": 77, "reply_to_message": { "from": user(BOT), "text": "x" } }),
    );
    assert!(world.telegram.sees(GROUP, "echo: a reply").body["message_thread_id"].is_null());
    assert!(world.model.last().contains("[From User2]") && !world.model.last().contains("quince"));
    post(OWNER, json!({ "text": "/log@evie_bot" }));
    world.telegram.sees(GROUP, "ask me in private");
    assert_eq!((world.telegram.texts(GROUP).len(), world.model.requests().len()), (3, 2));
}

#[test]
fn guests_get_read_only_answers_where_the_config_lets_them_in() {
    let world = World::started("telegram = { allowed_groups = [-100], require_mention = false, group_guests = true }");
    for text in ["/note mine", "hello"] {
        world.telegram.post(666, GROUP, json!({ "text": text }));
    }
    world.telegram.sees(GROUP, "echo: hello");
    assert!(world.model.last().tools() == ["read", "search_notes"] && !world.exists("notes/inbox.md"));
}

#[test]
fn a_move_to_a_supergroup_keeps_access_history_and_schedules() {
    for by_message in [true, false] {
        let config = "telegram = { allowed_groups = [-100], require_mention = false }\n".to_owned()
            + &yearly("bell", "chat_id = -100\nmessage = 'ding'");
        let mut world = World::started(&config);
        world.telegram.post(OWNER, GROUP, json!({ "text": format!("quince\n{}", tool("add_schedule", json!({ "name": "r", "in": "1d", "message": "dong" }))) }));
        world.telegram.sees(GROUP, "New reminder");
        world.settle();
        if by_message {
            world.telegram.post(666, GROUP, json!({ "migrate_to_chat_id": -1009 }));
            world.settle();
        } else {
            world.telegram.faults(|call| (call.body["chat_id"] == GROUP).then_some(Fault::MovedTo(-1009)));
        }
        for name in ["bell", "r"] {
            world.fire(name);
        }
        assert_eq!(world.telegram.texts(-1009), ["ding", "dong"]);
        world.restart();
        world.telegram.post(OWNER, -1009, json!({ "text": "still here" }));
        world.telegram.sees(-1009, "echo: still here");
        assert!(world.model.last().contains("quince"));
    }
}

#[test]
fn the_rest_of_a_long_paste_needs_no_mention_of_its_own() {
    let world = World::started("telegram.allowed_groups = [-100]");
    let post = |text: &str| world.telegram.post(OWNER, GROUP, json!({ "text": text }));
    world.telegram.at_once(100, || [&format!("@evie_bot {}", "x".repeat(4080)), "the rest"].into_iter().for_each(post));
    world.telegram.sees(GROUP, "echo: the rest");
}
