//! pi's `read`, `write` and `edit`, and `send_file`. The policy judges a real path, and that very
//! path is then opened without following a link, so nothing can change in between.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use serde_json::Value;

use super::{Toolbox, argument};
use crate::{
    guard::{
        Paths,
        policy::{Call, Effect},
    },
    ids, layout,
    message::{Attachment, Message},
    notes::{Notes, memory},
    pi, safe_fs, text,
};

const MAX_READ_BYTES: u64 = 20_000_000;
/// Telegram's limit.
const MAX_SEND_BYTES: u64 = 50_000_000;

impl Toolbox {
    /// Returns the real path. `change` says what would be written; without it the call reads.
    async fn authorise_path(&mut self, tool: &str, path: PathBuf, change: Option<String>) -> Result<PathBuf> {
        let agent = self.agent.clone();
        let writes = change.is_some();
        let home = layout::shell_home(&self.config.state_dir, &self.task.conversation);
        let judge = move |notes: Notes| {
            let real = safe_fs::real_path(&agent.workspace.join(path))?;
            let place = Paths::of(notes.config, &agent).with_writable(safe_fs::real_path(&home)?).place(&real);
            let is_memory = notes.config.all_agents().any(|agent| memory::is_memory(agent, &real));
            Ok((real, if writes { Effect::Write { place, is_memory } } else { Effect::Read(place) }))
        };
        let (real, effect) = self.app.notes(judge).await?;
        let subject = real.to_string_lossy();
        let shown = change.map_or(subject.to_string(), |change| format!("{subject}\n\n{change}"));
        self.authorise(Call { tool, subject: &subject, effect }, &shown).await?;
        Ok(real)
    }

    pub(super) async fn permit_file(&mut self, tool: &str, input: &Value, path: PathBuf) -> Result<String> {
        let change = (tool != "read").then(|| describe_change(tool, input));
        let real = self.authorise_path(tool, path, change).await?;
        if tool == "edit" {
            // pi reads and writes UTF-8, and so would destroy every accent of a Latin-1 note.
            let file = real.clone();
            let bytes =
                tokio::task::spawn_blocking(move || safe_fs::read(&file, MAX_READ_BYTES).unwrap_or_default()).await?;
            ensure!(
                str::from_utf8(&bytes).is_ok(),
                "The file is not UTF-8, so edit would damage it. Use bash, and keep its encoding."
            );
        }
        self.readable.insert(real.clone());
        if tool != "read" {
            self.writable.insert(real.clone());
        }
        real.into_os_string().into_string().ok().context("The path is not UTF-8; use bash.")
    }

    pub(super) async fn read_file(&self, real: PathBuf) -> Result<String> {
        ensure!(self.readable.contains(&real), "Blocked. The path was not permitted.");
        let read = move || {
            let bytes =
                safe_fs::read(&real, MAX_READ_BYTES).with_context(|| format!("Cannot read {}", real.display()))?;
            Ok(pi::file_content(&bytes))
        };
        tokio::task::spawn_blocking(read).await?
    }

    pub(super) async fn write_file(&self, real: PathBuf, content: String) -> Result<String> {
        ensure!(self.writable.contains(&real), "Blocked. The path was not permitted.");
        let task = self.task.root();
        let write = move |notes: Notes| {
            let write = || {
                // Replacing needs no right to the file itself, but a read-only note should stay as it is.
                match safe_fs::open(&real, OFlags::WRONLY) {
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error),
                    _ => safe_fs::write(&real, content.as_bytes(), None),
                }
                .with_context(|| format!("Cannot write {}", real.display()))
            };
            notes.change_file(task, &real, write)
        };
        self.app.notes(write).await.map(|()| String::new())
    }

    pub(super) async fn send_file(&mut self, input: &Value) -> Result<String> {
        let path = argument(input, "path")?;
        let path = shellexpand::tilde(path.strip_prefix('@').unwrap_or(path));
        let real = self.authorise_path("send_file", PathBuf::from(&*path), None).await?;
        let name = text::file_name(&real.file_name().unwrap_or_default().to_string_lossy());
        let caption = text::clip(input["caption"].as_str().unwrap_or_default(), 500);
        let to = self.task.conversation.clone();
        let state_dir = self.config.state_dir.clone();
        let queue = move |notes: Notes| {
            let mut file =
                safe_fs::open(&real, OFlags::RDONLY).with_context(|| format!("Cannot read {}", real.display()))?;
            ensure!(
                (1..=MAX_SEND_BYTES).contains(&file.metadata()?.len()),
                "The file is empty, or over Telegram's limit of 50 MB."
            );
            if to.is_terminal() {
                return notes
                    .store
                    .run_blocking(|db| db.send(&to, Message::plain(format!("{} {caption}", real.display()))));
            }
            let copy = PathBuf::from(layout::OUTBOX).join(ids::random_hex(12)?);
            let mut target = std::fs::File::create_new(state_dir.join(&copy))?;
            std::io::copy(&mut std::io::Read::take(&mut file, MAX_SEND_BYTES), &mut target)?;
            target.sync_data()?;
            notes.store.run_blocking(|db| {
                db.send(&to, Message { file: Some(Attachment { name, copy }), ..Message::plain(caption) })
            })
        };
        self.app.notes(queue).await.map(|_| "The file is on its way.".into())
    }
}

/// A `write`'s content, or an `edit`'s replacements.
fn describe_change(tool: &str, input: &Value) -> String {
    let signed = |sign: &str, text: &Value| {
        text.as_str().unwrap_or_default().lines().map(|line| format!("{sign} {line}\n")).collect::<String>()
    };
    match input["edits"].as_array().filter(|_| tool == "edit") {
        Some(edits) => {
            edits.iter().map(|edit| signed("-", &edit["oldText"]) + &signed("+", &edit["newText"])).collect()
        }
        None => input["content"].as_str().map_or_else(|| input.to_string(), Into::into),
    }
}
