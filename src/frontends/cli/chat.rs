//! `evie chat`.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use rustyline::{DefaultEditor, ExternalPrinter, error::ReadlineError};

use super::screen::Screen;
use crate::{
    daemon::Role,
    engine::{log::conversation::Conversation, people::viewer::Viewer},
    frontends::api::{
        client::{Client, Follow, Start},
        wire::Until,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// The conversation's name. Each has a history of its own
    #[arg(long, short, default_value = "main", value_name = "NAME")]
    pub conversation: Conversation,
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    Client::with(viewer, Role::Chat, async |client| chat(Screen::new(client, args.conversation, true)).await).await
}

async fn chat(mut screen: Screen<'_>) -> Result<()> {
    let mut editor = std::io::stdin().is_terminal().then(DefaultEditor::new).transpose()?;
    if editor.is_some() {
        say!("Write to Evie. /help lists the commands; Ctrl-C stops a turn, Ctrl-D leaves.")?;
    }
    let unread = Follow { reader: screen.reader(), start: Start::AtCursor, until: Until::CaughtUp };
    let mut missed = screen.client.follow(&screen.conversation, unread).await?;
    while let Some(line) = missed.next().await {
        screen.text_of(line?).map_or(Ok(()), |text| say!("{text}"))?;
    }
    loop {
        let typed = match editor.take_if(|_| screen.reading.is_none()) {
            Some(idle) => {
                let (idle, typed) = edit_line(&mut screen, idle).await?;
                editor = Some(idle);
                typed
            }
            None => screen.read_line().await,
        };
        let Some(typed) = typed.filter(|typed| !["/exit", "/quit"].contains(&typed.trim())) else { return Ok(()) };
        let button = typed.trim().strip_prefix('/').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        let sent = match button.zip(screen.buttons_of) {
            _ if typed.trim().is_empty() => continue,
            Some((button, message)) => screen.client.press(message, button).await,
            None => screen.client.send(&screen.conversation, &typed).await,
        };
        match sent {
            Ok(sent) => drop(screen.exchange(sent).await?),
            Err(error) => eprintln!("{error:#}"),
        }
    }
}

/// Reads a line with editing. Meanwhile, reminders and the like appear above it.
async fn edit_line(screen: &mut Screen<'_>, mut editor: DefaultEditor) -> Result<(DefaultEditor, Option<String>)> {
    let mut printer = editor.create_external_printer().ok();
    let start = screen.shown_through.map_or(Start::AtCursor, |id| Start::After(Some(id)));
    let follow = Follow { reader: screen.reader(), start, until: Until::Disconnect };
    let mut lines = screen.client.follow(&screen.conversation, follow).await?;
    let mut typing = tokio::task::spawn_blocking(move || {
        let typed = editor.readline("> ");
        (editor, typed)
    });
    let (mut editor, typed) = loop {
        tokio::select! {
            typed = &mut typing => break typed?,
            Some(Ok(line)) = lines.next() => match (screen.text_of(line), &mut printer) {
                (Some(text), Some(printer)) => printer.print(format!("{text}\n"))?,
                (Some(text), None) => say!("{text}")?,
                (None, _) => {}
            },
        }
    };
    let typed = match typed {
        Ok(typed) => editor.add_history_entry(&typed).map(|_| Some(typed))?,
        Err(ReadlineError::Interrupted) => Some(String::new()),
        Err(ReadlineError::Eof) => None,
        Err(error) => return Err(error).context("cannot read from the terminal"),
    };
    Ok((editor, typed))
}
