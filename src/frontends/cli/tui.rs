//! `evie tui`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::logging;
use crate::{
    daemon::Role,
    engine::{layout, log::conversation::Conversation, people::viewer::Viewer},
    frontends::{api::client::Client, tui},
};

#[derive(clap::Args)]
pub struct Args {
    /// Open this conversation too, beside those that were open last time
    #[arg(long, short, value_name = "NAME")]
    conversation: Option<Conversation>,
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "`evie tui` needs a terminal; in a script or a pipe, use `evie ask` or `evie chat`"
    );
    let (tabs_file, zone) = (viewer.config.state_dir.join(layout::TUI_TABS), viewer.zone);
    let show = async |client: &Client| {
        // With no daemon, Evie runs in this process, and her log would write over the screen.
        let _held = logging::hold();
        tui::run(client, &tabs_file, zone, args.conversation).await
    };
    Client::with(viewer, Role::Chat, show).await
}
