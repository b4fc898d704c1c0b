//! Mailboxes over IMAP: searching, reading, filing and drafting. Nothing is ever sent.

mod change;
mod hooks;
mod imap;
mod query;
mod search;
mod settings;
#[cfg(test)]
mod tests;
mod tools;

use crate::engine::{
    config::feature_settings::SettingsType, feature::Feature, journal::ChangeType, tools::tool_type::ToolType,
};

pub use self::{
    change::{MailAction, plan_change},
    imap::{Connection, INBOX, try_mailbox},
    search::{MailFolder, PREVIEW_BYTES, search},
    settings::{MailSettings, Mailbox, TABLE},
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::MailSettings>()),
    tools: &[
        ToolType::of::<tools::ReadMail>(),
        ToolType::of::<tools::ReadAttachment>(),
        ToolType::of::<tools::ChangeMail>(),
    ],
    changes: &[ChangeType::on_server::<change::MailChange>()],
    hooks: Some(&hooks::MailHooks),
    ..Feature::EMPTY
};
