//! Git remotes, through the `git` program.
//!
//! All talk with a remote happens in a mirror: a bare repository in the state, which no agent can reach. So nothing
//! in a working folder can run a program, change the destination or see a credential.

mod access;
mod command;
mod mirror;

pub use access::try_remote;
pub use command::{Git, fields, listed};
pub use mirror::{Id, Mirror, Pushed};
