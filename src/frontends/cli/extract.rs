//! `evie extract` and `evie spell-out-boxes`, which Evie runs as confined children to read a document.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    features::documents::{self, SpeltOut, Unreadable},
    sys::format::Format,
};

#[derive(clap::Args)]
pub struct Args {
    format: Format,
    input: PathBuf,
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    match documents::text(args.format, fs::read(&args.input)?).map_err(anyhow::Error::downcast::<Unreadable>) {
        Ok(text) => Ok(fs::write(&args.output, text).map(|()| ExitCode::SUCCESS)?),
        Err(Ok(refusal)) => Ok(ExitCode::from(refusal as u8)),
        Err(Err(error)) => Err(error),
    }
}

/// Replaces the file whole or not at all, and prints each remark as a line of JSON.
pub fn spell_out_boxes(pdf: &Path) -> Result<()> {
    let SpeltOut { copy, remarks } = documents::spell_out_boxes(&fs::read(pdf)?)?;
    for remark in remarks {
        say!("{}", serde_json::to_string(&remark)?)?;
    }
    if let Some(copy) = copy {
        let beside = pdf.with_extension("new");
        fs::write(&beside, copy)?;
        fs::rename(beside, pdf)?;
    }
    Ok(())
}
