//! Telegram. Nothing outside this module calls it.

pub mod access;
pub mod address;
pub mod api;
pub mod citations;
pub mod client;
pub mod compose;
pub mod describe;
pub mod intake;
pub mod media;
pub mod payloads;
pub mod poll;
pub mod preview;
pub mod reaction;
pub mod render;
pub mod send;
pub mod styled;
pub mod update;
pub mod upload;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use teloxide::{
    payloads::{GetWebhookInfo, SetMyCommands},
    types::BotCommand,
};

use self::{api::Api, client::Client, intake::Intake};
use crate::{
    engine::{
        commands::{Engine, table},
        config::{Config, telegram::Telegram},
        live::PartHealth,
        people,
        store::Db,
    },
    features,
    sys::{proxy::Proxy, timing::Time},
};

/// This module's name in [`crate::engine::live::Health`].
pub const HEALTH: &str = "telegram";

const NO_TOKEN: &str = "there is no Telegram bot token. Ask @BotFather for one, and enter it under Settings in the web \
    app, or put TELEGRAM_BOT_TOKEN=… in .env";

/// Runs until it is dropped, so that it can still send what a shutdown queues. It starts anew with each new token.
pub async fn run(engine: Engine) -> Result<()> {
    let bot_of = |config: &Config| config.telegram.as_ref().map(|bot| (bot.token.clone(), bot.api_url.clone()));
    let mut configs = engine.registry.watch();
    loop {
        let config = configs.borrow_and_update().config.clone();
        let (bot, telegram) = (bot_of(&config), config.telegram.clone());
        drop(config);
        tokio::select! {
            ended = serve(telegram, &engine) => return ended,
            changed = configs.wait_for(|new| bot_of(&new.config) != bot) => drop(changed?),
        }
        engine.health.forget(HEALTH);
    }
}

async fn serve(telegram: Option<Telegram>, engine: &Engine) -> Result<()> {
    let Engine { health, closing, .. } = engine;
    let Some(telegram) = telegram else { return std::future::pending().await };
    let Some(token) = &telegram.token else {
        let config = engine.registry.owner().config;
        let is_missed =
            move |db: &Db| Ok(config.needed_bot().is_some() || !people::allowed_users(db, &config)?.is_empty());
        if engine.store.run_retrying(is_missed).await? {
            tracing::error!("{NO_TOKEN}");
            health.failed(HEALTH, NO_TOKEN);
        }
        return std::future::pending().await;
    };
    let Engine { registry, store, workspaces, turns, .. } = engine.clone();
    let api = Api::new(&telegram, token, &registry.owner().config.proxy).await?;
    let client = Arc::new(Client::new(api, registry, store, workspaces));
    let receive = async {
        let Some(me) = closing.run_until_cancelled(poll::identify(&client, health)).await else { return Ok(()) };
        let me = me?;
        let poll = async {
            closing
                .run_until_cancelled(poll::run(&client, health, me.clone(), &engine.pairing_code))
                .await
                .unwrap_or(Ok(()))
        };
        let intake = Intake { client: client.clone(), engine: engine.clone(), me: me.clone() };
        tokio::try_join!(poll, intake.run(closing), set_menu(&client)).map(drop)
    };
    tokio::try_join!(receive, send::run(client.clone()), preview::run(client.clone(), turns)).map(drop)
}

/// Returns the bot's name. It does not poll, so a running Evie is not disturbed.
pub async fn try_token(telegram: &Telegram, proxy: &Proxy) -> Result<String> {
    let api = Api::new(telegram, telegram.token.as_ref().context(NO_TOKEN)?, proxy).await?;
    let me = api.me().await?;
    // teloxide's type for this fails on a kind of update that is newer than it is.
    let webhook = api.call(&GetWebhookInfo::new()).await?;
    ensure!(
        webhook["url"].as_str().is_none_or(str::is_empty),
        "this bot has a webhook, so Telegram gives Evie no messages; remove it with deleteWebhook, or use a new bot"
    );
    Ok(me.username.unwrap_or_default())
}

async fn set_menu(client: &Client) -> Result<()> {
    if let Err(failure) = client
        .api
        .call(&SetMyCommands::new(table::menu(features::ALL).map(|(name, about)| BotCommand::new(name, about))))
        .await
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
