//! `/setups`, and what every front end can do to a set-up.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    changes,
    registry::LoadedSetup,
    store::{find_setup, put_setup},
    stored::StoredSetup,
    visibility,
};
use crate::{
    engine::{
        commands::{
            Commit, Input, Sender,
            buttons::{ButtonAction, Press},
            table::{Invocation, Users},
        },
        config::addition::Reach,
        failure::Advice,
        ids::AdditionId,
        journal::act::{Act, Via},
        log::message::{Action, Block, Button, Message},
        people::{person::Person, viewer::Viewer},
        store::Db,
        trust::Trust,
    },
    features::automations::settings::Automations,
    sys::{hash::sha256, redact},
};

const PER_ROW: usize = 4;
const MAX_SECRET_BYTES: usize = 4096;
const GONE: &str = "That set-up is gone. /setups lists the others.";
pub const NONE_YET: &str = "Nothing is set up. Ask me for something: \"Tell me when this page changes\", \"Watch my Scans folder\" or \"Learn this: …\".";

pub fn listed_setups(db: &Db, viewer: &Viewer, input: &Input) -> Result<Vec<Arc<LoadedSetup>>> {
    visibility::visible_setups(db, viewer, &input.person, &input.conversation)
}

pub async fn list(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let sender = sender.clone();
    Ok(input.reply_with(move |db, input| {
        let all = listed_setups(db, &sender.viewer, input)?;
        match all.as_slice() {
            [] => return Ok(Message::plain(NONE_YET)),
            [only] => return Ok(show_setup(&sender, input, only)),
            _ => {}
        }
        let numbered: Vec<_> = all.iter().zip(1_usize..).collect();
        let line = |(setup, number): &(&Arc<LoadedSetup>, _)| {
            let place = if setup.stored.conversation == input.conversation { "" } else { " (in another chat)" };
            format!("{number}. {}{place}: {}", setup.stored.name, visibility::condition_of(setup, &sender.health))
        };
        let message = Message::plain(Vec::from_iter(numbered.iter().map(line)).join("\n"))
            .and_plain("Press a number to see or remove that one.");
        let button = |(setup, number): &(&Arc<LoadedSetup>, usize)| {
            Button::new(number.to_string(), SetupButton::Setup(setup.stored.id, SetupAction::Show, None))
        };
        Ok(numbered.chunks(PER_ROW).fold(message, |message, row| message.and_buttons(row.iter().map(button))))
    }))
}

/// What its buttons are offered for. Once this has changed, they do nothing.
pub fn state_of(setup: &StoredSetup) -> String {
    format!("{:.12}", sha256(&setup.toml))
}

/// What can be done to it, each with the label of its button.
pub fn setup_actions(setup: &LoadedSetup) -> Vec<(String, SetupAction)> {
    let StoredSetup { person, agent, scope, .. } = &*setup.stored;
    let mut actions = Vec::new();
    if setup.is_active() && setup.shown.sources.iter().any(|source| source.kind.polls()) {
        actions.push(("Check now".into(), SetupAction::Run));
    }
    if *person == Person::Owner && setup.shown.is_shareable() {
        let scopes = [
            ("Keep to its chat".into(), Reach::Conversation),
            (format!("Share with the {agent} agent"), Reach::Agent),
            ("Share with all".into(), Reach::All),
        ];
        actions.extend(
            scopes
                .into_iter()
                .filter(|(_, other)| other != scope)
                .map(|(label, scope)| (label, SetupAction::Share(scope))),
        );
    }
    actions.push(("Remove".into(), SetupAction::Remove));
    actions
}

pub fn reach(setup: &StoredSetup, input: &Input) -> String {
    let home = if setup.conversation == input.conversation {
        "this chat".into()
    } else {
        format!("the chat {}", setup.conversation)
    };
    match setup.scope {
        Reach::Conversation => format!("It belongs to {home}."),
        Reach::Agent => format!("It belongs to {home}, and is shared with every chat of the {} agent.", setup.agent),
        Reach::All => format!("It belongs to {home}, and is shared with all chats but members'."),
    }
}

/// Returns what to tell the user.
pub fn enter_secret(
    db: &Db,
    viewer: &Viewer,
    input: &Input,
    id: AdditionId,
    name: &str,
    value: &str,
) -> Result<String> {
    let is_theirs = listed_setups(db, viewer, input)?.iter().any(|setup| setup.stored.id == id);
    ensure!(is_theirs, Advice(GONE.into()));
    let mut setup = find_setup(db, id)?.context(Advice(GONE.into()))?;
    let value = value.trim();
    let is_sound = (1..=MAX_SECRET_BYTES).contains(&value.len()) && !value.contains(char::is_control);
    ensure!(is_sound, Advice(format!("A secret is one line of up to {MAX_SECRET_BYTES} bytes. Enter it again.")));
    let secret = setup.secrets.iter_mut().find(|secret| secret.name.eq_ignore_ascii_case(name));
    let secret = secret.filter(|secret| !secret.is_generated);
    secret.context(Advice("That set-up takes no secret of that name.".into()))?.value = Some(value.into());
    redact::register_entered(value);
    put_setup(db, Some(id), &setup)?;
    Ok(match setup.missing_secrets().next() {
        Some(next) => format!("Saved. {} still needs {}.", setup.name, next.name),
        None => format!("Saved. {} has all that it needs, and starts.", setup.name),
    })
}

fn show_setup(sender: &Sender, input: &Input, setup: &LoadedSetup) -> Message {
    let stored = &setup.stored;
    let heading =
        format!("{}: {}. {}", stored.name, visibility::condition_of(setup, &sender.health), reach(stored, input));
    let message = Message::plain(format!("{heading}\n\n{}", setup.shown.in_words()).trim_end());
    setup_actions(setup).into_iter().fold(message, |message, (label, action)| {
        message.and_buttons([Button::new(label, SetupButton::Setup(stored.id, action, Some(state_of(stored))))])
    })
}

pub fn act_on_setup(
    sender: &Sender,
    db: &Db,
    input: &Input,
    via: Via,
    id: AdditionId,
    action: SetupAction,
    offered: Option<&str>,
) -> Result<Message> {
    let found = listed_setups(db, &sender.viewer, input)?.into_iter().find(|setup| setup.stored.id == id);
    let Some((setup, stored)) = found.zip(find_setup(db, id)?) else { return Ok(Message::plain(GONE)) };
    if offered.is_some_and(|offered| offered != state_of(&stored)) {
        let mut again = show_setup(sender, input, &setup);
        again
            .blocks
            .insert(0, Block::Plain("It has been changed since that button was offered, so I did nothing.".into()));
        return Ok(again);
    }
    let begin = |cause| db.add_act(&Act::by(&input.person, &input.conversation, via, cause));
    match action {
        SetupAction::Share(scope) if stored.person == Person::Owner => {
            if scope != stored.scope {
                changes::share(db, begin("Shared a set-up")?, &stored, scope)?;
            }
            Ok(Message::plain(reach(&StoredSetup { scope, ..stored }, input)))
        }
        SetupAction::Show | SetupAction::Share(_) => Ok(show_setup(sender, input, &setup)),
        SetupAction::Run => {
            setup.shown.sources.iter().for_each(|source| sender.health.wake(&source.topic()));
            Ok(Message::plain("I am looking now. You hear from me if there is something new."))
        }
        SetupAction::Remove => {
            let turn = begin("Removed a set-up")?;
            crate::features::automations::setups::remove(db, turn, id)?;
            db.add_context(
                &stored.conversation,
                &format!("The user has removed the set-up {}.", stored.name),
                Trust::Own,
            )?;
            let lost = if stored.secrets.is_empty() { "" } else { ", and its secrets" };
            let undo = Button::new("Undo", Action::undo(turn));
            Ok(Message::plain(format!("Removed the set-up {}{lost}.", stored.name)).and_buttons([undo]))
        }
    }
}

/// One of the owner's, from the config file or a set-up. Returns what to tell the user.
pub fn run_source(sender: &Sender, name: &str) -> Result<String> {
    let viewer = sender.viewer.clone();
    let found = viewer
        .settings::<Automations>()
        .sources
        .iter()
        .find(|source| source.topic().eq_ignore_ascii_case(&format!("source/{name}")));
    let source = found.context(Advice(format!("There is no source named {name:?}. `evie status` lists them.")))?;
    ensure!(source.kind.polls(), Advice(format!("{name} does not poll; it reports each thing as it happens.")));
    sender.health.wake(&source.topic());
    Ok(format!("{name} is looking now. The events show what it finds."))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupAction {
    /// Shows what it does, with the buttons below.
    Show,
    /// Its sources that poll look now.
    Run,
    Share(Reach),
    Remove,
}

/// The buttons of `/setups`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupButton {
    /// With the state of the set-up for which it was offered.
    Setup(AdditionId, SetupAction, Option<String>),
}

impl ButtonAction for SetupButton {
    fn users(&self) -> Users {
        Users::NotMembersInGroups
    }

    async fn press(self, press: Press<'_>) -> Commit {
        let (Self::Setup(id, action, offered), sender) = (self, press.sender.clone());
        press
            .input
            .reply_with(move |db, input| act_on_setup(&sender, db, input, Via::Chat, id, action, offered.as_deref()))
    }
}
