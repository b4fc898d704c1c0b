//! Shows one exchange in a terminal, and asks the questions that come up in it.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use futures_util::StreamExt;

use super::colour;
use crate::{
    engine::{
        ids::{MessageId, TurnId},
        log::conversation::Conversation,
    },
    frontends::api::{
        client::{Client, Follow, GONE, Start},
        wire::{Format, Line, Message, Sent, State, Until},
    },
    sys::text,
};

pub struct Screen<'a> {
    pub client: &'a Client,
    pub conversation: Conversation,
    /// Only a chat offers buttons, and shows whatever comes.
    is_chat: bool,
    /// The last message shown, and the last with buttons.
    pub shown_through: Option<MessageId>,
    pub buttons_of: Option<MessageId>,
    /// What is on the screen of the answer that is still coming.
    streamed: String,
    is_line_open: bool,
    /// A read of the keyboard that outlived its question.
    pub reading: Option<tokio::task::JoinHandle<Option<String>>>,
}

/// Picks the one answer that `evie ask` prints. Those to other tasks go to stderr.
#[derive(Default)]
struct Answer {
    is_printed: bool,
    /// The latest of the others. A task that has joined another has no answer but that one's.
    other: Option<Message>,
}

impl Answer {
    fn offer(&mut self, shown: Message, task: Option<TurnId>) -> Option<Message> {
        self.set_aside();
        if shown.answers == task {
            self.is_printed = true;
            return Some(shown);
        }
        self.other = Some(shown);
        None
    }

    fn finish(mut self, state: State) -> Option<Message> {
        if self.is_printed || state != State::Done {
            self.set_aside();
        }
        self.other
    }

    fn set_aside(&mut self) {
        if let Some(other) = self.other.take() {
            eprintln!("{}", text::visible(&other.text));
        }
    }
}

impl<'a> Screen<'a> {
    pub fn new(client: &'a Client, conversation: Conversation, is_chat: bool) -> Self {
        Self {
            client,
            conversation,
            is_chat,
            shown_through: None,
            buttons_of: None,
            streamed: String::new(),
            is_line_open: false,
            reading: None,
        }
    }

    /// `evie ask` has no cursor, so `evie chat` still shows all that it has missed.
    pub fn reader(&self) -> Option<&'static str> {
        self.is_chat.then_some("chat")
    }

    /// Shows what comes of `sent`, to its end. Ctrl-C stops the turn.
    pub async fn exchange(&mut self, sent: Sent) -> Result<State> {
        let start = Start::After(self.shown_through.or(Some(sent.after)));
        let until = sent.task().map_or(Until::CaughtUp, Until::EndOf);
        let mut lines = self.client.follow(&self.conversation, Follow { reader: self.reader(), start, until }).await?;
        let is_live = io::stdout().is_terminal();
        let mut question = None::<Message>;
        let mut answer = Answer::default();
        self.streamed.clear();
        loop {
            let line = tokio::select! {
                line = lines.next() => line.context(GONE)??,
                _ = tokio::signal::ctrl_c() => {
                    self.client.send(&self.conversation, "/stop").await?;
                    continue;
                }
                typed = self.read_line(), if question.is_some() => {
                    if let Some(asked) = question.take() && !self.answer(&asked, typed).await? {
                        question = Some(asked);
                    }
                    continue;
                }
            };
            match line {
                Line::Delta { text, restart } if is_live => self.stream(&text, restart)?,
                Line::Tool { text } if is_live => {
                    self.end_line()?;
                    say!("{}", colour::paint(&format!("  ⚙ {text}"), colour::FAINT))?;
                }
                Line::Delta { .. } | Line::Tool { .. } | Line::Status(_) => {}
                // It has just been typed here.
                Line::Incoming { id, .. } => self.shown_through = Some(id),
                Line::Done { state } => {
                    if let Some(shared) = answer.finish(state) {
                        self.print(Line::Message(shared))?;
                    }
                    return self.end_line().map(|()| state);
                }
                Line::Message(shown) if !self.is_chat && shown.answers.is_some() => {
                    if let Some(own) = answer.offer(shown, sent.task()) {
                        self.print(Line::Message(own))?;
                    }
                }
                Line::Message(shown) if shown.is_question => {
                    self.end_line()?;
                    self.shown_through = Some(shown.id);
                    eprint!("{}\n{} > ", text::visible(&shown.text), numbered(&shown.buttons, ""));
                    question = Some(shown);
                }
                line => {
                    question.take_if(|asked| matches!(line, Line::Settled { message, .. } if message == asked.id));
                    self.print(line)?;
                }
            }
        }
    }

    /// The text for a line that needs no answer.
    pub fn text_of(&mut self, line: Line) -> Option<String> {
        match line {
            Line::Settled { id, outcome, .. } => {
                self.shown_through = Some(id);
                Some(text::visible(&outcome))
            }
            Line::Incoming { id, text } => {
                self.shown_through = Some(id);
                Some(format!("You: {}", text::visible(&text)))
            }
            Line::Message(shown) => {
                self.shown_through = Some(shown.id);
                let text = text::visible(&shown.text.replace("\r\n", "\n"));
                let is_diff = shown.blocks.iter().any(|block| block.format == Format::Diff);
                let text = if is_diff { colour::diff(&text) } else { text };
                if shown.buttons.is_empty() || !self.is_chat {
                    return Some(text);
                }
                self.buttons_of = Some(shown.id);
                Some(format!("{text}\n{}", colour::paint(&numbered(&shown.buttons, "/"), colour::BUTTONS)))
            }
            _ => None,
        }
    }

    fn print(&mut self, line: Line) -> Result<()> {
        let is_answer = matches!(&line, Line::Message(shown) if shown.answers.is_some());
        let Some(text) = self.text_of(line) else { return Ok(()) };
        let unstreamed = if is_answer { text.strip_prefix(self.streamed.trim()) } else { None };
        match unstreamed {
            Some("") if !self.is_line_open => {}
            Some(rest) => {
                let is_apart = !self.is_line_open || self.streamed.ends_with(char::is_whitespace);
                say!("{}", if is_apart { rest.trim_start() } else { rest })?
            }
            None => {
                self.end_line()?;
                say!("{text}")?;
            }
        }
        self.is_line_open = false;
        if is_answer {
            self.streamed.clear();
        }
        Ok(())
    }

    fn stream(&mut self, delta: &str, restart: bool) -> Result<()> {
        if restart {
            self.end_line()?;
            self.streamed.clear();
        }
        let delta = text::visible(delta);
        self.streamed.push_str(&delta);
        io::stdout().write_all(if self.is_line_open { &delta } else { delta.trim_start_matches('\n') }.as_bytes())?;
        self.is_line_open = true;
        Ok(io::stdout().flush()?)
    }

    fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_line_open) {
            say!("")?;
        }
        Ok(())
    }

    /// `None` at the end of the input. Safe to cancel: the next call gets the line.
    pub async fn read_line(&mut self) -> Option<String> {
        let read = || io::stdin().lines().next().and_then(Result::ok);
        let typed = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
        self.reading = None;
        typed.ok().flatten()
    }

    /// False if what was typed is no answer. With nobody at the keyboard, the answer is no.
    async fn answer(&self, question: &Message, typed: Option<String>) -> Result<bool> {
        let labelled = |words: &[&str]| {
            question.buttons.iter().position(|label| words.iter().any(|word| label.eq_ignore_ascii_case(word)))
        };
        let button = match typed.as_deref().map(str::trim) {
            Some(text) if question.takes_text && !text.is_empty() => {
                return self.client.send(&self.conversation, text).await.map(|_| true);
            }
            None => match labelled(&["Deny", "No", "Cancel"]) {
                None => return Ok(true),
                refusal => refusal,
            },
            Some("n" | "N" | "no") => labelled(&["Deny", "No"]),
            Some("y" | "Y" | "yes") => labelled(&["Approve", "Yes"]),
            Some(text) => labelled(&[text]).or(text
                .trim_start_matches('/')
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))),
        };
        match button.filter(|button| *button < question.buttons.len()) {
            // It may have timed out this very moment, and the stream then says so.
            Some(button) => drop(self.client.press(question.id, button).await),
            None => eprint!("Type a number: {} > ", numbered(&question.buttons, "")),
        }
        Ok(button.is_some_and(|button| button < question.buttons.len()))
    }
}

fn numbered(labels: &[String], prefix: &str) -> String {
    labels
        .iter()
        .zip(1..)
        .map(|(label, number)| format!("[{prefix}{number} {}]", text::visible(label)))
        .collect::<Vec<_>>()
        .join(" ")
}
