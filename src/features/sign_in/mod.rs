//! Signing in to the web app, by a link that a person asks for in their chat.

pub mod commands;
pub mod hooks;
pub mod store;

use futures_util::FutureExt;

use crate::engine::{
    commands::table::{Command, Section},
    feature::Feature,
};

pub const FEATURE: Feature = Feature {
    commands: &[Command::new(Section::People, "web", "Get a link that signs you in to the web app", |call| {
        commands::web(call).boxed()
    })],
    hooks: Some(&hooks::SignInHooks),
    ..Feature::EMPTY
};
