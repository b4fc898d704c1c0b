//! The pi coding agent. Nothing outside this module knows its flags, files or protocol.

mod event;
mod image;
mod launch;
mod rpc;
pub mod session_file;

pub use event::{Answer, Dialog, Event, Request, file_content};
pub use image::{Image, image_type};
pub use launch::{Launch, NO_MODEL, PINNED_VERSION, ToolSpec, clear_stale_locks, interactive, missing, qualified};
pub use rpc::{Compaction, Model, Pi, Responder};
