//! `evie reload`.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{engine::config::Config, features, frontends::api::client::Client};

pub async fn run(file: &Path) -> Result<()> {
    let config = Config::load(file, features::ALL).context("the config was not reloaded, and the old one stays")?;
    Client::of_daemon(&config).await?.post::<Value>(&["reload"], &[], &Value::Null).await?;
    for warning in &config.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(say!("Reloaded the config.")?)
}
