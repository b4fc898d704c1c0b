//! What each key does.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tui_input::{Input, backend::crossterm::EventHandler};

use super::{
    app::{App, Picker},
    feeds::Request,
};

const PAGE_LINES: usize = 10;

pub fn handle(app: &mut App, event: Event) {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => {
            app.trouble = None;
            match app.picker.take() {
                Some(picker) => in_picker(app, picker, key),
                None => anywhere(app, key),
            }
        }
        Event::Paste(text) => {
            if let Some(picker) = &mut app.picker {
                insert(&mut picker.input, text.trim().lines().next().unwrap_or_default());
                picker.chosen = 0;
            } else if let Some(tab) = app.tab() {
                insert(&mut tab.input, &text.replace("\r\n", "\n").replace('\r', "\n"));
            }
        }
        // The screen is drawn again after each event, so also after a resize.
        _ => {}
    }
}

fn insert(input: &mut Input, text: &str) {
    let (old, cursor) = (input.value(), input.cursor());
    let value = old.chars().take(cursor).chain(text.chars()).chain(old.chars().skip(cursor)).collect();
    *input = Input::new(value).with_cursor(cursor + text.chars().count());
}

fn in_picker(app: &mut App, mut picker: Picker, key: KeyEvent) {
    let mut choices = app.choices(picker.input.value());
    match key.code {
        KeyCode::Esc => return,
        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return,
        KeyCode::Enter if picker.chosen < choices.len() => return app.open_tab(choices.swap_remove(picker.chosen).1),
        KeyCode::Up => picker.chosen = picker.chosen.saturating_sub(1),
        KeyCode::Down => picker.chosen = (picker.chosen + 1).min(choices.len().saturating_sub(1)),
        _ => {
            picker.input.handle_event(&Event::Key(key));
            picker.chosen = 0;
        }
    }
    app.picker = Some(picker);
}

fn open_picker(app: &mut App) {
    app.request(Request::List);
    app.picker = Some(Picker::default());
}

fn anywhere(app: &mut App, key: KeyEvent) {
    let count = app.tabs.len() + 1;
    let completion = app.completions().first().map(|command| format!("/{} ", command.name));
    let is_control = key.modifiers == KeyModifiers::CONTROL;
    match key.code {
        KeyCode::Char('q') if is_control => app.has_quit = true,
        KeyCode::Char('d') if is_control && app.tab().is_none_or(|tab| tab.input.value().is_empty()) => {
            app.has_quit = true
        }
        KeyCode::Char('c') if is_control => interrupt(app),
        KeyCode::Char('o') if is_control => open_picker(app),
        KeyCode::Char('x') if is_control => app.close_tab(),
        KeyCode::Tab => match completion.zip(app.tab()) {
            Some((completion, tab)) => tab.input = completion.into(),
            None => app.switch_to((app.current + 1) % count),
        },
        KeyCode::BackTab => app.switch_to((app.current + count - 1) % count),
        KeyCode::PageUp | KeyCode::PageDown => {
            let scroll = app.tabs.get_mut(app.current).map_or(&mut app.events_scroll, |(tab, _)| &mut tab.scroll);
            *scroll =
                if key.code == KeyCode::PageUp { *scroll + PAGE_LINES } else { scroll.saturating_sub(PAGE_LINES) };
        }
        _ => in_conversation(app, key),
    }
}

/// Stops the turn, else empties the field, else leaves.
fn interrupt(app: &mut App) {
    let is_connected = app.is_connected;
    match app.tab() {
        Some(tab) if tab.is_busy() && is_connected => {
            let stop = Request::Send(tab.conversation.clone(), "/stop".into());
            app.request(stop);
        }
        Some(tab) if !tab.input.value().is_empty() => tab.input.reset(),
        _ => app.has_quit = true,
    }
}

fn in_conversation(app: &mut App, key: KeyEvent) {
    let Some(tab) = app.tab() else { return };
    match (key.code, tab.chosen) {
        (KeyCode::Up | KeyCode::Down, _) => tab.choose_message(key.code == KeyCode::Up),
        (KeyCode::Left, Some(_)) => tab.choose_button(-1),
        (KeyCode::Right, Some(_)) => tab.choose_button(1),
        (KeyCode::Enter, Some((_, None))) => {}
        (KeyCode::Enter, Some((message, Some(button)))) => {
            tab.chosen = None;
            app.request(Request::Press(message, button));
        }
        (KeyCode::Enter, None) if key.modifiers == KeyModifiers::ALT => insert(&mut tab.input, "\n"),
        (KeyCode::Enter, None) => submit(app),
        _ => {
            tab.chosen = None;
            tab.input.handle_event(&Event::Key(key));
        }
    }
}

fn submit(app: &mut App) {
    let Some(tab) = app.tab() else { return };
    let typed = tab.input.value_and_reset();
    tab.scroll = 0;
    let (command, argument) = typed.trim().split_once(' ').unwrap_or((typed.trim(), ""));
    let button = typed.trim().strip_prefix('/').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
    let (numbered, to) = (tab.numbered().map(|message| message.id), tab.conversation.clone());
    match (command, button.zip(numbered)) {
        ("", _) => {}
        ("/quit" | "/exit", _) => app.has_quit = true,
        ("/close", _) => app.close_tab(),
        ("/open", _) => match app.choices(argument).into_iter().next() {
            Some((_, conversation)) if !argument.is_empty() => app.open_tab(conversation),
            _ => open_picker(app),
        },
        (_, Some((button, message))) => app.request(Request::Press(message, button)),
        _ => app.request(Request::Send(to, typed)),
    }
}
