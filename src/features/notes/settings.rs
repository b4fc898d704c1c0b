//! The keys of `[notes]` that say how a vault is laid out.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{Config, check::Check, feature_settings::FeatureSettings},
        people::profile::Membership,
    },
    sys::template,
};

/// A path is relative to a workspace.
#[derive(Clone, Default)]
pub struct NotesSettings {
    pub attachments: Option<PathBuf>,
    pub daily_folder: Option<PathBuf>,
    pub daily_template: Option<PathBuf>,
    pub daily_name: Option<String>,
    pub links: Option<LinkStyle>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Written {
    /// Where photos and documents are saved, in the notes. Without it, Obsidian's setting counts.
    attachments: Option<String>,
    /// The folder of the daily notes, unless Obsidian's settings name it.
    daily_folder: Option<String>,
    /// A daily note's name, such as "YYYY-MM-DD", unless Obsidian's settings name it.
    daily_name: Option<String>,
    /// The note that a daily note starts as, unless Obsidian's settings name it.
    daily_template: Option<String>,
    /// How the agent writes links, unless Obsidian's settings say it.
    links: Option<LinkStyle>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkStyle {
    Wiki,
    Markdown,
}

impl FeatureSettings for NotesSettings {
    type Written = Written;

    const IS_IN_NOTES: bool = true;

    fn check(written: Written, check: &Check, _: &mut Config) -> Self {
        Self {
            attachments: check.parse("attachments", &written.attachments, template::inside),
            daily_folder: check.parse("daily_folder", &written.daily_folder, template::inside),
            daily_template: check.parse("daily_template", &written.daily_template, template::inside),
            daily_name: written.daily_name.map(|name| name.trim_end_matches(".md").into()),
            links: written.links,
        }
    }

    /// The owner's folders say nothing about a member's notes.
    fn for_member(&self, _: &Membership) -> Self {
        Self { links: self.links, ..Self::default() }
    }
}
