//! One entry of a conversation's log, as HTML.

use std::{collections::HashMap, sync::LazyLock};

use anyhow::Result;
use askama::Template;
use chrono_tz::Tz;
use regex::Regex;

use crate::{
    engine::{
        ids::{MessageId, TurnId},
        log::{
            Body, Cause, LogEntry,
            message::{Action, Answer, Block, Message},
        },
    },
    features::reminders::ReminderButton,
    frontends::web::{address, diff, markdown, notes::file, page::Markup},
    sys::{clock::Clock, pattern::regex, timing},
};

/// With the rest of the page, this stays under 100 KB.
const MAX_PAGE_BYTES: usize = 55_000;
const MAX_DIFF_BYTES: usize = 40_000;

/// How the prompt names a file that came with it.
static SAVED_FILE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^\[The [a-z ]+ is saved as (.+)\]$\n?"));

#[derive(Template)]
#[template(path = "entry.html")]
struct Entry {
    id: MessageId,
    class: &'static str,
    /// Only what begins an exchange shows it.
    time: Option<String>,
    parts: Vec<Part>,
    files: Vec<File>,
    /// The turn whose diff can be unfolded.
    diff: Option<TurnId>,
    buttons: Vec<Vec<Button>>,
    outcome: Option<String>,
}

enum Part {
    Rendered(Markup),
    Plain(String),
    Code(String),
}

struct File {
    name: String,
    page: String,
    picture: Option<String>,
}

struct Button {
    number: usize,
    label: String,
    is_main: bool,
    /// A press would send the diff to the chat. Here it has a page.
    diff: Option<TurnId>,
}

impl File {
    fn new(path: &str) -> Self {
        let picture = file::picture_type(path).map(|_| address::file(path));
        Self { name: path.rsplit('/').next().unwrap_or(path).into(), page: address::note(path), picture }
    }
}

fn part(block: &Block) -> Result<Part> {
    Ok(match block {
        Block::Markdown(text) => Part::Rendered(markdown::message(text)),
        Block::Plain(text) => Part::Plain(text.clone()),
        Block::Code { language, text } if language == "diff" => Part::Rendered(diff::render(text, MAX_DIFF_BYTES)?),
        Block::Code { text, .. } => Part::Code(text.clone()),
    })
}

impl Entry {
    fn add_incoming(&mut self, text: &str) {
        self.class = "mine";
        self.files = SAVED_FILE.captures_iter(text).map(|found| File::new(&found[1])).collect();
        let typed = SAVED_FILE.replace_all(text, "");
        self.parts.extend((!typed.trim().is_empty()).then(|| Part::Plain(typed.trim().into())));
    }

    fn add_message(&mut self, entry: &LogEntry, message: &Message) -> Result<()> {
        self.parts = message.blocks.iter().filter(|block| !block.text().is_empty()).map(part).collect::<Result<_>>()?;
        self.files.extend(message.path.as_deref().map(File::new));
        if let (Some(file), None) = (&message.file, &message.path) {
            self.parts.push(Part::Plain(file.name.clone()));
        }
        let diff_of = |action: &Action| if let Action::Diff(turn) = action { Some(*turn) } else { None };
        if let [only] = Vec::from_iter(message.all_buttons().filter_map(|button| diff_of(&button.action)))[..] {
            self.diff = Some(only);
        }
        let mut numbers = 0..;
        let live_rows = if entry.buttons_live { message.buttons.as_slice() } else { &[] };
        for row in live_rows {
            let buttons = row.iter().zip(&mut numbers).map(|(button, number)| Button {
                number,
                label: button.label.clone(),
                is_main: button.action == Action::Answer(Answer::Approve)
                    || button.action == ReminderButton::Done.into(),
                diff: diff_of(&button.action),
            });
            self.buttons.push(buttons.filter(|button| button.diff.is_none() || self.diff.is_none()).collect());
        }
        self.class = match entry.cause {
            Some(Cause::Question { .. }) if entry.buttons_live => "card question",
            _ if message.buttons.is_empty() => "evie",
            _ => "card",
        };
        Ok(())
    }
}

/// `outcome` is what has become of its buttons. `None` for an entry that only changes another.
pub fn render(entry: &LogEntry, outcome: Option<&str>, zone: Tz) -> Result<Option<Markup>> {
    let is_first =
        matches!(entry.body, Body::Incoming { .. }) || matches!(entry.cause, Some(Cause::Job(_) | Cause::Bulk(_)));
    let mut shown = Entry {
        id: entry.id,
        class: "",
        time: is_first.then(|| timing::moment(entry.time, Clock::system().now(), zone)),
        parts: Vec::new(),
        files: Vec::new(),
        diff: None,
        buttons: Vec::new(),
        outcome: outcome.map(Into::into),
    };
    match &entry.body {
        Body::Incoming { text, .. } => shown.add_incoming(text),
        Body::New(message) => shown.add_message(entry, message)?,
        Body::CloseButtons { .. } | Body::Delete(_) => return Ok(None),
    }
    Markup::of(&shown).map(Some)
}

/// As many of the last entries as fit on a page. If some do not, also the first that does.
pub fn render_latest(entries: &[LogEntry], zone: Tz) -> Result<(Vec<Markup>, Option<MessageId>)> {
    let mut outcomes = HashMap::new();
    let mut rendered = Vec::new();
    let mut bytes = 0;
    let (mut first, mut cut_at) = (None, None);
    for entry in entries.iter().rev() {
        if let Body::CloseButtons { message, outcome } = &entry.body {
            outcomes.insert(*message, outcome.as_str());
        }
        let Some(html) = render(entry, outcomes.get(&entry.id).copied(), zone)? else { continue };
        bytes += html.0.len();
        if bytes > MAX_PAGE_BYTES && first.is_some() {
            cut_at = first;
            break;
        }
        first = Some(entry.id);
        rendered.push(html);
    }
    rendered.reverse();
    Ok((rendered, cut_at))
}
