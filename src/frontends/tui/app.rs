//! All that the screen shows, and what changes it.

use std::{collections::VecDeque, path::PathBuf};

use anyhow::Result;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tui_input::Input;

use super::{
    feeds::{Feed, Feeds, Request, Update},
    tab::Tab,
};
use crate::{
    engine::log::conversation::Conversation,
    frontends::api::{
        client::Client,
        wire::{Command, Event, Listed},
    },
    sys::safe_fs,
};

const MAX_EVENTS: usize = 500;
const MAX_WAITING_UPDATES: usize = 256;
/// These are the screen's own, and never reach Evie.
const OWN_COMMANDS: [(&str, &str); 3] =
    [("open", "Open the conversation NAME in a tab"), ("close", "Close this tab"), ("quit", "Leave")];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Remembered {
    tabs: Vec<Conversation>,
    current: usize,
}

/// The list from which a conversation is opened.
#[derive(Default)]
pub struct Picker {
    pub input: Input,
    pub chosen: usize,
}

pub struct App {
    pub tabs: Vec<(Tab, Feed)>,
    /// One past the last tab is the events.
    pub current: usize,
    pub events: VecDeque<Event>,
    pub events_scroll: usize,
    pub commands: Vec<Command>,
    pub listed: Vec<Listed>,
    pub picker: Option<Picker>,
    pub is_connected: bool,
    /// Stands in the status bar until the next key.
    pub trouble: Option<String>,
    pub has_quit: bool,
    pub zone: Tz,
    feeds: Feeds,
    requests: mpsc::UnboundedSender<Request>,
    tabs_file: PathBuf,
    _events_feed: Feed,
}

impl App {
    pub async fn open(
        client: Client,
        tabs_file: PathBuf,
        zone: Tz,
        wanted: Option<Conversation>,
    ) -> Result<(Self, mpsc::Receiver<Update>)> {
        let mut commands: Vec<Command> = client.get(&["commands"]).await?;
        commands.extend(OWN_COMMANDS.map(|(name, about)| Command { name: name.into(), about: about.into() }));
        let mut events: VecDeque<Event> = client.get(&["events"]).await?;
        // Those that have yet to be routed come with the stream.
        events.retain(|event| event.outcomes.is_some());
        if let Some(wanted) = &wanted {
            client.get::<serde_json::Value>(&["conversations", &wanted.to_string()]).await?;
        }
        let (updates, received) = mpsc::channel(MAX_WAITING_UPDATES);
        let feeds = Feeds { client: client.clone(), updates };
        let remembered = std::fs::read(&tabs_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let Remembered { tabs, current } = remembered.unwrap_or_default();
        let mut app = Self {
            tabs: tabs.into_iter().map(|it| (Tab::new(it.clone()), feeds.conversation(it))).collect(),
            current,
            _events_feed: feeds.events(events.back().and_then(|event| event.id).map(|id| id.0)),
            events,
            events_scroll: 0,
            commands,
            listed: client.get(&["conversations"]).await?,
            picker: None,
            is_connected: true,
            trouble: None,
            has_quit: false,
            zone,
            requests: feeds.requests(),
            feeds,
            tabs_file,
        };
        app.current = current.min(app.tabs.len());
        if let Some(conversation) = wanted.or(app.tabs.is_empty().then(Conversation::main_terminal)) {
            app.open_tab(conversation);
        }
        Ok((app, received))
    }

    /// `None` on the events.
    pub fn tab(&mut self) -> Option<&mut Tab> {
        self.tabs.get_mut(self.current).map(|(tab, _)| tab)
    }

    fn tab_of(&mut self, conversation: &Conversation) -> Option<&mut Tab> {
        self.tabs.iter_mut().map(|(tab, _)| tab).find(|tab| tab.conversation == *conversation)
    }

    pub fn title(&self, conversation: &Conversation) -> String {
        let listed = self.listed.iter().find(|listed| listed.conversation == *conversation);
        listed.map_or(conversation.to_string(), |listed| listed.title.clone())
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Line(conversation, line) => {
                if let Some(tab) = self.tab_of(&conversation) {
                    tab.take(line);
                }
            }
            Update::Event(event) => {
                self.events.push_back(event);
                self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
            }
            Update::Connected(is_connected) => {
                self.trouble.take_if(|_| is_connected && !self.is_connected);
                self.is_connected = is_connected;
            }
            Update::Listed(listed) => self.listed = listed,
            Update::Failed(why, None) => self.trouble = Some(why),
            Update::Failed(why, Some((to, text))) => {
                self.trouble = Some(format!("Not sent: {why}. Enter tries again."));
                if let Some(tab) = self.tab_of(&to) {
                    tab.input = format!("{text} {}", tab.input.value()).trim().into();
                }
            }
        }
    }

    pub fn request(&self, request: Request) {
        // Its receiver lives as long as this sender.
        let _ = self.requests.send(request);
    }

    pub fn switch_to(&mut self, place: usize) {
        self.current = place.min(self.tabs.len());
        let tabs = self.tabs.iter().map(|(tab, _)| tab.conversation.clone()).collect();
        let bytes = serde_json::json!(Remembered { tabs, current: self.current }).to_string();
        let written =
            safe_fs::real_path(&self.tabs_file).and_then(|real| safe_fs::write(&real, bytes.as_bytes(), None));
        self.trouble = written.err().map(|error| format!("These tabs will not open again next time: {error}"));
    }

    pub fn open_tab(&mut self, conversation: Conversation) {
        let place = self.tabs.iter().position(|(tab, _)| tab.conversation == conversation).unwrap_or(self.tabs.len());
        if place == self.tabs.len() {
            self.tabs.push((Tab::new(conversation.clone()), self.feeds.conversation(conversation)));
        }
        self.switch_to(place);
    }

    pub fn close_tab(&mut self) {
        if self.current < self.tabs.len() {
            drop(self.tabs.remove(self.current));
            self.switch_to(self.current.saturating_sub(1));
        }
    }

    /// The owner's conversations whose title or name holds `typed`, and then a new one of that name.
    pub fn choices(&self, typed: &str) -> Vec<(String, Conversation)> {
        let matches =
            |it: &&Listed| format!("{} {}", it.title, it.conversation).to_lowercase().contains(&typed.to_lowercase());
        let mut choices: Vec<_> =
            self.listed.iter().filter(matches).map(|it| (it.title.clone(), it.conversation.clone())).collect();
        let new = typed.trim().replace(' ', "-").parse().ok().filter(Conversation::is_terminal);
        let new = new.filter(|new| choices.iter().all(|(_, known)| known != new));
        choices.extend(new.map(|new| (format!("Start {new}"), new)));
        choices
    }

    /// The commands that begin with what is being typed.
    pub fn completions(&self) -> Vec<&Command> {
        let typed = self.tabs.get(self.current).and_then(|(tab, _)| tab.input.value().strip_prefix('/'));
        self.commands.iter().filter(|command| typed.is_some_and(|typed| command.name.starts_with(typed))).collect()
    }
}
