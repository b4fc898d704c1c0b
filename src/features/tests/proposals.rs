//! What only the config file may say, in any table that can also come from a chat.

use chrono_tz::Tz;
use serde::de::DeserializeOwned;

use crate::{
    engine::config::{
        agent::{Agent, AgentSetup},
        check::Check,
        prompt::PromptSource,
    },
    features::{
        automations::{RouteSetup, SourceSetup},
        reminders::ScheduleSetup,
    },
};

fn refusal<S: DeserializeOwned, T>(toml: &str, run: impl Fn(S, &Check) -> Option<T>) -> String {
    let checked = Check::proposal(|check| run(toml::from_str(toml).unwrap(), check));
    checked.err().unwrap_or_else(|| panic!("{toml} was taken")).to_string()
}

#[test]
fn a_proposal_can_neither_name_a_script_nor_raise_trust() {
    let schedule = |keys: &str| {
        refusal(&format!("every = '1h'\n{keys}"), |it: ScheduleSetup, check| it.check(check, Tz::UTC, "a"))
    };
    let route =
        |keys: &str| refusal(&format!("on = ['a']\n{keys}"), |it: RouteSetup, check| Some(it.check(check, "a".into())));
    let agent = |keys: &str| refusal(keys, |it: AgentSetup, check| Some(it.check(check, "a", &Agent::new("/".into()))));
    let source = |toml: &str| refusal(toml, |it: SourceSetup, check| it.check(check));
    let refusals = [
        schedule("prompt = { script = 'a.sh' }"),
        schedule("message = 'a'\nonly_if = 'a.sh'"),
        schedule("prompt = 'a'\nnetwork = true"),
        schedule("prompt = 'a'\nmay_schedule = true"),
        schedule("prompt = 'a'\nagent = 'wild'"),
        schedule("message = 'a'\nchat_id = 7"),
        route("message = { script = 'a.sh' }"),
        route("prompt = 'a'\ntrust = 'owner'"),
        agent("mode = 'bypass'"),
        agent("workspace = '/'"),
        agent("sandbox.network = true"),
        agent("sandbox.env = ['KEY']"),
        source("[command]\nname = 'a'\ncommand = 'a.sh'"),
        source("[folder]\nname = 'a'\npath = '/etc'"),
    ];
    for refusal in refusals {
        assert!(refusal.contains("only the config file can"), "{refusal}");
    }
}

#[test]
fn a_proposed_text_that_ends_like_a_script_stays_text() {
    let setup: ScheduleSetup = toml::from_str("every = '1h'\nprompt = '/bin/${HOME}.sh'").unwrap();
    let schedule = Check::proposal(|check| setup.check(check, Tz::UTC, "a")).unwrap();
    assert_eq!(schedule.text(), Some(&PromptSource::Literal("/bin/${HOME}.sh".into())));
}
