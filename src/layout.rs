//! What stands where in the state directory.

use std::path::{Path, PathBuf};

use crate::ids::Conversation;

pub const DATABASE: &str = "evie.db";
pub const LOCK: &str = "lock";
pub const SOCKET: &str = "evie.sock";
/// That of a command that runs Evie only for itself.
pub const OWN_SOCKET: &str = "own.sock";
pub const API_TOKEN: &str = "api-token";
/// pi's agent directory: logins, settings, skills, MCP servers.
pub const PI: &str = "pi";
/// Beside pi's directory, not in it: pi moves any `.jsonl` out of the top of that one.
pub const SESSIONS: &str = "sessions";
pub const HISTORY: &str = "history.git";
/// Copies of files that wait to be sent.
pub const OUTBOX: &str = "outbox";
/// The shell's homes, one for each conversation.
pub const HOMES: &str = "homes";
/// Compile caches and scratch files. Safe to delete while Evie is stopped.
pub const CACHE: &str = "cache";

pub fn shell_home(state_dir: &Path, conversation: &Conversation) -> PathBuf {
    state_dir.join(HOMES).join(conversation.to_string().replace(':', "_"))
}
