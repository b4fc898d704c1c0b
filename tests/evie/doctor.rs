//! `evie doctor`: each line is a pass, or the fix.

use axum::{http::StatusCode, response::IntoResponse};

use crate::support::{model::Request, quirks::Quirk, *};

fn obedient(request: &Request) -> Option<Reply> {
    Some(match request.results().pop() {
        Some(code) => Reply::Text(format!("The code is {code}.")),
        None => Reply::Tool(request.tools()[0].into(), json!({})),
    })
}

#[track_caller]
fn line(ran: &Ran, subject: &str) -> String {
    ran.out.lines().find(|line| line[6.min(line.len())..].starts_with(subject)).expect(&ran.out).into()
}

#[test]
fn a_sound_set_up_passes_beside_a_running_evie() {
    let world = World::started(
        "transcription.base_url = '$MODEL'\npi = { context_window = 16384, fallback_models = ['spare'] }",
    );
    world.model.script(obedient);
    world.model.serve_only("/props", json!({ "default_generation_settings": { "n_ctx": 16_384 } }));
    let ran = world.evie(&["doctor"]);
    for subject in
        ["Notes", "State", "Sandbox", "Programs", "Telegram", "Model", "Model spare", "Context", "Transcription"]
    {
        assert!(line(&ran, subject).starts_with("ok"), "{}", ran.out);
    }
    assert!(ran.ok);
    assert_has!(ran.out, "@evie_bot", "Documents: the programs", "GB of disk space");
    assert_eq!(world.count("SELECT count(*) FROM tasks"), 0);
}

#[test]
fn each_fault_is_named_with_its_fix() {
    let world = World::new("pi.system_prompt = 'Use `no-such-program -v`.'\ntranscription.base_url = '$MODEL/wrong'");
    world.put(".env", "TELEGRAM_BOT_TOKEN=1:wrong-token-0123456789");
    world.model.script(|_| Some(Reply::Status(401, "no".into())));
    let mut doctor = world.command(&["doctor"]);
    fake_calls(&mut doctor, &[libc::SYS_landlock_create_ruleset], libc::ENOSYS);
    let ran = Ran::from(doctor.output().unwrap());
    assert!(!ran.ok);
    assert_has!(line(&ran, "Telegram"), "FAIL", "@BotFather");
    assert_has!(line(&ran, "Model"), "FAIL", "rejected the key", ".env");
    assert_has!(line(&ran, "Programs"), "FAIL", "lacks no-such-program;");
    assert_has!(line(&ran, "Transcription"), "FAIL", "check base_url", "404");
    assert_has!(line(&ran, "Sandbox"), "warn", "no Landlock");
    assert_has!(line(&ran, "Context"), "warn", "does not tell");
    assert_lacks!(ran.out, "wrong-token");
}

#[test]
fn a_model_that_cannot_use_tools_and_a_smaller_context_are_found_on_each_server() {
    let world = World::new("pi.context_window = 50000");
    let cases = [
        (
            "/api/ps",
            json!({ "models": [{ "name": "scripted:latest", "context_length": 4096 }] }),
            "OLLAMA_CONTEXT_LENGTH",
            "Hello!",
            "without calling",
        ),
        (
            "/api/v0/models",
            json!({ "data": [{ "id": "scripted", "loaded_context_length": 9000 }] }),
            "is 9000 tokens, but the config says 50000",
            "<tool_call>{}",
            "--jinja",
        ),
        (
            "/v1/models",
            json!({ "data": [{ "id": "other", "max_model_len": 1 }, { "id": "scripted", "max_model_len": 32_768 }] }),
            "is 32768 tokens",
            "",
            "without calling",
        ),
    ];
    for (path, page, fix, answer, model_fix) in cases {
        world.model.serve_only(path, page);
        world.model.script(move |_| Some(Reply::Text(answer.into())));
        let ran = world.evie(&["doctor"]);
        assert_has!(line(&ran, "Context"), "FAIL", fix);
        assert_has!(line(&ran, "Model"), "FAIL", model_fix);
    }
}

#[test]
fn transcription_is_tried_with_telegrams_format_and_its_servers_words_are_shown() {
    let only_wav = quirks::http_proxy(0, |asked| {
        let refusal = (StatusCode::BAD_REQUEST, r#"{"error": {"message": "start me with --convert"}}"#);
        let answer = if asked.body.contains("OggS") { refusal } else { (StatusCode::OK, r#"{"text": ""}"#) };
        Quirk::Answer(answer.into_response())
    });
    let ran = World::new(&format!("transcription.base_url = '{}'", only_wav.url)).evie(&["doctor"]);
    assert_has!(line(&ran, "Transcription"), "FAIL", "start me with --convert");
}

#[test]
fn searxngs_limiter_is_named() {
    let searxng = quirks::http_proxy(0, |_| Quirk::Answer(StatusCode::TOO_MANY_REQUESTS.into_response()));
    let world = World::new(&format!("internet.searxng_url = '{}'", searxng.url));
    assert_has!(world.evie(&["web-search", "bread"]).err, "server.limiter");
}
