//! What stands where in the state directory. A feature names its own folders there.

pub const DATABASE: &str = "evie.db";
pub const LOCK: &str = "lock";
pub const SOCKET: &str = "evie.sock";
/// That of a command that runs Evie only for itself.
pub const OWN_SOCKET: &str = "own.sock";
pub const API_TOKEN: &str = "api-token";
/// What was entered on the Settings pages.
pub const SETTINGS: &str = "settings.toml";
/// A copy of the database from each of the last nights.
pub const NIGHTLY: &str = "nightly";
/// pi's agent directory: logins, settings, skills, MCP servers.
pub const PI: &str = "pi";
/// Beside pi's directory, not in it: pi moves any `.jsonl` out of the top of that one.
pub const SESSIONS: &str = "sessions";
pub const HISTORY: &str = "history.git";
/// Members' notes, unless `members_dir` names another place.
pub const MEMBERS: &str = "members";
/// Members' daily logs.
pub const MEMBER_LOGS: &str = "member-logs";
/// Copies of files that wait to be sent.
pub const OUTBOX: &str = "outbox";
/// The shell's homes and temp directories.
pub const HOMES: &str = "homes";
/// Compile caches and scratch files. Safe to delete while Evie is stopped.
pub const CACHE: &str = "cache";
/// The web terminal's emulator, unless `http.modules_dir` names another place.
pub const WEB_MODULES: &str = "web/node_modules";
/// The tabs that `evie tui` opens again.
pub const TUI_TABS: &str = "tui-tabs.json";
/// The clone of each job that has its own, by its number.
pub const JOBS: &str = "jobs";
/// Copies of the skills that ship with Evie. They are written anew when they differ.
pub const SHIPPED_SKILLS: &str = "skills";
/// A folder for each addition, by its number, and one for the config file. Each holds `SKILLS`, `MCP_HOMES`, and what features put there.
pub const ADDITIONS: &str = "setups";
pub const SKILLS: &str = "skills";
/// The homes of confined MCP servers.
pub const MCP_HOMES: &str = "mcp";
/// The home of each agent that is not pi, by its name. It has that agent's login and sessions.
pub const AGENTS: &str = "agents";
