//! What the model reads for a task.

use chrono::TimeDelta;
use chrono_tz::Tz;

use crate::{
    config::{Agent, Config},
    guard::Paths,
    pi::{self, Image},
    safe_fs,
    store::Aside,
    task::{Origin, Task},
    timing::{self, Time},
};

/// The whole answer of a job that has nothing to say.
const SILENCE: &str = "NO_REPLY";
const MAX_IMAGE_BYTES: u64 = 20_000_000;

pub fn is_silence(answer: &str) -> bool {
    answer.trim_matches(|c: char| c.is_whitespace() || "*`\"'.".contains(c)).eq_ignore_ascii_case(SILENCE)
}

/// What stands before the prompt.
///
/// The time comes first, which also keeps pi from taking anybody's leading `/` for a command. It is
/// here and not in the system prompt, so that providers can cache that.
pub fn preface(task: &Task, asides: &[Aside], plan: bool, now: Time, zone: Tz) -> String {
    let mut notes = vec![format!("{} {zone}", timing::local(now, zone))];
    if task.origin == Origin::User && now - task.created > TimeDelta::minutes(2) {
        notes.push(format!("This was written {}.", timing::local(task.created, zone)));
    }
    notes.extend(asides.iter().map(|aside| aside.text.clone()));
    if matches!(task.origin, Origin::Schedule | Origin::Event) {
        notes.push(format!(
            "From {}. Your answer goes to the user. If there is nothing to say, answer only {SILENCE}.",
            task.cause()
        ));
    }
    notes.extend(task.options.heading.clone());
    if plan {
        notes.push("Plan mode, for this message: you can read but change nothing.".into());
    }
    if task.tools_began {
        let warning = "You were interrupted while working on the message below, after your tools had begun. \
                       Check what is already done and do not repeat it; then finish and answer.";
        notes.push(warning.into());
    }
    notes.iter().map(|note| format!("[{note}]\n")).collect()
}

/// Reads files, so call it off the async threads. One that is gone is left out: the prompt names it.
pub fn images(config: &Config, agent: &Agent, task: &Task) -> Vec<Image> {
    let paths = Paths::of(config, agent);
    let load = |path| {
        let real = safe_fs::real_path(&agent.workspace.join(path)).ok().filter(|real| paths.may_read(real))?;
        let bytes = safe_fs::read(&real, MAX_IMAGE_BYTES).ok()?;
        Some(Image { mime: pi::image_type(&bytes)?, bytes })
    };
    task.options.images.iter().filter_map(load).collect()
}
