//! One Markdown file a day that says, in plain words, what Evie did.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use chrono::{NaiveDate, NaiveTime};

use super::{handle::Notes, workspace::Workspace};
use crate::{
    engine::{
        log::conversation::Conversation,
        people::{self, viewer::Viewer},
        store::Db,
    },
    sys::{address, redact, safe_fs, text, timing},
};

const MAX_BYTES: u64 = 50_000_000;
/// Stands for the conversation in an entry that is about none.
const EVERYTHING: &str = "Evie";

/// A line of the log, which is written as `- 07:30:00 (main) Text`.
struct Entry {
    time: NaiveTime,
    /// `None` if it is about Evie as a whole.
    about: Option<Conversation>,
    text: String,
}

impl Entry {
    /// `None` for a line that Evie has not written.
    fn parse(line: &str) -> Option<Self> {
        let (time, rest) = line.strip_prefix("- ")?.split_once(" (")?;
        let (about, text) = rest.split_once(") ")?;
        let about = if about == EVERYTHING { None } else { Some(about.parse().ok()?) };
        Some(Self { time: time.parse().ok()?, about, text: text.into() })
    }

    fn is_for(&self, reader: &Conversation, sees_other_chats: bool) -> bool {
        match &self.about {
            None => sees_other_chats,
            Some(about) => about.chat == reader.chat || (sees_other_chats && about.is_terminal()),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let about = self.about.as_ref().map_or(EVERYTHING.into(), Conversation::to_string);
        write!(f, "- {} ({about}) {}", self.time.format("%H:%M:%S"), self.text)
    }
}

fn file_of(viewer: &Viewer, day: NaiveDate) -> Result<PathBuf> {
    let dir = safe_fs::anchored_path(&viewer.notes.log_dir, viewer.writable_paths())?;
    Ok(dir.join(format!("{day}.md")))
}

/// What is about a member's chat goes in their own log, and all else in the owner's.
pub fn write(notes: Notes, about: Option<&Conversation>, entry: &str) -> Result<()> {
    let member = |db: &Db| about.map_or(Ok(None), |about| people::member_of(db, &notes.viewer.config, &about.chat));
    let member = notes.store.run_blocking(member)?.map(|member| Viewer::of_member(notes.viewer, member));
    let notes = member.as_ref().map_or(notes.owners(), |member| notes.of(member));
    let time = notes.store.now().with_timezone(&notes.viewer.zone).time();
    let file = file_of(notes.viewer, timing::day(notes.store.now(), notes.viewer.zone))?;
    let entry = Entry { time, about: about.cloned(), text: text::one_line(&redact::text(entry), 2000) };
    let line = format!("{entry}\n");
    // It quotes the model, and is in no journal.
    if Workspace::holding(notes.viewer, &file)?.is_some() {
        let record = |db: &Db, key: &str| match about {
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
        reader.is_terminal() || Entry::parse(line).is_some_and(|entry| entry.is_for(reader, sees_other_chats))
    };
    Ok(text::decode_file(&bytes).lines().filter(may_read).map(Into::into).collect())
}
