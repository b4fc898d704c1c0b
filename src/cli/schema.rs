//! `evie schema`.

use anyhow::Result;

use crate::config;

pub fn run() -> Result<()> {
    Ok(say!("{:#}", config::json_schema())?)
}
