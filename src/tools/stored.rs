//! Changes to set-ups and to the shared state, on the receipt and with their undo.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{changes::ChangeKind, setups, shared_state};
use crate::{
    config::Config,
    domain::{
        conversation::Conversation,
        ids::{SetupId, TurnId},
        receipt::Receipt,
        setup::stored::StoredSetup,
    },
    guard::people,
    notes::{Notes, NotesHandle},
    store::{Db, StoredChange},
    sys::text,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Without the values of its secrets.
    Setup { id: SetupId, old: Option<Box<StoredSetup>>, new: Option<Box<StoredSetup>> },
    /// Null is no value.
    State { key: String, old: Value, new: Value },
}

impl Change {
    fn line(&self) -> String {
        match self {
            Self::Setup { old: None, new: Some(new), .. } => format!("⚙️ Set up: {}", new.name),
            Self::Setup { new: Some(new), .. } => format!("⚙️ Changed the set-up {}", new.name),
            Self::Setup { old, .. } => format!("⚙️ Removed the set-up {}", old.as_ref().map_or("", |old| &old.name)),
            Self::State { key, new, .. } => {
                format!("🎛 Set {key} to {}", text::one_line(&text::visible(&new.to_string()), 80))
            }
        }
    }

    fn is_visible(&self, db: &Db, config: &Config) -> Result<bool> {
        match self {
            Self::Setup { old, new, .. } => new
                .as_ref()
                .or(old.as_ref())
                .map_or(Ok(false), |it| people::may_see(db, config, &it.person, &it.conversation)),
            Self::State { .. } => Ok(config.view.is_none()),
        }
    }

    /// Returns why not, if it leaves things as they are.
    fn take_back(&self, db: &Db, undo: TurnId) -> Result<Option<&'static str>> {
        const CHANGED: Option<&str> = Some("it has been changed since");
        match self {
            Self::Setup { id, old, new } => {
                let now = db.setup(*id)?;
                if now.as_ref().map(|it| &it.toml) != new.as_ref().map(|it| &it.toml) {
                    return Ok(if now.is_none() { Some("it has been removed since") } else { CHANGED });
                }
                let Some(old) = old else { return setups::remove(db, undo, *id).map(|()| None) };
                if setups::named_like(db, old)?.is_some_and(|rival| rival.id != *id) {
                    return Ok(Some("another set-up has its name now"));
                }
                let scope = now.map_or(old.scope, |now| now.scope);
                setups::put(db, undo, Some(*id), StoredSetup { scope, ..*old.clone() }).map(|_| None)
            }
            Self::State { key, new, .. } if db.shared_state()?.get(key).unwrap_or(&Value::Null) != new => Ok(CHANGED),
            Self::State { key, old, .. } => shared_state::write(db, undo, key, old.clone()).map(|()| None),
        }
    }
}

fn visible(db: &Db, config: &Config, turn: TurnId) -> Result<Vec<StoredChange<Change>>> {
    let mut visible = Vec::new();
    for stored in db.stored_changes::<Change>(turn)? {
        visible.extend(stored.change.is_visible(db, config)?.then_some(stored));
    }
    Ok(visible)
}

fn receipt(db: &Db, config: &Config, turn: TurnId) -> Result<Option<Receipt>> {
    let changes = visible(db, config, turn)?;
    let undone = changes.iter().filter(|it| it.is_undone).count();
    Ok(Receipt::of_lines(turn, changes.iter().map(|it| it.change.line()).collect(), undone))
}

fn undo(db: &Db, config: &Config, turn: TurnId, undo: TurnId) -> Result<Vec<String>> {
    let mut refusals = Vec::new();
    for StoredChange { id, change, .. } in visible(db, config, turn)?.into_iter().rev().filter(|it| !it.is_undone) {
        match change.take_back(db, undo)? {
            Some(why) => refusals.push(format!("{}: {why}", change.line())),
            None => db.mark_stored_change_undone(id, undo)?,
        }
    }
    Ok(refusals)
}

/// It has the handle for its config, which says whose changes these are.
pub struct StoredEdits(pub NotesHandle);

#[async_trait]
impl ChangeKind for StoredEdits {
    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |Notes { store, config, .. }| store.run_blocking(|db| receipt(db, config, turn))).await
    }

    async fn undo(&self, turn: TurnId, by: TurnId, _: Option<Conversation>) -> Result<Vec<String>> {
        self.0.run(move |Notes { store, config, .. }| store.run_blocking(|db| undo(db, config, turn, by))).await
    }
}
