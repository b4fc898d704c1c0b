//! `/grants`.

use anyhow::Result;

use crate::{
    engine::{
        commands::{Commit, Input, table::Call},
        config::prompt::PromptSource,
        ids::GrantId,
        log::message::{Action, Button, Message},
        people::{self, person::Person, viewer::Viewer},
        policy::store::StoredGrant,
        store::Db,
    },
    features::reminders::visible::visible_schedules,
    sys::timing,
};

/// Telegram takes 100 buttons on a message.
const MAX_LISTED: usize = 40;

/// The person's own grants that are in force, each in words.
pub fn in_force(db: &Db, viewer: &Viewer) -> Result<Vec<(GrantId, String)>> {
    let schedules = visible_schedules(db, &viewer)?;
    let describe = |StoredGrant { id, grant, created }: StoredGrant| {
        let mut words = grant.need.to_string();
        if let Some(granted) = grant.schedule {
            let entry = schedules.iter().find(|entry| entry.id == Some(granted.id))?;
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

pub async fn list(Call { commands, input, .. }: Call<'_>) -> Result<Commit> {
    let viewer = commands.viewer.clone();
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
            Button::new(format!("Revoke {number}"), Action::Revoke(*id))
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
