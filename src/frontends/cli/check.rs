//! `evie check`.

use anyhow::Result;

use crate::{
    backends::pi::{Pi, launch},
    engine::{config::Config, policy::audit, store::Store, turn::default_model::usual_model},
    sys::{safe_fs, sandbox::probe::Support, text},
};

/// What the daemon also logs at its start.
pub fn warnings(config: &Config, support: Support) -> Vec<String> {
    config
        .warnings
        .iter()
        .cloned()
        .chain(launch::missing(config))
        .chain(config.all_agents().filter_map(|agent| crate::backends::acp::launch::missing(config, agent)))
        .chain(audit::weaknesses(config, support))
        .collect()
}

pub fn run(config: &Config) -> Result<()> {
    let no_token = config.telegram.is_some() && !config.has_bot();
    let no_token = no_token
        .then(|| "there is no Telegram bot token; put TELEGRAM_BOT_TOKEN=… in .env, or remove [telegram]".into());
    let unwritable =
        [&config.notes_dir, &config.state_dir].into_iter().filter_map(|dir| safe_fs::why_not_writable(dir));
    for warning in warnings(config, Support::probe(config)).into_iter().chain(no_token).chain(unwritable) {
        say!("warning: {warning}")?;
    }
    say!("{} is valid.", config.file.display())?;
    say!("Notes: {}\nState: {}\nTime zone: {}", config.notes_dir.display(), config.state_dir.display(), config.zone)?;
    say!("Telegram: {}", if config.has_bot() { "on" } else { "off" })?;
    if let Some(http) = &config.http {
        let public = http.public_url.as_ref().map(|url| format!("{url}, ")).unwrap_or_default();
        say!("Web app: {public}on {}", http.listen)?;
    }
    let usual =
        Store::inspect(&config.state_dir).and_then(|store| store.run_blocking(|db| usual_model(db, config, &Pi)));
    let model = config.default_agent.model.clone().or(usual.unwrap_or_default());
    say!("Model: {}", model.as_deref().unwrap_or("pi's default for the provider whose key it finds"))?;
    let counts =
        [(config.schedules.len(), "schedule"), (config.sources.len(), "source"), (config.routes.len(), "route")];
    Ok(say!("{}", counts.map(|(count, noun)| text::count(count, noun)).join(", "))?)
}
