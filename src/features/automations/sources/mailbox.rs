//! Publishes each new mail in an inbox, once, and again when it leaves.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::{
    Publisher,
    mailbox_store::{forget_uid, forget_uids, mail_arrived, take_mails_that_left, uids_in_inbox},
    seen_by_source,
};
use crate::{
    engine::{events::event::NewEvent, store::Db},
    features::mail::{Connection, INBOX, MailFolder, Mailbox, PREVIEW_BYTES},
};

/// Routers forget a connection that is silent for much longer.
const LONGEST_WAIT: Duration = Duration::from_secs(240);
const BATCH: usize = 200;

pub async fn watch(out: &Publisher, mailbox: &Mailbox) -> Result<Infallible> {
    // Another account under the same name starts afresh.
    let account =
        format!("mailbox/{}/{}/{}", mailbox.name, mailbox.url.host_str().unwrap_or_default(), mailbox.username);
    let mut server = Connection::open(mailbox).await?;
    loop {
        let place = MailFolder { mailbox: &mailbox.name, folder: INBOX, validity: server.select(INBOX, false).await? };
        // A server tells of a mail that comes during a pass only once, and not to the wait.
        while catch_up(out, &mut server, &account, place).await? {}
        out.report_working();
        server.wait_for_news(LONGEST_WAIT).await?;
    }
}

/// Returns whether anything had changed. What is there at the very first start is only remembered.
async fn catch_up(out: &Publisher, server: &mut Connection, account: &str, place: MailFolder<'_>) -> Result<bool> {
    let present = server.search("UNDELETED").await?;
    let (own, validity, there) = (account.to_owned(), place.validity, present.clone());
    let recall = move |db: &Db| {
        let before: Option<u32> = db.fact(&seen_by_source(&own))?;
        if before.is_some_and(|before| before != validity) {
            forget_uids(db, &own)?;
            db.set_fact(&seen_by_source(&own), &validity)?;
        }
        let known = uids_in_inbox(db, &own)?;
        known.difference(&there).try_for_each(|uid| forget_uid(db, &own, *uid))?;
        Ok((before.is_none(), known))
    };
    let (is_first, known) = out.store.run_retrying(recall).await?;
    let mut has_changed = false;
    for uids in Vec::from_iter(present.difference(&known).copied()).chunks(BATCH) {
        let fetched = server.fetch(uids, if is_first { 0 } else { PREVIEW_BYTES }).await?;
        let mails: Vec<_> = fetched.iter().map(|it| it.mail(place)).collect();
        has_changed |= !mails.is_empty();
        let (account, topic) = (account.to_owned(), out.topic.clone());
        let record = move |db: &Db| {
            for mail in &mails {
                let summary =
                    json!({ "key": mail.key, "mailbox": mail.mailbox, "from": mail.from, "subject": mail.subject });
                let news = if is_first { None } else { Some(&summary) };
                if mail_arrived(db, &account, &mail.key, mail.uid, news)? && !is_first {
                    db.publish(&NewEvent::new(&topic, json!(mail)))?;
                }
            }
            Ok(())
        };
        out.store.run_retrying(record).await?;
    }
    let (account, topic) = (account.to_owned(), format!("{}/removed", out.topic));
    let record = move |db: &Db| {
        for summary in take_mails_that_left(db, &account)? {
            db.publish(&NewEvent::new(&topic, summary))?;
        }
        if is_first { db.set_fact(&seen_by_source(&account), &validity) } else { Ok(()) }
    };
    out.store.run_retrying(record).await?;
    Ok(has_changed)
}
