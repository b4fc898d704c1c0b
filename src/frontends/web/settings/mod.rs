//! Settings, and the first run, which leads through some of the same pages.

pub mod account;
pub mod account_oauth;
pub mod account_steps;
pub mod accounts;
pub mod backup;
pub mod brief;
pub mod drafts;
pub mod form;
pub mod forms;
pub mod model;
pub mod model_server;
pub mod overview;
pub mod pairing;
pub mod setup;
pub mod subscription;

use askama::Template;
use axum::{
    Router,
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};

use super::{
    Web, exposure,
    page::{Frame, Reply, show},
    visitor::Visitor,
};
use crate::{
    engine::failure::Advice,
    frontends::doctor::{Finding, Verdict},
    sys::{redact, text},
};

pub fn router() -> Router<Web> {
    Router::new()
        .route("/settings/{name}", get(form::open).post(form::save))
        .route("/settings/model", get(model::list).post(model::try_again))
        .route("/settings/model/server", get(model_server::open).post(model_server::submit))
        .route("/settings/model/provider/{id}", get(model::open).post(model::save))
        .route("/settings/model/provider/{id}/login", post(subscription::begin))
        .route("/settings/model/provider/{id}/logout", post(subscription::log_out))
        .route("/settings/model/login", get(subscription::open).post(subscription::answer))
        .route("/settings/model/login/wait", get(subscription::wait))
        .route("/settings/telegram/wait", get(pairing::wait))
        .route("/settings/telegram/remove", post(pairing::remove_bot))
        .route("/settings/accounts", get(accounts::list))
        .route("/settings/accounts/find", post(account_steps::find))
        .route("/settings/accounts/feed", post(accounts::add_feed))
        .route("/settings/accounts/servers", get(account_steps::servers).post(account_steps::connect))
        .route("/settings/accounts/client", get(account_oauth::client).post(account_oauth::begin))
        .route("/settings/accounts/consent", get(account_oauth::consent).post(account_oauth::finish))
        .route("/settings/accounts/choose", get(account_steps::choices).post(account_steps::save))
        .route("/settings/accounts/{id}", get(account::open).post(account::change))
        .route("/settings/backup", get(backup::open).post(backup::download))
        .route_layer(middleware::from_fn(exposure::check))
        .route("/settings", get(overview::open))
        .route("/settings/brief", get(brief::open).post(brief::save))
        .route("/settings/next", post(setup::next))
}

/// `name` is the page's, as in its address.
pub async fn frame(visitor: &Visitor, name: &'static str, title: &str) -> Reply<Frame> {
    let step = visitor.query(setup::step).await?.and(setup::Step::of(name));
    Ok(Frame { step, ..frame_below(visitor, "/settings", title) })
}

/// For a page that the one at `back` leads to.
pub fn frame_below(visitor: &Visitor, back: &'static str, title: &str) -> Frame {
    Frame { back, ..visitor.frame("settings", title) }
}

impl Frame {
    /// For a form that is shown again, with what was typed.
    pub fn with_error(mut self, error: Option<&anyhow::Error>) -> Self {
        if let Some(error) = error {
            self.notice = Some(Err(in_words(error)));
        }
        self
    }
}

/// A try's error is about what the visitor has entered, so they get all of it.
pub fn in_words(error: &anyhow::Error) -> String {
    let text = redact::text(&text::clip(&format!("{error:#}"), 1500));
    let mut letters = text.chars();
    let starts_with_word =
        text.split([' ', ':']).next().is_some_and(|word| word != "pi" && word.chars().all(char::is_alphabetic));
    let first = letters.next().map(|first| if starts_with_word { first.to_ascii_uppercase() } else { first });
    let has_end = text.ends_with(['.', '?']) || text.contains('\n');
    first.into_iter().chain(letters).chain((!has_end).then_some('.')).collect()
}

pub fn told(error: anyhow::Error) -> anyhow::Error {
    Advice(in_words(&error)).into()
}

pub fn show_form(page: impl Template, has_failed: bool) -> Reply<Response> {
    let status = if has_failed { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    Ok((status, show(page)?).into_response())
}

/// What `evie doctor` would say. It is an error if any has failed.
pub fn verdict(findings: &[Finding]) -> anyhow::Result<String> {
    let has_failed = findings.iter().any(|finding| finding.verdict == Verdict::Fail);
    let shown = findings.iter().filter(|finding| !has_failed || finding.verdict == Verdict::Fail);
    let line = |finding: &Finding| {
        let end = if finding.text.ends_with('.') || finding.text.contains('\n') { "" } else { "." };
        format!("{}: {}{end}", finding.subject, finding.text)
    };
    let text = Vec::from_iter(shown.map(line)).join("\n");
    if has_failed { Err(Advice(text).into()) } else { Ok(text) }
}
