//! `search_history`.

use insta::assert_snapshot;
use serde_json::json;

use crate::{engine::trust::Trust, testing::Fixture};

#[tokio::test]
async fn only_this_chats_messages_with_all_the_words_are_found() {
    let home = Fixture::at("2027-03-01 08:00", "");
    let said = [(home.owner(), "The gate code is 4711"), (home.member("Alex", 71), "My gate code is 1234")];
    for (input, text) in said {
        home.db(|db| db.record_said(&input.conversation, "User", text, Trust::Own));
    }
    for query in ["Gate, code", "gate key", "?"] {
        home.call("search_history", json!({ "query": query })).await;
    }
    assert_snapshot!(home.transcript());
}
