//! The table of chat commands.

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};

use super::{Commit, Input, Sender, changes, reports, turns};
use crate::{
    engine::{
        log::message::EXAMPLES,
        people::person::Person,
        queue::{
            command::SessionCommand,
            task::{NewTask, Origin},
        },
    },
    features::{
        automations::setups::commands as setups, grants, household::commands, notes::commands as notes,
        reminders::commands as schedules, sign_in::commands as web, sync::commands as sync,
    },
};

/// One use of a command.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub commands: &'a Sender,
    pub input: &'a Input,
    /// What follows the name, trimmed.
    pub arguments: &'a str,
}

type Run = for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<Commit>>;

struct Command {
    name: &'static str,
    /// For the menu and `/help`. Without it, the command is not listed.
    about: Option<&'static str>,
    /// What follows the name is text for a note or the agent, so a front end keeps its markup.
    takes_prose: bool,
    users: Users,
    run: Run,
}

/// Who may use a command.
#[derive(Clone, Copy)]
enum Users {
    All,
    /// It shows or changes a conversation's session, and a group's is not the members'.
    NotMembersInGroups,
    NotMembers,
}

const fn command(name: &'static str, about: &'static str, run: Run) -> Command {
    Command { name, about: Some(about), takes_prose: false, users: Users::NotMembersInGroups, run }
}

impl Command {
    const fn used_by(self, users: Users) -> Self {
        Self { users, ..self }
    }

    fn refusal(&self, input: &Input) -> Option<&'static str> {
        match self.users {
            Users::NotMembers if matches!(input.person, Person::Member(_)) => {
                Some("That command is not for members. /help lists yours.")
            }
            Users::NotMembersInGroups if input.is_member_in_group() => Some("Send me that command in private."),
            _ => None,
        }
    }

    const fn with_prose(self) -> Self {
        Self { takes_prose: true, ..self }
    }
}

const COMMANDS: &[Command] = &[
    command("new", "Start a new conversation", |call| turns::new(call).boxed()).with_prose(),
    command("stop", "Stop what I am doing", |call| turns::stop(call).boxed()).used_by(Users::All),
    command("note", "Add TEXT to the inbox note, with no model", |call| notes::note(call).boxed())
        .used_by(Users::All)
        .with_prose(),
    command("find", "Search the notes for TEXT, with no model", |call| notes::find(call).boxed()).used_by(Users::All),
    command("today", "Show today's events, reminders and due tasks", |call| notes::today(call).boxed())
        .used_by(Users::All),
    command("undo", "Take back my last change", |call| changes::undo(call).boxed()).used_by(Users::All),
    command("diff", "Show my last change", |call| changes::diff(call).boxed()).used_by(Users::All),
    command("changes", "List my recent changes", |call| changes::list(call).boxed()).used_by(Users::All),
    command("sync", "Pull and push the notes now", |call| sync::sync(call).boxed()).used_by(Users::NotMembers),
    command("schedules", "List reminders and jobs", |call| schedules::list(call).boxed()).used_by(Users::All),
    command("setups", "List and remove what I watch, and what I have learned", |call| setups::list(call).boxed()),
    command("grants", "List and revoke what you have allowed for good", |call| grants::list(call).boxed()),
    command("status", "Show the model, context use and cost", |call| reports::status(call).boxed()),
    command("usage", "Show tokens and cost, today and this month", |call| reports::usage(call).boxed()),
    command("log", "Show what I did today", |call| reports::log(call).boxed()),
    command("retry", "Ask the last message again", |call| turns::retry(call).boxed()),
    command("plan", "Switch read-only mode on or off", |call| turns::plan(call).boxed()),
    command("model", "Choose the model", |call| choose(call, SessionCommand::Model).boxed()),
    command("thinking", "Choose how hard the model thinks", |call| choose(call, SessionCommand::Thinking).boxed()),
    command("compact", "Summarise the conversation to free context", |call| {
        queue(call, SessionCommand::Compact).boxed()
    }),
    command("agent", "Switch to another agent", |call| choose(call, SessionCommand::Agent).boxed())
        .used_by(Users::NotMembers),
    command("skills", "List skills and prompt templates", |call| queue(call, SessionCommand::Skills).boxed()),
    command("timezone", "Show or set your time zone", |call| commands::timezone(call).boxed()),
    command("people", "List the household, with each member's spending", |call| commands::people(call).boxed()),
    command("invite", "Invite NAME as a member, with notes of their own", |call| commands::invite(call).boxed())
        .used_by(Users::NotMembers),
    command("web", "Get a link that signs you in to the web app", |call| web::web(call).boxed()),
    command("help", "List the commands", |call| help(call).boxed()).used_by(Users::All),
    Command {
        name: "start",
        about: None,
        takes_prose: false,
        users: Users::NotMembersInGroups,
        run: |call| queue(call, SessionCommand::Welcome).boxed(),
    },
];

fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name == name)
}

/// Each listed command's name, and what it does.
pub fn menu() -> impl Iterator<Item = (&'static str, &'static str)> {
    COMMANDS.iter().filter_map(|command| Some((command.name, command.about?)))
}

/// Those of [`menu`] that this person may use there.
pub fn menu_for(input: &Input) -> impl Iterator<Item = (&'static str, &'static str)> {
    menu().filter(|(name, _)| find(name).is_some_and(|command| command.refusal(input).is_none()))
}

pub fn is_known(name: &str) -> bool {
    find(name).is_some()
}

/// A skill takes prose too.
pub fn takes_prose(name: &str) -> bool {
    find(name).is_none_or(|command| command.takes_prose)
}

/// A name that is not in the table is taken for a skill's. Only the agent knows those.
pub async fn run(commands: &Sender, input: &Input, name: &str, arguments: &str) -> Result<Commit> {
    if let Some(command) = find(name) {
        return match command.refusal(input) {
            Some(refusal) => Ok(input.say(refusal)),
            None => (command.run)(Call { commands, input, arguments }).await,
        };
    }
    let origin = Origin::Message { images: Vec::new(), is_skill: true, is_in_inbox: false };
    let task = NewTask { origin, ..input.task(format!("/{name} {arguments}").trim_end()) };
    Ok(Box::new(move |db| db.enqueue(&task).map(Some)))
}

async fn queue(call: Call<'_>, command: SessionCommand) -> Result<Commit> {
    Ok(call.input.queue(command))
}

async fn choose(call: Call<'_>, command: fn(Option<String>) -> SessionCommand) -> Result<Commit> {
    let name = Some(call.arguments.to_owned()).filter(|name| !name.is_empty());
    Ok(call.input.queue(command(name)))
}

async fn help(call: Call<'_>) -> Result<Commit> {
    let lines: String = menu_for(call.input).map(|(name, about)| format!("\n/{name} – {about}")).collect();
    Ok(call.input.say(format!("{EXAMPLES}\n{lines}")))
}
