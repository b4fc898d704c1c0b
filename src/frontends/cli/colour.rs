//! Colour for `evie chat`, on a terminal and unless `NO_COLOR` is set.

use std::io::{self, IsTerminal};

use crossterm::style::{Color, Stylize};

use crate::sys::diff::DiffLine;

pub const FAINT: Color = Color::DarkGrey;
pub const BUTTONS: Color = Color::DarkCyan;

pub fn paint(text: &str, colour: Color) -> String {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if io::stdout().is_terminal() && !is_refused { text.with(colour).to_string() } else { text.into() }
}

pub fn diff(text: &str) -> String {
    let line = |line: &str| match DiffLine::of(line) {
        DiffLine::Added => paint(line, Color::DarkGreen),
        DiffLine::Removed => paint(line, Color::DarkRed),
        DiffLine::Place => paint(line, FAINT),
        DiffLine::File | DiffLine::Unchanged => line.into(),
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}
