//! A turn that failed: whether it is tried again, and what the user is told.

use std::time::Duration;

use anyhow::Result;

use super::{limits::Limit, outcome::Outcome, recovery::FailedFallback};
use crate::engine::{
    events::event::NewEvent,
    failure::ModelFailure,
    log::message::{Action, Button, Message},
    people::person::Person,
    queue::{
        task::{Job, Task},
        turn::TurnKind,
    },
    store::Db,
    trust::Trust,
};

/// In seconds. After about twenty minutes the user is better served by the job's text than by more waiting.
const DELAYS: [u64; 4] = [15, 60, 300, 900];

/// `None` unless `task` is a job that found no model, and has tries left.
pub fn delay_before_next_try(task: &Task, error: &anyhow::Error) -> Option<Duration> {
    let is_job = matches!(task.kind(), TurnKind::Call | TurnKind::Job | TurnKind::Background);
    ModelFailure::of(error).filter(|failure| is_job && failure.is_outage())?;
    DELAYS.get(task.postponed).copied().map(Duration::from_secs)
}

impl Outcome {
    pub fn report_failure(&self, db: &Db, error: &anyhow::Error, trust: Trust) -> Result<()> {
        let task = &self.task;
        let limit = error.downcast_ref::<Limit>();
        let explanation = limit.map_or_else(|| self.explain(error), |limit| format!("I stopped because {limit}."));
        let fallback = error.downcast_ref::<FailedFallback>().map(|failed| format!(" {failed}.")).unwrap_or_default();
        let explanation = explanation + &fallback;
        // Events are the owner's, and an error can quote what it is about.
        if !self.viewer.is_member() {
            db.publish(&NewEvent { hops: task.origin.hops() + 1, ..NewEvent::failure("task", task.id, error) })?;
        }
        // A feature may spare the chat a report of each run that fails, unless somebody waits for this one.
        if let Some(job) = task.origin.job() {
            let mut is_news = true;
            for hooks in self.viewer.hooks() {
                is_news &= hooks.job_failed(db, task, &explanation)?;
            }
            if !is_news && !job.by_hand {
                return Ok(());
            }
        }
        let retry = Button::new("Retry", Action::Retry(self.tasks().map(|task| task.id).collect()));
        let message = match limit {
            _ if !task.is_message() => {
                let asked = match task.origin.job().and_then(|job| job.quote.clone()) {
                    Some(quote) => quote,
                    // The stored prompt does not have the name of a skill before it.
                    None => db.task(task.id)?.map(|stored| Job::quote_of(&stored.prompt)).unwrap_or_default(),
                };
                let failed = Message::plain(format!("The {} failed. {explanation}", task.cause()));
                failed.and_plain(format!("Its text was: {asked}")).and_buttons([retry])
            }
            Some(Limit::Steps(_)) if task.person != Person::Guest => {
                Message::plain(format!("I am not done yet. {explanation}"))
                    .and_buttons([Button::new("Continue", Action::Continue(task.id))])
            }
            _ => {
                let inbox = self.viewer.notes.inbox.display();
                let kept = if self.is_captured { format!(" Your message is kept in {inbox}.") } else { String::new() };
                Message::plain(format!("I could not answer. {explanation}{kept}")).and_buttons([retry])
            }
        };
        db.send(&task.conversation, message.with_trust(trust)).map(drop)
    }
}
