//! Reading the config, with the settings of all features.

use std::{fs, time::Duration};

use anyhow::Result;

use crate::{
    engine::config::{Config, json_schema},
    features::{self, automations, internet::Internet},
    sys::redact,
};

fn load(config: &str, env: &str) -> Result<Config> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join(".env"), env)?;
    fs::write(dir.path().join("config.toml"), format!("notes_dir = 'notes'\nstate_dir = 'state'\n{config}"))?;
    Config::load(&dir.path().join("config.toml"), features::ALL)
}

#[test]
fn a_variable_stands_for_any_value_and_one_value_for_a_list() {
    let config = "expose_errors = '${YES}'\n[pi]\nmax_steps = '${STEPS}'\nidle_timeout = '${UNSET_HERE:-2m}'\n\
                  fallback_models = 'a/b'\nmodel = '${EMPTY}'";
    let config = load(config, "YES=true\nSTEPS=7\nEMPTY=").unwrap();
    assert!(config.owner.expose_errors && config.owner.default_agent.model.is_none());
    assert_eq!((config.pi.max_steps, config.pi.idle_timeout), (7, Duration::from_secs(120)));
    assert_eq!(config.pi.fallback_models, ["a/b"]);
}

#[test]
fn odd_configs_that_a_release_took_still_load() {
    load("[[route]]\non = 'a'\npublish = 5", "EVIE_IMAGES=maybe").unwrap();
    automations::Regexp::new(r"(?-u).\W[^a]").unwrap();
}

#[test]
fn every_mix_of_problems_is_reported_whole_each_with_its_key() {
    let problems = [
        ("timezone = 5.5", "timezone: "),
        ("[pi]\nmax_step = 1", "pi.max_step: unknown key; did you mean max_steps?"),
        ("[notes]\ninbox = '../x.md'", "notes.inbox: "),
        ("[agents.a]\nmode = 'yolo'", "agents.a.mode: "),
        ("[[source]]\ntype = 'folder'\nname = 'a'\npath = 'x'\nsetle = '1s'", "source[1].setle: unknown key"),
        ("[[schedule]]\nevery = '1h'\nprompt = 'x'\nagent = 'nobody'", "schedule[1].agent: "),
    ];
    for mix in 1..1_u32 << problems.len() {
        let chosen: Vec<_> =
            problems.iter().enumerate().filter(|(bit, _)| mix >> bit & 1 == 1).map(|(_, it)| it).collect();
        let config: Vec<_> = chosen.iter().map(|(text, _)| *text).collect();
        let error = load(&config.join("\n"), "").err().unwrap().to_string();
        assert_eq!(error.matches("config.toml: ").count(), chosen.len(), "{error}");
        assert!(chosen.iter().all(|(_, said)| error.contains(&format!("config.toml: {said}"))), "{error}");
    }
}

#[test]
fn the_keys_of_notes_are_one_table_whoever_owns_them() {
    let config = load("[notes]\ninbox = 'In.md'\ndaily_folder = 'Days'\ntask_digest = '8:00'", "").unwrap();
    assert_eq!(config.owner.notes.inbox.to_str(), Some("In.md"));
    let problems = [
        ("daily_foldr = 'Days'", "notes.daily_foldr: unknown key; did you mean daily_folder?"),
        ("daily_folder = '../Days'", "notes.daily_folder: "),
        ("links = 'html'", "notes.links: \"html\" is not one of wiki, markdown"),
        ("task_digest = 'early'", "notes.task_digest: \"early\" is not a time of day"),
        ("timezone = 'UTC'", "notes.timezone: unknown key; move it above the first [section]"),
    ];
    for (line, problem) in problems {
        let error = load(&format!("[notes]\n{line}"), "").err().unwrap().to_string();
        assert!(error.contains(problem) && error.matches("config.toml: ").count() == 1, "{error}");
    }
    assert!(load("daily_folder = 'Days'", "").is_err());
}

#[test]
fn a_key_among_a_programs_variables_is_blanked_and_its_other_variables_are_not() {
    let config = "[mcp.a]\ncommand = 'a'\nenv = { API_KEY = 'key-of-mcp-1234', ROOM = 'living-room' }\n\
                  [agents.b]\nacp = 'kimi'\nenv.API_KEY = 'key-of-acp-1234'";
    load(config, "").unwrap();
    assert_eq!(redact::text("key-of-mcp-1234 key-of-acp-1234 living-room"), "[redacted] [redacted] living-room");
}

#[test]
fn the_published_schema_is_the_current_one() {
    let published = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/config.schema.json")).unwrap();
    let is_current =
        serde_json::from_str::<serde_json::Value>(&published).unwrap() == json_schema::json_schema(features::ALL);
    assert!(is_current, "run `cargo run -- schema > docs/config.schema.json`");
}

#[test]
fn the_owner_can_empty_the_list_of_open_hosts() {
    assert_eq!(load("", "").unwrap().owner.settings::<Internet>().open_hosts, ["wttr.in", "api.open-meteo.com"]);
    assert!(load("internet.open_hosts = []", "").unwrap().owner.settings::<Internet>().open_hosts.is_empty());
}

#[test]
fn a_list_of_outside_content_adds_to_the_default() {
    let config = load("security.outside_content = ['bash:*curl *']", "").unwrap();
    assert_eq!(config.security.outside_content, ["mcp__*", "read_mcp_resource", "bash:*curl *"]);
}
