//! A serde deserializer over TOML, for values as people write them.
//!
//! It fills in variables, takes a number or a flag as text and in any letter case, and takes one value for a list
//! of one. serde stops at the first error, so [`read`] reports it, leaves that key out and starts again.

use std::{collections::HashSet, fmt, str::FromStr};

use serde::de::{
    self, DeserializeOwned, IntoDeserializer, Visitor,
    value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
};
use toml::Value;

use super::{
    check::{Check, Finding},
    env::Env,
    file::File,
};
use crate::sys::text;

/// With more faulty keys than this, a table is given up.
const MAX_SKIPPED_KEYS: usize = 100;

/// Reads the table that `check` is for. `None` if nothing can be made of it.
pub fn read<T: DeserializeOwned>(value: &Value, env: &Env, check: &Check) -> Option<T> {
    for _ in 0..MAX_SKIPPED_KEYS {
        let findings = check.findings.borrow();
        let reader = Reader { key: check.table.clone(), value, env, skipped: &findings.skipped, tag: None };
        let Fault { key, kind } = match T::deserialize(reader) {
            Ok(table) => return Some(table),
            Err(fault) => fault,
        };
        drop(findings);
        let key = key.unwrap_or(check.table.clone());
        let mut findings = check.findings.borrow_mut();
        if !findings.skipped.insert(key.clone()) {
            return None;
        }
        if let Some(text) = kind.describe(&key) {
            findings.problems.push(Finding { key, text });
        }
    }
    check.table_problem(format!("has over {MAX_SKIPPED_KEYS} faulty keys, and is not read further"));
    None
}

#[derive(Debug)]
struct Fault {
    /// `None` until the reader of a value has added its own.
    key: Option<String>,
    kind: FaultKind,
}

#[derive(Debug)]
enum FaultKind {
    /// An empty value counts as an absent key.
    Blank,
    UnknownKey {
        name: String,
        known: &'static [&'static str],
    },
    Other(String),
}

impl FaultKind {
    fn describe(self, key: &str) -> Option<String> {
        match self {
            Self::Blank => None,
            Self::Other(text) => Some(text),
            Self::UnknownKey { name, known } => Some(unknown_key(key, &name, known)),
        }
    }
}

/// `key` is `name` with the tables that it stands in.
pub fn unknown_key(key: &str, name: &str, known: &[&str]) -> String {
    if key != name && File::PLAIN_KEYS.contains(&name) {
        return "unknown key; move it above the first [section] of the file".into();
    }
    match text::nearest(name, known.iter().copied()) {
        Some(nearest) => format!("unknown key; did you mean {nearest}?"),
        None => format!("unknown key; the keys here are {}", known.join(", ")),
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self { key: None, kind: FaultKind::Other(format!("{text:#}")) }
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self { key: None, kind: FaultKind::UnknownKey { name: name.into(), known } }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for Fault {}

fn fault(text: impl fmt::Display) -> Fault {
    de::Error::custom(text)
}

#[derive(Clone)]
struct Reader<'a> {
    key: String,
    value: &'a Value,
    env: &'a Env,
    skipped: &'a HashSet<String>,
    /// The key that has chosen an enum's variant, and is no field of it.
    tag: Option<&'static str>,
}

impl<'a> Reader<'a> {
    fn at(&self, name: &str, value: &'a Value) -> Self {
        Self { key: self.inner_key(name), value, tag: None, ..*self }
    }

    fn inner_key(&self, name: &str) -> String {
        if self.key.is_empty() { name.into() } else { format!("{}.{name}", self.key) }
    }

    /// A single value as text, with its variables filled in.
    fn text(&self) -> Result<String, Fault> {
        let text = match self.value {
            Value::String(text) => self.env.interpolate(text).map_err(fault)?.trim().to_owned(),
            Value::Datetime(time) => time.to_string(),
            Value::Array(_) | Value::Table(_) => return Err(fault("must be a single value, not a list or table")),
            other => other.to_string(),
        };
        if text.is_empty() { Err(Fault { key: None, kind: FaultKind::Blank }) } else { Ok(text) }
    }

    fn number<T: FromStr>(&self, wanted: &str) -> Result<T, Fault> {
        let text = self.text()?;
        text.parse().map_err(|_| fault(format!("{text:?} must be {wanted}")))
    }

    fn choice(&self, choices: &[&'static str]) -> Result<&'static str, Fault> {
        let text = self.text()?;
        let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
        found.copied().ok_or_else(|| fault(format!("{text:?} is not one of {}", choices.join(", "))))
    }

    fn entries(&self) -> Result<impl Iterator<Item = (&'a str, Self)>, Fault> {
        let Value::Table(table) = self.value else {
            let how = if self.key.contains('[') { "{ key = value }".into() } else { format!("[{}]", self.key) };
            return Err(fault(format!("must be a table, written as {how}")));
        };
        let entries = table.iter().map(|(name, value)| (name.as_str(), self.at(name, value)));
        Ok(entries.filter(|(name, entry)| Some(*name) != self.tag && !self.skipped.contains(&entry.key)))
    }

    fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        items.iter().map(|value| Self { value, ..self.clone() })
    }

    /// Gives a fault the key at which it arose, unless a value further in has done so.
    fn locate<T>(&self, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        read().map_err(|fault| {
            let own_key = match &fault.kind {
                FaultKind::UnknownKey { name, .. } => self.inner_key(name),
                _ => self.key.clone(),
            };
            Fault { key: fault.key.or(Some(own_key)), ..fault }
        })
    }
}

/// A table's entries. Whatever goes wrong in a value gets that value's key.
struct Entries<'a, I> {
    rest: I,
    current: Option<Reader<'a>>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, Reader<'a>)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Fault;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        let Some((name, value)) = self.rest.next() else { return Ok(None) };
        self.current = Some(value);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let value = self.current.take().ok_or_else(|| fault("a value has no key"))?;
        value.locate(|| seed.deserialize(value.clone()))
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    /// Exactly as it is written, with no variable filled in.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Datetime(time) => visitor.visit_string(time.to_string()),
            Value::Array(_) => visitor.visit_seq(SeqDeserializer::new(self.items())),
            Value::Table(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(self.choice(&["true", "false"])? == "true")
    }

    /// Every `u32` in the config is a count or a size, for which 0 makes no sense.
    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number: std::num::NonZeroU32 = self.number("a whole number from 1 to 4294967295")?;
        visitor.visit_u32(number.get())
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_i32(self.number("a whole number")?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_i64(self.number("a whole number")?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let is_blank = |item: &Self| matches!(item.text(), Err(Fault { kind: FaultKind::Blank, .. }));
        visitor.visit_seq(SeqDeserializer::new(self.items().filter(|item| !is_blank(item))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.locate(|| visitor.visit_map(Entries { rest: self.entries()?, current: None }))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    /// A word, or a table whose `type` is the word.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        const TAG: &str = "type";
        let Value::Table(table) = self.value else {
            return visitor.visit_enum(self.choice(variants)?.into_deserializer());
        };
        let Some(tag) = table.get(TAG).map(|value| self.at(TAG, value)) else {
            let missing = fault(format!("is missing; use one of {}", variants.join(", ")));
            return Err(Fault { key: Some(self.inner_key(TAG)), ..missing });
        };
        let variant = tag.locate(|| tag.choice(variants))?;
        let fields = Self { tag: Some(TAG), ..self };
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new([(variant, fields)].into_iter())))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
        ignored_any
    }
}
