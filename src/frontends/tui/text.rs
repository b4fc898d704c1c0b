//! Entries and events as styled lines.

use chrono_tz::Tz;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::{markdown, tab::Entry};
use crate::{
    frontends::api::wire::{Block, Event, Format, Message, Outcome},
    sys::{diff::DiffLine, text},
};

/// Nothing in it can steer the terminal.
pub fn printable(text: &str) -> String {
    text::visible(&text.replace("\r\n", "\n")).replace('\t', "    ")
}

fn lines(text: &str, style: impl Fn(&str) -> Style) -> Vec<Line<'static>> {
    printable(text).lines().map(|line| Span::styled(line.to_owned(), style(line)).into()).collect()
}

fn diff_style(line: &str) -> Style {
    match DiffLine::of(line) {
        DiffLine::File => Style::new().bold(),
        DiffLine::Place => Style::new().dim(),
        DiffLine::Added => Style::new().green(),
        DiffLine::Removed => Style::new().red(),
        DiffLine::Unchanged => Style::new(),
    }
}

fn block(Block { format, text }: &Block) -> Vec<Line<'static>> {
    match format {
        Format::Markdown => markdown::render(text),
        Format::Plain => lines(text, |_| Style::new()),
        Format::Diff => lines(text, diff_style),
        Format::Code => lines(text, |_| Style::new().yellow()),
    }
}

/// How a message's buttons are shown.
#[derive(Clone, Copy, Default)]
pub struct Buttons {
    pub are_numbered: bool,
    pub has_focus: bool,
    pub chosen: Option<usize>,
}

fn message(message: &Message, outcome: Option<&str>, buttons: Buttons) -> Vec<Line<'static>> {
    let mut all =
        Vec::from_iter(message.is_question.then(|| Line::from("Evie is waiting for your answer".yellow().bold())));
    all.extend(message.blocks.iter().map(block).collect::<Vec<_>>().join(&Line::default()));
    let button = |(place, label): (usize, &String)| {
        let number = if buttons.are_numbered { format!("/{} ", place + 1) } else { String::new() };
        let shown = format!("[{number}{}]", text::one_line(&printable(label), 80)).cyan();
        let shown = if buttons.has_focus { shown.underlined() } else { shown };
        [if buttons.chosen == Some(place) { shown.reversed() } else { shown }, " ".into()]
    };
    all.extend((!message.buttons.is_empty()).then(|| message.buttons.iter().enumerate().flat_map(button).collect()));
    all.extend(lines(outcome.unwrap_or_default(), |_| Style::new().dim()));
    all
}

pub fn entry(entry: &Entry, buttons: Buttons) -> Vec<Line<'static>> {
    let own = match entry {
        Entry::Tool(text) => return lines(&format!("  ⚙ {text}"), |_| Style::new().dim()),
        Entry::Mine(text) => lines(&format!("› {}", text.replace('\n', "\n  ")), |_| Style::new().bold().magenta()),
        Entry::Message(shown, outcome) => message(shown, outcome.as_deref(), buttons),
    };
    [Line::default()].into_iter().chain(own).collect()
}

pub fn event(event: &Event, zone: Tz) -> Vec<Line<'static>> {
    let time = event.time.with_timezone(&zone).format("%a %H:%M:%S ").to_string();
    let [topic, payload] =
        [event.topic.clone(), format!(" {}", event.payload)].map(|it| printable(&text::one_line(&it, 200)));
    let outcomes = match event.outcomes.as_deref().unwrap_or_default() {
        [] => "  no route listens to this topic".into(),
        all => all
            .iter()
            .map(|Outcome { route, text: outcome }| format!("  {route}: {}\n", text::one_line(outcome, 300)))
            .collect::<String>(),
    };
    let head = Line::from(vec![time.dim(), topic.bold(), " ".into(), payload.into()]);
    [head].into_iter().chain(lines(&outcomes, |_| Style::new().cyan())).collect()
}
