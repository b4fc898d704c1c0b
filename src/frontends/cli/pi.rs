//! `evie pi`.

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::{Context, Result, bail};

use crate::{
    backends::pi::launch,
    engine::{layout, people::viewer::Viewer},
    sys::safe_fs,
};

/// Returns only if pi cannot take this process's place.
pub fn run(viewer: &Viewer, arguments: Vec<OsString>) -> Result<()> {
    if let Some(advice) = launch::missing(&viewer.config) {
        bail!(advice);
    }
    safe_fs::private_dir(&viewer.config.state_dir)?;
    safe_fs::private_dir(&viewer.config.state_dir.join(layout::PI))?;
    Err(launch::interactive(viewer).args(arguments).exec()).context("cannot start pi")
}
