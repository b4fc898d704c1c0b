//! `evie schema`.

use anyhow::Result;

pub fn run() -> Result<()> {
    Ok(say!("{:#}", crate::engine::config::json_schema::json_schema())?)
}
