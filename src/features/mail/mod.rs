//! Mailboxes over IMAP: searching, reading, filing and drafting. Nothing is ever sent.

pub mod change;
pub mod hooks;
pub mod imap;
pub mod query;
pub mod search;
pub mod settings;
pub mod tools;

use crate::engine::{
    config::feature_settings::SettingsType, feature::Feature, journal::ChangeType, tools::tool_type::ToolType,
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
