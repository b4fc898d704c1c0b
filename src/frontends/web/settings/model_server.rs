//! Choosing a model on a server of one's own: first the server, and then one of the models that it lists.

use anyhow::{Result, ensure};
use askama::Template;
use axum::{Form, extract::State};
use serde::Deserialize;

use super::{model, setup, show_form};
use crate::{
    backends::model_server,
    engine::{config::stored::StoredSettings, failure::Advice},
    frontends::web::{
        Web,
        page::{Frame, Reply},
        visitor::{Owner, Visitor},
    },
    sys::redact,
};

#[derive(Clone, Default)]
struct Server {
    url: String,
    key: Option<String>,
    /// Empty until it has answered.
    models: Vec<String>,
}

#[derive(Template)]
#[template(path = "settings/model_server.html")]
struct ServerPage {
    frame: Frame,
    url: String,
    has_key: bool,
    models: Vec<String>,
    chosen: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entered {
    url: String,
    key: String,
    /// Only the second form has it.
    model: Option<String>,
}

fn page(
    visitor: &Visitor,
    Server { url, key, models }: Server,
    chosen: Option<String>,
    error: Option<anyhow::Error>,
) -> Reply {
    let frame = super::frame_below(visitor, model::HERE, "A server of your own").with_error(error.as_ref());
    let chosen = chosen.or(visitor.viewer.default_agent.model.clone()).unwrap_or_default();
    show_form(ServerPage { frame, url, has_key: key.is_some(), models, chosen }, error.is_some())
}

/// The one that has just been listed, or else the one in use.
fn known(web: &Web, visitor: &Visitor) -> Server {
    let stored = &visitor.viewer.config.stored;
    web.drafts.get(visitor).unwrap_or_else(|| Server {
        url: stored.text("pi.base_url").unwrap_or_default().into(),
        key: stored.text("pi.api_key").map(Into::into),
        models: Vec::new(),
    })
}

pub async fn open(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    page(&visitor, known(&web, &visitor), None, None)
}

pub async fn submit(State(web): State<Web>, Owner(visitor): Owner, Form(entered): Form<Entered>) -> Reply {
    let known = known(&web, &visitor);
    if let Some(model) = entered.model {
        return match store(&web, &visitor, known.clone(), model.clone()).await {
            Ok(said) => Ok(visitor.go_to(&setup::after(&visitor, "model").await?, Ok(said))),
            Err(error) => page(&visitor, known, Some(model), Some(error)),
        };
    }
    let url = entered.url.trim();
    let key = match entered.key.trim() {
        // A key goes only to the server that it was entered for.
        "" if url == known.url => known.key,
        "" => None,
        key => Some(key.to_owned()),
    };
    key.iter().for_each(|key| redact::register(key));
    match model_server::list(&visitor.viewer.config, url, key.as_deref()).await {
        Ok((url, models)) => {
            web.drafts.put(&visitor, Server { url, key, models });
            Ok(visitor.go_to("/settings/model/server", Ok("The server answers. Now choose a model.".into())))
        }
        Err(error) => page(&visitor, Server { url: url.into(), ..Server::default() }, None, Some(error)),
    }
}

async fn store(web: &Web, visitor: &Visitor, server: Server, name: String) -> Result<String> {
    ensure!(
        !visitor.viewer.config.locked.contains("pi.base_url"),
        Advice("The config file or .env sets the model. Change it there.".into())
    );
    ensure!(server.models.contains(&name), Advice("List the server's models first, and choose one.".into()));
    let change = move |stored: &mut StoredSettings| {
        stored.set("pi.base_url", &server.url);
        stored.set("pi.api_key", server.key.as_deref().unwrap_or_default());
        stored.set("pi.model", &name);
        Ok(())
    };
    let said = model::store_if_it_works(&web.engine, change).await?;
    web.drafts.clear(visitor);
    Ok(said)
}
