//! `/setups`, and what every front end can do to a set-up.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::{engine::{commands::{Commit, Input, Sender, table::Call}, config::addition::Reach, failure::Advice, ids::AdditionId, journal::act::{Act, Via}, log::message::{Action, Block, Button, Message, SetupAction}, people::{person::Person, viewer::Viewer}, store::Db, trust::Trust}, features::automations::settings::Automations, sys::{hash::sha256, redact}};
use super::{changes, registry::LoadedSetup, stored::StoredSetup, visibility};

const PER_ROW: usize = 4;
const MAX_SECRET_BYTES: usize = 4096;
const GONE: &str = "That set-up is gone. /setups lists the others.";
pub const NONE_YET: &str = "Nothing is set up. Ask me for something: \"Tell me when this page changes\", \"Watch my Scans folder\" or \"Learn this: …\".";

pub fn visible(db: &Db, viewer: &Viewer, input: &Input) -> Result<Vec<Arc<LoadedSetup>>> {
    visibility::visible(db, viewer, &input.person, &input.conversation)
}

pub async fn list(Call { commands, input, .. }: Call<'_>) -> Result<Commit> {
    let commands = commands.clone();
    Ok(input.reply_with(move |db, input| {
        let all = visible(db, &commands.viewer.clone(), input)?;
        match all.as_slice() {
            [] => return Ok(Message::plain(NONE_YET)),
            [only] => return Ok(commands.show_setup(input, only)),
            _ => {}
        }
        let numbered: Vec<_> = all.iter().zip(1_usize..).collect();
        let line = |(setup, number): &(&Arc<LoadedSetup>, _)| {
            let place = if setup.stored.conversation == input.conversation { "" } else { " (in another chat)" };
            format!("{number}. {}{place}: {}", setup.stored.name, visibility::condition(setup, &commands.health))
        };
        let message = Message::plain(Vec::from_iter(numbered.iter().map(line)).join("\n"))
            .and_plain("Press a number to see or remove that one.");
        let button = |(setup, number): &(&Arc<LoadedSetup>, usize)| {
            Button::new(number.to_string(), Action::Setup(setup.stored.id, SetupAction::Show, None))
        };
        Ok(numbered.chunks(PER_ROW).fold(message, |message, row| message.and_buttons(row.iter().map(button))))
    }))
}

/// What its buttons are offered for. Once this has changed, they do nothing.
pub fn state_of(setup: &StoredSetup) -> String {
    format!("{:.12}", sha256(&setup.toml))
}

/// What can be done to it, each with the label of its button.
pub fn actions(setup: &LoadedSetup) -> Vec<(String, SetupAction)> {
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
    let is_theirs = visible(db, viewer, input)?.iter().any(|setup| setup.stored.id == id);
    let mut setup = db.setup(id)?.filter(|_| is_theirs).context(Advice(GONE.into()))?;
    let value = value.trim();
    let is_sound = (1..=MAX_SECRET_BYTES).contains(&value.len()) && !value.contains(char::is_control);
    ensure!(is_sound, Advice(format!("A secret is one line of up to {MAX_SECRET_BYTES} bytes. Enter it again.")));
    let secret = setup.secrets.iter_mut().find(|secret| secret.name.eq_ignore_ascii_case(name));
    let secret = secret.filter(|secret| !secret.is_generated);
    secret.context(Advice("That set-up takes no secret of that name.".into()))?.value = Some(value.into());
    redact::register_entered(value);
    db.put_setup(Some(id), &setup)?;
    Ok(match setup.missing_secrets().next() {
        Some(next) => format!("Saved. {} still needs {}.", setup.name, next.name),
        None => format!("Saved. {} has all that it needs, and starts.", setup.name),
    })
}

impl Sender {
    fn show_setup(&self, input: &Input, setup: &LoadedSetup) -> Message {
        let stored = &setup.stored;
        let heading =
            format!("{}: {}. {}", stored.name, visibility::condition(setup, &self.health), reach(stored, input));
        let message = Message::plain(format!("{heading}\n\n{}", setup.shown.in_words()).trim_end());
        actions(setup).into_iter().fold(message, |message, (label, action)| {
            message.and_buttons([Button::new(label, Action::Setup(stored.id, action, Some(state_of(stored))))])
        })
    }

    pub fn act_on_setup(
        &self,
        db: &Db,
        input: &Input,
        via: Via,
        id: AdditionId,
        action: SetupAction,
        offered: Option<&str>,
    ) -> Result<Message> {
        let found = visible(db, &self.viewer.clone(), input)?.into_iter().find(|setup| setup.stored.id == id);
        let Some((setup, stored)) = found.zip(db.setup(id)?) else { return Ok(Message::plain(GONE)) };
        if offered.is_some_and(|offered| offered != state_of(&stored)) {
            let mut again = self.show_setup(input, &setup);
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
            SetupAction::Show | SetupAction::Share(_) => Ok(self.show_setup(input, &setup)),
            SetupAction::Run => {
                setup.shown.sources.iter().for_each(|source| self.health.wake(&source.topic()));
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
    pub fn run_source(&self, name: &str) -> Result<String> {
        let viewer = self.viewer.clone();
        let found = viewer
            .settings::<Automations>()
            .sources
            .iter()
            .find(|source| source.topic().eq_ignore_ascii_case(&format!("source/{name}")));
        let source = found.context(Advice(format!("There is no source named {name:?}. `evie status` lists them.")))?;
        ensure!(source.kind.polls(), Advice(format!("{name} does not poll; it reports each thing as it happens.")));
        self.health.wake(&source.topic());
        Ok(format!("{name} is looking now. The events show what it finds."))
    }
}
