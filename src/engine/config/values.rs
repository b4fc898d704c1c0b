//! Values that can be written in more than one way.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use anyhow::{Context, Result};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::check::Check;
use crate::{engine::ids::is_name, sys::redact};

/// Text or a script. In the config file, plain text that ends in .sh or .py names a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "must be text, { literal = \"…\" } or { script = \"…\" }")]
pub enum WrittenPrompt {
    Text(String),
    Literal { literal: String },
    Script { script: String },
}

/// The path of a script, whatever its ending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be the path of a script")]
pub enum ScriptPath {
    Plain(String),
    Table { script: String },
}

// An untagged enum is read exactly as it is written, while the config's reader trims a `String` and fills in
// its variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text")]
pub enum Verbatim {
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum TextOr<T> {
    Text(String),
    Table(T),
}

/// serde's own untagged enums do not say which key of the table is wrong.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrTable(PhantomData))
    }
}

struct TextOrTable<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrTable<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or a table")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(TextOr::Text(number.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(TextOr::Table)
    }
}

/// A password in it becomes a secret, even if the rest is wrong.
pub fn http_url(text: &str) -> anyhow::Result<Url> {
    redact::register_url_password(text);
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.with_context(|| format!("{text:?} must be a URL that starts with http:// or https://"))
}

pub fn name(check: &Check, name: &Option<String>, example: &str) -> Option<String> {
    check.require("name", name, &format!("give it a short one, such as {example:?}"));
    check.parse("name", name, |name| is_name(name).then(|| name.into()).context("a name is letters, digits, - and _"))
}

pub fn headers(check: &Check, written: &Option<BTreeMap<String, Verbatim>>) -> HeaderMap {
    let header = |(name, value): (&String, _)| check.ok(&format!("headers.{name}"), header(check, name, value));
    written.iter().flatten().filter_map(header).collect()
}

fn header(check: &Check, name: &str, Verbatim::Text(value): &Verbatim) -> Result<(HeaderName, HeaderValue)> {
    let value = check.author.expand(value)?;
    // In "Bearer abc", only the last word is the secret.
    let last_word = value.rsplit(' ').next().unwrap_or_default();
    redact::register_variable(name, last_word);
    Ok((name.parse()?, value.parse()?))
}
