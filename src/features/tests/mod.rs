//! What holds for all features together.

mod config;
mod names;
mod proposals;
