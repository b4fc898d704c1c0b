//! Where the text of a prompt comes from.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum PromptSource {
    Literal(String),
    /// An absolute path. Only the config file can name one.
    Script(PathBuf),
}

impl PromptSource {
    pub fn script(&self) -> Option<&Path> {
        match self {
            Self::Script(path) => Some(path),
            Self::Literal(_) => None,
        }
    }
}
