//! `/undo`, `/diff` and `/changes`.

use anyhow::Result;

use super::{Commit, Input, Sender, table::Invocation};
use crate::{
    engine::{
        config::Config,
        ids::TurnId,
        journal::{
            act::Via,
            receipt::Undone,
            store::{ChangingTurn, ReceiptFilter},
            undo::{UndoReport, UndoRequest},
        },
        log::message::{Action, Button, Message},
        people::{self, names, person::Person},
        store::Db,
    },
    sys::{text, timing},
};

const MAX_LISTED: usize = 8;
/// What the sync or a route has done must not crowd out what people have asked for.
const MAX_UNASKED: usize = 3;
const FILES_PER_PAGE: usize = 10;
const NO_CHANGES: &str = "I have changed no notes or schedules in this conversation.";
const NO_SUCH_TURN: &str = "No turn with that number changed anything of yours here. /changes lists those that did.";

impl Input {
    pub fn undo_of(&self, turn: TurnId) -> UndoRequest {
        UndoRequest { watcher: Some(self.conversation.clone()), ..UndoRequest::of(turn, &self.person) }
    }

    /// This conversation's receipts and, where it is the person's own, those for what they have done on a page.
    fn receipts(&self, db: &Db, config: &Config) -> Result<ReceiptFilter> {
        let is_own = people::person_of(db, config, &self.conversation.chat)? == self.person;
        let (conversation, person) = (Some(self.conversation.clone()), is_own.then(|| self.person.clone()));
        Ok(ReceiptFilter { conversation, person, ..ReceiptFilter::default() })
    }
}

/// Who is behind a turn, where that is somebody else than `reader`.
pub fn other_author(db: &Db, config: &Config, turn: &ChangingTurn, reader: &Person) -> Result<Option<String>> {
    let Some(author) = turn.author.as_ref().filter(|author| *author != reader) else { return Ok(None) };
    names::name_of(db, config, names::chat_of(db, config, author)?.as_ref()).map(Some)
}

impl Sender {
    pub async fn undo(&self, request: UndoRequest) -> Result<UndoReport> {
        let turn = request.turn;
        let about = self.store.run(move |db| db.conversation_of_receipt(turn)).await?;
        let report = self.for_turn(turn).await?.changes.undo(request).await?;
        self.notes.log(about.as_ref(), format!("Undo: {}", report.message.text())).await;
        Ok(report)
    }

    pub async fn show_diff(&self, input: &Input, turn: TurnId) -> Result<Commit> {
        if !self.is_visible(input, turn).await? {
            return Ok(input.say(NO_SUCH_TURN));
        }
        let Self { changes, notes, .. } = self.for_turn(turn).await?;
        let Some(receipt) = changes.receipt(turn).await? else { return Ok(input.say(NO_SUCH_TURN)) };
        let diff = notes.run(move |notes| notes.diff(turn)).await?;
        if diff.is_empty() {
            return Ok(input.say(format!("Turn {turn}:\n{}", receipt.lines.join("\n"))));
        }
        Ok(input.reply(Message::plain(format!("Turn {turn}:")).and_code("diff", diff)))
    }

    pub async fn offer_files(&self, input: &Input, turn: TurnId, page: usize) -> Result<Commit> {
        let files =
            self.for_turn(turn).await?.changes.past_receipt(turn).await?.map(|it| it.single_files).unwrap_or_default();
        if files.is_empty() {
            return Ok(input.say(format!("Turn {turn} has no file left to undo. /changes lists the turns.")));
        }
        let mut message =
            Message::plain(format!("Which file of turn {turn} should I put back? The others stay as they are."));
        let first = page.min((files.len() - 1) / FILES_PER_PAGE) * FILES_PER_PAGE;
        for file in files.iter().skip(first).take(FILES_PER_PAGE) {
            // The end of a path says most.
            let label =
                text::visible(file).chars().rev().take(50).collect::<Vec<_>>().into_iter().rev().collect::<String>();
            message = message
                .and_buttons([Button::new(label, Action::Undo { turn, confirmed: false, only: Some(file.clone()) })]);
        }
        let more = Action::PickFile { turn, page: first / FILES_PER_PAGE + 1 };
        Ok(input
            .reply(message.and_buttons((files.len() > first + FILES_PER_PAGE).then(|| Button::new("More ›", more)))))
    }

    /// A chat shows its own turns, and a terminal all that the viewer sees.
    async fn is_visible(&self, input: &Input, turn: TurnId) -> Result<bool> {
        let (input, viewer) = (input.clone(), self.viewer.clone());
        let look = move |db: &Db| {
            let Some(changed) = db.changing_turn(turn)? else { return Ok(false) };
            let is_own_page = changed.via == Via::Page
                && changed.author.is_some()
                && changed.author == input.receipts(db, &viewer.config)?.person;
            let is_in_terminal = input.conversation.is_terminal() && viewer.sees_chat(db, &changed.conversation)?;
            Ok(changed.conversation == input.conversation || is_in_terminal || is_own_page)
        };
        self.store.run(look).await
    }
}

/// The turn that the command names. Without a number it is the last one before the command arrived, so that a
/// command that is handled again after a crash still means the same turn.
async fn meant_turn(Invocation { sender, input, arguments }: Invocation<'_>) -> Result<Option<TurnId>> {
    if arguments.is_empty() {
        let (own, viewer) = (input.clone(), sender.viewer.clone());
        let asked = move |db: &Db| {
            db.receipts(&ReceiptFilter { is_asked: Some(true), ..own.receipts(db, &viewer.config)? }, MAX_LISTED)
        };
        let turns = sender.store.run(asked).await?;
        // A time that is yet to come was read from a clock that has gone back since.
        let is_earlier = |time| time <= input.arrived || time > sender.store.now();
        return Ok(turns.into_iter().find(|turn| is_earlier(turn.time)).map(|turn| turn.id));
    }
    let Ok(turn) = arguments.trim_start_matches('#').parse().map(TurnId) else { return Ok(None) };
    Ok(sender.is_visible(input, turn).await?.then_some(turn))
}

fn no_such_turn(call: Invocation) -> Commit {
    call.input.say(if call.arguments.is_empty() { NO_CHANGES } else { NO_SUCH_TURN })
}

pub async fn undo(call: Invocation<'_>) -> Result<Commit> {
    let Invocation { sender, input, arguments } = call;
    let conversation = input.conversation.clone();
    if arguments.is_empty() && sender.store.run(move |db| db.is_busy_for_user(&conversation)).await? {
        return Ok(input.say("I am still working on your last message, so I undid nothing. Wait or /stop, then /undo."));
    }
    let (number, file) = arguments
        .split_once(char::is_whitespace)
        .map_or((arguments, None), |(number, file)| (number, Some(file.trim().into())));
    let Some(turn) = meant_turn(Invocation { arguments: number, ..call }).await? else { return Ok(no_such_turn(call)) };
    Ok(input.reply(sender.undo(UndoRequest { only: file, ..input.undo_of(turn) }).await?.message))
}

pub async fn diff(call: Invocation<'_>) -> Result<Commit> {
    let Some(turn) = meant_turn(call).await? else { return Ok(no_such_turn(call)) };
    call.sender.show_diff(call.input, turn).await
}

pub async fn list(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let zone = sender.viewer.zone;
    let (own, viewer) = (input.clone(), sender.viewer.clone());
    let look = move |db: &Db| {
        let filter =
            if own.conversation.is_terminal() { ReceiptFilter::default() } else { own.receipts(db, &viewer.config)? };
        let mut turns = db.receipts(&ReceiptFilter { is_asked: Some(true), ..filter.clone() }, MAX_LISTED)?;
        turns.extend(db.receipts(&ReceiptFilter { is_asked: Some(false), ..filter }, MAX_UNASKED)?);
        turns.sort_by_key(|turn| std::cmp::Reverse(turn.time));
        let describe = |turn: ChangingTurn| {
            let cause = turn.cause.clone().or(db.turn(turn.id)?.map(|summary| summary.text));
            Ok((other_author(db, &viewer.config, &turn, &own.person)?, cause, turn))
        };
        turns.into_iter().map(describe).collect::<Result<Vec<_>>>()
    };
    let mut message = Message::default();
    for (author, cause, turn) in sender.store.run(look).await? {
        let id = turn.id;
        let Some(receipt) = sender.for_turn(id).await?.changes.receipt(id).await? else { continue };
        let mut heading = format!("Turn {id}, {}", timing::local(turn.time, zone));
        heading.extend(author.map(|name| format!(", by {name}")));
        heading += match receipt.undone {
            Undone::Nothing => "",
            Undone::Part => " (partly undone)",
            Undone::All => " (undone)",
        };
        heading.extend(cause.map(|cause| format!(": {}", text::one_line(&cause, 40))));
        let diff = Button::new(format!("Diff {id}"), Action::Diff(id));
        let undo = Button::new(format!("Undo {id}"), Action::undo(id));
        let one =
            receipt.offers_single_files().then(|| Button::new("One file…", Action::PickFile { turn: id, page: 0 }));
        message = message
            .and_plain(format!("{heading}\n{}", receipt.lines.join("\n")))
            .and_buttons([diff, undo].into_iter().chain(one));
    }
    Ok(if message.blocks.is_empty() { input.say(NO_CHANGES) } else { input.reply(message) })
}
