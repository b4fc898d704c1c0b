//! `evie pi`.

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::{Context, Result, bail};

use crate::{
    backends::pi::launch,
    engine::{config::Config, layout},
    sys::safe_fs,
};

/// Returns only if pi cannot take this process's place.
pub fn run(config: &Config, arguments: Vec<OsString>) -> Result<()> {
    if let Some(advice) = launch::missing(config) {
        bail!(advice);
    }
    safe_fs::private_dir(&config.state_dir)?;
    safe_fs::private_dir(&config.state_dir.join(layout::PI))?;
    Err(launch::interactive(config).args(arguments).exec()).context("cannot start pi")
}
