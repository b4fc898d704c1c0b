//! `evie sync`.

use anyhow::Result;

use crate::{
    daemon::Role,
    engine::people::viewer::Viewer,
    frontends::api::{client::Client, wire},
};

pub async fn run(viewer: Viewer) -> Result<()> {
    let synced: wire::Synced =
        Client::with(viewer, Role::OneOff, async |client| client.post_and_wait(&["sync"]).await).await?;
    Ok(say!("{}", synced.text)?)
}
