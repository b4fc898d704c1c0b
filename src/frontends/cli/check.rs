//! `evie check`.

use anyhow::Result;

use crate::{
    backends::pi::{Pi, launch},
    engine::{
        people::viewer::Viewer,
        policy::{audit, paths::probe_sandbox},
        store::Store,
        turn::default_model::usual_model,
    },
    features::{automations::Automations, reminders::ReminderSettings},
    sys::{safe_fs, sandbox::probe::Support, text},
};

/// What the daemon also logs at its start.
pub fn warnings(viewer: &Viewer, support: Support) -> Vec<String> {
    viewer
        .config
        .warnings
        .iter()
        .cloned()
        .chain(launch::missing(&viewer.config))
        .chain(viewer.all_agents().filter_map(|agent| crate::backends::acp::launch::missing(&viewer.config, agent)))
        .chain(audit::weaknesses(viewer, support))
        .collect()
}

pub fn run(viewer: &Viewer) -> Result<()> {
    let no_token = viewer.config.needed_bot().is_some() && !viewer.config.has_bot();
    let no_token = no_token
        .then(|| "there is no Telegram bot token; put TELEGRAM_BOT_TOKEN=… in .env, or remove [telegram]".into());
    let unwritable =
        [&viewer.notes_dir, &viewer.config.state_dir].into_iter().filter_map(|dir| safe_fs::why_not_writable(dir));
    for warning in warnings(viewer, probe_sandbox(viewer)).into_iter().chain(no_token).chain(unwritable) {
        say!("warning: {warning}")?;
    }
    say!("{} is valid.", viewer.config.file.display())?;
    say!(
        "Notes: {}\nState: {}\nTime zone: {}",
        viewer.notes_dir.display(),
        viewer.config.state_dir.display(),
        viewer.zone
    )?;
    say!("Telegram: {}", if viewer.config.has_bot() { "on" } else { "off" })?;
    if let Some(http) = &viewer.config.http {
        let public = http.public_url.as_ref().map(|url| format!("{url}, ")).unwrap_or_default();
        say!("Web app: {public}on {}", http.listen)?;
    }
    let usual = Store::inspect(&viewer.config.state_dir)
        .and_then(|store| store.run_blocking(|db| usual_model(db, &viewer.config, &Pi)));
    let model = viewer.default_agent.model.clone().or(usual.unwrap_or_default());
    say!("Model: {}", model.as_deref().unwrap_or("pi's default for the provider whose key it finds"))?;
    let counts = [
        (viewer.settings::<ReminderSettings>().schedules.len(), "schedule"),
        (viewer.settings::<Automations>().sources.len(), "source"),
        (viewer.settings::<Automations>().routes.len(), "route"),
    ];
    Ok(say!("{}", counts.map(|(count, noun)| text::count(count, noun)).join(", "))?)
}
