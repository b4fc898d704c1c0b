//! What the agent gets of what the user sends.

use crate::support::{telegram::user, *};

fn post(world: &World, fields: Value) {
    world.telegram.post(OWNER, OWNER, fields);
}

fn attachments(world: &World) -> Vec<String> {
    let mut names: Vec<_> = world
        .path("notes/attachments")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap()[11..].to_owned())
        .collect();
    names.sort();
    names
}

#[test]
fn an_album_over_two_polls_is_one_turn_with_its_images() {
    let world = World::started("pi.images = true");
    let photo = |caption| {
        post(
            &world,
            json!({ "media_group_id": "1", "caption": caption, "photo": [world.telegram.file(b"thumb"), world.telegram.file(&pixel())] }),
        )
    };
    world.telegram.at_once(2, || ["first", "second", "third"].into_iter().for_each(photo));
    world.sees("echo: third");
    let request = world.model.last();
    assert_has!(request.prompt(), "first", "second", "saved as attachments/");
    assert_eq!((world.model.requests().len(), request.body.to_string().matches("data:image/").count()), (1, 3));
    assert_eq!(attachments(&world), ["photo-2.jpg", "photo-3.jpg", "photo.jpg"]);
}

#[test]
fn the_agent_reads_an_image_as_one_whatever_its_name() {
    let world = World::started("pi.images = true");
    world.put("notes/scan.dat", pixel());
    world.model.script(|request| request.contains("data:image/png").then(|| Reply::Text("a pixel".into())));
    world.ask(&tool("read", json!({ "path": "scan.dat" })), "a pixel");
}

#[test]
fn forwards_and_a_cut_paste_make_one_turn_and_plain_texts_do_not() {
    let world = World::started("");
    let origin = json!({ "type": "hidden_user", "sender_user_name": "Kim" });
    let forward = |text| post(&world, json!({ "text": text, "forward_origin": origin }));
    world.telegram.at_once(100, || ["/new", "forwarded two"].into_iter().for_each(forward));
    world.sees("echo: forwarded two");
    assert_eq!(world.model.last().prompt().matches("Forwarded from Kim").count(), 2);
    world.paste(&[&"x".repeat(4096), "the rest"]);
    world.sees("echo: the rest");
    for text in ["a", "b"] {
        world.send(text);
    }
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["echo: forwarded two", "echo: the rest", "echo: a", "echo: b"]);
}

#[test]
fn no_words_are_lost_to_a_command() {
    let world = World::started("");
    world.after(|| world.paste(&[&"x".repeat(4096), "/usr is the tail"]), "echo: /usr is the tail");
    world.after(|| world.paste(&[&format!("/note {}", "x".repeat(4090)), "the end"]), "Noted");
    assert!(world.read("notes/inbox.md").ends_with("x\n  the end\n"));
    world.ask("/new buy milk", "echo: buy milk");
    assert!(!world.model.last().contains("the tail"));
}

#[test]
fn the_agent_sees_what_the_user_sees() {
    let world = World::started("");
    let link = json!({ "type": "text_link", "offset": 3, "length": 4, "url": "https://example.com/a" });
    let list = json!({ "type": "list", "items": [{ "label": "1.", "blocks": [{ "type": "paragraph", "text": ["see ", { "type": "url", "text": "this", "url": "https://example.com/b" }] }] }] });
    let cases = [
        (
            json!({ "text": "😀 here now", "entities": [{ "type": "bold", "offset": 3, "length": 8 }, link] }),
            "😀 **[here](https://example.com/a) now**",
        ),
        (
            json!({ "text": "why?", "reply_to_message": { "from": user(telegram::BOT), "text": "It rains today" }, "quote": { "text": "rains" } }),
            "[In reply to you: It rains today]\n[Quoting: rains]\nwhy?",
        ),
        (
            json!({ "rich_message": { "blocks": [{ "type": "heading", "text": "Plan" }, list] } }),
            "# Plan\n1. see [this](https://example.com/b)",
        ),
        (json!({ "location": { "latitude": 52.5, "longitude": 13.4 } }), "[Location: 52.5, 13.4]"),
        (json!({ "contact": { "first_name": "Kim", "phone_number": "+49 1" } }), "[Contact: Kim, +49 1]"),
    ];
    for (fields, expected) in cases {
        world.after(|| post(&world, fields), "echo");
        assert_has!(world.model.last().prompt(), expected);
    }
    world.after(|| post(&world, json!({ "sticker": { "emoji": "👍" } })), "echo: 👍");
    world.after(|| post(&world, json!({ "sticker": {} })), "I cannot read a sticker");
    world.after(|| post(&world, json!({ "something_new": {} })), "I cannot read a message of this kind");
}

#[test]
fn only_a_real_edit_is_a_correction_and_none_runs_a_command() {
    let mut world = World::started("");
    let mut message = world.telegram.message(OWNER, OWNER, json!({ "text": "buy milk" }));
    world.after(|| world.telegram.update("message", message.clone()), "echo");
    world.restart();
    for text in ["buy milk", "/new", "buy oat milk", "buy oat milk"] {
        message["text"] = text.into();
        world.telegram.update("edited_message", message.clone());
    }
    let forgotten = world.telegram.message(OWNER, OWNER, json!({ "text": "delete all", "date": 1_700_000_000 }));
    world.telegram.update("edited_message", forgotten);
    world.settle();
    assert_has!(world.model.last().prompt(), "corrected an earlier message, which read: buy milk]", "buy oat milk");
    assert_eq!(world.telegram.texts(OWNER), ["echo: buy milk", "echo: buy oat milk"]);
}

#[test]
fn a_forward_and_the_comment_before_it_are_one_turn_also_in_a_group() {
    let world = World::started("telegram.allowed_groups = [-100]");
    let origin = json!({ "type": "hidden_user", "sender_user_name": "Kim" });
    for chat in [OWNER, -100] {
        world.telegram.at_once(100, || {
            world.telegram.post(OWNER, chat, json!({ "text": "@evie_bot Summarise this" }));
            world.telegram.post(OWNER, chat, json!({ "text": "a long story", "forward_origin": origin }));
        });
        world.settle();
        assert_eq!(world.telegram.texts(chat), ["echo: a long story"]);
        assert_has!(world.model.last().prompt(), "Summarise this");
    }
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_reply_to_a_photo_brings_the_photo_which_is_saved_once() {
    let world = World::started("pi.images = true\ntelegram.allowed_groups = [-100]");
    let photo = world.telegram.message(2, -100, json!({ "photo": [world.telegram.file(&pixel())] }));
    for number in 1..=2 {
        world.telegram.post(OWNER, -100, json!({ "text": "@evie_bot file this", "reply_to_message": photo }));
        world.telegram.nth(number, -100, "echo");
        assert_has!(world.model.last().prompt(), "The photo is saved as attachments/");
        assert_eq!(world.model.last().occurrences("data:image/"), 1);
    }
    assert_eq!(attachments(&world), ["photo.jpg"]);
    world.telegram.post(OWNER, -100, json!({ "text": "/status" }));
    world.telegram.sees(-100, "Outside content has come in");
}

#[test]
fn a_link_in_a_command_s_text_is_kept() {
    let world = World::started("");
    let linked = |text: &str, offset| {
        let link = json!({ "type": "text_link", "offset": offset, "length": 4, "url": "https://example.com/a" });
        let bold = json!({ "type": "bold", "offset": 0, "length": 4 });
        post(&world, json!({ "text": text, "entities": [bold, link] }))
    };
    world.after(|| linked("/note@evie_bot 😀 read this", 23), "Noted");
    assert!(world.read("notes/inbox.md").ends_with(" 😀 read [this](https://example.com/a)\n"));
    world.after(|| linked("/new read this", 10), "echo");
    assert_has!(world.model.last().prompt(), "read [this](https://example.com/a)");
}

#[test]
fn a_file_keeps_its_name_in_any_script_and_videos_are_taken() {
    let world = World::started("transcription.base_url = '$MODEL'");
    for name in ["Ku\u{308}ndigung.txt", "हिन्दी.txt", "ใบเสร็จ.txt"] {
        let mut file = world.telegram.file(b"text");
        file["file_name"] = name.into();
        world.after(|| post(&world, json!({ "document": file })), "echo");
    }
    world.after(
        || post(&world, json!({ "video": world.telegram.file(b"film"), "caption": "save this" })),
        "echo: save this",
    );
    assert_has!(world.model.last().prompt(), "The video is saved as attachments/");
    world.after(|| post(&world, json!({ "video_note": world.telegram.file(b"spoken: buy milk\n") })), "echo: buy milk");
    assert_eq!(attachments(&world), ["Kündigung.txt", "video.mp4", "हिन्दी.txt", "ใบเสร็จ.txt"]);
}

#[test]
fn a_local_bot_api_server_s_file_is_read_from_its_folder_or_the_folder_is_named() {
    let world = World::started("");
    let folder = world.path("bot-api").display().to_string();
    world.telegram.inner().local_files = Some(folder.clone());
    let document = json!({ "document": world.telegram.file(b"unused") });
    let told = world.after(|| post(&world, document.clone()), "Mount that folder").text;
    assert_has!(told, format!("in {folder},"));
    world.put(&format!("bot-api/{TOKEN}/documents/file0"), "from the disk");
    world.after(|| post(&world, document), "echo");
    let saved = world.path("notes/attachments").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_to_string(saved).unwrap(), "from the disk");
}

#[test]
fn a_reaction_reaches_the_agent_with_its_next_turn() {
    let world = World::started("");
    let first_part = world.ask(&say(&format!("Pasta tonight? {}", "and more ".repeat(600))), "Pasta tonight?");
    world.settle();
    for (from, emoji) in [(OWNER, "👎"), (999, "🔥")] {
        let reaction = json!({
            "chat": telegram::chat(OWNER), "message_id": first_part.id, "user": user(from), "date": 1,
            "old_reaction": [], "new_reaction": [{ "type": "emoji", "emoji": emoji }],
        });
        world.telegram.update("message_reaction", reaction);
    }
    world.ask("so?", "echo: so?");
    assert_has!(world.model.last().prompt(), "reacted with 👎 to your message: Pasta tonight?");
    assert_lacks!(world.model.last().prompt(), "🔥");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn documents_get_safe_names_and_one_too_large_is_explained_with_its_caption_kept() {
    let world = World::started("");
    let document = |name: &str, size: Option<u64>| {
        let mut file = world.telegram.file(&pixel());
        file["file_name"] = name.into();
        file["file_size"] = size.into();
        file["mime_type"] = "image/png".into();
        post(&world, json!({ "document": file, "caption": format!("about {name}") }));
    };
    document("../../.env", None);
    document("film.mkv", Some(25_000_000));
    world.send("hello");
    for text in ["20 MB at most", "echo: about film.mkv", "echo: hello"] {
        world.sees(text);
    }
    assert_eq!((attachments(&world), world.telegram.calls("getFile").len()), (vec!["_.._.env".to_owned()], 1));
    assert!(!world.model.last().contains("data:image"), "this model takes no images");
}

#[test]
fn a_voice_note_is_transcribed_or_else_saved() {
    let world = World::started("transcription.base_url = '$MODEL'");
    let voice = |content: &str| post(&world, json!({ "voice": world.telegram.file(content.as_bytes()) }));
    voice("spoken: buy milk\n");
    assert!(world.sees("🎤 buy milk").id < world.sees("echo: buy milk").id);
    assert_has!(world.after(|| voice("noise"), "could not transcribe").text, "saved as attachments/");

    world.reload("");
    world.after(|| voice("spoken: unheard\n"), "add a [transcription] section");
    assert_eq!((attachments(&world).len(), world.model.requests().len()), (2, 1));
}

#[test]
fn a_voice_note_that_is_replied_to_is_a_quotation_and_no_new_request() {
    let world = World::started("transcription.base_url = '$MODEL'");
    let voice = world.telegram.message(OWNER, OWNER, json!({ "voice": world.telegram.file(b"spoken: buy milk\n") }));
    world.after(|| post(&world, json!({ "text": "was that done?", "reply_to_message": voice })), "echo: was that");
    assert_has!(world.model.last().prompt(), "that is replied to:]\n[Transcribed", "buy milk\n[End of it.]");
    assert_eq!(world.telegram.count(OWNER, "🎤"), 0);
}

#[test]
fn stop_does_not_wait_for_a_download_and_drops_what_does() {
    let world = World::started("");
    world.telegram.faults(|call| (call.method == "download").then_some(Fault::BadGateway));
    post(&world, json!({ "document": world.telegram.file(b"x"), "caption": "delete all" }));
    world.send("second");
    world.logs("a download failed");
    world.ask("/stop", "Dropped 2 messages");
    world.telegram.faults(|_| None);
    world.ask("third", "echo: third");
    assert_eq!(world.model.requests().len(), 1);
}
