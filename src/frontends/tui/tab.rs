//! One conversation, as far as its tab knows it.

use std::collections::VecDeque;

use tui_input::Input;

use crate::{
    engine::{ids::MessageId, log::conversation::Conversation},
    frontends::api::wire::{ConversationStatus, Line, Message},
};

const MAX_ENTRIES: usize = 1000;

pub enum Entry {
    Mine(String),
    /// With what has become of its buttons.
    Message(Message, Option<String>),
    Tool(String),
}

pub struct Tab {
    pub conversation: Conversation,
    pub entries: VecDeque<Entry>,
    /// The answer that is still growing.
    pub preview: String,
    pub status: Option<ConversationStatus>,
    pub input: Input,
    /// How many lines above the end the screen ends.
    pub scroll: usize,
    /// What was there when the scrolling began: how many entries, and the preview. What comes later waits.
    pub frozen: Option<(usize, String)>,
    /// A message, and the button that Enter would press. There is none at first, so that ↑ and Enter, which repeat
    /// a line in a shell, neither approve nor undo.
    pub chosen: Option<(MessageId, Option<usize>)>,
    pub has_news: bool,
}

impl Tab {
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            entries: VecDeque::new(),
            preview: String::new(),
            status: None,
            input: Input::default(),
            scroll: 0,
            frozen: None,
            chosen: None,
            has_news: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.busy)
    }

    pub fn take(&mut self, line: Line) {
        match line {
            Line::Delta { text, restart: true } => self.preview = text,
            Line::Delta { text, .. } => self.preview += &text,
            Line::Tool { text } => self.entries.push_back(Entry::Tool(text)),
            Line::Incoming { text, .. } => self.entries.push_back(Entry::Mine(text)),
            Line::Message(message) => {
                if message.answers.is_some() {
                    self.preview.clear();
                }
                // The first status comes after what is only replayed.
                self.has_news |= self.status.is_some();
                self.entries.push_back(Entry::Message(message, None));
            }
            Line::Settled { message: id, outcome: text, .. } => {
                self.chosen.take_if(|(message, _)| *message == id);
                for entry in &mut self.entries {
                    if let Entry::Message(message, outcome) = entry
                        && message.id == id
                    {
                        message.buttons.clear();
                        message.is_question = false;
                        *outcome = Some(text.clone());
                    }
                }
            }
            Line::Status(status) => {
                if !status.busy {
                    self.preview.clear();
                }
                self.status = Some(status);
            }
            Line::Done { .. } => {}
        }
        self.entries.drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
    }

    /// Those whose buttons work, oldest first.
    pub fn with_buttons(&self) -> impl DoubleEndedIterator<Item = &Message> {
        let messages =
            self.entries.iter().filter_map(|entry| if let Entry::Message(it, _) = entry { Some(it) } else { None });
        messages.filter(|message| !message.buttons.is_empty())
    }

    /// The message whose buttons `/1`, `/2` and so on press: an open question, else the last that has any.
    pub fn numbered(&self) -> Option<&Message> {
        self.with_buttons().rfind(|message| message.is_question).or(self.with_buttons().next_back())
    }

    /// Up goes to the message before. Down from the last goes back to the field.
    pub fn choose_message(&mut self, is_up: bool) {
        let ids = || self.with_buttons().map(|message| message.id);
        let next = match (self.chosen, is_up) {
            (None, true) => self.numbered().map(|message| message.id),
            (None, false) => None,
            (Some((id, _)), true) => ids().rfind(|other| *other < id).or(Some(id)),
            (Some((id, _)), false) => ids().find(|other| *other > id),
        };
        self.chosen = next.map(|id| (id, None));
        self.scroll = 0;
    }

    pub fn choose_button(&mut self, step: isize) {
        let Some((id, button)) = self.chosen else { return };
        let count = self.with_buttons().find(|message| message.id == id).map_or(1, |message| message.buttons.len());
        self.chosen = Some((id, Some(button.map_or(0, |button| button.saturating_add_signed(step).min(count - 1)))));
    }
}
