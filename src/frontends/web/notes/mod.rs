//! The pages of the notes.

pub mod edit;
pub mod file;
pub mod search;
pub mod view;

use serde::Deserialize;

use super::page::Problem;

/// `?path=`, as the agent would write it.
#[derive(Deserialize)]
pub struct Named {
    path: String,
}

fn no_such_file() -> Problem {
    Problem::not_found("Your notes have no such file. It may have been moved; search for it under Notes.")
}

/// Its folder, and its name without `.md`.
fn split(path: &str) -> (&str, &str) {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folder, name.strip_suffix(".md").unwrap_or(name))
}

/// Whether the app shows it as text, and can edit it.
fn is_text(path: &str) -> bool {
    let ending = path.rsplit('.').next().unwrap_or_default().to_lowercase();
    ["md", "markdown", "txt", "text", "org", "rst", "adoc", "csv", "tsv"].contains(&ending.as_str())
}
