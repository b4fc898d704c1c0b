//! The table of chat commands.

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};

use super::{Commit, Input, Sender, changes, reports, turns};
use crate::engine::{
    config::agent::Agent,
    feature::Features,
    log::message::EXAMPLES,
    people::{self, person::Person},
    queue::{
        command::SessionCommand,
        task::{NewTask, Origin},
    },
};

/// One use of a command.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub sender: &'a Sender,
    pub input: &'a Input,
    /// What follows the name, trimmed.
    pub arguments: &'a str,
}

impl Invocation<'_> {
    /// The one that answers in this conversation.
    pub async fn agent(&self) -> Result<Agent> {
        let (viewer, to) = (self.sender.viewer.clone(), self.input.conversation.clone());
        self.sender.store.run(move |db| people::agent_for(db, &viewer, &to, &db.settings(&to)?).cloned()).await
    }
}

type Run = for<'a> fn(Invocation<'a>) -> BoxFuture<'a, Result<Commit>>;

/// One of the chat's `/commands`.
pub struct Command {
    name: &'static str,
    /// For the menu and `/help`. Without it, the command is not listed.
    about: Option<&'static str>,
    /// What follows the name is text for a note or the agent, so a front end keeps its markup.
    takes_prose: bool,
    users: Users,
    section: Section,
    run: Run,
}

/// Where a command stands in the menu and in `/help`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Conversation,
    Notes,
    Changes,
    Lists,
    Agent,
    People,
    Help,
}

/// Who may use a command or a button.
#[derive(Clone, Copy)]
pub enum Users {
    All,
    /// For what shows or changes a conversation's session, since a group's is not the members'.
    NotMembersInGroups,
    NotMembers,
    Owner,
}

impl Users {
    pub fn include(self, input: &Input) -> bool {
        match self {
            Self::All => true,
            Self::NotMembersInGroups => !input.is_member_in_group(),
            Self::NotMembers => !matches!(input.person, Person::Member(_)),
            Self::Owner => input.person == Person::Owner,
        }
    }
}

impl Command {
    /// Members cannot use it, until `used_by` says so. It must then show them only what is theirs.
    pub const fn new(section: Section, name: &'static str, about: &'static str, run: Run) -> Self {
        Self { name, about: Some(about), takes_prose: false, users: Users::NotMembers, section, run }
    }

    pub const fn used_by(self, users: Users) -> Self {
        Self { users, ..self }
    }

    pub const fn with_prose(self) -> Self {
        Self { takes_prose: true, ..self }
    }

    const fn unlisted(self) -> Self {
        Self { about: None, ..self }
    }

    fn refusal(&self) -> &'static str {
        match self.users {
            Users::All | Users::NotMembersInGroups => "Send me that command in private.",
            Users::NotMembers => "That command is not for members. /help lists yours.",
            Users::Owner => "That command is only for the owner. /help lists yours.",
        }
    }
}

/// The engine's own.
const COMMANDS: &[Command] = &[
    Command::new(Section::Conversation, "new", "Start a new conversation", |call| turns::new(call).boxed())
        .used_by(Users::NotMembersInGroups)
        .with_prose(),
    Command::new(Section::Conversation, "stop", "Stop what I am doing", |call| turns::stop(call).boxed())
        .used_by(Users::All),
    Command::new(Section::Changes, "undo", "Take back my last change", |call| changes::undo(call).boxed())
        .used_by(Users::All),
    Command::new(Section::Changes, "diff", "Show my last change", |call| changes::diff(call).boxed())
        .used_by(Users::All),
    Command::new(Section::Changes, "changes", "List my recent changes", |call| changes::list(call).boxed())
        .used_by(Users::All),
    Command::new(Section::Agent, "status", "Show the model, context use and cost", |call| {
        reports::status(call).boxed()
    })
    .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "usage", "Show tokens and cost, today and this month", |call| {
        reports::usage(call).boxed()
    })
    .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "log", "Show what I did today", |call| reports::log(call).boxed())
        .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "retry", "Ask the last message again", |call| turns::retry(call).boxed())
        .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "plan", "Switch read-only mode on or off", |call| turns::plan(call).boxed())
        .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "model", "Choose the model", |call| choose(call, SessionCommand::Model).boxed())
        .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "thinking", "Choose how hard the model thinks", |call| {
        choose(call, SessionCommand::Thinking).boxed()
    })
    .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "compact", "Summarise the conversation to free context", |call| {
        queue(call, SessionCommand::Compact).boxed()
    })
    .used_by(Users::NotMembersInGroups),
    Command::new(Section::Agent, "agent", "Switch to another agent", |call| {
        choose(call, SessionCommand::Agent).boxed()
    }),
    Command::new(Section::Agent, "skills", "List skills and prompt templates", |call| {
        queue(call, SessionCommand::Skills).boxed()
    })
    .used_by(Users::NotMembersInGroups),
    Command::new(Section::Help, "help", "List the commands", |call| help(call).boxed()).used_by(Users::All),
    Command::new(Section::Help, "start", "", |call| queue(call, SessionCommand::Welcome).boxed())
        .used_by(Users::NotMembersInGroups)
        .unlisted(),
];

fn all(features: Features) -> Vec<&'static Command> {
    let mut all = Vec::from_iter(COMMANDS.iter().chain(features.commands()));
    all.sort_by_key(|command| command.section);
    all
}

fn find(features: Features, name: &str) -> Option<&'static Command> {
    COMMANDS.iter().chain(features.commands()).find(|command| command.name == name)
}

/// Each listed command's name, and what it does.
pub fn menu(features: Features) -> impl Iterator<Item = (&'static str, &'static str)> {
    all(features).into_iter().filter_map(|command| Some((command.name, command.about?)))
}

/// Those of [`menu`] that this person may use there.
pub fn menu_for(features: Features, input: &Input) -> impl Iterator<Item = (&'static str, &'static str)> {
    all(features)
        .into_iter()
        .filter(|command| command.users.include(input))
        .filter_map(|command| Some((command.name, command.about?)))
}

pub fn is_known(features: Features, name: &str) -> bool {
    find(features, name).is_some()
}

/// A skill takes prose too.
pub fn takes_prose(features: Features, name: &str) -> bool {
    find(features, name).is_none_or(|command| command.takes_prose)
}

/// A name that is not in the table is taken for a skill's. Only the agent knows those.
pub async fn run(sender: &Sender, input: &Input, name: &str, arguments: &str) -> Result<Commit> {
    if let Some(command) = find(sender.viewer.config.features, name) {
        if !command.users.include(input) {
            return Ok(input.say(command.refusal()));
        }
        return (command.run)(Invocation { sender, input, arguments }).await;
    }
    let origin = Origin::Message { images: Vec::new(), is_skill: true, is_in_inbox: false };
    let task = NewTask { origin, ..input.task(format!("/{name} {arguments}").trim_end()) };
    Ok(Box::new(move |db| db.enqueue(&task).map(Some)))
}

async fn queue(call: Invocation<'_>, command: SessionCommand) -> Result<Commit> {
    Ok(call.input.queue(command))
}

async fn choose(call: Invocation<'_>, command: fn(Option<String>) -> SessionCommand) -> Result<Commit> {
    let name = Some(call.arguments.to_owned()).filter(|name| !name.is_empty());
    Ok(call.input.queue(command(name)))
}

async fn help(call: Invocation<'_>) -> Result<Commit> {
    let lines: String = menu_for(call.sender.viewer.config.features, call.input)
        .map(|(name, about)| format!("\n/{name} – {about}"))
        .collect();
    Ok(call.input.say(format!("{EXAMPLES}\n{lines}")))
}
