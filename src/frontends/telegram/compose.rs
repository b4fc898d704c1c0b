//! Makes one task of the messages that belong together, with their files.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::{
    address::{Address, external_id},
    client::Client,
    describe::{self, describe},
    media::{self, Media, Saver},
    update::{Me, Update},
};
use crate::engine::{
    commands::{self, Commit},
    ids::ExternalId,
    journal::act::Act,
    log::{Body, conversation::Conversation, message::Message, received::Received},
    people::{self, budget, names::first_name, person::Person, viewer::Viewer},
    queue::task::{NewTask, Origin},
    store::Db,
    trust::{
        Trust,
        provenance::{Provenance, SeenIn},
    },
};

/// An edit of an older message that Evie no longer remembers is most likely only somebody's reaction to it.
const MAX_EDIT_AGE_SECONDS: i64 = 48 * 3600;

struct Draft<'a> {
    client: &'a Client,
    to: Conversation,
    /// `None` for a guest, whose files are not saved.
    saver: Option<Saver>,
    trust: Trust,
    /// In the agent's workspace.
    images: Vec<PathBuf>,
    lines: Vec<String>,
    /// Those that the person has typed or spoken themselves.
    words: Vec<String>,
    /// For the user.
    notices: Vec<String>,
    to_remember: Vec<(ExternalId, Received)>,
    has_content: bool,
}

pub async fn message(
    client: &Client,
    me: &Me,
    address: Address,
    person: Person,
    updates: &[Update<'_>],
) -> Result<Option<Commit>> {
    let viewer = client.registry.owner();
    let is_group = address.is_group();
    let needs_mention = is_group && viewer.config.telegram.as_ref().is_some_and(|telegram| telegram.require_mention);
    if needs_mention && !updates.iter().any(|update| update.addresses(me)) {
        return Ok(None);
    }
    let to = address.conversation();
    let mut saver = None;
    if person != Person::Guest {
        let (viewer, person, to, workspaces) = (viewer.clone(), person.clone(), to.clone(), client.workspaces.clone());
        let look_up = move |db: &Db| {
            let viewer = Viewer::of(db, &viewer, &person, &to)?;
            let agent = people::agent_for(db, &viewer, &to, &db.settings(&to)?)?.clone();
            Ok(Saver { notes: workspaces.of(&viewer), agent, act: Act::attachment(&person, &to) })
        };
        saver = Some(client.store.run(look_up).await?);
    }
    let mut draft = Draft {
        client,
        to,
        saver,
        trust: person.rights().trust,
        images: Vec::new(),
        lines: Vec::new(),
        words: Vec::new(),
        notices: Vec::new(),
        to_remember: Vec::new(),
        has_content: false,
    };
    for update in updates {
        draft.add(*update, me).await?;
    }
    let Draft { to, trust, images, lines, words, mut notices, to_remember, has_content, .. } = draft;
    notices.dedup();
    let name = updates.first().and_then(|update| update.message()["from"]["first_name"].as_str()).map(String::from);
    let name = if is_group { None } else { name };
    Ok(Some(Box::new(move |db| {
        if let Some(name) = name
            && db.fact(&first_name(&to.chat))?.as_ref() != Some(&name)
        {
            db.set_fact(&first_name(&to.chat), &name)?;
        }
        to_remember.iter().try_for_each(|(id, message)| db.remember_received(&to.chat, id, message))?;
        // Also those in a forward. The task's text may quote the model as well, so it will not do.
        if person != Person::Guest {
            for (_, message) in &to_remember {
                db.remember_addresses(&to, &message.text, Provenance::Seen(SeenIn::Message))?;
            }
        }
        notices.into_iter().try_for_each(|notice| db.send(&to, Message::plain(notice)).map(drop))?;
        if !has_content || (person == Person::Guest && !budget::admits_guest(db, &viewer, &to)?) {
            return Ok(None);
        }
        let origin = Origin::Message { images, is_skill: false, is_in_inbox: false };
        commands::message(NewTask {
            origin,
            trust,
            words: words.join("\n"),
            ..NewTask::message(&to, &person, lines.join("\n"))
        })(db)
    })))
}

impl Draft<'_> {
    async fn add(&mut self, update: Update<'_>, me: &Me) -> Result<()> {
        let message = update.message();
        let earlier = if update.is_edit() { self.recall(message).await? } else { None };
        let said = describe(update, me, earlier.as_ref().map(|earlier| earlier.text.as_str()));
        let is_old = self.client.store.now().timestamp() - message["date"].as_i64().unwrap_or(0) > MAX_EDIT_AGE_SECONDS;
        if update.is_edit() && earlier.as_ref().map_or(is_old, |earlier| earlier.text == said.content.join("\n")) {
            return Ok(());
        }
        self.trust = self.trust.min(said.trust);
        if let Some(own) = update.replied_to().filter(|replied| replied["from"]["id"] == me.id) {
            self.trust = self.trust.min(self.trust_of_sent(own).await?.quoted());
        }
        self.has_content |= !said.content.is_empty();
        self.lines.extend(said.context);
        if let Some(replied) = update.replied_to().filter(|it| media::has_file(it) && it["from"]["id"] != me.id) {
            let known = self.recall(replied).await?.and_then(|earlier| earlier.file);
            if let Some(saver) = &self.saver {
                let media = media::take_quoted(self.client, saver, replied, known).await;
                self.add_file(replied, media);
            }
        }
        if update.is_edit() {
            self.remember(message, earlier.and_then(|earlier| earlier.file));
        } else if let Some(saver) = &self.saver {
            let media = media::take(self.client, saver, message, None).await;
            if !said.is_passed_on {
                self.words.extend(media.transcript.clone());
            }
            self.add_file(message, media);
        } else {
            self.remember(message, None);
        }
        if let Some(kind) = said.unreadable {
            self.lines.push(format!("[The user also sent a {kind}, which you cannot see.]"));
            self.notices.push(format!("I cannot read a {kind}. Send text, a photo, a document or a voice note."));
        }
        if !said.is_passed_on {
            self.words.extend(said.content.clone());
        }
        self.lines.extend(said.content);
        Ok(())
    }

    fn add_file(&mut self, message: &Value, media: Media) {
        self.has_content |= media.is_content;
        self.lines.extend(media.for_agent);
        self.notices.extend(media.for_user);
        if media.is_image {
            self.images.extend(media.saved.clone());
        }
        self.remember(message, media.saved);
    }

    fn remember(&mut self, message: &Value, file: Option<PathBuf>) {
        let text = describe::content(message).join("\n");
        self.to_remember.extend(external_id(message).map(|id| (id, Received { text, file })));
    }

    /// Of one of Evie's own messages.
    async fn trust_of_sent(&self, message: &Value) -> Result<Trust> {
        let chat = self.to.chat.clone();
        let Some(id) = external_id(message) else { return Ok(Trust::Outside) };
        Ok(match self.client.store.run(move |db| db.sent_as(&chat, &id)).await?.map(|sent| sent.body) {
            Some(Body::New(message)) => message.trust(),
            _ => Trust::Outside,
        })
    }

    async fn recall(&self, message: &Value) -> Result<Option<Received>> {
        let chat = self.to.chat.clone();
        let Some(id) = external_id(message) else { return Ok(None) };
        self.client.store.run(move |db| db.received(&chat, &id)).await
    }
}
