//! What the system prompt says about the notes.

use std::path::Path;

use anyhow::Result;

use super::{settings::LinkStyle, vault_settings::VaultSettings};
use crate::{
    engine::{config::agent::Agent, people::viewer::Viewer},
    sys::{safe_fs, text::quoted_name},
};

const MAX_FOLDERS: usize = 25;

/// One fact on each line, so that a line that outside content has led to can be left out.
/// Reads files, so call it off the async threads.
pub fn about_the_notes(viewer: &Viewer, agent: &Agent) -> Result<Vec<String>> {
    let settings = VaultSettings::read(viewer, &safe_fs::real_path(&agent.workspace)?);
    let fact = |label: &str, path: &Path| Some(format!("{label}: {}", quoted_name(&path.to_string_lossy())?));
    let facts = [
        fact("Daily notes", &settings.daily_folder.join(format!("{}.md", settings.daily_name))),
        settings.daily_template.as_ref().and_then(|template| fact("Their template", template)),
        if settings.attachments == Path::new("") { None } else { fact("Attachments", &settings.attachments.join("")) },
        Some(format!("Link style: {}", if settings.links == LinkStyle::Wiki { "[[Note]]" } else { "[Note](Note.md)" })),
    ];
    let folders = settings.top_folders.iter().filter_map(|name| quoted_name(&format!("{name}/"))).take(MAX_FOLDERS);
    Ok(facts.into_iter().flatten().chain(folders).collect())
}
