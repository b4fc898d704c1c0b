//! Inviting, capping and removing members, and their time zones. What a member sees is up to the engine.

mod commands;
mod invitations;
#[cfg(test)]
mod tests;

use futures_util::FutureExt;

use crate::engine::{
    commands::{
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    feature::Feature,
};

pub use self::invitations::join;

pub const FEATURE: Feature = Feature {
    commands: &[
        Command::new(Section::People, "timezone", "Show or set your time zone", |call| {
            commands::timezone(call).boxed()
        })
        .used_by(Users::NotMembersInGroups),
        Command::new(Section::People, "people", "List the household, with each member's spending", |call| {
            commands::people(call).boxed()
        })
        .used_by(Users::NotMembersInGroups),
        Command::new(Section::People, "invite", "Invite NAME as a member, with notes of their own", |call| {
            commands::invite(call).boxed()
        }),
    ],
    buttons: Some(ButtonType::of::<commands::MemberButton>()),
    ..Feature::EMPTY
};
