//! `evie backup` and `evie restore`.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::{
    engine::config::Config,
    features::{
        self,
        backup::{self, Contents, Wishes},
    },
    sys::safe_fs::real_path,
};

const ADVICE: &str = "It holds your passwords, so keep it private. `evie restore` brings it back.";

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The tar file to write, or - for the standard output
    file: PathBuf,
    /// Leave your own notes out
    #[arg(long)]
    without_notes: bool,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup, or - for the standard input
    file: PathBuf,
    /// Set aside what is in the way, and restore over it
    #[arg(long)]
    overwrite: bool,
    /// Where your notes go [default: where the config says]
    #[arg(long, value_name = "DIR")]
    notes_dir: Option<PathBuf>,
    /// Where the state goes [default: where the config says]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Where members' notes go [default: where the config says]
    #[arg(long, value_name = "DIR")]
    members_dir: Option<PathBuf>,
}

/// False if it lacks a file that Evie may not read.
pub fn backup(config: &Config, BackupArgs { file, without_notes }: BackupArgs) -> Result<bool> {
    if file == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "send the backup to a file, with `> FILE` (in Docker, after `exec -T`)");
        let contents = backup::write(config, !without_notes, BufWriter::new(io::stdout().lock()))?;
        eprintln!("Wrote the backup. {contents}\n{ADVICE}");
        return Ok(contents.unreadable.is_empty());
    }
    let file = real_path(&std::path::absolute(file)?)?;
    let contents = write_file(config, !without_notes, &file)?;
    say!("Wrote {}. {contents}\n{ADVICE}", file.display())?;
    Ok(contents.unreadable.is_empty())
}

fn write_file(config: &Config, with_notes: bool, file: &Path) -> Result<Contents> {
    let is_in = |dir: &Path| real_path(dir).is_ok_and(|dir| file.starts_with(dir));
    ensure!(
        !is_in(&config.state_dir),
        "a backup inside the state directory would be lost with it; choose another place"
    );
    ensure!(
        !file.exists() || backup::is_backup(file),
        "{} exists and is not a backup of Evie's, so it is left as it is",
        file.display()
    );
    ensure!(
        !is_in(&config.owner.notes_dir) && !is_in(&config.members_dir),
        "the agent could read the passwords in a backup that is among the notes; choose another place"
    );
    let dir = file.parent().unwrap_or(file);
    let output = NamedTempFile::new_in(dir).with_context(|| format!("cannot write in {}", dir.display()))?;
    let contents = backup::write(config, with_notes, BufWriter::new(output.as_file()))?;
    output.as_file().sync_all()?;
    output.persist(file)?;
    Ok(contents)
}

pub fn restore(config: &Path, args: RestoreArgs) -> Result<()> {
    let absolute = |dir: Option<PathBuf>| dir.map(|dir| real_path(&std::path::absolute(dir)?)).transpose();
    let wishes = Wishes {
        config: std::path::absolute(config)?,
        notes_dir: absolute(args.notes_dir)?,
        state_dir: absolute(args.state_dir)?,
        members_dir: absolute(args.members_dir)?,
        overwrite: args.overwrite,
    };
    let report = if args.file == Path::new("-") {
        ensure!(!io::stdin().is_terminal(), "hand the backup in, with `< FILE`");
        backup::restore(io::stdin().lock(), &wishes, features::ALL)?
    } else {
        let file = File::open(&args.file).with_context(|| format!("cannot open {}", args.file.display()))?;
        backup::restore(BufReader::new(file), &wishes, features::ALL)?
    };
    say!("{report}")?;
    if let Err(error) = Config::load(config, features::ALL) {
        eprintln!("warning: she will not start until this is mended: {error:#}");
    }
    Ok(())
}
