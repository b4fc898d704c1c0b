//! `/sync`, and the buttons under a conflict.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryFutureExt;

use super::run;
use crate::engine::{
    commands::{Commit, Input, Sender, buttons, table::Call},
    ids::MessageId,
    log::message::{Conflict, Message, Resolution},
    queue::task::{NewTask, Origin},
    trust::Trust,
};

/// The chat's later messages wait for a command.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn sync(Call { commands, input, .. }: Call<'_>) -> Result<Commit> {
    let report = run::now(commands.notes.clone(), run::Asker::Person);
    let mut syncing = report.map_ok(|report| report.map_or_else(|error| run::explain(&error), |it| it.to_string()));
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut syncing).await {
        return Ok(input.say(outcome?));
    }
    let (store, to) = (commands.store.clone(), input.conversation.clone());
    let say = input.say("I am syncing, and will tell you when that is done.");
    Ok(Box::new(move |db| {
        tokio::spawn(async move {
            let outcome = syncing.await?;
            store.run_retrying(move |db| db.send(&to, Message::plain(&outcome))).await
        });
        say(db)
    }))
}

impl Sender {
    pub async fn resolve(&self, input: &Input, id: MessageId, conflict: Conflict, how: Resolution) -> Commit {
        let outcome = match how {
            Resolution::Theirs => "✅ Kept the other device's",
            Resolution::Ours => "✅ Kept the one from here",
            Resolution::Merge => {
                // Members can name a file there.
                let is_shared = conflict.note.starts_with(&self.viewer.clone().notes.shared);
                let trust = if is_shared { Trust::Outside } else { Trust::Own };
                let [note, copy] = [conflict.note, conflict.copy].map(|path| self.viewer.clone().notes_dir.join(path));
                let origin = Origin::Message { images: Vec::new(), is_skill: true, is_in_inbox: false };
                let task =
                    NewTask { origin, trust, words: String::new(), ..input.task(format!("/merge {note:?} {copy:?}")) };
                return buttons::once(id, "Merging.", Box::new(move |db| db.enqueue(&task).map(Some)));
            }
        };
        let act = input.act("Settled a conflict");
        match self.notes.run(move |notes| notes.keep_side(&act, &conflict, how == Resolution::Ours)).await {
            Ok(()) => Box::new(move |db| db.close_buttons(id, outcome).map(|_| None)),
            Err(error) => self.report(input, "I changed nothing", &error),
        }
    }
}
