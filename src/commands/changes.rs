//! `/undo`, `/diff` and `/changes`.

use anyhow::Result;

use super::{Commands, Commit, Input, table::Call};
use crate::{
    domain::{
        conversation::Conversation,
        ids::TurnId,
        message::{Action, Button, Message},
        receipt::Undone,
        timing,
    },
    sys::text,
    tools::changes::UndoReport,
};

const MAX_LISTED: usize = 8;
const NO_CHANGES: &str = "I have changed no notes or schedules in this conversation.";
const NO_SUCH_TURN: &str = "No turn with that number changed anything of yours here. /changes lists those that did.";

impl Commands {
    /// A long undo tells `watcher` how far it has come.
    pub async fn undo(&self, turn: TurnId, confirmed: bool, watcher: Option<&Conversation>) -> Result<UndoReport> {
        let about = self.store.run(move |db| db.conversation_of_receipt(turn)).await?;
        let report = self.for_turn(turn).await?.changes.undo(turn, confirmed, watcher).await?;
        self.notes.log(about.as_ref(), format!("Undo: {}", report.message.text())).await;
        Ok(report)
    }

    pub(super) async fn show_diff(&self, input: &Input, turn: TurnId) -> Result<Commit> {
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

    /// A chat sees its own turns, and a terminal sees all. Of those, the config hides what is another person's.
    async fn is_visible(&self, input: &Input, turn: TurnId) -> Result<bool> {
        let conversation = self.store.run(move |db| db.conversation_of_receipt(turn)).await?;
        Ok(conversation.is_some_and(|its| its == input.conversation || input.conversation.is_terminal()))
    }
}

/// The turn that the command names. Without a number it is the last one before the command arrived, so that a
/// command that is handled again after a crash still means the same turn.
async fn meant_turn(Call { commands, input, arguments }: Call<'_>) -> Result<Option<TurnId>> {
    if arguments.is_empty() {
        let conversation = input.conversation.clone();
        let turns = commands.store.run(move |db| db.changing_turns(Some(&conversation), MAX_LISTED)).await?;
        // A time that is yet to come was read from a clock that has gone back since.
        let is_earlier = |time| time <= input.arrived || time > commands.store.now();
        return Ok(turns.into_iter().find(|turn| is_earlier(turn.time)).map(|turn| turn.id));
    }
    let Ok(turn) = arguments.trim_start_matches('#').parse().map(TurnId) else { return Ok(None) };
    Ok(commands.is_visible(input, turn).await?.then_some(turn))
}

fn no_such_turn(call: Call) -> Commit {
    call.input.say(if call.arguments.is_empty() { NO_CHANGES } else { NO_SUCH_TURN })
}

pub async fn undo(call: Call<'_>) -> Result<Commit> {
    let Call { commands, input, arguments } = call;
    let conversation = input.conversation.clone();
    if arguments.is_empty() && commands.store.run(move |db| db.is_busy_for_user(&conversation)).await? {
        return Ok(input.say("I am still working on your last message, so I undid nothing. Wait or /stop, then /undo."));
    }
    let Some(turn) = meant_turn(call).await? else { return Ok(no_such_turn(call)) };
    Ok(input.reply(commands.undo(turn, false, Some(&input.conversation)).await?.message))
}

pub async fn diff(call: Call<'_>) -> Result<Commit> {
    let Some(turn) = meant_turn(call).await? else { return Ok(no_such_turn(call)) };
    call.commands.show_diff(call.input, turn).await
}

pub async fn list(Call { commands, input, .. }: Call<'_>) -> Result<Commit> {
    let zone = commands.config.get().zone;
    let only = Some(input.conversation.clone()).filter(|conversation| !conversation.is_terminal());
    let mut message = Message::default();
    for turn in commands.store.run(move |db| db.changing_turns(only.as_ref(), MAX_LISTED)).await? {
        let id = turn.id;
        let Some(receipt) = commands.for_turn(id).await?.changes.receipt(id).await? else { continue };
        let mut heading = format!("Turn {id}, {}", timing::local(turn.time, zone));
        heading += match receipt.undone {
            Undone::Nothing => "",
            Undone::Part => " (partly undone)",
            Undone::All => " (undone)",
        };
        if let Some(summary) = commands.store.run(move |db| db.turn(id)).await? {
            heading += &format!(": {}", text::one_line(&summary.text, 40));
        }
        let diff = Button::new(format!("Diff {id}"), Action::Diff(id));
        let undo = Button::new(format!("Undo {id}"), Action::Undo { turn: id, confirmed: false });
        message = message.and_plain(format!("{heading}\n{}", receipt.lines.join("\n"))).and_buttons([diff, undo]);
    }
    Ok(if message.blocks.is_empty() { input.say(NO_CHANGES) } else { input.reply(message) })
}
