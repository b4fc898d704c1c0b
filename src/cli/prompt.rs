//! `evie prompt`. A script's failure is logged with its stderr, which is how it shows here.

use anyhow::{Context, Result};

use crate::{
    config::Config,
    people,
    prompt_script::{self, Trigger},
    store::Store,
    text,
};

pub async fn run(config: &Config, name: &str) -> Result<()> {
    let store = Store::inspect(&config.state_dir)?;
    let owner = store.run_blocking(|db| people::owner(db, config))?;
    std::fs::create_dir_all(&config.notes_dir)?;
    let (source, trigger, target) = if name == "system" {
        (&config.pi.system_prompt, Trigger::SystemPrompt, None)
    } else {
        let names = || config.schedules.iter().map(|schedule| schedule.name.as_str()).chain(["system"]);
        let hint = || {
            text::nearest(name, names())
                .map_or("use system, or a schedule's name".into(), |near| format!("did you mean {near}?"))
        };
        let schedule = config
            .schedules
            .iter()
            .find(|schedule| schedule.name == name)
            .with_context(|| format!("there is no prompt named {name:?}; {}", hint()))?;
        (&schedule.text, Trigger::Schedule, schedule.target.as_ref().or(owner.as_ref()))
    };
    Ok(say!("{}", prompt_script::resolve(source, &config.prompt_context(trigger, target)).await?)?)
}
