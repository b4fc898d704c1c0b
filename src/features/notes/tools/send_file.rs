//! `send_file`.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        files::handle::Notes,
        layout,
        log::message::{Attachment, Message},
        tools::{
            files,
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes::browsing::vault,
    sys::{disk, random, text},
};

/// Telegram's limit.
const MAX_BYTES: u64 = 50_000_000;
pub const MAX_CAPTION_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct SendFile {
    /// The file
    path: String,
    /// A short text
    #[serde(default)]
    caption: String,
}

impl Tool for SendFile {
    const NAME: &str = "send_file";
    const DESCRIPTION: &str = "Send the user a photo or file.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let path = shellexpand::tilde(self.path.strip_prefix('@').unwrap_or(&self.path));
        let found = files::file_named(context, path.as_ref().into()).await?;
        Intent::read_file(context, found.unwrap_or(path.as_ref().into())).await
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let caption = text::clip(&self.caption, MAX_CAPTION_CHARS);
        let to = context.task.conversation.clone();
        let queue = move |notes: Notes| {
            let file = permit.open_file()?;
            let bytes = file.metadata()?.len();
            ensure!((1..=MAX_BYTES).contains(&bytes), "The file is empty, or over Telegram's limit of 50 MB.");
            let real = permit.path()?;
            let path = vault(notes).ok().and_then(|vault| vault.path_of(real));
            let message = if to.was_started_in_app() {
                ensure!(path.is_some(), "The web app shows only files of the notes. Copy it there, and send that.");
                Message::plain(caption)
            } else if to.is_fetched() {
                Message::plain(format!("{} {caption}", real.display()))
            } else {
                let name = text::file_name(&real.file_name().unwrap_or_default().to_string_lossy());
                let copy = keep_copy(file, bytes, &notes.viewer.config.state_dir)?;
                Message { file: Some(Attachment { name, copy }), ..Message::plain(caption) }.with_trust(permit.trust)
            };
            let message = Message { path, ..message };
            notes.store.run_blocking(|db| db.send(&to, message))
        };
        context.notes.run(queue).await?;
        Ok("The file is on its way.".into())
    }
}

/// Returns the copy's path in the state directory.
pub fn keep_copy(file: std::fs::File, bytes: u64, state_dir: &Path) -> Result<PathBuf> {
    ensure!(disk::has_room(state_dir, bytes), "Evie's disk has no room for a copy of it.");
    let copy = PathBuf::from(layout::OUTBOX).join(random::hex(12)?);
    let mut target = std::fs::File::create_new(state_dir.join(&copy))?;
    std::io::copy(&mut file.take(MAX_BYTES), &mut target)?;
    target.sync_data()?;
    Ok(copy)
}
