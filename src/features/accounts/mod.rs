//! Accounts that people add themselves: finding their servers, trying them, and noticing when a login has ended.
//! What an account's tables mean is up to `mail` and `calendar`.

mod autoconfig;
mod changes;
mod connect;
mod discovery;
mod providers;
#[cfg(test)]
mod tests;
mod worker;

use futures_util::FutureExt;

use crate::engine::feature::{Feature, Runs, Worker};

pub use self::{
    changes::{Choice, add, own_accounts, remove, replace_login, set_shared},
    connect::{Connected, Failure, Secret, Service, Wanted, connect, connect_feed},
    discovery::{Servers, find_servers},
    worker::{check, health_name},
};

pub const FEATURE: Feature = Feature {
    workers: &[Worker { runs: Runs::InDaemon, finishes: false, run: |engine| worker::watch(engine).boxed() }],
    ..Feature::EMPTY
};
