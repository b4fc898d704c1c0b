//! `/grants`, which lists and revokes what a person has allowed for good.

#[cfg(test)]
mod tests;

use anyhow::Result;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        commands::{
            Commit, Input,
            buttons::{ButtonAction, ButtonType, Press},
            table::{Command, Invocation, Section, Users},
        },
        config::prompt::PromptSource,
        feature::Feature,
        ids::GrantId,
        log::message::{Button, Message},
        people::{self, person::Person, viewer::Viewer},
        policy::store::StoredGrant,
        store::Db,
    },
    features::reminders::visible_schedules,
    sys::timing,
};

pub const FEATURE: Feature = Feature {
    commands: &[Command::new(Section::Lists, "grants", "List and revoke what you have allowed for good", |call| {
        list(call).boxed()
    })
    .used_by(Users::NotMembersInGroups)],
    buttons: Some(ButtonType::of::<GrantButton>()),
    ..Feature::EMPTY
};

/// Telegram takes 100 buttons on a message.
const MAX_LISTED: usize = 40;

/// The person's own grants that are in force, each in words.
pub fn in_force(db: &Db, viewer: &Viewer) -> Result<Vec<(GrantId, String)>> {
    let schedules = visible_schedules(db, viewer)?;
    let describe = |StoredGrant { id, grant, created }: StoredGrant| {
        let mut words = grant.need.to_string();
        if let Some(granted) = grant.job {
            let entry = schedules.iter().find(|entry| entry.id.is_some_and(|id| id.key() == granted.key))?;
            let prompt = granted.prompt.map(PromptSource::Literal);
            prompt.is_none_or(|prompt| Some(&prompt) == entry.schedule.text()).then_some(())?;
            words += &format!(", for the schedule \"{}\"", entry.schedule.name);
        }
        if viewer.agents.contains_key(&grant.agent) && !viewer.is_member() {
            words += &format!(", for the agent {}", grant.agent);
        }
        Some((id, format!("{words} (since {})", timing::day(created, viewer.zone))))
    };
    Ok(db.grants()?.into_iter().filter(|stored| stored.grant.person == *viewer.person()).filter_map(describe).collect())
}

pub async fn list(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let viewer = sender.viewer.clone();
    Ok(input.reply_with(move |db, Input { person, conversation, .. }| {
        if !people::rights_in(db, &viewer.config, person, conversation)?.sees_reports {
            return Ok(Message::plain("Your grants hold in every chat, so ask me in private."));
        }
        let grants = in_force(db, &viewer)?;
        if grants.is_empty() {
            return Ok(Message::plain(
                "You have allowed nothing for good. Where you can, my question has a button for it.",
            ));
        }
        let numbered: Vec<_> = grants.iter().take(MAX_LISTED).zip(1..).collect();
        let lines: String = numbered.iter().map(|((_, words), number)| format!("\n{number}. {words}")).collect();
        let mut message = Message::plain(format!("I use these without asking:{lines}"));
        if grants.len() > MAX_LISTED {
            message =
                message.and_plain(format!("… and {} more, which show as you revoke these.", grants.len() - MAX_LISTED));
        }
        let revoke = |((id, _), number): &(&(GrantId, String), usize)| {
            Button::new(format!("Revoke {number}"), GrantButton::Revoke(*id))
        };
        Ok(numbered.chunks(3).fold(message, |message, row| message.and_buttons(row.iter().map(revoke))))
    }))
}

pub fn revoke(db: &Db, person: &Person, id: GrantId) -> Result<Message> {
    let found = db.grants()?.into_iter().find(|stored| stored.id == id && stored.grant.person == *person);
    let Some(StoredGrant { grant, .. }) = found else {
        return Ok(Message::plain("That has been revoked already. /grants lists the rest."));
    };
    db.revoke(id)?;
    Ok(Message::plain(format!("Revoked. I ask again before I use {}.", grant.need)))
}

/// The buttons of `/grants`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantButton {
    Revoke(GrantId),
}

impl ButtonAction for GrantButton {
    fn users(&self) -> Users {
        Users::NotMembersInGroups
    }

    async fn press(self, press: Press<'_>) -> Commit {
        let Self::Revoke(id) = self;
        press.input.reply_with(move |db, input| revoke(db, &input.person, id))
    }
}
