//! The link and the QR code by which the owner pairs with the bot.

use anyhow::{Result, ensure};
use askama::Template;
use axum::extract::State;
use qrcode::{QrCode, render::svg};
use serde_json::json;

use super::in_words;
use crate::{
    engine::{
        commands::Engine,
        config::stored::{BOT_TOKEN, StoredSettings},
        failure::Advice,
        people::{self, names::bot_name},
        store::{Db, Queue},
    },
    frontends::{
        telegram,
        web::{
            Web,
            page::{Markup, Reply},
            visitor::{Owner, Visitor},
        },
    },
};

#[derive(Template)]
#[template(path = "settings/pairing.html")]
struct PairingStatus {
    bot: Bot,
    /// It is from this page, and nobody has paired with it.
    can_be_removed: bool,
}

enum Bot {
    Broken(String),
    Waiting { name: String, link: String, code: String, picture: Markup },
    Paired(String),
}

fn is_paired(db: &Db, visitor: &Visitor) -> Result<bool> {
    Ok(!people::allowed_users(db, &visitor.viewer.config)?.is_empty())
}

/// With whether the owner has paired.
pub async fn status(engine: &Engine, visitor: &Visitor) -> Result<(Markup, bool)> {
    let config = &visitor.viewer.config;
    let Some(section) = config.telegram.as_ref().filter(|it| it.token.is_some()) else {
        return Ok((Markup::default(), false));
    };
    let is_paired = visitor.query(is_paired).await?;
    let bot = match is_paired {
        true => Bot::Paired(visitor.query(|db, _| db.fact(&bot_name())).await?.unwrap_or_default()),
        false => match telegram::try_token(section, &config.proxy).await {
            Ok(name) => waiting(name, &engine.pairing_code)?,
            Err(error) => Bot::Broken(in_words(&error)),
        },
    };
    Ok((Markup::of(&PairingStatus { bot, can_be_removed: !is_paired && !config.has_bot_in_file() })?, is_paired))
}

fn waiting(name: String, code: &str) -> Result<Bot> {
    let link = format!("https://t.me/{name}?start={code}");
    let picture = QrCode::new(&link)?.render::<svg::Color>().min_dimensions(200, 200).build();
    let (_its_declaration, picture) = picture.split_once("?>").unwrap_or(("", &picture));
    Ok(Bot::Waiting { picture: Markup(picture.into()), name, link, code: code.into() })
}

/// Sends a line once the owner has paired.
pub async fn wait(Owner(visitor): Owner) -> Reply {
    let own = visitor.clone();
    Ok(visitor.stream(|out| async move {
        let store = own.sender.store.clone();
        store.until(Queue::ALL, move |db| Ok(is_paired(db, &own)?.then_some(()))).await?;
        Ok(out.send(json!({ "hasNews": true })).await?)
    }))
}

pub async fn remove_bot(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    let remove = async {
        ensure!(
            !visitor.query(is_paired).await?,
            Advice("You have paired with the bot meanwhile, so it stays.".into())
        );
        let remove = |stored: &mut StoredSettings| {
            stored.set(BOT_TOKEN, "");
            Ok(())
        };
        web.engine.registry.change_settings(&web.engine.store, remove).await?;
        Ok("The bot is removed.".to_owned())
    };
    Ok(visitor.go_to("/settings/telegram", remove.await))
}
