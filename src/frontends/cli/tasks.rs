//! `evie tasks`.

use anyhow::{Context, Result, ensure};

use crate::{
    engine::{ids::TurnId, people::viewer::Viewer, queue::turn::TurnSummary, store::Store},
    frontends::api::wire,
    sys::{text, timing},
};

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

pub fn run(viewer: &Viewer, args: Args) -> Result<()> {
    let store = Store::inspect(&viewer.config.state_dir)?;
    let heading = |turn: &TurnSummary| {
        let time = timing::local(turn.created, viewer.zone);
        format!("{:>5}  {time}  {:<7}  {} in {}", turn.id.0, turn.state, turn.cause.clone(), turn.conversation)
    };
    let Some(id) = args.id else {
        let turns = store.run_blocking(|db| db.recent_turns(args.limit as usize))?;
        if args.json {
            let tasks: Vec<_> = turns.into_iter().map(wire::Task::from).collect();
            return Ok(say!("{}", serde_json::to_string_pretty(&tasks)?)?);
        }
        if turns.is_empty() {
            say!("There are no tasks yet.")?;
        }
        for turn in turns.iter().rev() {
            say!("{}: {}", heading(turn), text::one_line(&turn.text, 50))?;
        }
        return Ok(());
    };
    let turn = store.run_blocking(|db| {
        let Some(turn) = db.turn(TurnId(id))? else { return Ok(None) };
        let owner = viewer;
        ensure!(owner.sees_chat(db, &turn.conversation)?, "task {id} belongs to a member, and is private");
        Ok(Some(turn))
    })?;
    let turn = turn.with_context(|| format!("there is no task {id}; `evie tasks` lists them"))?;
    if args.json {
        return Ok(say!("{}", serde_json::to_string_pretty(&wire::Task::from(turn))?)?);
    }
    say!("{}\nTries: {}. Cost: {}.", heading(&turn).trim_start(), turn.tries, turn.usage)?;
    for (label, content) in [("Prompt", Some(turn.text)), ("Result", turn.result), ("Error", turn.error)] {
        content.map_or(Ok(()), |content| say!("\n{label}:\n{}", text::visible(&content)))?;
    }
    Ok(())
}
