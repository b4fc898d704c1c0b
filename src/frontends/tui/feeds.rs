//! What the daemon reports, and what is asked of it. None of it holds up the screen.

use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    engine::{ids::MessageId, log::conversation::Conversation},
    frontends::api::{
        client::Client,
        wire::{Event, Line, Listed},
    },
};

/// How many of its latest entries a tab opens with.
const REPLAYED: usize = 200;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

pub enum Update {
    Line(Conversation, Line),
    Event(Event),
    Connected(bool),
    Listed(Vec<Listed>),
    /// With what was typed, which goes back into its field.
    Failed(String, Option<(Conversation, String)>),
}

pub enum Request {
    Send(Conversation, String),
    Press(MessageId, usize),
    List,
}

/// Dropping it ends the feed.
pub type Feed = AbortOnDropHandle<()>;

#[derive(Clone)]
pub struct Feeds {
    pub client: Client,
    pub updates: mpsc::Sender<Update>,
}

impl Feeds {
    pub fn conversation(&self, conversation: Conversation) -> Feed {
        let path = vec!["conversations".into(), conversation.to_string(), "stream".into()];
        let query = vec![("reader", "tui".into()), ("status", "true".into()), ("last", REPLAYED.to_string())];
        self.follow(path, query, move |line: Line| (line.id().map(|id| id.0), Update::Line(conversation.clone(), line)))
    }

    pub fn events(&self, after: Option<i64>) -> Feed {
        let query = vec![("after", after.unwrap_or(0).to_string())];
        self.follow(vec!["events".into(), "stream".into()], query, |event: Event| {
            (event.id.map(|id| id.0), Update::Event(event))
        })
    }

    /// When the stream breaks, it goes on after the last id that `read` has found.
    fn follow<T: DeserializeOwned + Send + 'static>(
        &self,
        path: Vec<String>,
        mut query: Vec<(&'static str, String)>,
        read: impl Fn(T) -> (Option<i64>, Update) + Send + Sync + 'static,
    ) -> Feed {
        let Self { client, updates } = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            while !updates.is_closed() {
                let path: Vec<_> = path.iter().map(String::as_str).collect();
                if let Ok(mut lines) = client.lines(&path, &query).await {
                    let _ = updates.send(Update::Connected(true)).await;
                    while let Some(Ok(item)) = lines.next().await {
                        let (id, update) = read(item);
                        if let Some(id) = id {
                            query.retain(|(name, _)| *name != "after");
                            query.push(("after", id.to_string()));
                        }
                        let _ = updates.send(update).await;
                    }
                }
                let _ = updates.send(Update::Connected(false)).await;
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        }))
    }

    /// They are made one at a time, so that messages keep their order.
    pub fn requests(&self) -> mpsc::UnboundedSender<Request> {
        let (sender, mut requests) = mpsc::unbounded_channel();
        let feeds = self.clone();
        tokio::spawn(async move {
            while let Some(request) = requests.recv().await {
                if let Err(error) = feeds.make(&request).await {
                    let typed = if let Request::Send(to, text) = request { Some((to, text)) } else { None };
                    let _ = feeds.updates.send(Update::Failed(error.to_string(), typed)).await;
                }
            }
        });
        sender
    }

    async fn make(&self, request: &Request) -> Result<()> {
        match request {
            Request::Send(to, text) => _ = self.client.send(to, text).await?,
            Request::Press(message, button) => _ = self.client.press(*message, *button).await?,
            Request::List => drop(self.updates.send(Update::Listed(self.client.get(&["conversations"]).await?)).await),
        }
        Ok(())
    }
}
