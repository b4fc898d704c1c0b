//! The web app. Its pages are rendered here, and small scripts keep them live.

mod address;
mod assets;
mod automations;
mod changes;
mod chat;
mod diff;
mod gate;
mod health;
mod login;
mod markdown;
mod notes;
mod once;
mod page;
mod terminal;
mod today;
mod usage;
mod visitor;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};

use crate::{api::Api, guard::Support};

/// A form spells each byte of a note as up to three, and each line's end as six.
const MAX_NOTE_FORM_BYTES: usize = 8_000_000;

#[derive(Clone)]
struct Web {
    /// The owner's. A handler that acts for somebody uses their [`visitor::Visitor`].
    api: Api,
    sandbox: Support,
    notices: Arc<visitor::Notices>,
    sending: Arc<chat::send::UnderWay>,
    terminals: Arc<terminal::Terminals>,
}

/// A link that somebody else wrote can only show a page: a GET changes nothing but what counts as read.
pub fn router(api: Api, sandbox: Support) -> Router {
    let config = api.commands.config.clone();
    Router::new()
        .route("/assets/{name}", get(assets::serve))
        .route("/login", get(login::form).post(login::sign_in))
        .route("/settings", get(login::settings))
        .route("/logins/{id}/end", post(login::sign_out))
        .route("/", get(chat::latest))
        .route("/chats", get(chat::list).post(chat::start))
        .route("/chat/{conversation}", get(chat::show_chat).post(chat::change))
        .route("/chat/{conversation}/stream", get(chat::live::stream))
        .route("/chat/{conversation}/messages", post(chat::send::message))
        .route("/chat/{conversation}/files", post(chat::send::upload))
        .route("/chat/{conversation}/buttons", post(chat::send::press))
        .route("/chat/{conversation}/typing", post(chat::send::typing))
        .route("/today", get(today::show_week).post(today::tick))
        .route("/notes", get(notes::search::page))
        .route("/notes/results", get(notes::search::results))
        .route("/note", get(notes::view::show_file))
        .route("/open", get(notes::view::open))
        .route("/file", get(notes::file::serve))
        .route(
            "/edit",
            get(notes::edit::form).post(notes::edit::save).layer(DefaultBodyLimit::max(MAX_NOTE_FORM_BYTES)),
        )
        .route("/changes", get(changes::timeline))
        .route("/changes/{turn}", get(changes::one).post(changes::undo))
        .route("/changes/{turn}/diff", get(changes::diff))
        .route("/automations", get(automations::schedules::list).post(automations::schedules::act))
        .route("/automations/grants", get(automations::grants::list).post(automations::grants::revoke))
        .route("/automations/setups", get(automations::setups::list).post(automations::setups::act))
        .route("/automations/setups/secret", post(automations::setups::enter_secret))
        .route("/automations/sources/run", post(automations::routes::run_source))
        .route("/automations/routes", get(automations::routes::list).post(automations::routes::reload))
        .route("/automations/events", get(automations::events::list))
        .route("/automations/events/stream", get(automations::events::stream))
        .route("/automations/events/try", get(automations::events::trial).post(automations::events::try_or_send))
        .route("/usage", get(usage::show_chart))
        .route("/status", get(health::status))
        .route("/log", get(health::log))
        .route("/terminal", get(terminal::show_tabs).post(terminal::start))
        .route("/terminal/modules/{name}", get(terminal::module))
        .route("/terminal/{id}/output", get(terminal::output))
        .route("/terminal/{id}/input", post(terminal::input))
        .route("/terminal/{id}/close", post(terminal::close))
        .route_layer(middleware::from_fn_with_state(Arc::default(), once::check))
        .route_layer(middleware::from_fn_with_state(config, gate::check))
        .with_state(Web { api, sandbox, notices: Arc::default(), sending: Arc::default(), terminals: Arc::default() })
}
