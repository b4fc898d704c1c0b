//! `evie web`.

use anyhow::Result;
use serde_json::Value;

use crate::{
    daemon::Role,
    engine::people::viewer::Viewer,
    frontends::api::{client::Client, wire::WebLink},
};

#[derive(clap::Args)]
pub struct Args {
    /// Sign all of the owner's browsers out, and print no link
    #[arg(long)]
    revoke: bool,
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    if args.revoke {
        let revoke = async |client: &Client| client.post::<Value>(&["web", "revoke"], &[], &Value::Null).await;
        let done = Client::with(viewer, Role::OneOff, revoke).await?;
        return Ok(say!("{}", done["text"].as_str().unwrap_or_default())?);
    }
    let WebLink { url } = Client::of_daemon(&viewer.config).await?.post(&["web", "link"], &[], &Value::Null).await?;
    eprintln!("This link signs you in as the owner. It works once, within ten minutes:");
    Ok(say!("{url}")?)
}
