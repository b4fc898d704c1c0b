//! `evie tui`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::logging;
use crate::{
    daemon::Role,
    engine::{config::Config, layout, log::conversation::Conversation},
    frontends::{api::client::Client, tui},
};

#[derive(clap::Args)]
pub struct Args {
    /// Open this conversation too, beside those that were open last time
    #[arg(long, short, value_name = "NAME")]
    conversation: Option<Conversation>,
}

pub async fn run(config: Config, args: Args) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "`evie tui` needs a terminal; in a script or a pipe, use `evie ask` or `evie chat`"
    );
    let (tabs_file, zone) = (config.state_dir.join(layout::TUI_TABS), config.zone);
    let show = async |client: &Client| {
        // With no daemon, Evie runs in this process, and her log would write over the screen.
        let _held = logging::hold();
        tui::run(client, &tabs_file, zone, args.conversation).await
    };
    Client::with(config, Role::Chat, show).await
}
