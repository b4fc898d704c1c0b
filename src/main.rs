use std::process::ExitCode;

use clap::Parser;
use evie::{cli::Cli, redact};

fn main() -> ExitCode {
    evie::footprint::use_one_arena();
    let cli = Cli::parse();
    // One thread is plenty: the work is in pi, in SQLite and on the network.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(cli.run());
        // A thread may still be waiting for a line from the terminal.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(code) => code,
        // The reader has had enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("evie: {}", redact::text(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
