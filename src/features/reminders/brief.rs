//! The morning brief: a schedule to whose prompt the features add what is on, so that one model call writes it.

use anyhow::Result;
use chrono::{NaiveTime, Timelike};
use futures_util::future::try_join_all;

use super::{
    changes,
    list::ScheduleEntry,
    schedule::ScheduleSetup,
    store::{ChatSchedule, Progress, put_chat_schedule},
    visible::private_schedules,
};
use crate::engine::{
    config::values::WrittenPrompt, files::handle::NotesHandle, journal::act::Act, log::conversation::Conversation,
    people::viewer::Viewer, store::Db, tools::tool::Output, trust::Trust,
};

const NAME: &str = "morning-brief";
const PROMPT: &str = "Write my morning brief: what is on today, then the few tasks and mails that matter most. If \
    a calendar or mailbox is missing, say so. Keep it under 150 words.";

/// What follows the prompt. The features work side by side.
pub async fn gather(notes: &NotesHandle, conversation: &Conversation) -> Result<Output> {
    let parts =
        try_join_all(Vec::from_iter(notes.viewer().hooks().map(|hooks| hooks.briefing(notes, conversation)))).await?;
    let mut all = Output { text: String::new(), trust: Trust::Own };
    for part in parts.into_iter().flatten() {
        all.text += &format!("\n\n{}", part.text);
        all.trust = all.trust.min(part.trust);
    }
    Ok(all)
}

/// The viewer's own, from the config file or not.
pub fn find_brief(db: &Db, viewer: &Viewer) -> Result<Option<ScheduleEntry>> {
    let is_it = |entry: &ScheduleEntry| entry.schedule.is_brief && entry.person == *viewer.person();
    Ok(private_schedules(db, viewer)?.into_iter().find(is_it))
}

/// Makes or moves the viewer's brief, in the conversation of `act`. A new one also runs at once.
pub fn set_brief(db: &Db, viewer: &Viewer, act: &Act, time: NaiveTime, only_weekdays: bool) -> Result<()> {
    let old = find_brief(db, viewer)?.filter(|old| !old.in_config);
    let usual = ScheduleSetup {
        name: Some(NAME.into()),
        prompt: Some(WrittenPrompt::Literal { literal: PROMPT.into() }),
        brief: Some(true),
        ..ScheduleSetup::default()
    };
    // Its person may have had the prompt changed in a chat.
    let (setup, trust) =
        old.as_ref().and_then(|old| old.from_chat.clone()).map_or((usual, Trust::Own), |it| (it.setup, it.trust));
    let cron = format!("{} {} * * {}", time.minute(), time.hour(), if only_weekdays { "MON-FRI" } else { "*" });
    let schedule = ChatSchedule {
        conversation: act.conversation.clone(),
        person: viewer.person().clone(),
        trust,
        setup: ScheduleSetup { cron: Some(cron), every: None, at: None, start: None, ..setup },
        recipient: None,
    };
    let progress = Progress { run_now: old.is_none(), ..Progress::starting(db, db.now) };
    let id = put_chat_schedule(db, old.as_ref().and_then(|old| old.id), &schedule, &progress)?;
    changes::record(db, viewer, db.add_act(act)?, id, old.as_ref()).map(drop)
}
