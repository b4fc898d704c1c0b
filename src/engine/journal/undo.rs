//! Takes a turn back, and finishes what a kill has cut off.

use anyhow::Result;

use super::{
    Changes, Journal, Undoing,
    act::{Act, Via},
    receipt::Undone,
};
use crate::{
    engine::{
        files::handle::Notes,
        ids::TurnId,
        log::{
            conversation::Conversation,
            message::{Action, Button, Message},
        },
        people::{person::Person, viewer::Viewer},
        queue::UnfinishedUndo,
        store::Db,
        trust::Trust,
    },
    sys::{portable, text},
};

const MAX_REFUSALS_SHOWN: usize = 20;

pub struct UndoRequest {
    pub turn: TurnId,
    /// The one file to take back, as the receipt names it.
    pub only: Option<String>,
    /// Go ahead even where the turn overlapped with other work.
    pub confirmed: bool,
    pub by: Person,
    /// If it takes long, this chat is told how far it has come.
    pub watcher: Option<Conversation>,
}

pub struct UndoReport {
    pub outcome: UndoOutcome,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UndoOutcome {
    /// Everything is as it was, later edits aside.
    Complete,
    /// Some or all of it is left as it is.
    Incomplete,
    /// Nothing was done, because the turn overlapped with other work.
    NeedsConfirming,
}

impl UndoRequest {
    /// Of all of a turn.
    pub fn of(turn: TurnId, by: &Person) -> Self {
        Self { turn, only: None, confirmed: false, by: by.clone(), watcher: None }
    }
}

impl UndoReport {
    fn refused(why: String) -> Self {
        Self { outcome: UndoOutcome::Incomplete, message: Message::plain(why) }
    }
}

/// The one of `files` that `wanted` means: by its path, or by its name if no other has that.
fn file_meant(files: &[String], wanted: &str) -> Option<String> {
    let name = portable::key(wanted.trim_matches(['"', '\'', ' ']).as_ref());
    let endings = [format!("/{name}"), format!("/{name}.md")];
    let is_like =
        |file: &&String| endings.iter().any(|ending| format!("/{}", portable::key(file.as_ref())).ends_with(ending));
    let like = Vec::from_iter(files.iter().filter(is_like));
    let only_one_like_it = if let [only] = like[..] { Some(only) } else { None };
    files.iter().find(|file| *file == wanted).or(only_one_like_it).cloned()
}

impl Changes {
    pub async fn undo(&self, request: UndoRequest) -> Result<UndoReport> {
        // In a task of its own, so that it is finished even if whoever asked for it goes away.
        let changes = self.clone();
        tokio::spawn(async move { changes.undo_alone(request).await }).await?
    }

    async fn undo_alone(&self, UndoRequest { turn, only, confirmed, by, watcher }: UndoRequest) -> Result<UndoReport> {
        let _alone = self.undoing.lock().await;
        let (changed, summary) = self.store.run(move |db| Ok((db.changing_turn(turn)?, db.turn(turn)?))).await?;
        let (Some(changed), Some(receipt)) = (changed, self.past_receipt(turn).await?) else {
            let why = format!(
                "Turn {turn} changed nothing of yours, or is older than the history. /changes lists the turns."
            );
            return Ok(UndoReport::refused(why));
        };
        if summary.as_ref().is_some_and(|summary| !summary.state.is_finished()) {
            return Ok(UndoReport::refused(format!("Turn {turn} is still running. Wait for it, or send /stop.")));
        }
        if receipt.undone == Undone::All {
            return Ok(UndoReport::refused(format!("Turn {turn} is undone already. /changes lists the turns.")));
        }
        let file = only.as_ref().and_then(|wanted| file_meant(&receipt.single_files, wanted));
        if let Some(wanted) = only
            && file.is_none()
        {
            let [wanted, left] =
                [wanted, receipt.single_files.join(", ")].map(|it| text::one_line(&text::visible(&it), 300));
            let left =
                if left.is_empty() { "It has no file left to undo.".into() } else { format!("These are left: {left}") };
            return Ok(UndoReport::refused(format!(
                "{wanted} is undone already, or is not one file of turn {turn}. {left}"
            )));
        }
        if receipt.is_uncertain && !confirmed {
            let question = format!(
                "Turn {turn} overlapped with other work on the notes, so undoing it may take that back too. Undo it \
                 anyway?"
            );
            let button = Button::new("Undo anyway", Action::Undo { turn, confirmed: true, only: file });
            let message = Message::plain(question).and_buttons([button]);
            return Ok(UndoReport { outcome: UndoOutcome::NeedsConfirming, message });
        }
        // The report quotes names that the turn chose.
        let trust = summary.map_or(changed.trust, |summary| summary.trust.quoted());
        let via = if changed.via == Via::Chat { Via::Chat } else { Via::Page };
        let act = Act { trust, ..Act::by(&by, &changed.conversation, via, &format!("Undo of turn {turn}")) };
        let only = file.clone();
        let undo = self.store.run(move |db| db.add_undo(&act, turn, only.as_deref())).await?;
        self.carry_out(&Undoing { turn, undo, only: file, watcher }, changed.conversation, trust).await
    }

    async fn carry_out(&self, undoing: &Undoing, conversation: Conversation, trust: Trust) -> Result<UndoReport> {
        let &Undoing { turn, undo, .. } = undoing;
        let refusals = self.undo_each_kind(undoing).await;
        let is_whole = undoing.only.is_none() && refusals.as_ref().is_ok_and(Vec::is_empty);
        self.store
            .run_retrying(move |db| db.finish_undo(undo).and_then(|()| if is_whole { db.revive(turn) } else { Ok(()) }))
            .await?;
        let receipt = self.close_turn(undo).await?;
        let refusals = refusals?;
        let mut message = Message::plain(report(undoing, &refusals, receipt.is_some()));
        if let Some(receipt) = receipt {
            let lines = receipt.lines.join("\n");
            let news = format!(
                "The user undid an earlier turn. The undo made these changes. Read a file again before you edit it:\n{lines}"
            );
            self.store.run(move |db| db.add_context(&conversation, &news, trust)).await?;
            let listed = receipt.message();
            message = message.and_plain(listed.text()).with_trust(trust);
            message.buttons = listed.buttons;
        }
        let outcome = if refusals.is_empty() { UndoOutcome::Complete } else { UndoOutcome::Incomplete };
        Ok(UndoReport { outcome, message })
    }
}

impl Journal {
    /// After a start, before anything else is changed. Each intended entry is settled, and each undo finished.
    pub async fn recover(&self) -> Result<()> {
        let settle_files = |notes: Notes| {
            drop(notes.editor(None)?);
            notes.viewer.hooks().try_for_each(|hooks| hooks.recover(notes))
        };
        if let Err(error) = self.workspaces.owners().run(settle_files).await {
            tracing::error!("cannot settle the edits that a restart has cut off: {error:#}");
        }
        // A turn that goes on settles its own entries at its end.
        let look = |db: &Db| {
            let mut turns = db.turns_with_intended_entries()?;
            let open = db.open_turns()?;
            turns.retain(|turn| open.iter().all(|open| open.id != *turn));
            Ok((turns, db.unfinished_undos()?))
        };
        let (turns, undos) = self.workspaces.store().run_retrying(look).await?;
        if turns.is_empty() && undos.is_empty() {
            return Ok(());
        }
        // A server that is away must not hold up the start.
        let (journal, alone) = (self.clone(), self.undoing.clone().lock_owned().await);
        tokio::spawn(async move {
            let _alone = alone;
            for turn in turns {
                let closed = async { journal.of(&journal.author_of(turn, turn).await?).close_turn(turn).await }.await;
                _ = closed.inspect_err(|error| tracing::error!("cannot settle turn {turn}: {error:#}"));
            }
            for undo in undos {
                _ = journal.resume(undo).await.inspect_err(|error| tracing::error!("cannot finish an undo: {error:#}"));
            }
        });
        Ok(())
    }

    /// The author of `turn`, as they see the changes of `about`.
    async fn author_of(&self, turn: TurnId, about: TurnId) -> Result<Viewer> {
        let owner = self.workspaces.owners().viewer();
        let look = move |db: &Db| {
            let Some(act) = db.changing_turn(turn)? else { return Ok(owner) };
            let author = act.author.unwrap_or(Person::Owner);
            Viewer::of(db, &owner, &author, &act.conversation)?.for_turn(db, about)
        };
        self.workspaces.store().run(look).await
    }

    async fn resume(&self, UnfinishedUndo { id, undone, only }: UnfinishedUndo) -> Result<()> {
        let store = self.workspaces.store();
        let Some(act) = store.run(move |db| db.changing_turn(id)).await? else {
            return store.run(move |db| db.finish_undo(id)).await;
        };
        let changes = self.of(&self.author_of(id, undone).await?);
        let undoing = Undoing { turn: undone, undo: id, only, watcher: None };
        let report = changes.carry_out(&undoing, act.conversation.clone(), act.trust).await?;
        store.run(move |db| db.send(&act.conversation, report.message)).await.map(drop)
    }
}

fn report(Undoing { turn, only, .. }: &Undoing, refusals: &[String], has_changed_something: bool) -> String {
    let what = only
        .as_ref()
        .map_or(format!("turn {turn}"), |file| format!("{} of turn {turn}", text::one_line(&text::visible(file), 120)));
    let heading = match (refusals.is_empty(), has_changed_something) {
        (true, _) => format!("Undid {what}."),
        (false, true) => format!("Undid part of {what}. Left as they are:"),
        (false, false) => format!("Could not undo {what}. Left as they are:"),
    };
    let mut lines = vec![heading];
    lines.extend(refusals.iter().take(MAX_REFUSALS_SHOWN).cloned());
    if refusals.len() > MAX_REFUSALS_SHOWN {
        lines.push(format!("… and {} more", refusals.len() - MAX_REFUSALS_SHOWN));
    }
    if !refusals.is_empty() {
        lines
            .push(format!("/diff {turn} shows what it changed, to mend that by hand. /changes lists the other turns."));
    }
    lines.join("\n")
}
