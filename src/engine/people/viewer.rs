//! A person, with their workspace and rights. Notes, changes and accounts are reached only through one, and this is
//! the one place that decides who sees a chat or a turn.

use std::{ops::Deref, sync::Arc};

use anyhow::{Context, Result};

use super::{
    member::Member,
    person::Person,
    profile::{Membership, Profile, SHARED_AGENT},
};
use crate::engine::{config::Config, hooks::Hooks, ids::TurnId, log::conversation::Conversation, people, store::Db};

/// It dereferences to the person's [`Profile`].
#[derive(Clone)]
pub struct Viewer {
    person: Person,
    pub config: Arc<Config>,
    /// `None` unless the person is a member.
    pub membership: Option<Membership>,
    profile: Arc<Profile>,
    owners: Arc<Profile>,
}

impl Deref for Viewer {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl Viewer {
    /// The owner, with what the config file says and nothing that was added from a chat.
    pub fn new(config: Arc<Config>) -> Self {
        let profile = Arc::new(config.owner.clone());
        Self { person: Person::Owner, config, membership: None, owners: profile.clone(), profile }
    }

    /// For the terminal, the API, and what the config file has Evie do.  `any` is anybody's viewer.
    pub fn owner(any: &Self) -> Self {
        Self::user(any, Person::Owner)
    }

    /// Anybody but a member works in the owner's notes.
    fn user(any: &Self, person: Person) -> Self {
        Self {
            person,
            config: any.config.clone(),
            membership: None,
            profile: any.owners.clone(),
            owners: any.owners.clone(),
        }
    }

    fn member_in(any: &Self, member: Member, is_in_group: bool) -> Self {
        let person = Person::Member(member.chat.clone());
        let membership = Membership { member, is_in_group, shared: any.shared_dir() };
        let profile = Arc::new(any.owners.for_member(&any.config, &membership));
        Self { person, config: any.config.clone(), membership: Some(membership), profile, owners: any.owners.clone() }
    }

    /// In their private chat.
    pub fn of_member(any: &Self, member: Member) -> Self {
        Self::member_in(any, member, false)
    }

    /// A member's chat is the member's, whoever asks there. In a group, a member has only the shared folder.
    pub fn of(db: &Db, any: &Self, person: &Person, conversation: &Conversation) -> Result<Self> {
        if let Some(member) = people::member_of(db, &any.config, &conversation.chat)? {
            return Ok(Self::of_member(any, member));
        }
        let Person::Member(chat) = person else { return Ok(Self::user(any, person.clone())) };
        let member = db.member(chat)?.context("the record of a member is gone")?;
        Ok(Self::member_in(any, member, *chat != conversation.chat))
    }

    /// For work that is done for `person` outside a conversation. `member` is their record, if they are one.
    pub fn working_for(any: &Self, person: &Person, member: Option<Member>) -> Self {
        match member {
            Some(member) => Self::of_member(any, member),
            None => Self::user(any, person.clone()),
        }
    }

    /// The owner, and then each member.
    pub fn household(db: &Db, any: &Self) -> Result<Vec<Self>> {
        let members = people::members(db, &any.config)?.into_iter().map(|member| Self::of_member(any, member));
        Ok([Self::owner(any)].into_iter().chain(members).collect())
    }

    pub fn person(&self) -> &Person {
        &self.person
    }

    pub fn member(&self) -> Option<&Member> {
        self.membership.as_ref().map(|membership| &membership.member)
    }

    /// The owner's profile. It is for keeping things in order for all, so nothing of it may reach a member.
    pub fn owners(&self) -> &Profile {
        &self.owners
    }

    /// The owner, after `add` has added to their profile.
    pub fn extended(self, add: impl FnOnce(&mut Profile)) -> Self {
        let Self { config, mut owners, profile, .. } = self;
        drop(profile);
        add(Arc::make_mut(&mut owners));
        Self { person: Person::Owner, config, membership: None, profile: owners.clone(), owners }
    }

    /// Whether both have the same profile, from the same reading of the file.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.owners, &other.owners) && self.membership == other.membership
    }

    pub fn hooks(&self) -> impl Iterator<Item = &'static dyn Hooks> + use<> {
        self.config.features.hooks()
    }

    /// Whether they have the web app's terminal.
    pub fn has_terminal(&self) -> bool {
        !self.is_member() && self.config.http.as_ref().is_some_and(|http| http.terminal)
    }

    /// Every model that is named for pi.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let of_agents = self.all_agents().filter(|agent| agent.acp.is_none()).map(|agent| &agent.model);
        let jobs = self.jobs.iter().map(|job| &job.overrides);
        let of_jobs = jobs.filter(|overrides| !self.is_for_acp(overrides)).map(|overrides| &overrides.model);
        let of_config = self.config.pi.fallback_models.iter().chain(self.config.named_models.keys());
        of_agents.chain(of_jobs).flatten().chain(of_config).map(String::as_str)
    }

    pub fn is_member(&self) -> bool {
        self.membership.is_some()
    }

    /// The same person after a reload. A member's viewer is made anew for each turn, command and press.
    pub fn reloaded(&self, owner: &Self) -> Self {
        if self.is_member() { self.clone() } else { Self::user(owner, self.person.clone()) }
    }

    /// Whether they may look into a conversation from outside it: the owner into all but members', and anybody else
    /// into their own.
    pub fn sees_chat(&self, db: &Db, conversation: &Conversation) -> Result<bool> {
        Ok(match self.person {
            Person::Owner => people::member_of(db, &self.config, &conversation.chat)?.is_none(),
            Person::Guest => false,
            Person::User(_) | Person::Member(_) => {
                people::person_of(db, &self.config, &conversation.chat)? == self.person
            }
        })
    }

    /// Whether they may see what `person` has made there, such as a schedule. What is in a member's chat is theirs
    /// alone, and in a group a member sees only their own.
    pub fn sees_work_of(&self, db: &Db, person: &Person, conversation: &Conversation) -> Result<bool> {
        Ok(match &self.membership {
            Some(membership) if membership.is_in_group => {
                *person == self.person && conversation.chat != membership.member.chat
            }
            Some(membership) => conversation.chat == membership.member.chat,
            None => people::member_of(db, &self.config, &conversation.chat)?.is_none(),
        })
    }

    /// The viewer through which they see a turn's changes, and undo them. What a member has changed from a group is
    /// recorded as that member sees the shared folder, and it is no secret from the allowed users.
    pub fn for_turn(&self, db: &Db, turn: TurnId) -> Result<Self> {
        let Some(conversation) = db.conversation_of_receipt(turn)? else { return Ok(self.clone()) };
        let is_hidden = self.is_member() || people::member_of(db, &self.config, &conversation.chat)?.is_some();
        let members = db.members()?;
        // The edits come last: a turn can have thousands.
        if is_hidden || members.is_empty() || !db.file_edits(turn)?.iter().any(|it| it.change.workspace == SHARED_AGENT)
        {
            return Ok(self.clone());
        }
        // In a group all members have the same folder, but each sees only their own work.
        let author = db.changing_turn(db.turn_behind(turn)?)?.and_then(|receipt| receipt.author);
        let member = members.into_iter().max_by_key(|it| author == Some(Person::Member(it.chat.clone())));
        Ok(member.map_or(self.clone(), |member| Self::member_in(self, member, true)))
    }
}
