//! The screen: tabs at the top, then the conversation or the events, the field, and the status bar.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Position, Rect},
    style::{Style, Stylize},
    text::Line,
    widgets::{Block, BorderType, Clear, List, ListState, Paragraph, Tabs, Wrap},
};
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use super::{
    app::{App, Picker},
    markdown,
    tab::{Entry, Tab},
    text::{self, Buttons, printable},
};
use crate::{frontends::api::wire::ConversationStatus, sys::text::one_line};

const MAX_COMPLETIONS: usize = 8;

pub fn screen(frame: &mut Frame, app: &mut App) {
    let field_height = if app.current < app.tabs.len() { 3 } else { 0 };
    let heights = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(field_height), Constraint::Length(1)];
    let [top, body, field, bottom] = Layout::vertical(heights).areas(frame.area());
    let inner = body.inner(Margin::new(1, 0));
    match app.tabs.get_mut(app.current) {
        Some((tab, _)) => {
            tab.has_news = false;
            conversation(frame, inner, tab);
            input(frame, field, &tab.input, "");
        }
        None if app.events.is_empty() => {
            frame.render_widget("No events yet. They show here as they arrive.".dim(), inner)
        }
        None => {
            let lines = app.events.iter().rev().flat_map(|event| text::event(event, app.zone).into_iter().rev());
            app.events_scroll = from_bottom(frame, inner, lines, app.events_scroll);
        }
    }
    tab_bar(frame, top, app);
    status_bar(frame, bottom, app);
    completions(frame, body, app);
    if let Some(open) = &app.picker {
        picker(frame, body, app, open);
    }
}

fn tab_bar(frame: &mut Frame, area: Rect, app: &App) {
    let title = |(tab, _): &(Tab, _)| {
        let is_asking = tab.with_buttons().any(|message| message.is_question);
        let sign = if is_asking {
            " ?"
        } else if tab.has_news {
            " •"
        } else {
            ""
        };
        format!("{}{sign}", printable(&one_line(&app.title(&tab.conversation), 20)))
    };
    let titles: Vec<_> = app.tabs.iter().map(title).chain(["Events".into()]).collect();
    // With more tabs than fit, the bar begins late enough to show the current one.
    let width_from =
        |first| titles.iter().take(app.current + 1).skip(first).map(|title| title.width() + 3).sum::<usize>();
    let first = (0..app.current).find(|first| width_from(*first) <= area.width.into()).unwrap_or(app.current);
    let tabs = Tabs::new(titles.into_iter().skip(first)).select(app.current - first);
    frame.render_widget(tabs.highlight_style(Style::new().reversed().bold()), area);
}

fn conversation(frame: &mut Frame, area: Rect, tab: &mut Tab) {
    let now = || (tab.entries.len(), tab.preview.clone());
    let (count, preview) = match tab.frozen.take() {
        Some(frozen) if tab.scroll > 0 => frozen,
        _ => now(),
    };
    let numbered = tab.numbered().map(|message| message.id);
    let id_of = |entry: &Entry| if let Entry::Message(message, _) = entry { Some(message.id) } else { None };
    let lines_of = |entry: &Entry| {
        let chosen = tab.chosen.filter(|(id, _)| Some(*id) == id_of(entry));
        text::entry(
            entry,
            Buttons {
                are_numbered: id_of(entry) == numbered,
                has_focus: chosen.is_some(),
                chosen: chosen.and_then(|(_, button)| button),
            },
        )
    };
    // The screen ends at the chosen message, so that its buttons show.
    let is_later = |entry: &&Entry| tab.chosen.is_some_and(|(id, _)| id_of(entry) != Some(id));
    let entries =
        tab.entries.iter().take(count).rev().skip_while(is_later).flat_map(|entry| lines_of(entry).into_iter().rev());
    let mut growing = if tab.chosen.is_none() { markdown::render(&preview) } else { Vec::new() };
    growing.splice(..0, (!growing.is_empty()).then(Line::default));
    if tab.entries.is_empty() && growing.is_empty() {
        growing.push("Write to Evie. Type / for the commands.".dim().into());
    }
    tab.scroll = from_bottom(frame, area, growing.into_iter().rev().chain(entries), tab.scroll);
    tab.frozen = Some((count, preview));
}

/// Draws only the lines that show. `lines` come last first. Returns `scroll`, or less if there are not so many.
fn from_bottom(frame: &mut Frame, area: Rect, lines: impl Iterator<Item = Line<'static>>, scroll: usize) -> usize {
    let wrapped = |lines: Vec<Line<'static>>| Paragraph::new(lines).wrap(Wrap { trim: false });
    let height = usize::from(area.height);
    let mut shown = Vec::new();
    let mut rows = 0;
    for line in lines {
        if rows >= height + scroll {
            break;
        }
        rows += wrapped(vec![line.clone()]).line_count(area.width).max(1);
        shown.push(line);
    }
    shown.reverse();
    let scroll = scroll.min(rows.saturating_sub(height));
    let above = u16::try_from(rows.saturating_sub(height + scroll)).unwrap_or(0);
    frame.render_widget(wrapped(shown).scroll((above, 0)), area);
    scroll
}

fn input(frame: &mut Frame, area: Rect, input: &Input, title: &str) {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim()).title(title);
    let inner = block.inner(area);
    let shown = |text: String| printable(&text).replace('\n', "↵");
    // Only what can show is measured, however much was pasted.
    let start = input.cursor().saturating_sub(inner.width.into());
    let before = shown(input.value().chars().take(input.cursor()).skip(start).collect());
    let after = shown(input.value().chars().skip(input.cursor()).take(inner.width.into()).collect());
    let column = u16::try_from(before.width()).unwrap_or(u16::MAX);
    let hidden = column.saturating_sub(inner.width.saturating_sub(1));
    frame.render_widget(Paragraph::new(before + &after).scroll((0, hidden)).block(block), area);
    frame.set_cursor_position(Position::new(inner.x + column - hidden, inner.y));
}

fn status_bar(frame: &mut Frame, area: Rect, app: &App) {
    let tab = app.tabs.get(app.current).map(|(tab, _)| tab);
    let facts =
        |ConversationStatus { agent, model, mode, context_tokens, context_window, busy }: &ConversationStatus| {
            let context = (context_tokens * 100).checked_div(*context_window).unwrap_or(0);
            let model = model.as_deref().unwrap_or("default model");
            format!("{agent} · {model} · {mode} · context {context}%{}", if *busy { " · working" } else { "" })
        };
    let (left, style) = match &app.trouble {
        Some(trouble) => (trouble.clone(), Style::new().red()),
        None if !app.is_connected => {
            ("Evie is not running. Connecting as soon as she is back.".into(), Style::new().red())
        }
        None => (tab.and_then(|tab| tab.status.as_ref()).map(facts).unwrap_or_default(), Style::new()),
    };
    let hints = match tab {
        Some(tab) if tab.chosen.is_some() => "←→ choose  Enter press  Esc back ",
        Some(tab) if tab.scroll > 0 => "Page Down for the latest ",
        Some(tab) if tab.is_busy() => "^C stop  ↑ buttons  Tab next ",
        _ => "Tab next  ^O open  ↑ buttons  ^Q quit ",
    };
    let left = format!(" {}  ", printable(&one_line(&left, 300)));
    if left.width() + hints.width() <= area.width.into() {
        frame.render_widget(Line::from(hints.dim()).right_aligned(), area);
    }
    frame.render_widget(ratatui::text::Span::styled(left, style), area);
}

fn completions(frame: &mut Frame, body: Rect, app: &App) {
    let commands = app.completions().into_iter().take(MAX_COMPLETIONS);
    let lines: Vec<_> =
        commands.map(|it| Line::from(vec![format!(" /{:<11}", it.name).cyan(), it.about.clone().dim()])).collect();
    let height = u16::try_from(lines.len()).unwrap_or(0);
    let [_, area] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(body);
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines), area);
}

fn picker(frame: &mut Frame, body: Rect, app: &App, picker: &Picker) {
    let [field, list] = Layout::vertical([Constraint::Length(3), Constraint::Fill(1)]).areas(body);
    frame.render_widget(Clear, body);
    input(frame, field, &picker.input, " Open a conversation, or type a name for a new one ");
    let titles = app.choices(picker.input.value()).into_iter().map(|(title, _)| format!(" {}", printable(&title)));
    let mut state = ListState::default().with_selected(Some(picker.chosen));
    frame.render_stateful_widget(List::new(titles).highlight_style(Style::new().reversed()), list, &mut state);
}
