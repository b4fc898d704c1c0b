//! What all pages share: their frame, HTML that is known to be safe, long lists, and the page for an error.

use std::fmt;

use askama::{Template, filters::HtmlSafe};
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use serde::{Deserialize, Serialize};

use super::{login, settings::setup::Step};
use crate::{
    engine::failure::{self, Advice},
    frontends::api::Refusal,
    sys::{random, redact},
};

const PER_PAGE: usize = 40;

pub type Reply<T = Response> = Result<T, Problem>;

/// HTML that this module's renderers have made. Templates escape every other value.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Markup(pub String);

impl Markup {
    pub fn of(template: &impl Template) -> anyhow::Result<Self> {
        Ok(Self(template.render()?))
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Markup {}

pub fn show(page: impl Template) -> Reply {
    Ok(Html(Markup::of(&page)?.0).into_response())
}

/// A link among several, of which one is the current page.
pub struct Tab {
    pub label: String,
    pub address: String,
    pub is_current: bool,
}

impl Tab {
    pub fn new(label: &str, address: &str, is_current: bool) -> Self {
        Self { label: label.into(), address: address.into(), is_current }
    }
}

/// What stands around a page.
pub struct Frame {
    /// The entry of the navigation that it belongs to.
    pub section: &'static str,
    pub title: String,
    pub tabs: Vec<Tab>,
    /// What came of the last form, or why it failed.
    pub notice: Option<Result<String, String>>,
    pub has_terminal: bool,
    /// Among the settings, the page above this one.
    pub back: &'static str,
    /// Where the page stands in the first run, while that lasts.
    pub step: Option<Step>,
}

impl Frame {
    /// `tabs` are labels and addresses.
    pub fn with_tabs(self, tabs: &[(&str, &str)], current: &str) -> Self {
        let tabs = tabs.iter().map(|(label, address)| Tab::new(label, address, *address == current));
        Self { tabs: tabs.collect(), ..self }
    }
}

/// `?page=`, from 0.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    page: usize,
}

/// One page of a long list.
pub struct Paged<T> {
    pub items: Vec<T>,
    pub previous: Option<usize>,
    pub next: Option<usize>,
}

impl Paging {
    pub fn of<T>(self, all: impl IntoIterator<Item = T>) -> Paged<T> {
        let mut rest = all.into_iter().skip(self.page.saturating_mul(PER_PAGE));
        let items = rest.by_ref().take(PER_PAGE).collect();
        Paged { items, previous: self.page.checked_sub(1), next: rest.next().map(|_| self.page + 1) }
    }
}

impl<T> Paged<T> {
    pub fn try_map<U>(self, change: impl FnMut(T) -> anyhow::Result<U>) -> anyhow::Result<Paged<U>> {
        let items = self.items.into_iter().map(change).collect::<anyhow::Result<_>>()?;
        Ok(Paged { items, previous: self.previous, next: self.next })
    }
}

pub enum Problem {
    /// A browser that opens a page is sent to sign in, and a script is told so.
    SignedOut {
        /// Its path.
        page: Option<String>,
    },
    Told(StatusCode, String),
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    text: String,
}

impl Problem {
    pub fn not_found(text: &str) -> Self {
        Self::Told(StatusCode::NOT_FOUND, text.into())
    }

    pub fn bad_request(text: impl fmt::Display) -> Self {
        Self::Told(StatusCode::BAD_REQUEST, text.to_string())
    }
}

/// In words for any visitor. The cause goes to the log, since it may name what is not theirs.
pub fn explain(error: &anyhow::Error) -> String {
    if let Some(advice) = error.downcast_ref::<Advice>() {
        return advice.to_string();
    }
    let reference = format!("error {}", random::hex(3).unwrap_or_default());
    tracing::error!("{reference} in the web app: {error:#}");
    format!("That failed. {}", failure::explain(false, error, &reference))
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let status = if error.is::<Advice>() { StatusCode::CONFLICT } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self::Told(status, explain(&error))
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal(status, text): Refusal) -> Self {
        Self::Told(status, text)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, text) = match self {
            Self::SignedOut { page: Some(path) } => return login::go_to_form(&path),
            Self::SignedOut { .. } => {
                (StatusCode::UNAUTHORIZED, "You are signed out. Send /web for a new link.".into())
            }
            Self::Told(status, text) => (status, redact::text(&text)),
        };
        (status, Html(ProblemPage { text }.render().unwrap_or_default())).into_response()
    }
}
