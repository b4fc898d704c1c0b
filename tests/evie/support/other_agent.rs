//! The real agents that are not pi, pointed at the scripted model, in a network namespace that has only loopback.

use serde_json::{Value, json};

use super::{namespace, other_apis::KEY, phrases::tool, world::*};

/// By its preset's name. In the config it is the agent `other`.
#[derive(Clone, Copy, PartialEq)]
pub struct Other(pub &'static str);

/// Runs `test` for Kimi and Claude, or for those that `EVIE_TEST_AGENTS` lists.
pub fn with_each(test: impl Fn(Other)) {
    let agents = std::env::var("EVIE_TEST_AGENTS").unwrap_or("kimi claude".into());
    namespace::for_each(&agents, &["--map-root-user"], |name| test(Other(name)));
}

impl Other {
    /// The owner's chat talks to it. `config` may begin with more of its keys.
    pub fn world(self, config: &str) -> World {
        let world = World::new("");
        let (url, env) = (world.model.other_url(), |pairs: Value| toml::Value::try_from(pairs).unwrap());
        let env = env(match self.0 {
            "claude" => json!({ "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "${OWN_KEY}" }),
            "codex" => {
                let provider =
                    format!("name = 'm'\nbase_url = '{url}/v1'\nwire_api = 'responses'\nenv_key = 'OPENAI_API_KEY'");
                let settings = format!("model = 'gpt-5.5'\nmodel_provider = 'm'\n[model_providers.m]\n{provider}");
                world.put("state/agents/other/.codex/config.toml", settings);
                json!({ "OPENAI_API_KEY": "${OWN_KEY}" })
            }
            "gemini" => {
                json!({ "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "${OWN_KEY}", "GEMINI_MODEL": "gemini-2.5-pro" })
            }
            "kimi" => {
                json!({ "KIMI_MODEL_NAME": "m", "KIMI_MODEL_PROVIDER_TYPE": "openai", "KIMI_MODEL_BASE_URL": format!("{url}/v1"),
                              "KIMI_MODEL_API_KEY": "${OWN_KEY}", "KIMI_MODEL_CAPABILITIES": "image_in" })
            }
            _ => {
                let options = json!({ "baseURL": format!("{url}/v1"), "apiKey": "{env:KEY}" });
                let models = json!({ "m": { "modalities": { "input": ["text", "image"], "output": ["text"] } } });
                let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": models });
                let settings = json!({ "model": "m/m", "provider": { "m": provider } });
                json!({ "OPENCODE_CONFIG_CONTENT": settings.to_string(), "OPENCODE_DISABLE_MODELS_FETCH": "1", "KEY": "${OWN_KEY}" })
            }
        });
        world.add_env(&format!("OWN_KEY={KEY}"));
        let chat = format!("chat = [{{ chat_id = {}, agent = 'other' }}]", super::OWNER);
        world.configure(&format!("{chat}\n[agents.other]\nacp = '{}'\nenv = {env}\n{config}", self.0));
        world
    }

    pub fn started(self, config: &str) -> World {
        let mut world = self.world(config);
        self.start(&mut world);
        world
    }

    pub fn start(self, world: &mut World) {
        world.start_with(|command| _ = command.env("PATH", self.path()).env("INHERITED", "CANARY-inherited"));
    }

    pub fn path(self) -> String {
        let programs = repository().join(format!("agents/{}/node_modules/.bin", self.0));
        assert!(programs.exists(), "{} is not installed; scripts/test sets it up", self.0);
        format!("{}:{}", programs.display(), std::env::var("PATH").unwrap())
    }

    pub fn shell(self, command: &str) -> String {
        match self.0 {
            "claude" | "kimi" => tool("Bash", json!({ "command": command })),
            "codex" => tool(
                "exec_command",
                json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "Asked for" }),
            ),
            "gemini" => tool("run_shell_command", json!({ "command": command })),
            _ => tool("bash", json!({ "command": command })),
        }
    }

    /// With its file tool, if it has one.
    pub fn read(self, world: &World, file: &str) -> String {
        let path = world.path(file);
        match self.0 {
            "claude" => tool("Read", json!({ "file_path": path })),
            "codex" => self.shell(&format!("cat {}", path.display())),
            "gemini" => tool("read_file", json!({ "file_path": path })),
            "kimi" => tool("Read", json!({ "path": path })),
            _ => tool("read", json!({ "filePath": path })),
        }
    }

    pub fn edit(self, world: &World, file: &str, old: &str, new: &str) -> String {
        let path = world.path(file);
        let edit = match self.0 {
            "claude" => tool("Edit", json!({ "file_path": path, "old_string": old, "new_string": new })),
            "codex" => {
                let patch =
                    format!("*** Begin Patch\n*** Update File: {}\n@@\n-{old}\n+{new}\n*** End Patch", path.display());
                tool("apply_patch", json!({ "raw": patch }))
            }
            "gemini" => tool(
                "replace",
                json!({ "file_path": path, "instruction": "Edit", "old_string": old, "new_string": new }),
            ),
            "kimi" => tool("Edit", json!({ "path": path, "old_string": old, "new_string": new })),
            _ => tool("edit", json!({ "filePath": path, "oldString": old, "newString": new })),
        };
        self.read(world, file) + &edit
    }

    /// A call of one of Evie's tools.
    pub fn evies(self, name: &str, input: Value) -> String {
        let prefix = match self.0 {
            "claude" | "kimi" => "mcp__evie__",
            "codex" => "mcp__evie.",
            "gemini" => "mcp_evie_",
            _ => "evie_",
        };
        tool(&format!("{prefix}{name}"), input)
    }
}
