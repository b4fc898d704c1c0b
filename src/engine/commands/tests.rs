//! The commands that the engine has by itself.

use insta::assert_snapshot;

use crate::testing::{Fixture, turn::Turn};

#[tokio::test]
async fn help_lists_what_each_person_may_use() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.typed("/help").await;
    home.typed_by(&home.member("Alex", 71), "/help").await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn with_nothing_done_yet_each_command_says_so() {
    let home = Fixture::at("2027-03-01 08:00", "");
    for text in ["/undo", "/diff", "/changes", "/retry", "/stop", "/log", "/undo 7", "/diff seven"] {
        home.typed(text).await;
    }
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn what_needs_the_agent_or_its_session_is_queued_in_order() {
    let home = Fixture::at("2027-03-01 08:00", "");
    for text in ["Hello", "/etc/hosts is broken", "/NEW", "/model other", "/tea"] {
        home.typed(text).await;
    }
    home.typed("/stop").await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn a_change_is_listed_shown_undone_and_redone() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.put("list.md", "milk\n");
    let mut turn = Turn::begin(&home);
    turn.write("list.md", "milk\neggs\n").await.unwrap();
    turn.end().await;
    for text in ["/changes", "/diff", "/undo"] {
        home.typed(text).await;
    }
    assert_eq!(home.read("list.md").unwrap(), "milk\n");
    home.typed("/undo 1").await;
    home.press("Undo").await;
    assert_eq!(home.read("list.md").unwrap(), "milk\neggs\n");
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn a_member_neither_sees_nor_undoes_the_owners_change() {
    let home = Fixture::at("2027-03-01 08:00", "");
    let mut turn = Turn::begin(&home);
    turn.write("diary.md", "secret\n").await.unwrap();
    turn.end().await;
    let alex = home.member("Alex", 71);
    for text in ["/changes", "/diff 1", "/undo 1", "/agent"] {
        home.typed_by(&alex, text).await;
    }
    assert_eq!(home.read("diary.md").unwrap(), "secret\n");
    assert_snapshot!(home.transcript());
}
