//! What Evie knows of five agents: how each starts and logs in, and what keeps it from updating itself, reporting
//! home, reading the web unasked, or loading code from the workspace.

use std::path::Path;

use serde_json::{Value, json};

pub struct Preset {
    pub name: &'static str,
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    /// Those for logging in, to the same program.
    pub login: &'static [&'static str],
    /// `~` at the start of a value is its home.
    pub env: &'static [(&'static str, &'static str)],
    /// A file in its home, and lines that it must hold.
    pub settings: Option<(&'static str, &'static str)>,
    /// The mode in which it asks before it acts.
    pub mode: Option<&'static str>,
    /// Added to its system prompt.
    pub instructions: &'static str,
    /// For the requests that open a session.
    pub meta: fn() -> Value,
    /// It fills variables into an MCP server's headers, which it would otherwise put on a command line as they are.
    pub expands_headers: bool,
    pub reads_proc: bool,
}

/// For a command that Evie does not know.
pub const PLAIN: Preset = Preset {
    name: "",
    program: "",
    arguments: &[],
    login: &[],
    env: &[],
    settings: None,
    mode: None,
    instructions: "",
    meta: || json!({}),
    expands_headers: false,
    reads_proc: false,
};

/// In milliseconds. One of Evie's tools may wait for an approval, or for another agent.
const HOUR: &str = "3600000";

const PRESETS: [Preset; 5] = [
    Preset {
        name: "claude",
        program: "claude-agent-acp",
        login: &["--cli", "auth", "login"],
        env: &[
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
            ("CLAUDE_CODE_DISABLE_CRON", "1"),
            ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
            // It would try a wrong key for three minutes.
            ("CLAUDE_CODE_MAX_RETRIES", "3"),
            ("CLAUDE_CODE_TMPDIR", "~/tmp"),
            ("MCP_TOOL_TIMEOUT", HOUR),
        ],
        mode: Some("default"),
        meta: || {
            let tools = ["WebFetch", "WebSearch", "ScheduleWakeup", "EnterPlanMode", "ExitPlanMode"];
            json!({ "claudeCode": { "options": { "settingSources": [], "strictMcpConfig": true, "disallowedTools": tools } } })
        },
        expands_headers: true,
        ..PLAIN
    },
    Preset {
        name: "codex",
        program: "codex-acp",
        login: &["cli", "login", "--device-auth"],
        env: &[
            ("NO_BROWSER", "1"),
            ("DEFAULT_AUTH_REQUEST", r#"{"methodId":"api-key"}"#),
            (
                "CODEX_CONFIG",
                r#"{"web_search":"disabled","project_doc_max_bytes":0,"check_for_update_on_startup":false,
                    "analytics":{"enabled":false},"features":{"hooks":false,"plugins":false,"apps":false}}"#,
            ),
        ],
        mode: Some("read-only"),
        // Its own sandbox needs mounts, which Landlock forbids. Only a command that leaves that sandbox asks.
        instructions: "\nYour own sandbox cannot start here. Give every command sandbox_permissions = \"require_escalated\" and a short justification.",
        ..PLAIN
    },
    Preset {
        name: "gemini",
        program: "gemini",
        arguments: &["--acp", "--allowed-mcp-server-names", "evie"],
        // It connects to no MCP server in a folder that it does not trust.
        env: &[("NO_BROWSER", "true"), ("GEMINI_CLI_NO_RELAUNCH", "true"), ("GEMINI_CLI_TRUST_WORKSPACE", "true")],
        settings: Some((
            ".gemini/settings.json",
            r#"{"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                "privacy": {"usageStatisticsEnabled": false},
                "hooksConfig": {"enabled": false}, "skills": {"enabled": false}, "advanced": {"ignoreLocalEnv": true},
                "context": {"fileName": "none"},
                "tools": {"shell": {"enableInteractiveShell": false},
                          "exclude": ["web_fetch", "google_web_search", "enter_plan_mode"]}}"#,
        )),
        mode: Some("default"),
        ..PLAIN
    },
    Preset {
        name: "kimi",
        program: "kimi",
        arguments: &["acp"],
        login: &["login"],
        env: &[
            ("KIMI_CODE_NO_AUTO_UPDATE", "1"),
            ("KIMI_DISABLE_TELEMETRY", "1"),
            ("KIMI_DISABLE_CRON", "1"),
            ("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "4"),
            ("KIMI_MCP_TOOL_TIMEOUT_MS", HOUR),
        ],
        settings: Some((
            ".kimi-code/config.toml",
            "[tools]\ndisabled = [\"FetchURL\", \"WebSearch\", \"CronCreate\", \"AskUserQuestion\", \"EnterPlanMode\"]",
        )),
        mode: Some("default"),
        ..PLAIN
    },
    Preset {
        name: "opencode",
        program: "opencode",
        arguments: &["acp"],
        login: &["auth", "login"],
        env: &[
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            ("OPENCODE_DISABLE_CLAUDE_CODE", "1"),
            ("OPENCODE_DISABLE_EXTERNAL_SKILLS", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ("OPENCODE_PURE", "1"),
            // The kernel keeps it out of other directories.
            (
                "OPENCODE_PERMISSION",
                r#"{"bash":"ask","edit":"ask","external_directory":"allow","webfetch":"deny","websearch":"deny"}"#,
            ),
            // It also serves its API on a port of this machine.
            ("OPENCODE_SERVER_PASSWORD", "$TOKEN"),
        ],
        settings: Some((".config/opencode/opencode.json", r#"{"experimental": {"mcp_timeout": 3600000}}"#)),
        reads_proc: true,
        ..PLAIN
    },
];

/// By its own name, or by its program's.
pub fn find(program: &Path, has_arguments: bool) -> &'static Preset {
    let is_named = |preset: &&Preset| !has_arguments && program.as_os_str().eq_ignore_ascii_case(preset.name);
    PRESETS.iter().find(|preset| is_named(preset) || program.ends_with(preset.program)).unwrap_or(&PLAIN)
}
