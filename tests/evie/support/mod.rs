//! The stand-ins for Telegram and the model, and the world that they stand in.

mod acts;
mod bot_api;
pub mod bot_rules;
pub mod browser;
mod dice;
pub mod docker;
pub mod fresh;
pub mod git;
pub mod home_servers;
pub mod internet;
pub mod jobs;
pub mod model;
mod model_rules;
pub mod namespace;
pub mod oauth;
pub mod office;
pub mod other_agent;
pub mod other_apis;
pub mod pages;
mod phrases;
pub mod quirks;
pub mod server;
pub mod services;
pub mod session;
pub mod site;
pub mod stack;
pub mod telegram;
pub mod tty;
pub mod world;

pub use acts::pairing_code;
pub use dice::Dice;
pub use model::Reply;
pub use phrases::*;
pub use serde_json::{Value, json};
pub use server::{wait_for, wait_until};
pub use telegram::{BOT, Fault, OWNER, Shown, TOKEN};
pub use world::*;

/// Asserts that `$text` holds each of the pieces.
macro_rules! assert_has {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(text.contains(&$piece as &str), "{:?} is not in:\n{text}", $piece);)+
    }};
}

/// Asserts that `$text` holds none of the pieces.
macro_rules! assert_lacks {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(!text.contains(&$piece as &str), "{:?} is in:\n{text}", $piece);)+
    }};
}

pub(crate) use assert_has;
pub(crate) use assert_lacks;
