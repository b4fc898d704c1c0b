//! Tries an account that is not stored yet, with the settings that it would have.

use anyhow::{Context, Result};
use toml::Table;

use super::changes::holder_of;
use crate::{
    engine::{
        config::{
            account::{Account, AccountTable},
            stored::StoredSettings,
        },
        failure::LoginRefused,
        people::{registry::Registry, viewer::Viewer},
    },
    features::{
        calendar::{self, CalendarSettings},
        mail::{self, MailSettings},
    },
    sys::{clock::Clock, random, text, timing},
};

#[derive(Clone)]
pub enum Secret {
    Password(String),
    /// The name of the login.
    OAuth(String),
}

/// A server that is left empty is not used.
#[derive(Clone)]
pub struct Wanted {
    pub address: String,
    pub username: String,
    pub secret: Secret,
    pub imap: String,
    pub caldav: String,
    /// The fingerprints that the person has chosen to trust.
    pub mail_certificate: String,
    pub calendar_certificate: String,
}

/// An account that works, with all that it offers. Its tables have no names yet.
#[derive(Clone)]
pub struct Connected {
    pub account: Account,
    /// What each of its tables is called where it comes from.
    pub titles: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Mail,
    Calendar,
}

pub struct Failure {
    pub service: Service,
    pub error: anyhow::Error,
}

fn table(key: &str, values: &[(&str, &str)]) -> AccountTable {
    let mut table = AccountTable { key: key.into(), values: Table::new() };
    values.iter().for_each(|(key, text)| table.set(key, text.trim()));
    table
}

fn empty_account(viewer: &Viewer, title: &str, oauth: Option<String>) -> Result<Account> {
    let member = holder_of(viewer)?;
    Ok(Account { id: random::hex(6)?, member, title: text::one_line(title, 254), oauth, tables: Vec::new() })
}

/// The owner, as if `account` were stored with this one table.
async fn draft(registry: &Registry, account: &Account, mut table: AccountTable) -> Result<Viewer> {
    table.set("name", &account.id);
    let account = Account { tables: vec![table], ..account.clone() };
    let add = move |stored: &mut StoredSettings| {
        stored.accounts.push(account);
        Ok(())
    };
    registry.draft(add).await
}

/// People type a server's name alone.
fn with_scheme(server: &str, scheme: &str) -> String {
    if server.contains("://") { server.into() } else { format!("{scheme}://{}", server.trim()) }
}

impl Wanted {
    /// Some servers want the whole address, and some what stands before the @. iCloud wants one of each.
    fn other_username(&self) -> Option<&str> {
        let (typed, local) = (self.username.trim(), self.address.split('@').next().unwrap_or_default());
        match &self.secret {
            Secret::Password(_) if typed == self.address && typed != local => Some(local),
            Secret::Password(_) if typed == local && typed != self.address => Some(&self.address),
            _ => None,
        }
    }

    fn table(&self, service: Service, username: &str) -> AccountTable {
        let password = if let Secret::Password(password) = &self.secret { password } else { "" };
        let (key, place, server, certificate) = match service {
            Service::Mail => (mail::TABLE, "url", with_scheme(&self.imap, "imaps"), &self.mail_certificate),
            Service::Calendar => {
                (calendar::TABLE, "caldav", with_scheme(&self.caldav, "https"), &self.calendar_certificate)
            }
        };
        let address = if self.address.contains('@') { &self.address } else { "" };
        let values = [
            (place, &*server),
            ("username", username),
            ("password", password),
            ("address", address),
            ("certificate", certificate),
        ];
        table(key, &values)
    }
}

/// Returns each table that it offers, with its title.
async fn try_service(
    registry: &Registry,
    account: &Account,
    service: Service,
    table: AccountTable,
) -> Result<Vec<(AccountTable, String)>> {
    let owner = draft(registry, account, table.clone()).await?;
    if service == Service::Mail {
        let mailbox =
            owner.settings::<MailSettings>().all().find(|it| it.name == account.id).context("it is incomplete")?;
        return Ok(vec![(table, format!("Mail, with {}", mail::try_mailbox(mailbox).await?))]);
    }
    let found =
        owner.settings::<CalendarSettings>().all().find(|it| it.name == account.id).context("it is incomplete")?;
    let mut offered = Vec::new();
    for collection in calendar::offered_collections(&owner.config, found).await? {
        // Its own address would otherwise be trusted with the password.
        if found.may_log_in_at(&collection.url) {
            let mut own = table.clone();
            own.set("caldav", collection.url.as_str());
            offered.push((own, collection.title));
        }
    }
    Ok(offered)
}

pub async fn connect(registry: &Registry, viewer: &Viewer, wanted: &Wanted) -> Result<Connected, Failure> {
    let oauth = if let Secret::OAuth(name) = &wanted.secret { Some(name.clone()) } else { None };
    let account =
        empty_account(viewer, &wanted.address, oauth).map_err(|error| Failure { service: Service::Mail, error })?;
    let mut offered = Vec::new();
    for (service, server) in [(Service::Mail, &wanted.imap), (Service::Calendar, &wanted.caldav)] {
        if server.trim().is_empty() {
            continue;
        }
        let mut tried = try_service(registry, &account, service, wanted.table(service, wanted.username.trim())).await;
        if let Some(username) = wanted.other_username()
            && tried.as_ref().is_err_and(|error| error.is::<LoginRefused>())
        {
            // After a refusal, a server may be slow on purpose. The refusal is then the news.
            tried = try_service(registry, &account, service, wanted.table(service, username)).await.or(tried);
        }
        offered.extend(tried.map_err(|error| Failure { service, error })?);
    }
    let (tables, titles) = offered.into_iter().unzip();
    Ok(Connected { account: Account { tables, ..account }, titles })
}

/// For the link of a published calendar.
pub async fn connect_feed(registry: &Registry, viewer: &Viewer, title: &str, link: &str) -> Result<Connected> {
    let (account, table) = (empty_account(viewer, title, None)?, table(calendar::TABLE, &[("ics", link)]));
    let owner = draft(registry, &account, table.clone()).await?;
    let feed =
        owner.settings::<CalendarSettings>().all().find(|it| it.name == account.id).context("it is incomplete")?;
    let today = timing::day(Clock::system().now(), viewer.zone);
    calendar::events_of(&owner, feed, today, today).await?;
    Ok(Connected { titles: vec![account.title.clone()], account: Account { tables: vec![table], ..account } })
}
