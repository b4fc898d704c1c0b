//! `evie check`.

use anyhow::Result;

use crate::{config::Config, guard, pi, safe_fs, text};

/// What the daemon also logs at its start.
pub fn warnings(config: &Config) -> Vec<String> {
    config.warnings.iter().cloned().chain(pi::missing(config)).chain(guard::weaknesses(config)).collect()
}

pub fn run(config: &Config) -> Result<()> {
    let no_token = config.telegram.is_some() && !config.has_bot();
    let no_token = no_token
        .then(|| "there is no Telegram bot token; put TELEGRAM_BOT_TOKEN=… in .env, or remove [telegram]".into());
    let unwritable =
        [&config.notes_dir, &config.state_dir].into_iter().filter_map(|dir| safe_fs::why_not_writable(dir));
    for warning in warnings(config).into_iter().chain(no_token).chain(unwritable) {
        say!("warning: {warning}")?;
    }
    say!("{} is valid.", config.file.display())?;
    say!("Notes: {}\nState: {}\nTime zone: {}", config.notes_dir.display(), config.state_dir.display(), config.zone)?;
    say!("Telegram: {}", if config.has_bot() { "on" } else { "off" })?;
    say!(
        "Model: {}",
        config.default_agent.model.as_deref().unwrap_or("pi's default for the provider whose key it finds")
    )?;
    let counts =
        [(config.schedules.len(), "schedule"), (config.sources.len(), "source"), (config.routes.len(), "route")];
    Ok(say!("{}", counts.map(|(count, noun)| text::count(count, noun)).join(", "))?)
}
