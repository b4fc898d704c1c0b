//! Searches and lists, and the calls that are refused before any server is asked.

use chrono_tz::Tz;
use insta::assert_snapshot;
use serde_json::json;

use super::{
    imap::FetchedMail,
    query::Query,
    search::{FoundMail, Mail, MailFolder},
};
use crate::testing::Fixture;

fn mail(folder: &str, uid: u32, flags: &[&str]) -> Mail {
    let header = "From: =?utf-8?q?B=C3=A4ckerei?= <shop@example.org>\r\nSubject: Your\r\n order\r\n\
                  Date: Mon, 1 Mar 2027 08:00:00 +0000\r\nMessage-ID: <1@example.org>\r\n\r\n";
    let flags = flags.iter().map(|flag| flag.to_string()).collect();
    let fetched = FetchedMail { uid, flags, size: 200, header: header.into(), body: "Two loaves.\r\nThanks!".into() };
    fetched.mail(MailFolder { mailbox: "home", folder, validity: 9 })
}

#[test]
fn a_search_is_put_in_the_words_of_imap() {
    let searches = [
        "",
        "from:shop subject:\"your order\" is:flagged",
        "since:2027-03-01 before:2027-04-01 in:Archive",
        "https://example.org/a",
        "is:important",
        "since:yesterday",
        "has:attachment",
    ];
    let line = |search| match Query::parse(search) {
        Ok(query) => {
            format!("{search:?}: {}, in {}\n", query.criteria, query.folder.as_deref().unwrap_or("the usual folders"))
        }
        Err(error) => format!("{search:?}: {error}\n"),
    };
    assert_snapshot!(searches.map(line).concat());
}

#[test]
fn a_mail_that_is_moved_gets_a_new_id_and_keeps_its_key() {
    let (before, after) = (mail("INBOX", 4, &[]), mail("Entw&APw-rfe", 1, &[r"\seen"]));
    assert_eq!([before.id, after.id], ["home/9.4/INBOX", "home/9.1/Entwürfe"]);
    assert_eq!(before.key, after.key);
}

#[test]
fn a_list_says_what_it_leaves_out() {
    let mut found = FoundMail::default();
    let empty = found.text(Tz::UTC, true);
    found.mails = vec![mail("INBOX", 4, &[r"\flagged"])];
    found.total = 3;
    found.problems.push("The mailbox work is missing here.".into());
    let zone = Tz::Europe__Berlin;
    assert_snapshot!([empty, found.text(zone, true), found.text(zone, false)].join("\n\n"));
}

#[tokio::test]
async fn a_call_that_cannot_work_is_refused_with_the_reason() {
    let home = Fixture::new(
        "[[mailbox]]\nurl = 'imaps://mail.invalid'\nname = 'home'\nusername = 'me'\npassword = 'password-for-mail'",
    );
    home.call("read_mail", json!({ "id": "4" })).await;
    home.call("read_mail", json!({ "query": "mailbox:work" })).await;
    home.call("change_mail", json!({ "id": "home/9.4/INBOX", "action": "move" })).await;
    home.call("change_mail", json!({ "id": "home/9.4/INBOX", "action": "archive", "text": "Hello" })).await;
    assert_snapshot!(home.transcript());
}
