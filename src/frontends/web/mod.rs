//! The web app. Its pages are rendered here, and small scripts keep them live.

pub mod address;
pub mod assets;
pub mod automations;
pub mod changes;
pub mod chat;
pub mod diff;
pub mod exposure;
pub mod gate;
pub mod health;
pub mod login;
pub mod markdown;
pub mod notes;
pub mod once;
pub mod page;
pub mod settings;
pub mod terminal;
pub mod today;
pub mod usage;
pub mod visitor;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};

use self::{
    automations::{events, grants, routes, schedules, setups},
    chat::{live, send},
    notes::{edit, file, search, view},
};
use crate::{engine::commands::Engine, sys::sandbox::probe::Support};

/// A form spells each byte of a note as up to three, and each line's end as six.
const MAX_NOTE_FORM_BYTES: usize = 8_000_000;

#[derive(Clone)]
pub struct Web {
    /// The owner's. A handler that acts for somebody uses their [`visitor::Visitor`].
    engine: Engine,
    sandbox: Support,
    notices: Arc<visitor::Notices>,
    drafts: Arc<settings::drafts::Drafts>,
    sending: Arc<send::UnderWay>,
    terminals: Arc<terminal::Terminals>,
}

/// A link that somebody else wrote can only show a page: a GET changes nothing but what counts as read.
pub fn router(engine: Engine, sandbox: Support) -> Router {
    let registry = engine.registry.clone();
    Router::new()
        .route("/assets/{name}", get(assets::serve))
        .route("/login", get(login::form).post(login::sign_in))
        .merge(settings::router())
        .route("/logins/{id}/end", post(login::sign_out))
        .route("/", get(chat::front_page))
        .route("/chat", get(chat::latest))
        .route("/chats", get(chat::list).post(chat::start))
        .route("/chat/{conversation}", get(chat::show_chat).post(chat::change))
        .route("/chat/{conversation}/stream", get(live::stream))
        .route("/chat/{conversation}/messages", post(send::message))
        .route("/chat/{conversation}/files", post(send::upload))
        .route("/chat/{conversation}/buttons", post(send::press))
        .route("/chat/{conversation}/typing", post(send::typing))
        .route("/today", get(today::show_week).post(today::tick))
        .route("/notes", get(search::page))
        .route("/notes/results", get(search::results))
        .route("/note", get(view::show_file))
        .route("/open", get(view::open))
        .route("/file", get(file::serve))
        .route("/edit", get(edit::form).post(edit::save).layer(DefaultBodyLimit::max(MAX_NOTE_FORM_BYTES)))
        .route("/changes", get(changes::timeline))
        .route("/changes/{turn}", get(changes::one).post(changes::undo))
        .route("/changes/{turn}/diff", get(changes::diff))
        .route("/automations", get(schedules::list).post(schedules::act))
        .route("/automations/grants", get(grants::list).post(grants::revoke))
        .route("/automations/setups", get(setups::list).post(setups::act))
        .route("/automations/setups/secret", post(setups::enter_secret).layer(middleware::from_fn(exposure::check)))
        .route("/automations/sources/run", post(routes::run_source))
        .route("/automations/routes", get(routes::list).post(routes::reload))
        .route("/automations/events", get(events::list))
        .route("/automations/events/stream", get(events::stream))
        .route("/automations/events/try", get(events::trial).post(events::try_or_send))
        .route("/usage", get(usage::show_chart))
        .route("/status", get(health::status))
        .route("/log", get(health::log))
        .route("/terminal", get(terminal::show_tabs).post(terminal::start))
        .route("/terminal/modules/{name}", get(terminal::module))
        .route("/terminal/{id}/output", get(terminal::output))
        .route("/terminal/{id}/input", post(terminal::input))
        .route("/terminal/{id}/close", post(terminal::close))
        .route_layer(middleware::from_fn_with_state(Arc::default(), once::check))
        .route_layer(middleware::from_fn_with_state(registry, gate::check))
        .with_state(Web {
            engine,
            sandbox,
            notices: Arc::default(),
            drafts: Arc::default(),
            sending: Arc::default(),
            terminals: Arc::default(),
        })
}
