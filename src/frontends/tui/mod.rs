//! `evie tui`: a full-screen client of the API.

pub mod app;
pub mod draw;
pub mod feeds;
pub mod keys;
pub mod markdown;
pub mod tab;
pub mod text;

use std::{io, path::Path};

use anyhow::{Context, Result};
use chrono_tz::Tz;
use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste, EventStream},
    execute,
};
use futures_util::StreamExt;
use tokio::signal::unix::{SignalKind, signal};

use self::app::App;
use crate::{engine::log::conversation::Conversation, frontends::api::client::Client};

/// Puts the terminal back as it was, however `run` ends. On a panic, ratatui does that.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        // It fails only if the terminal is gone.
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}

/// `tabs_file` remembers which tabs are open.
pub async fn run(client: &Client, tabs_file: &Path, zone: Tz, wanted: Option<Conversation>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let (mut app, mut updates) = App::open(client.clone(), tabs_file.into(), zone, wanted).await?;

    let _restore = Restore;
    let mut terminal = ratatui::try_init().context("cannot use this terminal")?;
    execute!(io::stdout(), EnableBracketedPaste)?;
    let mut input = EventStream::new();
    while !app.has_quit {
        terminal.draw(|frame| draw::screen(frame, &mut app))?;
        tokio::select! {
            event = input.next() => keys::handle(&mut app, event.context("the terminal has closed")??),
            Some(update) = updates.recv() => {
                app.update(update);
                // A backlog is drawn once.
                std::iter::from_fn(|| updates.try_recv().ok()).for_each(|update| app.update(update));
            }
            _ = terminate.recv() => break,
            _ = hangup.recv() => break,
            _ = interrupt.recv() => break,
            _ = quit.recv() => break,
        }
    }
    Ok(())
}
