//! `evie extract`, which Evie runs as a confined child to read a document.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::notes::documents::{Format, extract};

#[derive(clap::Args)]
pub struct Args {
    format: Format,
    input: PathBuf,
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    Ok(fs::write(&args.output, extract::text(args.format, &fs::read(&args.input)?)?)?)
}
