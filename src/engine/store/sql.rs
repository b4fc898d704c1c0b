//! Shorthands for statements, and how Evie's types are stored.

use std::time::Duration;

use anyhow::Result;
use chrono::DateTime;
use rusqlite::{
    OptionalExtension, Params, Row, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Db;
use crate::{
    engine::{
        ids::ExternalId,
        journal::act::Via,
        log::{
            Body, Cause,
            conversation::{Channel, Chat, Conversation},
            message::Answer,
        },
        people::person::Person,
        queue::{
            command::SessionCommand,
            task::Origin,
            turn::{Lane, State, TurnKind},
        },
        trust::{Trust, provenance::Writer},
    },
    sys::timing::Time,
};

impl Db<'_> {
    /// Returns how many rows changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    pub fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.sql.prepare_cached(sql)?.insert(params)?)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.sql.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.sql.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row.get(0))
    }

    pub fn count(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.row(sql, params, |row| row.get(0))?.unwrap_or(0))
    }

    pub fn now_ms(&self) -> i64 {
        self.now.timestamp_millis()
    }

    /// Whatever is stamped before this is surely older than `age`.
    pub fn ago_ms(&self, age: Duration) -> i64 {
        self.settled.timestamp_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

pub fn time(row: &Row, column: &str) -> rusqlite::Result<Time> {
    Ok(DateTime::from_timestamp_millis(row.get(column)?).unwrap_or_default())
}

/// A column that holds JSON.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)?.to_sql(assign)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

pub fn json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

/// For types that serde writes as a string.
macro_rules! stored_as_text {
    ($($kind:ty),*) => {$(
        impl ToSql for $kind {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                serde_json::json!(self).as_str().to_sql(assign)
            }
        }

        impl FromSql for $kind {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                serde_json::from_value(Value::from(value.as_str()?)).map_err(FromSqlError::other)
            }
        }
    )*};
}

/// For types with data of their own.
macro_rules! stored_as_json {
    ($($kind:ty),*) => {$(
        impl ToSql for $kind {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                Json(self).to_sql(assign)
            }
        }

        impl FromSql for $kind {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                Json::column_result(value).map(|Json(value)| value)
            }
        }
    )*};
}

stored_as_text!(Channel, Chat, Conversation, ExternalId, State, Trust, TurnKind, Via, Writer);
stored_as_json!(Answer, Body, Cause, Lane, Origin, Person, SessionCommand);
