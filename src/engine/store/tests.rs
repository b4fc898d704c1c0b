//! The queues and the logs, in memory.

use anyhow::{Result, bail};

use super::{Db, Queue, Store};
use crate::{
    engine::{
        feature::Features,
        ids::TurnId,
        log::{
            Body,
            conversation::{Chat, Conversation},
            message::{Action, Answer, Button, Message},
        },
        people::person::Person,
        queue::{
            Ending, Queued,
            command::SessionCommand,
            task::{Job, NewTask, Origin},
            turn::Lane,
        },
        trust::Trust,
    },
    sys::clock::Clock,
    testing::Fixture,
};

fn with_db(test: impl FnOnce(&Db, &Conversation) -> Result<()>) {
    Store::in_memory(Clock::system(), Features(&[]))
        .run_blocking(|db| test(db, &Conversation::main_terminal()))
        .unwrap();
}

fn job(to: &Conversation) -> NewTask {
    let origin = Origin::Job(Box::new(Job { kind: "event".into(), ..Job::default() }));
    NewTask { origin, ..NewTask::message(to, &Person::Owner, "job") }
}

/// Ends the lane's turns one by one.
fn drain(db: &Db, lane: &Lane, paused: bool) -> Result<Vec<TurnId>> {
    let mut order = Vec::new();
    while let Some(next) = db.next_in_lane(lane, paused)? {
        let id = match next {
            Queued::Task(task) => task.id,
            Queued::Command(command) => command.id,
        };
        assert!(db.end_turn(id, &Ending::Stopped)? && !db.end_turn(id, &Ending::Stopped)?);
        order.push(id);
    }
    Ok(order)
}

#[test]
fn what_people_type_keeps_its_order_and_goes_before_jobs_that_have_not_begun() {
    with_db(|db, main| {
        let lane = Lane::Conversation(main.clone());
        let begun = db.enqueue(&job(main))?;
        db.begin_try(begun)?;
        let waiting = db.enqueue(&job(main))?;
        let first = db.enqueue(&NewTask::message(main, &Person::Owner, "one"))?;
        let command = db.enqueue_command(main, &SessionCommand::New)?;
        let second = db.enqueue(&NewTask::message(main, &Person::Owner, "two"))?;
        assert_eq!(db.open_messages(&lane)?.len(), 1, "a message must not steer past /new");
        assert_eq!(drain(db, &lane, false)?, [begun, first, command, second, waiting]);

        let held = db.enqueue(&job(main))?;
        assert_eq!(drain(db, &lane, true)?, []);
        assert_eq!(drain(db, &lane, false)?, [held]);
        Ok(())
    });
}

#[test]
fn a_failed_transaction_leaves_nothing_and_wakes_nobody() {
    let store = Store::in_memory(Clock::system(), Features(&[]));
    let turns = store.watch(Queue::TURNS);
    let queue = |db: &Db| db.enqueue(&job(&Conversation::main_terminal()));
    assert!(store.run_blocking(|db| queue(db).and_then(|_| -> Result<()> { bail!("no") })).is_err());
    assert!(!turns.has_changed().unwrap() && store.run_blocking(|db| db.open_turns()).unwrap().is_empty());
    store.run_blocking(queue).unwrap();
    assert!(turns.has_changed().unwrap());
}

#[test]
fn no_reader_takes_a_message_from_another() {
    with_db(|db, main| {
        let read = |reader| -> Result<Vec<_>> {
            let ids: Vec<_> =
                db.log_after(main, db.cursor(main, Some(reader))?)?.iter().map(|entry| entry.id).collect();
            db.mark_read(main, Some(reader), &ids).map(|()| ids)
        };
        db.log_incoming(main, &Person::Owner, "hi")?;
        db.send(main, Message::plain("hello"))?;
        assert_eq!(read("phone")?.len(), 2);
        assert_eq!(read("desk")?.len(), 2);
        let later = db.send(main, Message::plain("later"))?;
        assert_eq!([read("phone")?, read("phone")?, read("desk")?], [vec![later], vec![], vec![later]]);
        Ok(())
    });
}

#[test]
fn what_has_been_read_is_not_replayed_to_a_reader_without_a_name_or_from_before_anybody_wrote() {
    with_db(|db, main| {
        let waiting = |reader| Ok::<_, anyhow::Error>(db.log_after(main, db.cursor(main, reader)?)?.len());
        let reminder = db.send(main, Message::plain("reminder"))?;
        assert_eq!([waiting(None)?, waiting(Some("new"))?], [1, 1]);
        db.mark_read(main, None, &[reminder])?;
        assert_eq!([waiting(None)?, waiting(Some("new"))?], [0, 0]);
        db.log_incoming(main, &Person::Owner, "hi")?;
        db.mark_read(main, None, &[db.send(main, Message::plain("hello"))?])?;
        assert_eq!([waiting(None)?, waiting(Some("new"))?], [0, 2]);
        Ok(())
    });
}

#[test]
fn the_first_answer_to_a_question_counts() {
    with_db(|db, main| {
        let question =
            db.send(main, Message::plain("?").and_buttons([Button::new("No", Action::Answer(Answer::Deny))]))?;
        assert!(db.answer(question, &Answer::Deny)? && !db.answer(question, &Answer::Approve)?);
        assert_eq!(db.log_entry(question)?.unwrap().answer, Some(Answer::Deny));
        Ok(())
    });
}

#[test]
fn trust_only_falls_and_a_guest_does_not_lower_the_sessions() {
    with_db(|db, main| {
        let task = |person| -> Result<_> {
            let id = db.enqueue(&NewTask { trust: Trust::Own, ..NewTask::message(main, &person, "hi") })?;
            Ok(db.task(id)?.unwrap())
        };
        assert_eq!(db.lower_trust(&task(Person::Guest)?, Trust::Own)?, Trust::Untrusted);
        assert_eq!(db.trust_of(&task(Person::Owner)?)?, Trust::Own);
        assert_eq!(db.lower_trust(&task(Person::Owner)?, Trust::Untrusted)?, Trust::Outside);
        assert_eq!(db.lower_trust(&task(Person::Owner)?, Trust::Own)?, Trust::Outside);
        Ok(())
    });
}

#[test]
fn a_chat_that_moves_keeps_its_lane_and_its_unsent_messages() {
    with_db(|db, _| {
        let (old, new) = (Chat::on_telegram(-1), Chat::on_telegram(-100));
        let before = db.enqueue(&job(&old.clone().into()))?;
        db.send(&old.clone().into(), Message::plain("waiting"))?;
        db.move_chat(&old, &new)?;
        let after = db.enqueue(&job(&new.clone().into()))?;
        assert_eq!(db.next_unsent(&new)?.unwrap().body, Body::New(Message::plain("waiting")));
        assert_eq!(drain(db, &Lane::Conversation(old.into()), false)?, [before, after]);
        Ok(())
    });
}

#[test]
fn a_throttle_that_began_under_a_clock_that_was_ahead_ends_on_time() {
    let home = Fixture::new("");
    let (clock, hour) = (home.store.clock(), std::time::Duration::from_hours(1));
    let (right, admit) = (home.db(|db| Ok(db.now)), || home.db(|db| db.admit("door", 1, hour)));
    clock.set(right + 365 * 24 * hour);
    assert!(admit());
    assert!(home.db(|db| Ok(db.settled)) < right + hour);
    clock.set(right);
    assert!(!admit());
    clock.set(right + 2 * hour);
    assert!(admit());
}
