//! The API's routes, called without a socket.

use axum::{Router, body::Body, http::Request};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use insta::assert_snapshot;

use super::{router, serve::Authenticated};
use crate::{
    sys::{pattern, text},
    testing::Fixture,
};

struct Client {
    router: Router,
    token: &'static str,
}

impl Client {
    fn new(home: &Fixture, token: &'static str) -> Self {
        Self { router: router(home.engine.clone(), "right".into()), token }
    }

    /// Each request is `METHOD PATH`, perhaps with a body after it. Returns each with its response.
    async fn exchange(&self, requests: &[&str]) -> String {
        let mut all = String::new();
        for line in requests {
            let mut parts = line.splitn(3, ' ');
            let request = Request::builder()
                .method(parts.next().unwrap())
                .uri(parts.next().unwrap())
                .header("authorization", format!("Bearer {}", self.token))
                .extension(Authenticated::default())
                .body(Body::from(parts.next().unwrap_or_default().to_owned()));
            let response = TowerToHyperService::new(self.router.clone()).call(request.unwrap()).await.unwrap();
            let status = response.status().as_u16();
            let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
            all += &format!("> {line}\n{status} {}\n\n", text::decode(&body).trim_end());
        }
        // The clock runs on.
        pattern::regex(r"T08:0\d:[\d.]+Z").replace_all(&all, "T08:00:00Z").into()
    }
}

fn home(config: &str) -> Fixture {
    Fixture::at("2027-03-01 08:00", config)
}

#[tokio::test]
async fn a_message_becomes_a_task_and_a_command_is_answered_at_once() {
    let requests = [
        r#"POST /v1/conversations/main/messages {"text": "Hello"}"#,
        "GET /v1/tasks/1",
        r#"POST /v1/conversations/main/messages {"text": "/changes"}"#,
        "GET /v1/conversations/main/stream?task=0&after=0",
        "GET /v1/conversations/main",
        "POST /v1/tasks/1/undo",
    ];
    assert_snapshot!(Client::new(&home(""), "right").exchange(&requests).await);
}

#[tokio::test]
async fn schedules_are_listed_and_paused_and_events_tried_and_stored() {
    let home = home(
        "[[schedule]]\nname = 'bins'\ncron = '0 19 * * TUE'\nmessage = 'Bins'\n[[route]]\non = 'door'\nmessage = 'Open'",
    );
    let requests = [
        "GET /v1/schedules",
        "POST /v1/schedules/bins/pause",
        "POST /v1/schedules/bins/remove",
        r#"POST /v1/events {"topic": "door", "dry_run": true}"#,
        r#"POST /v1/events {"topic": "door", "payload": {"open": true}}"#,
        "GET /v1/events?topic=%23",
    ];
    assert_snapshot!(Client::new(&home, "right").exchange(&requests).await);
}

#[tokio::test]
async fn each_refusal_is_json_that_says_why() {
    let home = home("");
    home.member("Alex", 71);
    let requests = [
        "GET /v1/nothing",
        "GET /v1/tasks/9",
        "GET /v1/tasks/nine",
        "POST /v1/conversations/main/messages text=a",
        "GET /v1/conversations/71",
        "POST /v1/messages/9/buttons/0",
        "POST /v1/schedules/none/run",
        r#"POST /v1/events {"topic": "a/#"}"#,
        "POST /hook/none",
    ];
    let without_token = Client::new(&home, "wrong").exchange(&["GET /v1/tasks"]).await;
    assert_snapshot!(without_token + &Client::new(&home, "right").exchange(&requests).await);
}
