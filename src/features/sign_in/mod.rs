//! Signing in to the web app, by a link that a person asks for in their chat, or that a new installation logs.

mod commands;
mod first_run;
mod hooks;
mod store;
#[cfg(test)]
mod tests;

use futures_util::FutureExt;

use crate::engine::{
    commands::table::{Command, Section, Users},
    feature::Feature,
};

pub use self::{
    commands::{login_link, sign_out_everywhere},
    first_run::{claim, first_code, is_unclaimed},
    store::{LOGINS, Login, LoginId, add_login, all_logins, end_login, end_logins_of, find_login, take_login_link},
};

pub const FEATURE: Feature = Feature {
    commands: &[Command::new(Section::People, "web", "Get a link that signs you in to the web app", |call| {
        commands::web(call).boxed()
    })
    .used_by(Users::NotMembersInGroups)],
    hooks: Some(&hooks::SignInHooks),
    ..Feature::EMPTY
};
