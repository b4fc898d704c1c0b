//! What a feature adds to the engine.

use std::path::PathBuf;

use anyhow::Result;

use crate::engine::{
    config::{agent::Agent, feature_settings::SettingsType},
    people::viewer::Viewer,
    store::Store,
};

#[derive(Clone, Copy)]
pub struct Feature {
    pub settings: Option<SettingsType>,
    pub hooks: Option<&'static dyn Hooks>,
}
impl Feature {
    pub const EMPTY: Self = Self { settings: None, hooks: None };
}
pub trait Hooks: Sync {
    fn outside_folders(&self, _: &Viewer, _: Option<&Agent>) -> Vec<PathBuf> {
        Vec::new()
    }
    fn with_additions(&self, _: &Store, owner: Viewer) -> Result<Viewer> {
        Ok(owner)
    }
}
#[derive(Clone, Copy)]
pub struct Features(pub &'static [Feature]);
impl Features {
    pub fn settings(self) -> impl Iterator<Item = SettingsType> {
        self.0.iter().filter_map(|feature| feature.settings)
    }
    pub fn hooks(self) -> impl Iterator<Item = &'static dyn Hooks> {
        self.0.iter().filter_map(|feature| feature.hooks)
    }
}
