//! `evie init`.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail};

use crate::{engine::config, features};

pub fn run(file: &Path) -> Result<()> {
    let file = std::path::absolute(file)?;
    let create = || {
        file.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::options().write(true).create_new(true).mode(0o600).open(&file))
    };
    match create() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already, and is left as it is", file.display())
        }
        created => created
            .with_context(|| format!("cannot create {}", file.display()))?
            .write_all(config::DEFAULT_FILE.as_bytes())?,
    }
    let schema = file.with_file_name("config.schema.json");
    fs::write(&schema, format!("{:#}\n", crate::engine::config::json_schema::json_schema(features::ALL)))
        .with_context(|| format!("cannot write {}", schema.display()))?;
    say!("Wrote {}.", file.display())?;
    let env = file.with_file_name(".env");
    Ok(say!(
        "Next, start `evie run` and open the link that it shows. Or first put TELEGRAM_BOT_TOKEN and a provider's \
         key, such as ANTHROPIC_API_KEY, in {}.",
        env.display()
    )?)
}
