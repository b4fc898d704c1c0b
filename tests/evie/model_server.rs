//! The model's server is asked, not assumed.

use std::process::Command;

use crate::support::{docker::output_of, model::Reply, other_apis::KEY, *};

fn llama_cpp(world: &World, tokens: u32, has_vision: bool) {
    let props = json!({ "default_generation_settings": { "n_ctx": tokens }, "modalities": { "vision": has_vision } });
    world.model.serve_only("/props", props);
}

fn long_message(number: usize) -> String {
    format!("{}\nmessage {number}", "we walked to the old mill and back ".repeat(60))
}

fn send_picture(world: &World, bytes: &[u8]) {
    let document = json!({ "file_name": "a.png", "mime_type": "image/png" });
    let mut file = world.telegram.file(bytes);
    file.as_object_mut().unwrap().extend(document.as_object().unwrap().clone());
    world.after(|| world.telegram.post(OWNER, OWNER, json!({ "caption": "look", "document": file })), "echo: look");
}

#[test]
fn the_context_is_the_one_that_the_server_tells_unless_the_config_names_one() {
    let world = World::started("");
    llama_cpp(&world, 8192, false);
    world.model.set_window(1_000_000, "");
    for number in 0..12 {
        world.ask(&long_message(number), &format!("echo: message {number}"));
    }
    world.sees("I compacted it");
    assert!(world.model.requests().iter().all(|request| request.tokens() < 8192));
    world.reload("pi.context_window = 40000");
    world.ask("hi", "echo: hi");
    assert_eq!(world.model.last().body["max_tokens"], 10_000);
}

#[test]
fn a_context_that_is_too_small_is_named_until_the_server_has_a_larger_one() {
    let world = World::started("");
    let ollama = |tokens| json!({ "models": [{ "name": "scripted:latest", "context_length": tokens }] });
    world.model.serve_only("/api/ps", ollama(4096));
    assert_has!(world.ask("hi", "4096").text, "OLLAMA_CONTEXT_LENGTH");
    assert!(!world.evie(&["status"]).ok);
    world.model.serve_only("/api/ps", ollama(16_384));
    world.ask("again", "echo: again");
    world.evie_ok(&["status"]);
}

#[test]
fn a_request_that_the_server_cuts_without_a_word_is_noticed() {
    let world = World::started("");
    world.model.script(|request| {
        let answer = format!("saw {}", request.prompt().lines().last().unwrap());
        (!request.is_for_summary()).then(|| Reply::Sized(answer, request.tokens().min(9000) as u64))
    });
    for number in 0..14 {
        world.ask(&long_message(number), &format!("saw message {number}"));
    }
    assert_eq!(world.telegram.count(OWNER, "has left out part of our conversation"), 1);
    let cut = world.model.requests().iter().filter(|request| request.tokens() > 9000).count();
    assert!((1..=2).contains(&cut), "{cut} requests were cut");
}

#[test]
fn a_picture_reaches_a_model_that_takes_it_and_otherwise_both_are_told() {
    let world = World::started("");
    send_picture(&world, &pixel());
    assert_has!(world.model.last().prompt(), "You cannot see the user's picture: the model takes no images");
    assert_eq!(world.telegram.count(OWNER, "I cannot look at your picture"), 1);

    llama_cpp(&world, 32_768, true);
    world.reload("pi.max_steps = 9");
    send_picture(&world, &pixel());
    assert!(world.model.last().contains("data:image/png"));
    assert_eq!(world.telegram.count(OWNER, "I cannot look at your picture"), 1);
}

#[test]
fn a_picture_of_24_mb_is_scaled_down() {
    let route = "[[route]]\non = 'door'\nprompt = 'look'";
    let world = World::started(&format!("pi.images = true\n{route}"));
    let draw = "import struct, zlib\n\
        chunk = lambda kind, data: struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))\n\
        head = chunk(b'IHDR', struct.pack('>IIBBBBB', 4000, 2000, 8, 2, 0, 0, 0))\n\
        pixels = chunk(b'IDAT', zlib.compress(bytes(12001 * 2000), 0))\n\
        open('big.png', 'wb').write(b'\\x89PNG\\r\\n\\x1a\\n' + head + pixels + chunk(b'IEND', b''))";
    output_of(Command::new("python3").args(["-c", draw]).current_dir(world.path("notes")));
    world.emit("door", json!({ "path": world.path("notes/big.png") }));
    let request = world.model.asked("look");
    assert!(request.contains("data:image/") && request.raw.len() < 5_000_000, "{}", request.prompt());
}

#[test]
fn status_names_a_rejected_key_until_the_model_answers_again() {
    let world = World::started("");
    world.model.script(|_| Some(Reply::Status(401, "invalid key".into())));
    world.ask("hi", "rejected the key");
    let status = world.evie(&["status"]);
    assert!(!status.ok);
    assert_has!(status.out, "unhealthy", "rejected the key");
    world.model.script(|_| None);
    world.ask("again", "echo: again");
    assert_has!(world.evie_ok(&["status"]), "is healthy");
}

#[test]
fn loading_a_tool_leaves_the_start_of_the_request_as_it_was() {
    for (provider, model, history) in [("anthropic", "claude-opus-5", "messages"), ("openai", "gpt-6-sol", "input")] {
        let mut world = World::new("");
        let own = format!("model = \"{provider}/{model}\"\n");
        let lines = world.read("config.toml").replace("model = \"scripted\"\n", &own);
        world.put("config.toml", Vec::from_iter(lines.lines().filter(|line| !line.starts_with("base_url"))).join("\n"));
        let server = json!({ "baseUrl": world.model.other_url(), "apiKey": KEY });
        world.put("state/pi/models.json", json!({ "providers": { provider: server } }).to_string());
        world.start();
        world.run(&deferred("read_status", json!({})));
        world.restart();
        world.ask("hi", "echo: hi");

        let bodies =
            Vec::from_iter(world.model.requests().iter().map(|it| serde_json::from_slice::<Value>(&it.raw).unwrap()));
        assert_eq!(bodies.len(), 4);
        assert_lacks!(bodies[0].to_string(), "\"name\":\"read_status\"");
        // OpenAI's newer models get their tools as the first items of the input.
        let start = |body: &Value| json!([body["tools"], body["system"], body["input"][0], body["input"][1]]);
        for later in &bodies[1..] {
            assert_eq!(start(later), start(&bodies[0]), "{provider}");
            assert_has!(later[history].to_string(), "\"name\":\"read_status\"");
        }
        let declaration = |body: &Value| {
            body[history].as_array().unwrap().iter().position(|it| it.to_string().contains("\"name\":\"read_status\""))
        };
        assert_eq!(declaration(&bodies[1]), declaration(&bodies[3]));
    }
}

#[test]
fn an_answer_that_only_looks_like_a_call_or_like_silence_is_passed_on() {
    let world = World::started("");
    let schema = r#"{"name": "weather", "description": "Gets it", "parameters": {"type": "object"}}"#;
    for answer in [schema, "NO_REPLY is what a job says when it has no news.", "The word for that is NO_REPLY."] {
        assert_eq!(world.ask(&format!("@say {}", json!(answer)), "").text, answer);
    }
}

#[test]
fn a_server_that_counts_only_what_is_new_is_not_said_to_cut() {
    let world = World::started("");
    for (number, counted) in [4000, 40, 1900, 40].into_iter().enumerate() {
        world.model.script(move |_| Some(Reply::Sized(format!("answer {number}"), counted)));
        world.ask(&long_message(number), &format!("answer {number}"));
    }
    assert_eq!((world.model.requests().len(), world.telegram.count(OWNER, "left out")), (4, 0));
}
