//! How a script's output is known to hold outside content: Evie's own commands, such as `evie mail`, write to a
//! file that the script's environment names.

use std::{fs, io, path::Path};

use tempfile::NamedTempFile;

const VARIABLE: &str = "EVIE_OUTSIDE_FILE";

/// For one run of a script.
pub struct Watch(NamedTempFile);

impl Watch {
    /// Adds its variable to `env`.
    pub fn new(dir: &Path, env: &mut Vec<(String, String)>) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix_in("tmp-outside-", dir)?;
        env.push((VARIABLE.into(), file.path().to_string_lossy().into()));
        Ok(Self(file))
    }

    pub fn was_reported(&self) -> bool {
        !self.0.path().metadata().is_ok_and(|file| file.len() == 0)
    }
}

/// Call it before printing outside content.
pub fn report() -> io::Result<()> {
    std::env::var_os(VARIABLE).map_or(Ok(()), |file| fs::write(file, "1"))
}
