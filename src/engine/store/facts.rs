//! Single values that must outlive a restart.

use std::marker::PhantomData;

use anyhow::Result;
use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Db,
    sql::{Json, json},
};

/// The key of one such value, and its type. Whoever owns the value has a function that makes this.
pub struct Fact<T> {
    key: String,
    value: PhantomData<fn() -> T>,
}

impl<T> Fact<T> {
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: PhantomData }
    }
}

impl Db<'_> {
    pub fn fact<T: DeserializeOwned>(&self, fact: &Fact<T>) -> Result<Option<T>> {
        self.row("SELECT value FROM facts WHERE key = ?", [&fact.key], |row| json(row, "value"))
    }

    pub fn set_fact<T: Serialize>(&self, fact: &Fact<T>, value: &T) -> Result<()> {
        self.execute("REPLACE INTO facts VALUES (?, ?)", params![fact.key, Json(value)]).map(drop)
    }

    pub fn forget<T>(&self, fact: &Fact<T>) -> Result<()> {
        self.execute("DELETE FROM facts WHERE key = ?", [&fact.key]).map(drop)
    }
}
