//! The skills that ship with Evie, and those of the config and of additions. One of the same name in pi's own
//! folder of skills comes first.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::{
        config::{Config, add_on::Skill},
        layout,
    },
    sys::safe_fs,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShippedSkill {
    pub name: &'static str,
    /// The whole of its SKILL.md.
    pub text: &'static str,
}

impl ShippedSkill {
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
