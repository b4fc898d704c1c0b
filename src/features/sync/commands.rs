//! `/sync`, and the buttons under a conflict.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryFutureExt;
use serde::{Deserialize, Serialize};

use super::{
    conflicts::{Conflict, Resolution, keep_side},
    run,
};
use crate::engine::{
    commands::{
        Commit, Input, Sender,
        buttons::{self, ButtonAction, Press},
        table::{Invocation, Users},
    },
    ids::MessageId,
    log::message::Message,
    queue::task::{NewTask, Origin},
    trust::Trust,
};

/// The chat's later messages wait for a command.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn sync(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let report = run::sync_now(sender.notes.clone(), run::Asker::Person);
    let mut syncing = report.map_ok(|report| report.map_or_else(|error| run::explain(&error), |it| it.to_string()));
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut syncing).await {
        return Ok(input.say(outcome?));
    }
    let (store, to) = (sender.store.clone(), input.conversation.clone());
    let say = input.say("I am syncing, and will tell you when that is done.");
    Ok(Box::new(move |db| {
        tokio::spawn(async move {
            let outcome = syncing.await?;
            store.run_retrying(move |db| db.send(&to, Message::plain(&outcome))).await
        });
        say(db)
    }))
}

async fn resolve(sender: &Sender, input: &Input, id: MessageId, conflict: Conflict, how: Resolution) -> Commit {
    let outcome = match how {
        Resolution::Theirs => "✅ Kept the other device's",
        Resolution::Ours => "✅ Kept the one from here",
        Resolution::Merge => {
            // Members can name a file there.
            let is_shared = conflict.note.starts_with(&sender.viewer.notes.shared);
            let trust = if is_shared { Trust::Outside } else { Trust::Own };
            let [note, copy] = [conflict.note, conflict.copy].map(|path| sender.viewer.notes_dir.join(path));
            let origin = Origin::Message { images: Vec::new(), is_skill: true, is_in_inbox: false };
            let task =
                NewTask { origin, trust, words: String::new(), ..input.task(format!("/merge {note:?} {copy:?}")) };
            return buttons::once(id, "Merging.", Box::new(move |db| db.enqueue(&task).map(Some)));
        }
    };
    let act = input.act("Settled a conflict");
    match sender.notes.run(move |notes| keep_side(notes, &act, &conflict, how == Resolution::Ours)).await {
        Ok(()) => Box::new(move |db| db.close_buttons(id, outcome).map(|_| None)),
        Err(error) => sender.report(input, "I changed nothing", &error),
    }
}

/// The buttons under a conflict.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictButton {
    Conflict(Box<Conflict>, Resolution),
}

impl ButtonAction for ConflictButton {
    fn users(&self) -> Users {
        Users::Owner
    }

    async fn press(self, Press { sender, input, entry, .. }: Press<'_>) -> Commit {
        let Self::Conflict(conflict, how) = self;
        resolve(sender, input, entry.id, *conflict, how).await
    }
}
