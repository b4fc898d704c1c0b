//! Talking to git remotes, for `sync` and `repos`.

mod access;
mod checkout;
mod command;
mod conflict_names;
mod dot_git;
mod ignoring;
mod merge;
mod mirror;
mod pull;
mod remote;
mod renames;
mod secrets;
mod snapshot;
mod update;

use crate::engine::feature::Feature;

pub use self::{
    access::try_remote,
    checkout::{Checkout, Withheld},
    command::fields,
    conflict_names::{is_copy, original, shown},
    dot_git::{DotGit, Head},
    merge::merge,
    mirror::{Id, Mirror, Pushed},
    pull::{finish_pull, take_back_half_a_pull},
    remote::{ADDRESSES, Remote, Transport, USUAL_INTERVAL, as_url, branch, locate, token},
    secrets::{has_secret_name, holds_secret},
};

pub const FEATURE: Feature = Feature { caches: &[mirror::MIRRORS], ..Feature::EMPTY };
