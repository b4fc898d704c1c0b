//! `search_history`.

use insta::assert_snapshot;
use serde_json::json;

use crate::{engine::queue::Ending, testing::Fixture};

#[tokio::test]
async fn only_this_chats_messages_with_all_the_words_are_found() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.typed("The gate code is 4711").await;
    home.typed_by(&home.member("Alex", 71), "My gate code is 1234").await;
    home.db(|db| {
        db.open_turns()?.iter().try_for_each(|turn| db.end_turn(turn.id, &Ending::Done("Noted.".into())).map(drop))
    });
    for query in ["Gate, code", "gate key", "?"] {
        home.call("search_history", json!({ "query": query })).await;
    }
    assert_snapshot!(home.transcript());
}
