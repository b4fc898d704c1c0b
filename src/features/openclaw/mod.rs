//! Moving in from OpenClaw. The command reads its folder into a `Plan`, and the daemon, which in Docker cannot see that
//! folder, carries the plan out.

mod apply;
mod files;
mod home;
mod jobs;
mod merge;
mod plan;
mod secrets;
mod skills;
#[cfg(test)]
mod tests;

pub use self::{apply::carry_out, plan::read};
