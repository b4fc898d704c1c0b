//! `/schedules`: a list in pages, and the one that is chosen with its buttons.

use anyhow::Result;

use super::{
    buttons::ReminderButton,
    control::{self, ScheduleAction},
    list::ScheduleEntry,
    store::{ScheduleId, remove_schedule},
    visible::{schedule_list, visible_schedules},
};
use crate::{
    engine::{
        commands::{Commit, Input, table::Invocation},
        log::message::{Block, Button, Message},
        people::{self, names, viewer::Viewer},
        store::Db,
    },
    sys::timing,
};

const PER_PAGE: usize = 8;
const PER_ROW: usize = 4;
const GONE: &str = "That schedule is gone. /schedules lists the others.";

/// Soonest first, and the paused ones last.
fn visible(db: &Db, viewer: &Viewer, Input { person, conversation, .. }: &Input) -> Result<Vec<ScheduleEntry>> {
    // In a topic, even the owner is shown only that topic's schedules.
    let sees_all =
        people::rights_in(db, &viewer.config, person, conversation)?.sees_other_chats && conversation.topic.is_none();
    let mut entries = visible_schedules(db, viewer)?;
    entries.retain(|entry| entry.is_alive() && (sees_all || entry.target.as_ref() == Some(conversation)));
    entries.sort_by_cached_key(|entry| (entry.progress.paused, entry.next_times(db.now).next()));
    Ok(entries)
}

/// Its title, and below that when it comes.
fn describe(db: &Db, viewer: &Viewer, input: &Input, entry: &ScheduleEntry) -> Result<String> {
    let next = match entry.next_times(db.now).next() {
        _ if entry.progress.paused => "Paused".into(),
        Some(time) => capitalised(&timing::near_moment(time, db.now, viewer.zone)),
        None => "Due now".into(),
    };
    let mut parts = vec![next];
    let is_plain_one_off = entry.schedule.timing.is_once() && entry.schedule.until_done.is_none();
    parts.extend((!is_plain_one_off || entry.progress.paused).then(|| entry.rhythm(db.now, viewer.zone)));
    if let Some(recipient) = entry.recipient() {
        parts.push(format!("for {}", names::name_of(db, &viewer.config, Some(recipient))?));
    } else if entry.target.as_ref() != Some(&input.conversation) {
        parts.push("in another chat".into());
    }
    parts.extend(entry.schedule.is_prompt().then(|| "a job for me".into()));
    parts.extend((entry.progress.failures > 0).then(|| "⚠️ its last run failed".into()));
    Ok(format!("{}\n{}", entry.title(), parts.join(" · ")))
}

fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// A number after the command is the page.
pub async fn list(Invocation { sender, input, arguments }: Invocation<'_>) -> Result<Commit> {
    let (viewer, number) = (sender.viewer.clone(), arguments.parse::<usize>().unwrap_or(1));
    Ok(input.reply_with(move |db, input| page(db, &viewer, input, number.saturating_sub(1))))
}

pub fn page(db: &Db, viewer: &Viewer, input: &Input, page: usize) -> Result<Message> {
    let entries = visible(db, viewer, input)?;
    match entries.as_slice() {
        [] => {
            return Ok(Message::plain(
                "There are no schedules. Ask me for one: \"Remind me at five to call the dentist.\"",
            ));
        }
        [only] => return with_buttons(db, viewer, input, only),
        _ => {}
    }
    let pages = entries.len().div_ceil(PER_PAGE);
    let page = page.min(pages - 1);
    let mut message = Message::default();
    let mut numbers = Vec::new();
    for (entry, number) in entries.iter().zip(1_usize..).skip(page * PER_PAGE).take(PER_PAGE) {
        message = message.and_plain(format!("{number}. {}", describe(db, viewer, input, entry)?));
        numbers.push(Button::new(number.to_string(), ReminderButton::ShowSchedule(entry.ensure_row(db)?)));
    }
    let place = if pages > 1 { format!("Page {} of {pages}. ", page + 1) } else { String::new() };
    let message = message.and_plain(format!("{place}Press a number to run, pause or remove that one."));
    let earlier = page.checked_sub(1).map(|page| Button::new("‹ Earlier", ReminderButton::SchedulePage(page)));
    let later = (page + 1 < pages).then(|| Button::new("Later ›", ReminderButton::SchedulePage(page + 1)));
    let message = numbers.chunks(PER_ROW).fold(message, |message, row| message.and_buttons(row.to_vec()));
    Ok(message.and_buttons(earlier.into_iter().chain(later)))
}

fn with_buttons(db: &Db, viewer: &Viewer, input: &Input, entry: &ScheduleEntry) -> Result<Message> {
    let id = entry.ensure_row(db)?;
    let button =
        |label: &str, action| Button::new(label, ReminderButton::Schedule(id, action, Some(entry.state_for(action))));
    let pause = match entry.progress.paused {
        true => button("Resume", ScheduleAction::Resume),
        false => button("Pause", ScheduleAction::Pause),
    };
    let remove = (!entry.in_config).then(|| button("Remove", ScheduleAction::Remove));
    let mut text = describe(db, viewer, input, entry)?;
    text.extend(entry.progress.last_result.as_ref().map(|result| format!("\nLast time: {result}.")));
    let advice =
        if entry.in_config { "It is in the config file, so change it there." } else { "To change it, tell me how." };
    let buttons = [button("Run now", ScheduleAction::Run), pause].into_iter().chain(remove);
    Ok(Message::plain(text).and_plain(advice).and_buttons(buttons))
}

fn find(db: &Db, viewer: &Viewer, input: &Input, id: ScheduleId) -> Result<Option<ScheduleEntry>> {
    Ok(visible(db, viewer, input)?.into_iter().find(|entry| entry.id == Some(id)))
}

pub fn show(db: &Db, viewer: &Viewer, input: &Input, id: ScheduleId) -> Result<Message> {
    find(db, viewer, input, id)?.map_or(Ok(Message::plain(GONE)), |entry| with_buttons(db, viewer, input, &entry))
}

pub fn act(
    db: &Db,
    viewer: &Viewer,
    input: &Input,
    id: ScheduleId,
    action: ScheduleAction,
    offered: Option<&str>,
) -> Result<Message> {
    let Some(entry) = find(db, viewer, input, id)? else {
        return if action == ScheduleAction::Remove {
            remove_faulty(db, viewer, input, id)
        } else {
            Ok(Message::plain(GONE))
        };
    };
    let Some(why) = control::outdated(&entry, action, offered) else {
        return control::act_on_schedule(db, viewer, &entry, action, &input.act(""));
    };
    let mut again = with_buttons(db, viewer, input, &entry)?;
    again.blocks.insert(0, Block::Plain(why));
    Ok(again)
}

fn remove_faulty(db: &Db, viewer: &Viewer, input: &Input, id: ScheduleId) -> Result<Message> {
    let mut faulty = schedule_list(db, viewer)?.faulty.into_iter();
    match faulty.find(|it| it.id == id && it.conversation.as_ref() == Some(&input.conversation)) {
        Some(it) => remove_schedule(db, id).map(|()| Message::plain(format!("Removed \"{}\".", it.name))),
        None => Ok(Message::plain(GONE)),
    }
}
