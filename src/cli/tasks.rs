//! `evie tasks`.

use anyhow::{Context, Result};

use crate::{config::Config, ids::TaskId, store::Store, task::Task, text, timing};

#[derive(clap::Args)]
pub struct Args {
    /// Show this task's prompt, result and error
    id: Option<i64>,
    /// How many to list
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(config: &Config, args: Args) -> Result<()> {
    let store = Store::inspect(&config.state_dir)?;
    let heading = |task: &Task| {
        format!(
            "{:>5}  {}  {:<7}  {} in {}",
            task.id.0,
            timing::local(task.created, config.zone),
            task.state,
            task.cause(),
            task.conversation
        )
    };
    let Some(id) = args.id else {
        let tasks: Vec<_> =
            store.run_blocking(|db| db.recent_tasks(args.limit as usize))?.into_iter().map(Task::redacted).collect();
        return Ok(match tasks.is_empty() {
            _ if args.json => say!("{}", serde_json::to_string_pretty(&tasks)?),
            true => say!("There are no tasks yet."),
            false => {
                tasks.iter().rev().try_for_each(|task| say!("{}: {}", heading(task), text::one_line(&task.prompt, 50)))
            }
        }?);
    };
    let task = store
        .run_blocking(|db| db.task(TaskId(id)))?
        .with_context(|| format!("there is no task {id}; `evie tasks` lists them"))?
        .redacted();
    if args.json {
        return Ok(say!("{}", serde_json::to_string_pretty(&task)?)?);
    }
    say!("{}\nTries: {}. Cost: {}.", heading(&task).trim_start(), task.tries, task.usage)?;
    for (label, content) in [("Prompt", Some(task.prompt)), ("Result", task.result), ("Error", task.error)] {
        content.map_or(Ok(()), |content| say!("\n{label}:\n{}", text::visible(&content)))?;
    }
    Ok(())
}
