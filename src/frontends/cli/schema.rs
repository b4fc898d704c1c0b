//! `evie schema`.

use anyhow::Result;

use crate::features;

pub fn run() -> Result<()> {
    Ok(say!("{:#}", crate::engine::config::json_schema::json_schema(features::ALL))?)
}
