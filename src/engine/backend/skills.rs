//! The skills that ship with Evie, and those of the config and of set-ups. One of the same name in pi's own
//! folder of skills comes first.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::{
        config::{Config, add_on::Skill, agent::Agent},
        layout,
        people::viewer::Viewer,
    },
    features::sync::settings::SyncSettings,
    sys::safe_fs,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShippedSkill {
    pub name: &'static str,
    text: &'static str,
}

macro_rules! skill {
    ($f:literal, $name:literal) => {
        ShippedSkill { name: $name, text: include_str!(concat!("../../features/", $f, "/skills/", $name, ".md")) }
    };
}

const FOR_REPOSITORIES: [ShippedSkill; 6] = [
    skill!("repos", "commit"),
    skill!("repos", "push"),
    skill!("repos", "pull"),
    skill!("repos", "pr"),
    skill!("repos", "job"),
    skill!("repos", "triage"),
];
const FOR_SYNC: [ShippedSkill; 1] = [skill!("sync", "merge")];

impl ShippedSkill {
    pub fn of(viewer: &Viewer, agent: &Agent) -> Vec<Self> {
        let for_repositories = FOR_REPOSITORIES.into_iter().filter(|_| agent.repo.is_some());
        for_repositories
            .chain(FOR_SYNC.into_iter().filter(|_| viewer.settings::<SyncSettings>().sync.is_some()))
            .collect()
    }

    pub fn needs_repository(name: &str) -> bool {
        FOR_REPOSITORIES.iter().any(|skill| skill.name == name)
    }

    pub fn description_and_body(&self) -> (&'static str, &'static str) {
        let (head, body) = self.text.split_once("\n---\n").unwrap_or_default();
        (head.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default(), body.trim())
    }

    /// Returns its file. It blocks.
    pub fn install(&self, state_dir: &Path) -> Result<PathBuf> {
        let file = safe_fs::real_path(&state_dir.join(layout::SHIPPED_SKILLS))?.join(self.name).join("SKILL.md");
        safe_fs::write_if_different(&file, self.text.as_bytes(), None)?;
        Ok(file)
    }
}

/// Returns its file. It blocks.
pub fn install(config: &Config, skill: &Skill) -> Result<PathBuf> {
    let folder =
        safe_fs::real_path(&config.files_of(skill.addition.as_ref().map(|addition| addition.id)).join(layout::SKILLS))?;
    let file = folder.join(&skill.name).join("SKILL.md");
    // A JSON string is a YAML string too.
    let text = format!(
        "---\nname: {}\ndescription: {}\n---\n\n{}\n",
        json!(skill.name),
        json!(skill.description),
        skill.content
    );
    safe_fs::write_if_different(&file, text.as_bytes(), None)?;
    Ok(file)
}
