//! `evie prompt`. A script's failure is logged with its stderr, which is how it shows here.

use anyhow::{Context, Result};

use crate::{
    config::Config,
    prompt_script::{self, Trigger},
    scheduler,
    store::Store,
    text,
};

pub async fn run(config: &Config, name: &str) -> Result<()> {
    std::fs::create_dir_all(&config.notes_dir)?;
    let (source, context) = if name == "system" {
        (config.pi.system_prompt.clone(), config.prompt_context(Trigger::SystemPrompt, None))
    } else {
        let entries = Store::inspect(&config.state_dir)?.run_blocking(|db| scheduler::entries(db, config))?;
        let names = entries.iter().map(|entry| entry.schedule.name.as_str()).chain(["system"]);
        let hint = text::nearest(name, names)
            .map_or("use system, or a schedule's name".into(), |near| format!("did you mean {near}?"));
        let entry = entries.iter().find(|entry| entry.schedule.name.to_lowercase() == name.to_lowercase());
        let entry = entry.with_context(|| format!("there is no prompt named {name:?}; {hint}"))?;
        (entry.schedule.text.clone(), entry.prompt_context(config))
    };
    Ok(say!("{}", prompt_script::resolve(&source, &context).await?)?)
}
