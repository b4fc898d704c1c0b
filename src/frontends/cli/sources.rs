//! `evie sources`.

use anyhow::Result;
use serde_json::Value;

use crate::{engine::config::Config, frontends::api::client::Client};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Have a source that polls look now
    Run { name: String },
}

pub async fn run(config: &Config, Action::Run { name }: Action) -> Result<()> {
    let done: Value = Client::of_daemon(config).await?.post(&["sources", &name, "run"], &[], &Value::Null).await?;
    Ok(say!("{}", done["text"].as_str().unwrap_or_default())?)
}
