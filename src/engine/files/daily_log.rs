//! One Markdown file a day that says, in plain words, what Evie did.

use std::path::PathBuf;

use anyhow::Result;
use chrono::NaiveDate;

use super::{handle::Notes, workspace::Workspace};
use crate::{
    engine::{
        log::conversation::Conversation,
        people::{self, viewer::Viewer},
        store::Db,
        trust::address,
    },
    sys::{redact, safe_fs, text, timing},
};

const MAX_BYTES: u64 = 50_000_000;
/// Stands for the conversation in an entry that is about none.
const EVERYTHING: &str = "Evie";

fn file_of(viewer: &Viewer, day: NaiveDate) -> Result<PathBuf> {
    let dir = safe_fs::anchored_path(&viewer.notes.log_dir, viewer.writable_paths())?;
    Ok(dir.join(format!("{day}.md")))
}

/// What is about a member's chat goes in their own log, and all else in the owner's.
pub fn write(notes: Notes, about: Option<&Conversation>, entry: &str) -> Result<()> {
    let member = |db: &Db| about.map_or(Ok(None), |about| people::member_of(db, &notes.viewer.config, &about.chat));
    let member = notes.store.run_blocking(member)?.map(|member| Viewer::of_member(notes.viewer, member));
    let notes = member.as_ref().map_or(notes.owners(), |member| notes.of(member));
    let time = notes.store.now().with_timezone(&notes.viewer.zone).format("%H:%M:%S");
    let file = file_of(notes.viewer, timing::day(notes.store.now(), notes.viewer.zone))?;
    let conversation = about;
    let about = about.map_or(EVERYTHING.into(), Conversation::to_string);
    let line = format!("- {time} ({about}) {}\n", text::one_line(&redact::text(entry), 2000));
    // It quotes the model, and is in no journal.
    if Workspace::holding(notes.viewer, &file)?.is_some() {
        let record = |db: &Db, key: &str| match conversation {
            Some(conversation) => db.add_address_written_in(conversation, key),
            None => db.add_written_address(key),
        };
        notes.store.run_blocking(|db| address::keys_in(&line).iter().try_for_each(|key| record(db, key)))?;
    }
    notes.unrecorded(&file, || Ok(safe_fs::append(&file, &line)?))
}

/// A chat's own entries. The owner also gets those of the terminals and of Evie as a whole, and a terminal gets all.
pub fn read(viewer: &Viewer, day: NaiveDate, reader: &Conversation, sees_other_chats: bool) -> Result<Vec<String>> {
    let bytes = match safe_fs::read(&file_of(viewer, day)?, MAX_BYTES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    let may_read = |line: &&str| {
        let about = line.split(' ').nth(2).and_then(|word| word.strip_prefix('(')?.strip_suffix(')'));
        match about.map(|about| (about, about.parse::<Conversation>())) {
            _ if reader.is_terminal() => true,
            Some((EVERYTHING, _)) => sees_other_chats,
            Some((_, Ok(about))) => about.chat == reader.chat || (sees_other_chats && about.is_terminal()),
            _ => false,
        }
    };
    Ok(text::decode_file(&bytes).lines().filter(may_read).map(Into::into).collect())
}
