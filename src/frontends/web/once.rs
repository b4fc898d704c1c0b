//! A form that is sent twice does its work once.
//!
//! Each offer of an action has a key of its own in its address. A request that repeats one gets the first one's answer,
//! also if that is still being worked on, or never reached the browser.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header::COOKIE},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::sys::{hash::sha256, random};

const PARAMETER: &str = "once=";
const REMEMBER: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 500;

/// Where a form has led, once it has.
type Answer = Arc<tokio::sync::Mutex<Option<HeaderMap>>>;

/// Oldest first.
#[derive(Default)]
pub struct Answers(Mutex<VecDeque<(String, Instant, Answer)>>);

/// For templates, after the `?` of a form's address.
pub fn key() -> String {
    format!("{PARAMETER}{}", random::hex(12).unwrap_or_default())
}

impl Answers {
    fn of(&self, key: String) -> Answer {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, asked, _)| asked.elapsed() < REMEMBER);
        if let Some((.., answer)) = all.iter().find(|(known, ..)| *known == key) {
            return answer.clone();
        }
        if all.len() >= MAX_REMEMBERED {
            all.pop_front();
        }
        let answer = Answer::default();
        all.push_back((key, Instant::now(), answer.clone()));
        answer
    }
}

pub async fn check(State(answers): State<Arc<Answers>>, request: Request, next: Next) -> Response {
    let has_key =
        request.uri().query().is_some_and(|query| query.len() > PARAMETER.len() && query.starts_with(PARAMETER));
    if request.method() != Method::POST || !has_key {
        return next.run(request).await;
    }
    // A second try to sign in may have the cookie from the first already.
    let cookie = if request.uri().path() == "/login" { None } else { request.headers().get(COOKIE) };
    let answer = answers.of(sha256(format!("{} {cookie:?}", request.uri())));
    // In a task of its own, since a second tap makes the browser drop the first request.
    let serve = tokio::spawn(async move {
        let mut answer = answer.lock().await;
        if let Some(headers) = answer.clone() {
            return (StatusCode::SEE_OTHER, headers).into_response();
        }
        let response = next.run(request).await;
        *answer = (response.status() == StatusCode::SEE_OTHER).then(|| response.headers().clone());
        response
    });
    serve.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
