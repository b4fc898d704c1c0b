//! `evie import`.

use std::{io::BufWriter, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    daemon::Role,
    engine::{layout, people::viewer::Viewer},
    features::openclaw,
    frontends::api::client::Client,
};

const MANY_FILES: usize = 500;

#[derive(clap::Subcommand)]
pub enum Source {
    /// Show what would come over from OpenClaw: instruction files, memory, skills and scheduled jobs
    Openclaw {
        /// OpenClaw's folder [default: ~/.openclaw]
        folder: Option<PathBuf>,
        /// Bring it over
        #[arg(long)]
        apply: bool,
        /// Also bring the keys and passwords that stand in those texts
        #[arg(long)]
        with_secrets: bool,
    },
}

pub async fn run(viewer: Viewer, Source::Openclaw { folder, apply, with_secrets }: Source) -> Result<()> {
    let usual = || std::env::home_dir().map(|home| home.join(".openclaw"));
    let plan = openclaw::read(&folder.or_else(usual).context("name OpenClaw's folder")?, with_secrets)?;
    if apply && plan.file_count() > MANY_FILES {
        eprintln!("Going through {} files. That can take a minute.", plan.file_count());
    }
    let cache = viewer.config.state_dir.join(layout::CACHE);
    let import = async |client: &Client| {
        // It can be far larger than a request may be.
        let file = NamedTempFile::with_prefix_in("tmp-import-", cache)?;
        serde_json::to_writer(BufWriter::new(file.as_file()), &plan)?;
        let name = file.path().file_name().unwrap_or_default().to_string_lossy();
        client.post_and_wait::<Value>(&["imports", &name, if apply { "apply" } else { "preview" }]).await
    };
    let done = Client::with(viewer, Role::OneOff, import).await?;
    Ok(say!("{}", done["text"].as_str().unwrap_or_default())?)
}
