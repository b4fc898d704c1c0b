//! The model's part. A job is a few answers with several calls each, on whatever notes there are just then.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{
    ledger::{Edit, Ledger},
    others::pick,
};
use crate::support::{model::Request, *};

const ANSWERS: usize = 4;
const CALLS: usize = 5;
pub const EDITS_PER_ROUND: usize = 6 * ANSWERS * CALLS;

/// What the marks are made of. Said by the person, they go into the shared folder without a question.
pub fn words() -> String {
    String::from_iter((101..300).map(|count| format!("{count} "))) + "Top"
}

#[derive(Clone)]
struct Call {
    edit: Edit,
    mark: String,
    input: Value,
}

#[derive(Default)]
struct Job {
    answers: usize,
    /// The calls whose results have not been seen.
    open: Vec<Call>,
}

struct Plan {
    ledger: Arc<Ledger>,
    round: usize,
    /// The marks of the tasks that have yet to be ticked.
    tasks: Vec<String>,
    dice: Dice,
    count: usize,
}

impl Plan {
    /// `author` is the job that the turn is for.
    fn call(&mut self, author: &str) -> Call {
        self.count += 1;
        let mark = format!("{author}-{}", self.count);
        let note = pick(&self.ledger.shared, &mut self.dice);
        let path = format!("Shared/{}", note.strip_prefix(&self.ledger.shared).unwrap().display());
        let kind = self.dice.roll(25);
        match self.tasks.iter().position(|task| task.starts_with(author)) {
            Some(at) if kind < 5 => {
                let mark = self.tasks.remove(at);
                Call { edit: Edit::Tick, input: json!({ "task": mark }), mark }
            }
            _ if kind == 5 => {
                Call { edit: Edit::Move, input: json!({ "from": path, "to": format!("list {mark}") }), mark }
            }
            _ => {
                let heading = (kind < 15).then_some("Top");
                Call {
                    edit: Edit::Add,
                    input: json!({ "path": path, "heading": heading, "text": format!("- {mark}") }),
                    mark,
                }
            }
        }
    }

    fn answer(&mut self, name: &str, job: &mut Job, results: &[String]) -> Reply {
        let who = ["owner", "member", "sub-agent"].into_iter().find(|who| name.starts_with(who)).unwrap();
        let author = if who == "sub-agent" { format!("lead{}", self.round) } else { name.into() };
        if !results.is_empty() {
            for (call, result) in job.open.drain(..).rev().zip(results.iter().rev()) {
                if ["Added to", "Created", "Ticked", "Moved to", "Done:"].iter().any(|good| result.starts_with(good)) {
                    self.ledger.confirm(who, call.edit, &call.mark);
                }
            }
        } else if who == "sub-agent" {
            // It is a new one, which knows nothing of these. The others make their calls again.
            job.open.clear();
        }
        if job.open.is_empty() && job.answers < ANSWERS {
            job.answers += 1;
            job.open = (0..CALLS).map(|_| self.call(&author)).collect();
            // Whoever adds to a note that they have just moved away means a new one.
            job.open.sort_by_key(|call| call.edit);
        }
        let tool = |call: &Call| match call.edit {
            Edit::Add => ("add_to_note".into(), call.input.clone()),
            Edit::Tick => ("tick_task".into(), call.input.clone()),
            Edit::Move => ("move_note".into(), call.input.clone()),
        };
        match job.open.is_empty() {
            true => Reply::Text(format!("finished {name}.")),
            false => Reply::Calls(String::new(), job.open.iter().map(tool).collect()),
        }
    }
}

fn lead(name: &str, results: &[String]) -> Reply {
    let tasks = ["a", "b", "c", "d"].map(|letter| format!("job sub-agent-{letter}"));
    match results.len() {
        0 => Reply::Tool("tool_search".into(), json!({ "query": "subagents" })),
        1 => Reply::Tool("subagents".into(), json!({ "tasks": tasks })),
        _ => Reply::Text(format!("finished {name}.")),
    }
}

pub fn script(ledger: Arc<Ledger>, round: usize, tasks: Vec<String>, dice: Dice) -> impl Fn(&Request) -> Option<Reply> {
    let state = Mutex::new((Plan { ledger, round, tasks, dice, count: 100 }, HashMap::<String, Job>::new()));
    move |request| {
        let mut prompts = request.messages().iter().rev().filter(|message| message["role"] == "user");
        let prompt =
            prompts.find_map(|message| Some(message["content"].to_string().rsplit_once("job ")?.1.to_owned()))?;
        let name = String::from_iter(prompt.chars().take_while(|c| c.is_alphanumeric() || *c == '-'));
        if name.starts_with("lead") {
            return Some(lead(&name, &request.results()));
        }
        let (plan, jobs) = &mut *state.lock().unwrap();
        Some(plan.answer(&name, jobs.entry(name.clone()).or_default(), &request.results()))
    }
}
