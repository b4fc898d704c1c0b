//! `evie ask`.

use std::io::Read;

use anyhow::{Context, Result};

use super::{chat, screen::Screen};
use crate::{
    daemon::Role,
    engine::people::viewer::Viewer,
    frontends::api::{client::Client, wire::State},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What to ask; `-` reads it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    chat: chat::Args,
}

/// Whether it was answered.
pub async fn run(viewer: Viewer, args: Args) -> Result<bool> {
    let mut text = args.text.join(" ");
    if text == "-" {
        text.clear();
        // One byte over the API's limit is enough for it to refuse.
        std::io::stdin().take(1_000_001).read_to_string(&mut text).context("cannot read the question")?;
    }
    let conversation = args.chat.conversation;
    let ask = async |client: &Client| {
        let sent = client.send(&conversation, &text).await?;
        Screen::new(client, conversation.clone(), false).exchange(sent).await
    };
    Ok(Client::with(viewer, Role::Ask, ask).await? == State::Done)
}
