//! `${NAME}` in a set-up. It never stands for a variable, only for a secret that somebody enters for that set-up.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use toml::{Table, Value};

use super::stored::Secret;
use crate::{engine::config::check::Check, sys::redact};

/// What people read in a secret's place. It is too short to be masked itself.
const STAND_IN: &str = "SECRET";
const NOT_WRITTEN: &str =
    "must not hold a secret. Write \"${NAME}\" in its place, and the user is asked for it outside the chat";

/// Puts `known` secrets, or else a stand-in, in the places where a secret may be. Returns those that it needs.
pub fn fill_in(top: &Check, document: &mut Table, known: &[Secret]) -> Vec<Secret> {
    let mut filler = Filler { known, needed: Vec::new() };
    for (key, value) in document.iter_mut() {
        let tables: Vec<(String, &mut Value)> = match value {
            Value::Array(items) => {
                items.iter_mut().zip(1..).map(|(item, number)| (format!("{key}[{number}]"), item)).collect()
            }
            Value::Table(named) => named.iter_mut().map(|(name, item)| (format!("{key}.{name}"), item)).collect(),
            _ => continue,
        };
        for (place, table) in tables {
            let (place, table) =
                if key == "route" { (place + ".http", table.get_mut("http")) } else { (place, Some(table)) };
            if let Some(table) = table.and_then(Value::as_table_mut)
                && ["source", "route", "mcp"].contains(&key.as_str())
            {
                filler.table(&top.inner(&place), table);
            }
        }
    }
    filler.needed
}

struct Filler<'a> {
    known: &'a [Secret],
    needed: Vec<Secret>,
}

impl Filler<'_> {
    fn table(&mut self, check: &Check, table: &mut Table) {
        let word = |key: &str| table.get(key).and_then(Value::as_str).unwrap_or_default().trim().to_owned();
        let (name, kind, url) = (word("name"), word("type").to_lowercase(), word("url"));
        let address = |stand_in| Url::parse(&with_stand_in(&url, stand_in)).ok();
        let origin = |url: Url| format!("{}://{}", url.scheme(), url.authority());
        let has_user = address(STAND_IN).is_some_and(|url| url.authority().contains('@'));
        if has_user || address("1").map(origin) != address("2").map(origin) {
            check.problem("url", "cannot have a user, a password or a secret before its path; use headers");
        }
        let used_for = match kind.as_str() {
            "webhook" => format!("the webhook {name}"),
            "ftp" => format!("the FTP login of {name}"),
            _ => address(STAND_IN).map(origin).unwrap_or_default(),
        };

        let own_key = [("webhook", "secret"), ("ftp", "password")].into_iter().find(|(own, _)| *own == kind);
        let to_generate = own_key.map(|(_, key)| key).filter(|key| !table.contains_key(*key));
        if table.get("env").is_some_and(|env| env.to_string().contains("${")) {
            check.problem(
                "env",
                "only the config file can give a program a secret, since the agent may be able to change that program",
            );
        }
        for (key, value) in table.iter_mut() {
            match (key.as_str(), value) {
                ("url" | "username" | "password" | "secret", value) => self.value(check, key, value, &used_for),
                ("headers" | "env", Value::Table(inner)) => {
                    inner.iter_mut().for_each(|(name, value)| self.value(&check.inner(key), name, value, &used_for));
                }
                _ => {}
            }
        }
        if let Some(key) = to_generate {
            let name = format!("{name}_{key}").to_uppercase().replace('-', "_");
            table.insert(key.into(), self.need(Secret { name, used_for, is_generated: true, value: None }).into());
        }
    }

    fn value(&mut self, check: &Check, key: &str, value: &mut Value, used_for: &str) {
        let written = value.as_str().unwrap_or_default().trim().to_owned();
        // What is written there would be masked from now on, also in the approval.
        let is_placeholder =
            written.rsplit(' ').next().is_some_and(|last| last.starts_with("${") && last.ends_with('}'));
        if (redact::is_secret_name(key) && !is_placeholder)
            || with_stand_in(&written, STAND_IN).split(' ').any(has_password)
        {
            return check.problem(key, NOT_WRITTEN);
        }
        let mut pieces = written.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let is_name = |name: &str| {
                (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            let Some((name, rest)) = piece.split_once('}').filter(|(name, _)| is_name(name)) else {
                return check.problem(key, "write a secret as ${NAME}, with letters, digits and _");
            };
            if redact::is_secret_name(key) && !rest.is_empty() {
                return check.problem(key, "must end with its secret, such as \"Bearer ${NAME}\"");
            }
            let secret = self.need(Secret {
                name: name.to_uppercase(),
                used_for: used_for.into(),
                is_generated: false,
                value: None,
            });
            filled += &if key == "url" { encoded(&secret) } else { secret };
            filled += rest;
        }
        if value.is_str() {
            *value = filled.into();
        }
    }

    fn need(&mut self, secret: Secret) -> String {
        let value = self.known.iter().find(|known| known.name == secret.name).and_then(|known| known.value.clone());
        match self.needed.iter_mut().find(|needed| needed.name == secret.name) {
            Some(needed) if needed.used_for.split(" and ").any(|user| user == secret.used_for) => {}
            Some(needed) => needed.used_for += &format!(" and {}", secret.used_for),
            None => self.needed.push(secret),
        }
        value.inspect(|value| redact::register_entered(value)).unwrap_or(STAND_IN.into())
    }
}

fn with_stand_in(written: &str, stand_in: &str) -> String {
    let mut pieces = written.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + stand_in + piece.split_once('}').map_or(piece, |(_, rest)| rest))
}

fn has_password(word: &str) -> bool {
    Url::parse(word).is_ok_and(|url| url.password().is_some())
}

fn encoded(secret: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    let encoded = utf8_percent_encode(secret, RESERVED).to_string();
    redact::register_entered(&encoded);
    encoded
}
