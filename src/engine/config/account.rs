//! The accounts that people have added on the Settings pages. Each holds tables such as the config file has.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::Table;

use super::{Config, author::Proposal, check::Check, env::Env, reader};
use crate::engine::log::conversation::Chat;

/// The key under which the problems of accounts are reported.
pub const PROBLEMS: &str = "account";

/// One login at one provider.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    /// The private chat of the member whose it is. `None` is the owner.
    pub member: Option<Chat>,
    /// What its person knows it by, such as a mail address.
    pub title: String,
    /// The name of its OAuth login. With one, its tables have no password.
    pub oauth: Option<String>,
    pub tables: Vec<AccountTable>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountTable {
    /// What it would stand under in the config file, as `[[key]]`.
    pub key: String,
    pub values: Table,
}

/// Where a table comes from. The default is the config file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holder {
    /// The id of its [`Account`].
    pub account: Option<String>,
    pub member: Option<Chat>,
    /// What the network gate lets pass for it besides public addresses. The owner's has no gate.
    pub private_hosts: Option<Vec<String>>,
}

impl AccountTable {
    pub fn text(&self, key: &str) -> &str {
        self.values.get(key).and_then(toml::Value::as_str).unwrap_or_default()
    }

    /// An empty text removes the key.
    pub fn set(&mut self, key: &str, text: &str) {
        if text.is_empty() {
            self.values.remove(key)
        } else {
            self.values.insert(key.into(), text.into())
        };
    }
}

impl Account {
    /// `owners_servers` are open to a member too, so that a household can use the server that it has at home.
    pub fn holder(&self, config: &Config, owners_servers: &[String]) -> Holder {
        let private_hosts = self.member.as_ref().map(|_| [&config.owner.private_hosts, owners_servers].concat());
        Holder { account: Some(self.id.clone()), member: self.member.clone(), private_hosts }
    }
}

/// Reads the `key` tables of all accounts, the owner's first, and hands each to `add`.
pub fn read_tables<S: DeserializeOwned>(
    top: &Check,
    config: &Config,
    key: &str,
    mut add: impl FnMut(S, &Check, &Account),
) {
    let mut accounts = Vec::from_iter(&config.stored.accounts);
    accounts.sort_by_key(|account| account.member.is_some());
    for account in accounts {
        for (number, table) in account.tables.iter().enumerate().filter(|(_, table)| table.key == key) {
            let place = format!("{PROBLEMS}.{}.{key}[{}]", account.id, number + 1);
            let check = Check { table: place, findings: top.findings, author: &Proposal };
            if let Some(section) = reader::read(&table.values.clone().into(), &Env::closed(), &check) {
                add(section, &check, account);
            }
        }
    }
}
