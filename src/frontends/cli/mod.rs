//! The command line: a file for each subcommand.

/// Like `println!`, but a closed pipe is an error and not a panic.
macro_rules! say {
    ($($text:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($text)*)))
    };
}

pub mod agenda;
pub mod ask;
pub mod backup;
pub mod chat;
pub mod check;
pub mod client;
pub mod colour;
pub mod doctor;
pub mod emit;
pub mod events;
pub mod extract;
pub mod import;
pub mod init;
pub mod logging;
pub mod pi;
pub mod prompt;
pub mod reload;
pub mod run;
pub mod schedules;
pub mod schema;
pub mod screen;
pub mod search;
pub mod services;
pub mod setups;
pub mod sources;
pub mod status;
pub mod sync;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod tui;
pub mod undo;
pub mod web;

use std::{ffi::OsString, io, path::PathBuf, process::ExitCode, sync::LazyLock};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    backends::{acp, mcp, pi::launch::PINNED_VERSION},
    engine::{config::Config, people::viewer::Viewer},
    features,
    sys::{process, redact, text},
};

static VERSION: LazyLock<String> = LazyLock::new(|| format!("{} (pi {PINNED_VERSION})", env!("CARGO_PKG_VERSION")));

/// A personal assistant for a home server.
#[derive(Parser)]
#[command(name = "evie", version = VERSION.as_str())]
struct Cli {
    /// The config file [default: ~/.config/evie/config.toml]
    #[arg(long, env = "EVIE_CONFIG", global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon. It logs to stderr
    Run,
    /// Write a commented default config. Never overwrites
    Init,
    /// Validate the config, and list what weakens the defences. Runs no script, uses no network
    Check,
    /// Try the bot, the model, the sandbox and all else that is configured, for real. Makes a few model calls
    Doctor,
    /// Resolve one prompt, and print all of it
    Prompt {
        /// `system`, or the name of a schedule
        name: String,
    },
    /// Talk to Evie in this terminal
    Chat(chat::Args),
    /// Talk to Evie on the full screen, with tabs, diffs and events
    Tui(tui::Args),
    /// Print a one-time link that signs in to the web app
    Web(web::Args),
    /// Ask one thing, and print the answer
    Ask(ask::Args),
    /// Search the notes and documents
    Search(search::Args),
    /// List events, reminders and due tasks
    Agenda(agenda::Args),
    /// List the unread mail, or search it. Marks nothing as read
    Mail(services::MailArgs),
    /// Print the readable text of a page, a PDF or a feed
    Fetch(services::FetchArgs),
    /// Search the web
    WebSearch(services::SearchArgs),
    #[command(hide = true)]
    Extract(extract::Args),
    #[command(hide = true)]
    SpellOutBoxes { pdf: PathBuf },
    #[command(hide = true)]
    Mcp { plan: PathBuf },
    /// Show how the daemon is doing. Fails unless it is healthy
    Status(status::Args),
    /// List schedules, or run, pause, resume or remove one
    Schedules(schedules::Args),
    /// List what was set up from chats, enter its secrets, or remove it
    Setups(setups::Args),
    /// Have a source look now
    #[command(subcommand)]
    Sources(sources::Action),
    /// List recent work, or show one task
    Tasks(tasks::Args),
    /// Show what events arrived, and what each route did with them
    Events(events::Args),
    /// Publish an event
    Emit(emit::Args),
    /// Take back what a turn changed in the notes
    Undo(undo::Args),
    /// Pull and push the notes now
    Sync,
    /// Apply a changed config to the running daemon
    Reload,
    /// Write all that a new machine needs to a tar file
    Backup(backup::BackupArgs),
    /// Bring a backup back. Overwrites nothing unasked
    Restore(backup::RestoreArgs),
    /// Move in from another assistant
    #[command(subcommand)]
    Import(import::Source),
    /// Run pi on Evie's agent directory, for /login and `mcp add`
    #[command(disable_help_flag = true)]
    Pi {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Log in to an agent that is not pi. With arguments, run its program with those, in its home
    Login {
        agent: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Print the config's JSON Schema, with which editors complete the file
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

/// Reads the arguments, runs the subcommand and prints its error.
pub fn main() -> ExitCode {
    crate::sys::memory::use_one_arena();
    let cli = Cli::parse();
    // One thread is plenty: the work is in pi, in SQLite and on the network.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(cli.run());
        // A thread may still be waiting for a line from the terminal.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        // The reader has had enough, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("evie: {}", redact::text(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        logging::init(matches!(self.command, Command::Run));
        process::forbid_core_dumps()?;
        let file = || {
            let default = || std::env::home_dir().map(|home| home.join(".config/evie/config.toml"));
            self.config.clone().or_else(default).context("there is no home directory; name the config with --config")
        };
        let viewer = || Config::load(&file()?, features::ALL).map(|config| Viewer::new(config.into()));
        // These only need to find the state, and are wanted most when something is wrong.
        let partial = || {
            let viewer = Viewer::new(Config::load_partial(&file()?, features::ALL)?.into());
            if let Err(error) = viewer.config.check() {
                eprintln!("warning: {error}");
            }
            anyhow::Ok(viewer)
        };
        match self.command {
            Command::Run => run::run(viewer()?).await?,
            Command::Init => init::run(&file()?)?,
            Command::Check => check::run(&viewer()?)?,
            Command::Doctor => return doctor::run(viewer()?).await.map(exit_code),
            Command::Prompt { name } => prompt::run(&viewer()?, &name).await?,
            Command::Chat(args) => chat::run(partial()?, args).await?,
            Command::Tui(args) => tui::run(partial()?, args).await?,
            Command::Web(args) => web::run(partial()?, args).await?,
            Command::Ask(args) => return ask::run(partial()?, args).await.map(exit_code),
            Command::Search(args) => search::run(viewer()?, args).await?,
            Command::Agenda(args) => agenda::run(viewer()?, args).await?,
            Command::Mail(args) => return services::mail(&viewer()?, args).await.map(exit_code),
            Command::Fetch(args) => services::fetch(viewer()?, args).await?,
            Command::WebSearch(args) => services::web_search(&viewer()?, args).await?,
            Command::Extract(args) => return extract::run(&args),
            Command::SpellOutBoxes { pdf } => extract::spell_out_boxes(&pdf)?,
            Command::Status(args) => return status::run(&partial()?, args).await.map(exit_code),
            Command::Schedules(args) => schedules::run(viewer()?, args).await?,
            Command::Setups(args) => setups::run(viewer()?, args).await?,
            Command::Sources(action) => sources::run(&partial()?.config, action).await?,
            Command::Mcp { plan } => mcp::serve(&plan).await?,
            Command::Tasks(args) => tasks::run(&partial()?, args)?,
            Command::Events(args) => events::run(&partial()?, args).await?,
            Command::Emit(args) => emit::run(viewer()?, args).await?,
            Command::Undo(args) => return undo::run(viewer()?, args).await.map(exit_code),
            Command::Sync => sync::run(viewer()?).await?,
            Command::Reload => reload::run(&file()?).await?,
            Command::Backup(args) => return backup::backup(&viewer()?.config, args).map(exit_code),
            Command::Restore(args) => backup::restore(&file()?, args)?,
            Command::Import(source) => import::run(viewer()?, source).await?,
            Command::Pi { arguments } => pi::run(&viewer()?, arguments)?,
            Command::Login { agent, arguments } => acp::log_in(&viewer()?, &agent, arguments)?,
            Command::Schema => schema::run()?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "evie", &mut script);
                say!("{}", text::decode(&script))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
