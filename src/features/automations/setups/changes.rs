//! Set-ups on the receipt, and their undo.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    store::{find_setup, put_setup},
    stored::StoredSetup,
};
use crate::{
    engine::{
        config::addition::Reach,
        ids::{AdditionId, TurnId},
        journal::{
            entries::Change,
            stored::{CHANGED_SINCE, Stored},
        },
        people::viewer::Viewer,
        store::Db,
    },
    features::automations::setups,
};

const REMOVED_SINCE: &str = "it has been removed since";

/// Without the values of its secrets.
#[derive(Serialize, Deserialize)]
pub struct SetupChange {
    pub id: AdditionId,
    pub old: Option<StoredSetup>,
    pub new: Option<StoredSetup>,
}

/// The owner has shared a set-up, or no longer does.
#[derive(Serialize, Deserialize)]
pub struct ScopeChange {
    id: AdditionId,
    name: String,
    old: Reach,
    new: Reach,
}

impl Change for SetupChange {
    const KIND: &str = "setup";

    fn subject(&self) -> Vec<u8> {
        self.id.to_string().into()
    }
}

impl Stored for SetupChange {
    fn line(&self) -> String {
        match (&self.old, &self.new) {
            (None, Some(new)) => format!("⚙️ Set up: {}", new.name),
            (_, Some(new)) => format!("⚙️ Changed the set-up {}", new.name),
            (old, None) => format!("⚙️ Removed the set-up {}", old.as_ref().map_or("", |old| &old.name)),
        }
    }

    fn is_visible(&self, db: &Db, viewer: &Viewer) -> Result<bool> {
        let setup = self.new.as_ref().or(self.old.as_ref());
        setup.map_or(Ok(false), |it| viewer.sees_work_of(db, &it.person, &it.conversation))
    }

    fn take_back(&self, first: &Self, db: &Db, _: &Viewer, undo: TurnId) -> Result<Option<&'static str>> {
        let now = find_setup(db, self.id)?;
        if now.as_ref().map(|it| &it.toml) != self.new.as_ref().map(|it| &it.toml) {
            return Ok(Some(if now.is_none() { REMOVED_SINCE } else { CHANGED_SINCE }));
        }
        let Some(old) = &first.old else { return setups::remove(db, undo, self.id).map(|()| None) };
        if setups::named_like(db, old)?.is_some_and(|rival| rival.id != self.id) {
            return Ok(Some("another set-up has its name now"));
        }
        let scope = now.map_or(old.scope, |now| now.scope);
        setups::put(db, undo, Some(self.id), StoredSetup { scope, ..old.clone() }).map(|_| None)
    }
}

pub fn share(db: &Db, turn: TurnId, setup: &StoredSetup, scope: Reach) -> Result<()> {
    put_setup(db, Some(setup.id), &StoredSetup { scope, ..setup.clone() })?;
    db.record(turn, &ScopeChange { id: setup.id, name: setup.name.clone(), old: setup.scope, new: scope }).map(drop)
}

impl Change for ScopeChange {
    const KIND: &str = "scope";

    fn subject(&self) -> Vec<u8> {
        self.id.to_string().into()
    }
}

impl Stored for ScopeChange {
    fn line(&self) -> String {
        match self.new {
            Reach::Conversation => format!("⚙️ Kept the set-up {} to its chat", self.name),
            Reach::Agent => format!("⚙️ Shared the set-up {} with its agent", self.name),
            Reach::All => format!("⚙️ Shared the set-up {} with all", self.name),
        }
    }

    fn is_visible(&self, _: &Db, viewer: &Viewer) -> Result<bool> {
        Ok(!viewer.is_member())
    }

    fn take_back(&self, first: &Self, db: &Db, _: &Viewer, undo: TurnId) -> Result<Option<&'static str>> {
        match find_setup(db, self.id)? {
            None => Ok(Some(REMOVED_SINCE)),
            Some(now) if now.scope != self.new => Ok(Some(CHANGED_SINCE)),
            Some(now) => share(db, undo, &now, first.old).map(|()| None),
        }
    }
}
