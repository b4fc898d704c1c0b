//! `evie sync`.

use anyhow::Result;

use super::client::Client;
use crate::{api::wire, config::Config, daemon::Role};

pub async fn run(config: Config) -> Result<()> {
    let synced: wire::Synced =
        Client::with(config, Role::OneOff, async |client| client.post_and_wait(&["sync"]).await).await?;
    Ok(say!("{}", synced.text)?)
}
