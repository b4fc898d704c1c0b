//! Links that sign in.

use std::time::Duration;

use insta::assert_snapshot;

use super::store::{add_login_link, take_login_link};
use crate::testing::Fixture;

#[tokio::test]
async fn without_a_port_web_says_what_to_set() {
    let home = Fixture::at("2027-03-01 08:00", "");
    for text in ["/web", "/web revoke"] {
        home.typed(text).await;
    }
    assert_snapshot!(home.transcript());
}

#[test]
fn a_link_works_once_and_not_after_it_has_expired() {
    let home = Fixture::at("2027-03-01 08:00", "");
    let chat = home.owner().conversation.chat;
    for code in ["first", "second"] {
        home.db(|db| add_login_link(db, code, &chat, db.now + Duration::from_secs(60)));
    }
    let take = |code| home.db(|db| take_login_link(db, code));
    assert_eq!([take("first"), take("first"), take("other")], [Some(chat), None, None]);
    home.set_clock("2027-03-01 08:02");
    assert_eq!(take("second"), None);
}
