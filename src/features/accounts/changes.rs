//! Stores, changes and removes a person's own accounts.

use anyhow::{Context, Result, ensure};

use super::{
    connect::{Connected, Secret},
    worker,
};
use crate::{
    engine::{
        commands::Engine,
        config::{
            account::{Account, AccountTable},
            stored::StoredSettings,
        },
        failure::Advice,
        log::conversation::Chat,
        people::{member::Member, person::Person, viewer::Viewer},
    },
    features::{
        calendar::{self, CalendarSettings},
        mail::MailSettings,
        oauth::Login,
    },
    sys::words,
};

const MAX_ACCOUNTS: usize = 20;
const MAX_NAME_CHARS: usize = 30;

/// What the person wants of one table that an account offers.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Leave,
    Use,
    Share,
}

/// The `member` of their accounts. Other allowed users work with the owner's, and have none.
pub fn holder_of(viewer: &Viewer) -> Result<Option<Chat>> {
    match viewer.person() {
        Person::Owner => Ok(None),
        Person::Member(chat) => Ok(Some(chat.clone())),
        Person::User(_) | Person::Guest => Err(Advice("Only the owner and members can have accounts.".into()).into()),
    }
}

pub fn own_accounts(viewer: &Viewer) -> Vec<&Account> {
    let Ok(member) = holder_of(viewer) else { return Vec::new() };
    viewer.config.stored.accounts.iter().filter(|account| account.member == member).collect()
}

fn find<'a>(stored: &'a mut StoredSettings, member: &Option<Chat>, id: &str) -> Result<&'a mut Account> {
    let found = stored.accounts.iter_mut().find(|account| account.id == id && account.member == *member);
    found.context(Advice("That account has been removed.".into()))
}

/// Such as `family`, or else `family-2`.
pub fn free_name(title: &str, usual: &str, taken: &[String]) -> String {
    let name = words::slug(title, MAX_NAME_CHARS);
    let name = if name.is_empty() { usual } else { &name };
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    names.find(|name| !taken.iter().any(|other| other.eq_ignore_ascii_case(name))).unwrap_or_default()
}

fn place(table: &AccountTable) -> [&str; 4] {
    [&table.key, table.text("url"), table.text("caldav"), table.text("ics")]
}

/// The tables that were chosen, with names. One that the `old` account had keeps its own, which Undo goes by.
fn chosen_tables(
    owner: &Viewer,
    member: Option<&Member>,
    connected: &Connected,
    choices: &[Choice],
    old: Option<&Account>,
) -> Vec<AccountTable> {
    let Connected { account, titles } = connected;
    let own_mailboxes = owner.settings::<MailSettings>().all().filter(|it| it.holder.member == account.member);
    let mut mailboxes = Vec::from_iter(own_mailboxes.map(|it| it.name.clone()));
    let mut calendars = Vec::from_iter(owner.settings::<CalendarSettings>().all().map(|it| it.name.clone()));
    let provider = account.title.rsplit('@').next().and_then(|domain| domain.split('.').next()).unwrap_or_default();
    let mut tables = Vec::new();
    for ((table, title), choice) in account.tables.iter().zip(titles).zip(choices) {
        if *choice == Choice::Leave {
            continue;
        }
        let is_calendar = table.key == calendar::TABLE;
        let (title, taken) = if is_calendar { (title.as_str(), &mut calendars) } else { (provider, &mut mailboxes) };
        // All calendars need names of their own. A mere number would tell a member what the owner's are called.
        let title = &match member {
            Some(member) if is_calendar => format!("{} {title}", member.name),
            _ => title.to_owned(),
        };
        let kept = old.and_then(|old| old.tables.iter().find(|it| place(it) == place(table)));
        let name = kept.map_or_else(|| free_name(title, &table.key, taken), |kept| kept.text("name").into());
        let mut table = table.clone();
        table.set("name", &name);
        table.set("shared", if is_calendar && *choice == Choice::Share { "true" } else { "" });
        taken.push(name);
        tables.push(table);
    }
    tables
}

/// It takes the place of one that they have under the same address. Returns it as it is stored.
pub async fn add(engine: &Engine, viewer: &Viewer, connected: &Connected, choices: &[Choice]) -> Result<Account> {
    let (member, own) = (holder_of(viewer)?, own_accounts(viewer));
    let has_same_server = |old: &Account| {
        old.tables.iter().any(|table| connected.account.tables.iter().any(|new| place(new) == place(table)))
    };
    let old = own.iter().copied().find(|old| old.title == connected.account.title && has_same_server(old));
    ensure!(
        old.is_some() || own.len() < MAX_ACCOUNTS,
        Advice(format!("You have {MAX_ACCOUNTS} accounts. Remove one first."))
    );
    let tables = chosen_tables(&engine.registry.owner(), viewer.member(), connected, choices, old);
    ensure!(!tables.is_empty(), Advice("Choose at least one thing to use.".into()));
    let id = old.unwrap_or(&connected.account).id.clone();
    let account = Account { id, member, tables, ..connected.account.clone() };
    let new = account.clone();
    let add = move |stored: &mut StoredSettings| {
        stored.accounts.retain(|other| other.id != new.id);
        stored.accounts.push(new);
        Ok(())
    };
    engine.registry.change_settings(&engine.store, add).await?;
    engine.health.succeeded(&worker::health_name(&account));
    if let Some(old) = old.filter(|old| old.oauth != account.oauth) {
        remove_login(viewer, old);
    }
    Ok(account)
}

fn remove_login(viewer: &Viewer, account: &Account) {
    account.oauth.iter().for_each(|name| Login::named(&viewer.config, name).remove());
}

pub async fn remove(engine: &Engine, viewer: &Viewer, account: &Account) -> Result<()> {
    ensure!(account.member == holder_of(viewer)?, "that account is somebody else's");
    remove_any(engine, account).await
}

/// With its password or its login, whosever it is.
pub async fn remove_any(engine: &Engine, account: &Account) -> Result<()> {
    let id = account.id.clone();
    let remove = move |stored: &mut StoredSettings| {
        stored.accounts.retain(|other| other.id != id);
        Ok(())
    };
    engine.registry.change_settings(&engine.store, remove).await?;
    remove_login(&engine.registry.owner(), account);
    engine.health.forget(&worker::health_name(account));
    Ok(())
}

pub async fn set_shared(
    engine: &Engine,
    viewer: &Viewer,
    account: &Account,
    name: &str,
    is_shared: bool,
) -> Result<()> {
    let (member, id, name) = (holder_of(viewer)?, account.id.clone(), name.to_owned());
    let share = move |stored: &mut StoredSettings| {
        let tables = find(stored, &member, &id)?.tables.iter_mut();
        for table in tables.filter(|table| table.key == calendar::TABLE && table.text("name") == name) {
            table.set("shared", if is_shared { "true" } else { "" });
        }
        Ok(())
    };
    engine.registry.change_settings(&engine.store, share).await
}

/// Gives it a new password or login, once that has worked.
pub async fn replace_login(engine: &Engine, viewer: &Viewer, account: &Account, secret: Secret) -> Result<()> {
    let (member, id) = (holder_of(viewer)?, account.id.clone());
    let replace = move |stored: &mut StoredSettings| {
        let account = find(stored, &member, &id)?;
        match secret {
            Secret::Password(password) => account.tables.iter_mut().for_each(|table| table.set("password", &password)),
            Secret::OAuth(name) => account.oauth = Some(name),
        }
        Ok(())
    };
    worker::try_account(&engine.registry.draft(replace.clone()).await?, account).await?;
    engine.registry.change_settings(&engine.store, replace).await?;
    engine.health.succeeded(&worker::health_name(account));
    remove_login(viewer, account);
    Ok(())
}
