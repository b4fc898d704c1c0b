//! `/invite`, `/people` and `/timezone`.

use anyhow::{Context, Result, bail};
use chrono::Datelike;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::invitations;
use crate::{
    engine::{
        commands::{
            Commit, Input, Sender,
            buttons::{ButtonAction, Press},
            table::{Invocation, Users},
        },
        ids::MessageId,
        log::{
            conversation::Chat,
            message::{Button, Message},
        },
        people::{
            self, budget,
            member::{Cap, Member},
            names,
            person::Person,
            viewer::Viewer,
        },
        queue::Ending,
        store::{Db, fault},
    },
    features::{
        reminders::{Progress, all_schedules, put_chat_schedule},
        sign_in::end_logins_of,
    },
    sys::{
        timing::{self, Time, Timing},
        words::fold,
    },
};

const ONLY_THE_OWNER: &str = "Only the owner can do that, and only in their private chat with me.";
const CAPS: [Cap; 3] = [Cap::Dollars(0.25), Cap::Dollars(1.0), Cap::Tokens(500_000)];

/// A link or somebody's spending must not show in a group.
async fn is_owner_in_private(Invocation { sender, input, .. }: Invocation<'_>) -> Result<bool> {
    let (viewer, Input { person, conversation, .. }) = (sender.viewer.clone(), input.clone());
    sender
        .store
        .run(move |db| Ok(people::rights_in(db, &viewer.config, &person, &conversation)?.sees_other_chats))
        .await
}

/// An error that is not the disk's is a refusal, in words for the owner.
fn or_refusal(result: Result<Message>) -> Result<Message> {
    result.or_else(|error| if fault::is_lasting(&error) { Ok(Message::plain(error.to_string())) } else { Err(error) })
}

pub async fn invite(call: Invocation<'_>) -> Result<Commit> {
    let Invocation { sender, input, arguments } = call;
    if !is_owner_in_private(call).await? {
        return Ok(input.say(ONLY_THE_OWNER));
    }
    let name = match invitations::check_name(arguments) {
        Ok(name) => name,
        Err(error) => return Ok(input.say(error.to_string())),
    };
    let prepared =
        sender.notes.run(|notes| notes.check_all_present().and_then(|()| invitations::prepare_folders(notes.viewer)));
    if let Err(error) = prepared.await {
        return Ok(input.say(format!("I made no invitation. {error}")));
    }
    let viewer = sender.viewer.clone();
    Ok(input.reply_with(move |db, _| or_refusal(invitations::invite(db, &viewer, name))))
}

/// Also `/people cap NAME AMOUNT` and `/people remove NAME`.
pub async fn people(call: Invocation<'_>) -> Result<Commit> {
    let Invocation { sender, input, arguments } = call;
    let viewer = sender.viewer.clone();
    if !is_owner_in_private(call).await? {
        return Ok(input.reply_with(move |db, input| {
            let names: Vec<_> = names::everybody(db, &viewer.config)?.into_iter().map(|named| named.name).collect();
            let privacy = names::who_sees_what(db, &viewer, &input.conversation.chat)?;
            Ok(Message::plain(format!("Here are: {}.", names.join(", "))).and_plain(privacy))
        }));
    }
    let arguments = fold(&arguments.split_whitespace().collect::<Vec<_>>().join(" "));
    Ok(input.reply_with(move |db, _| match arguments.split_once(' ') {
        None if arguments.is_empty() => list(db, &viewer),
        words => or_refusal(change(db, &viewer, words.unwrap_or_default())),
    }))
}

fn list(db: &Db, viewer: &Viewer) -> Result<Message> {
    let mut message = Message::default();
    let users = people::allowed_users(db, &viewer.config)?;
    for (place, chat) in users.iter().enumerate() {
        let role = if place == 0 { "you, the owner" } else { "an allowed user, who shares all of your notes" };
        let name = names::everybody(db, &viewer.config)?.into_iter().find(|named| named.chat == *chat);
        message = message.and_plain(format!("{}: {role}", name.map_or(format!("User {chat}"), |named| named.name)));
    }
    for member in people::members(db, &viewer.config)? {
        let show = Button::new(
            format!("Cap or remove {}", member.name),
            MemberButton::Member(member.chat.clone(), MemberAction::Show),
        );
        message = message.and_plain(describe(db, viewer, &member)?).and_buttons([show]);
    }
    for it in db.open_invitations()? {
        let until = timing::local(it.expires, viewer.zone);
        message = message.and_plain(format!("{0}: invited until {until}. /people remove {0} withdraws that.", it.name));
    }
    Ok(message.and_plain("/invite NAME adds a member."))
}

fn describe(db: &Db, viewer: &Viewer, member: &Member) -> Result<String> {
    let today = budget::today(db, viewer);
    let since = |day| {
        let own = db.spent_since(day)?.into_iter().find(|(spender, _)| *spender == member.spender());
        anyhow::Ok(own.map(|(_, usage)| usage).unwrap_or_default())
    };
    let cap = member.cap.map_or("none".into(), |cap| cap.to_string());
    let month = since(today.with_day(1).unwrap_or(today))?;
    Ok(format!("{}: a member\nToday: {}\nThis month: {month}\nCap: {cap}", member.name, since(today)?))
}

/// Both words are folded.
fn change(db: &Db, viewer: &Viewer, (verb, rest): (&str, &str)) -> Result<Message> {
    let invited = db.open_invitations()?.into_iter().find(|it| verb == "remove" && fold(&it.name) == rest);
    if let Some(invited) = invited {
        db.end_invitations(&invited.name)?;
        return Ok(Message::plain(format!("The link for {} no longer works.", invited.name)));
    }
    let usage = "Write /people cap NAME $0.50, or /people remove NAME. /people alone lists the members.";
    let mut members = people::members(db, &viewer.config)?;
    members.retain(|member| format!("{rest} ").starts_with(&format!("{} ", fold(&member.name))));
    let member = members.into_iter().max_by_key(|member| member.name.len()).context(usage)?;
    let action = match (verb, rest.strip_prefix(&fold(&member.name)).unwrap_or_default().trim()) {
        ("remove", "") => MemberAction::Remove { confirmed: false },
        ("cap", "none") => MemberAction::Cap(None),
        ("cap", amount) => MemberAction::Cap(Some(amount.parse()?)),
        _ => bail!(usage),
    };
    act(db, viewer, member, action)
}

fn act(db: &Db, viewer: &Viewer, member: Member, action: MemberAction) -> Result<Message> {
    let Member { chat, name, .. } = member.clone();
    let button = |label: String, action| Button::new(label, MemberButton::Member(chat.clone(), action));
    let kept = viewer.config.members_dir.join(&member.folder);
    Ok(match action {
        MemberAction::Show => Message::plain(describe(db, viewer, &member)?)
            .and_plain(format!(
                "For another cap, write /people cap {name} $0.50. A model of your own has no price, so cap its tokens."
            ))
            .and_buttons(CAPS.map(|cap| button(cap.to_string(), MemberAction::Cap(Some(cap)))))
            .and_buttons([
                button("No cap".into(), MemberAction::Cap(None)),
                button(format!("Remove {name}"), MemberAction::Remove { confirmed: false }),
            ]),
        MemberAction::Cap(cap) => {
            db.put_member(&Member { cap, ..member })?;
            Message::plain(match cap {
                Some(cap) => format!("{name} can now spend {cap}. Their reminders arrive whatever they have spent."),
                None => format!("{name} now has no cap."),
            })
        }
        MemberAction::Remove { confirmed: false } => Message::plain(format!(
            "Remove {name}? I would stop answering them, their reminders would stop, and their accounts be disconnected. \
             Their notes are kept."
        ))
        .and_buttons([button(format!("Yes, remove {name}"), MemberAction::Remove { confirmed: true })]),
        MemberAction::Remove { confirmed: true } => {
            db.put_member(&Member { is_removed: true, ..member })?;
            end_logins_of(db, &chat)?;
            let farewell = "The owner has removed you, so I no longer answer here, and your reminders have stopped. \
                            Your notes are kept; ask the owner for them.";
            db.send(&chat.into(), Message::plain(farewell))?;
            Message::plain(format!(
                "Removed {name}. Their notes are kept in {}, and are theirs again if you invite them again.",
                kept.display()
            ))
        }
    })
}

fn act_on_member(sender: &Sender, input: &Input, message: MessageId, chat: Chat, action: MemberAction) -> Commit {
    let (viewer, turns) = (sender.viewer.clone(), sender.turns.clone());
    input.reply_with(move |db, _| {
        let Some(member) = people::members(db, &viewer.config)?.into_iter().find(|member| member.chat == chat) else {
            return Ok(Message::plain("They are no longer a member. /people lists who is."));
        };
        if action == (MemberAction::Remove { confirmed: true }) {
            db.close_buttons(message, "Removed")?;
            for turn in db.open_turns()? {
                let is_theirs = db.task(turn.id)?.is_some_and(|task| task.person == Person::Member(chat.clone()));
                if is_theirs && turns.stop(|running| running == turn.id).is_empty() {
                    db.end_turn(turn.id, &Ending::Stopped)?;
                }
            }
        }
        act(db, &viewer, member, action)
    })
}

pub async fn timezone(Invocation { sender, input, arguments }: Invocation<'_>) -> Result<Commit> {
    let viewer = sender.viewer.clone();
    let now = viewer.zone;
    let Some(Member { chat, .. }) = viewer.member().cloned() else {
        return Ok(
            input.say(format!("Your time zone is {now}. To change it, set timezone in the config, or TZ in .env."))
        );
    };
    if arguments.is_empty() {
        return Ok(
            input.say(format!("Your time zone is {now}. To change it, write for example /timezone Europe/London."))
        );
    }
    let zone = match timing::parse_zone(&arguments.replace(' ', "_")) {
        Ok(zone) => zone,
        Err(error) => return Ok(input.say(format!("{error}."))),
    };
    Ok(input.reply_with(move |db, _| {
        let member = db.member(&chat)?.context("the record of a member is gone")?;
        keep_local_times(db, &viewer, &chat, zone)?;
        db.put_member(&Member { zone: Some(zone), ..member })?;
        let time = timing::local(db.now, zone);
        Ok(Message::plain(format!(
            "Your time zone is now {zone}, where it is {time}. /schedules shows when your reminders come."
        )))
    }))
}

/// What has fired at nine today must not fire again when it is nine in the new zone.
fn keep_local_times(db: &Db, viewer: &Viewer, member: &Chat, zone: Tz) -> Result<()> {
    for entry in all_schedules(db, viewer)? {
        let is_local = matches!(entry.schedule.timing, Timing::Cron(_) | Timing::Calendar(_));
        let is_theirs = entry.person == Person::Member(member.clone());
        let Some(stored) = entry.from_chat.filter(|it| is_local && is_theirs && it.setup.timezone.is_none()) else {
            continue;
        };
        let moved = |time: Time| timing::in_zone(time.with_timezone(&entry.schedule.zone).naive_local(), zone);
        let (cursor, since) = (moved(entry.progress.cursor)?, Some(moved(entry.progress.since())?));
        put_chat_schedule(db, entry.id, &stored, &Progress { cursor, since, ..entry.progress })?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberAction {
    /// Shows their spending, with the buttons below.
    Show,
    Cap(Option<Cap>),
    Remove {
        confirmed: bool,
    },
}

/// The buttons of `/people`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberButton {
    Member(Chat, MemberAction),
}

impl ButtonAction for MemberButton {
    fn users(&self) -> Users {
        Users::Owner
    }

    async fn press(self, Press { sender, input, entry, .. }: Press<'_>) -> Commit {
        let Self::Member(chat, action) = self;
        act_on_member(sender, input, entry.id, chat, action)
    }
}
