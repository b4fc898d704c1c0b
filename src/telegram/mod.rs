//! Telegram. Nothing outside this module calls it.

mod access;
mod client;
mod describe;
mod intake;
mod media;
mod payloads;
mod poll;
mod preview;
mod render;
mod send;
mod styled;
mod update;
mod upload;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use client::Client;
pub use render::render;
pub use styled::Part;
use teloxide::{payloads::SetMyCommands, types::BotCommand};

use crate::{app::App, commands, config::Telegram, live::PartHealth, timing::Time};

/// This module's name in [`crate::live::Health`].
pub const HEALTH: &str = "telegram";

const NO_TOKEN: &str = "there is no Telegram bot token. Ask @BotFather for one, put TELEGRAM_BOT_TOKEN=… in .env, \
    and restart (in Docker, with `docker compose up -d`)";

/// Runs until it is dropped, so that it can still send what a shutdown queues.
pub async fn run(app: Arc<App>, telegram: Telegram) -> Result<()> {
    let Some(token) = &telegram.token else {
        tracing::error!("{NO_TOKEN}");
        app.health.failed(HEALTH, NO_TOKEN);
        return std::future::pending().await;
    };
    let client = Arc::new(Client::new(app.clone(), token, &telegram.api_url).await?);
    let receive = async {
        let Some(me) = app.closing.run_until_cancelled(poll::identify(&client)).await else { return Ok(()) };
        let poll = async { app.closing.run_until_cancelled(poll::run(&client, me.clone())).await.unwrap_or(Ok(())) };
        tokio::try_join!(poll, intake::run(client.clone(), me.clone()), set_menu(&client)).map(drop)
    };
    tokio::try_join!(receive, send::run(client.clone()), preview::run(client.clone())).map(drop)
}

async fn set_menu(client: &Client) -> Result<()> {
    if let Err(failure) =
        client.call(&SetMyCommands::new(commands::MENU.map(|(name, about)| BotCommand::new(name, about)))).await
    {
        tracing::warn!("the command menu is not set; the commands work all the same: {failure}");
    }
    Ok(())
}

/// Health follows the last completed poll: one failure is not yet a stall.
pub fn is_polling(telegram: &Telegram, health: Option<&PartHealth>, now: Time) -> bool {
    let patience = telegram.poll_timeout * 3 + Duration::from_secs(2);
    health.and_then(|health| health.last_success).is_some_and(|last| now < last + patience)
}
