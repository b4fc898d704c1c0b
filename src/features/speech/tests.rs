//! The request to a transcription server, and what is made of its answers.

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use insta::assert_snapshot;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Recording, SpeechSettings, transcribe};
use crate::testing::Fixture;

/// The text, or the error, with `keys` in `[transcription]`. `server` gets the request's headers and form.
async fn heard(
    keys: &str,
    server: impl Fn(HeaderMap, String) -> (StatusCode, String) + Clone + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let home =
        Fixture::new(&format!("[transcription]\nbase_url = 'http://{}/v1/'\n{keys}", listener.local_addr().unwrap()));
    let router =
        Router::new().route("/v1/audio/transcriptions", post(async move |headers, form| server(headers, form)));
    tokio::spawn(axum::serve(listener, router).into_future());

    let owner = home.registry.owner();
    let settings = owner.settings::<SpeechSettings>().transcription.as_ref().unwrap();
    let recording = Recording { name: "voice.ogg".into(), mime: "audio/ogg", bytes: b"OggS".into() };
    transcribe(settings, &owner.config.proxy, recording).await.unwrap_or_else(|error| format!("error: {error:#}"))
}

#[tokio::test]
async fn the_request_names_the_language_as_its_model_wants_it() {
    let echo = |headers: HeaderMap, form: String| {
        let fields = Vec::from_iter(form.lines().filter(|line| !line.is_empty() && !line.starts_with("--")));
        let text = format!(
            "authorization: {:?}\n{}",
            headers.get("authorization").map(|it| it.to_str().unwrap()),
            fields.join("\n")
        );
        (StatusCode::OK, json!({ "text": text }).to_string())
    };
    let local = heard("language = 'de'", echo).await;
    let hosted = heard("language = 'de'\nmodel = 'gpt-transcribe'\napi_key = 'key-for-speech'", echo).await;
    assert_snapshot!(format!("{local}\n\n{hosted}"));
}

#[tokio::test]
async fn an_error_is_told_in_the_servers_own_words() {
    let answers = [
        (StatusCode::OK, r#"{"text": " Buy milk.\n"}"#),
        (StatusCode::UNAUTHORIZED, r#"{"error": {"message": "Wrong key"}}"#),
        (StatusCode::BAD_REQUEST, r#"{"error": "Not audio"}"#),
        (StatusCode::NOT_FOUND, r#"{"detail": "No such model"}"#),
        (StatusCode::BAD_GATEWAY, "Bad\ngateway"),
        (StatusCode::OK, "<html>"),
        (StatusCode::OK, "{}"),
    ];
    let mut all = Vec::new();
    for (status, body) in answers {
        all.push(heard("", move |_, _| (status, body.into())).await);
    }
    assert_snapshot!(all.join("\n"));
}
