//! Plain types and pure rules. Nothing here touches the disk or the network.

pub mod act;
pub mod address;
pub mod command;
pub mod condition;
pub mod conversation;
pub mod diff;
pub mod event;
pub mod failure;
#[cfg(test)]
mod fuzz;
pub mod grant;
pub mod ids;
mod latex;
pub mod layout;
pub mod literal;
pub mod live;
pub mod markdown;
pub mod member;
pub mod message;
pub mod person;
pub mod prompt;
pub mod provenance;
pub mod receipt;
pub mod regexp;
pub mod said;
pub mod schema;
pub mod series;
pub mod setup;
pub mod snooze;
pub mod speech;
pub mod task;
pub mod template;
pub mod timing;
pub mod trust;
pub mod turn;
pub mod vault;
