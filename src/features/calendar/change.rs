//! Changes an event on a CalDAV server.

use anyhow::{Context, Result, ensure};
use reqwest::{StatusCode, Url};
use serde::{Deserialize, Serialize};

use super::{
    client::{Client, Request},
    edit::essence,
    events,
};
use crate::{
    engine::{journal::on_servers::Operation, people::viewer::Viewer},
    sys::media,
};

const CHANGED: &str = "it has been changed elsewhere since";

/// A file on a CalDAV server, before and after. `None` is no file.
#[derive(Clone, Serialize, Deserialize)]
pub struct EventChange {
    /// The account's name.
    pub calendar: String,
    /// Its address, perhaps relative to the account's.
    pub href: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

struct Stored {
    etag: Option<String>,
    text: String,
}

fn says(found: &Option<Stored>, text: &Option<String>) -> bool {
    found.as_ref().map(|found| essence(&found.text)) == text.as_deref().map(essence)
}

impl EventChange {
    async fn client(&self, viewer: &Viewer) -> Result<Client> {
        Client::new(&viewer.config, events::account(viewer, &self.calendar)?).await
    }

    fn url(&self, client: &Client) -> Result<Url> {
        Ok(client.account.url.join(&self.href)?)
    }

    /// `None` if there is none.
    async fn get(&self, client: &Client) -> Result<Option<Stored>> {
        // Some servers change the ETag of what they compress.
        let answer = client.send(Request::new("GET", self.url(client)?).header("Accept-Encoding", "identity")).await?;
        if [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&answer.status) {
            return Ok(None);
        }
        let answer = answer.ok()?;
        Ok(Some(Stored { etag: answer.etag, text: media::decode(&answer.body, answer.content_type.charset()).text }))
    }
}

impl Operation for EventChange {
    const KIND: &str = "calendar";

    async fn is_made(&self, viewer: &Viewer) -> Result<bool> {
        Ok(says(&self.get(&self.client(viewer).await?).await?, &self.new))
    }

    /// It adds an event that is there, though perhaps changed since.
    async fn has_added(&self, viewer: &Viewer) -> Result<bool> {
        Ok(self.old.is_none() && self.get(&self.client(viewer).await?).await?.is_some())
    }

    /// Only if the event still is as `old`. Afterwards `new` is what the server has made of it.
    async fn make(&mut self, viewer: &Viewer) -> Result<()> {
        let client = self.client(viewer).await?;
        let found = self.get(&client).await?;
        if says(&found, &self.new) {
            return Ok(());
        }
        ensure!(found.is_some() || self.old.is_none(), "it has been removed elsewhere since");
        ensure!(says(&found, &self.old), CHANGED);
        let request = match &self.new {
            Some(text) => Request::new("PUT", self.url(&client)?).body("text/calendar", text.clone()),
            None => Request::new("DELETE", self.url(&client)?),
        };
        let request = match found {
            Some(found) => request.header(
                "If-Match",
                found.etag.context("its server gives no ETag, so a change could overwrite another")?,
            ),
            // Google, which is who takes OAuth, refuses that header. The event's name is random, and has just been looked for.
            None if client.account.oauth.is_some() => request,
            None => request.header("If-None-Match", "*"),
        };
        let answer = client.send(request).await?;
        ensure!(answer.status != StatusCode::PRECONDITION_FAILED, CHANGED);
        let stored_as_sent = answer.ok()?.etag;
        // An ETag that differs is that of somebody else's later change, which must not pass for this one.
        let is_ours = |found: &Stored| stored_as_sent.is_none() || found.etag == stored_as_sent;
        if let Some(found) = self.get(&client).await.ok().flatten().filter(|found| self.new.is_some() && is_ours(found))
        {
            self.new = Some(found.text);
        }
        Ok(())
    }

    fn inverse(self) -> Self {
        Self { old: self.new, new: self.old, ..self }
    }
}
