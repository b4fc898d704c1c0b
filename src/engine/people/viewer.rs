//! A person, with their workspace and rights. Notes, changes, schedules and accounts are reached only through one, and
//! this is the one place that decides who sees a chat, a turn or a schedule.

use std::{ops::Deref, sync::Arc};

use anyhow::{Context, Result};

use super::{member::Member, person::Person, profile::SHARED_AGENT};
use crate::{
    engine::{config::Config, ids::TurnId, log::conversation::Conversation, people, store::Db},
    features::{
        automations::setups::stored::StoredSetup,
        reminders::{list::ScheduleEntry, store::ScheduleChange},
    },
};

/// It dereferences to the part of the config that is this person's. A member's has no agent, path or account of
/// anybody else's.
#[derive(Clone)]
pub struct Viewer {
    person: Person,
    config: Arc<Config>,
}

impl Deref for Viewer {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl Viewer {
    /// For the terminal, the API, and what the config file has Evie do.
    pub fn owner(config: &Arc<Config>) -> Self {
        Self { person: Person::Owner, config: config.whole() }
    }

    /// In their private chat.
    pub fn of_member(config: &Arc<Config>, member: Member) -> Self {
        Self { person: Person::Member(member.chat.clone()), config: config.for_member(member, false) }
    }

    /// A member's chat is the member's, whoever asks there. In a group, a member has only the shared folder.
    pub fn of(db: &Db, config: &Arc<Config>, person: &Person, conversation: &Conversation) -> Result<Self> {
        if let Some(member) = people::member_of(db, config, &conversation.chat)? {
            return Ok(Self::of_member(config, member));
        }
        let config = match person {
            Person::Member(chat) => {
                let member = db.member(chat)?.context("the record of a member is gone")?;
                config.for_member(member, *chat != conversation.chat)
            }
            Person::Owner | Person::User(_) | Person::Guest => config.whole(),
        };
        Ok(Self { person: person.clone(), config })
    }

    /// For whom a set-up works, or without one the config file.
    pub fn of_setup(config: &Arc<Config>, setup: Option<&StoredSetup>) -> Self {
        Self { person: setup.map_or(Person::Owner, |setup| setup.person.clone()), config: config.for_setup(setup) }
    }

    /// The owner, and then each member.
    pub fn household(db: &Db, config: &Arc<Config>) -> Result<Vec<Self>> {
        let members = people::members(db, config)?.into_iter().map(|member| Self::of_member(config, member));
        Ok([Self::owner(config)].into_iter().chain(members).collect())
    }

    pub fn person(&self) -> &Person {
        &self.person
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn is_member(&self) -> bool {
        self.config.view.is_some()
    }

    /// The same person after a reload. A member's config is made anew for each turn, command and press.
    pub fn with_config(&self, reloaded: Arc<Config>) -> Self {
        if self.is_member() { self.clone() } else { Self { person: self.person.clone(), config: reloaded } }
    }

    /// Whether they may look into a conversation from outside it: the owner into all but members', and anybody else
    /// into their own.
    pub fn sees_chat(&self, db: &Db, conversation: &Conversation) -> Result<bool> {
        Ok(match self.person {
            Person::Owner => people::member_of(db, self, &conversation.chat)?.is_none(),
            Person::Guest => false,
            Person::User(_) | Person::Member(_) => people::person_of(db, self, &conversation.chat)? == self.person,
        })
    }

    /// Whether they may see what `person` has made there, such as a schedule. What is in a member's chat is theirs
    /// alone, and in a group a member sees only their own.
    pub fn sees_work_of(&self, db: &Db, person: &Person, conversation: &Conversation) -> Result<bool> {
        Ok(match &self.view {
            Some(view) if view.is_in_group => *person == self.person && conversation.chat != view.member.chat,
            Some(view) => conversation.chat == view.member.chat,
            None => people::member_of(db, self, &conversation.chat)?.is_none(),
        })
    }

    /// The viewer through which they see a turn's changes, and undo them. What a member has changed from a group is
    /// recorded as that member sees the shared folder, and it is no secret from the allowed users.
    pub fn for_turn(&self, db: &Db, turn: TurnId) -> Result<Self> {
        let Some(conversation) = db.conversation_of_receipt(turn)? else { return Ok(self.clone()) };
        let is_hidden = self.is_member() || people::member_of(db, self, &conversation.chat)?.is_some();
        let members = db.members()?;
        // The edits come last: a turn can have thousands.
        if is_hidden || members.is_empty() || !db.file_edits(turn)?.iter().any(|it| it.change.workspace == SHARED_AGENT)
        {
            return Ok(self.clone());
        }
        // In a group all members have the same folder, but each sees only their own reminders.
        let reminder = db.entries::<ScheduleChange>(turn)?.into_iter().find_map(|it| it.change.new.or(it.change.old));
        let maker = reminder.map(|saved| saved.schedule.person);
        let member = members.into_iter().max_by_key(|it| maker == Some(Person::Member(it.chat.clone())));
        let in_group = |member: Member| Self {
            person: Person::Member(member.chat.clone()),
            config: self.config.for_member(member, true),
        };
        Ok(member.map_or(self.clone(), in_group))
    }

    /// Those that they may see in some conversation. Which of them are shown in this one is for the caller to pick.
    pub fn schedules(&self, db: &Db) -> Result<Vec<ScheduleEntry>> {
        let removed = people::removed(db)?;
        let mut visible = Vec::new();
        for entry in people::all_schedules(db, self)?.into_iter().filter(|entry| !removed.contains(&entry.person)) {
            let is_visible = match &entry.target {
                Some(target) if !entry.in_config => self.sees_work_of(db, &entry.person, target)?,
                _ => !self.is_member(),
            };
            visible.extend(is_visible.then_some(entry));
        }
        Ok(visible)
    }

    /// Those that they may see in private: the owner all, and anybody else those of their own chat.
    pub fn private_schedules(&self, db: &Db) -> Result<Vec<ScheduleEntry>> {
        let mut visible = self.schedules(db)?;
        visible.retain(|entry| match &self.person {
            Person::Owner => true,
            Person::User(own) | Person::Member(own) => entry.target.as_ref().is_some_and(|target| target.chat == *own),
            Person::Guest => false,
        });
        Ok(visible)
    }
}
