//! A feature's own part of the config file.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::{Config, check::Check, reader, stored::PageKey};
use crate::{engine::people::profile::Membership, sys::serde_names};

/// A feature's settings, checked. `viewer.settings::<T>()` gives those that hold for one person.
pub trait FeatureSettings: Clone + Default + Send + Sync + 'static {
    /// A struct with a field for each key or table that the feature owns. Its doc comments go into the
    /// config's schema.
    type Written: DeserializeOwned + JsonSchema + Default;

    /// Its keys stand in `[notes]`, beside the engine's, and not at the top level.
    const IS_IN_NOTES: bool = false;

    /// The key of its `[[tables]]`, if the `name` of each is also that of an agent.
    const AGENT_TABLES: Option<&str> = None;

    /// Those of its keys that the Settings pages can set.
    const PAGE_KEYS: &[PageKey] = &[];

    /// Whatever is wrong goes to `check`, and takes its default. `config` has the engine's keys, and the settings of
    /// the features that are listed before this one.
    fn check(written: Self::Written, check: &Check, config: &mut Config) -> Self;

    /// For what only the whole config can show.
    fn verify(&self, _check: &Check, _config: &Config) {}

    /// What an invited member gets of the owner's settings. Unless this says otherwise, that is nothing.
    fn for_member(&self, _membership: &Membership) -> Self {
        Self::default()
    }
}

/// A [`FeatureSettings`] type as a value, so that it fits into a `Feature`.
#[derive(Clone, Copy)]
pub struct SettingsType {
    pub(super) keys: fn() -> &'static [&'static str],
    pub(super) is_in_notes: bool,
    pub(super) agent_tables: Option<&'static str>,
    pub(super) page_keys: &'static [PageKey],
    pub(super) schema: fn(SchemaGenerator) -> Schema,
    pub(super) read: fn(toml::Table, &Check, &mut Config),
}

impl SettingsType {
    pub const fn of<T: FeatureSettings>() -> Self {
        Self {
            keys: serde_names::of::<T::Written>,
            is_in_notes: T::IS_IN_NOTES,
            agent_tables: T::AGENT_TABLES,
            page_keys: T::PAGE_KEYS,
            schema: SchemaGenerator::into_root_schema_for::<T::Written>,
            read: |table, check, config| {
                let written = reader::read(&table.into(), &config.env, check).unwrap_or_default();
                let settings = T::check(written, check, config);
                config.owner.features.0.push((TypeId::of::<T>(), Arc::new(settings)));
            },
        }
    }
}

/// The settings of all features, in the order of their list.
#[derive(Clone, Default)]
pub struct AllSettings(Vec<(TypeId, Arc<dyn AnySettings>)>);

trait AnySettings: Any + Send + Sync {
    fn verify(&self, check: &Check, config: &Config);
    fn for_member(&self, membership: &Membership) -> Arc<dyn AnySettings>;
    fn copy(&self) -> Arc<dyn AnySettings>;
}

impl<T: FeatureSettings> AnySettings for T {
    fn verify(&self, check: &Check, config: &Config) {
        FeatureSettings::verify(self, check, config);
    }

    fn for_member(&self, membership: &Membership) -> Arc<dyn AnySettings> {
        Arc::new(FeatureSettings::for_member(self, membership))
    }

    fn copy(&self) -> Arc<dyn AnySettings> {
        Arc::new(self.clone())
    }
}

const UNLISTED: &str = "a feature's settings are used, but no listed feature has them as its `settings`";

impl AllSettings {
    pub fn get<T: FeatureSettings>(&self) -> &T {
        self.0.iter().find_map(|(_, settings)| (&**settings as &dyn Any).downcast_ref()).expect(UNLISTED)
    }

    pub fn get_mut<T: FeatureSettings>(&mut self) -> &mut T {
        let (_, settings) = self.0.iter_mut().find(|(id, _)| *id == TypeId::of::<T>()).expect(UNLISTED);
        if Arc::get_mut(settings).is_none() {
            *settings = settings.copy();
        }
        Arc::get_mut(settings).and_then(|own| (own as &mut dyn Any).downcast_mut()).expect(UNLISTED)
    }

    pub(super) fn verify(&self, check: &Check, config: &Config) {
        self.0.iter().for_each(|(_, settings)| settings.verify(check, config));
    }

    pub fn for_member(&self, membership: &Membership) -> Self {
        Self(self.0.iter().map(|(id, settings)| (*id, settings.for_member(membership))).collect())
    }
}
