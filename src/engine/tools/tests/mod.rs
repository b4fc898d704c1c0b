//! Tool calls and their undo, without an agent.

mod dispatch;
mod questions;
mod undo;
