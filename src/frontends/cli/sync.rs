//! `evie sync`.

use anyhow::Result;

use crate::{
    daemon::Role,
    engine::config::Config,
    frontends::api::{client::Client, wire},
};

pub async fn run(config: Config) -> Result<()> {
    let synced: wire::Synced =
        Client::with(config, Role::OneOff, async |client| client.post_and_wait(&["sync"]).await).await?;
    Ok(say!("{}", synced.text)?)
}
