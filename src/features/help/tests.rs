//! `read_manual`.

use serde_json::json;

use crate::testing::{Fixture, turn::Turn};

#[tokio::test]
async fn the_manual_answers_with_the_passage_that_has_the_words() {
    let home = Fixture::new("");
    let found = Turn::begin(&home).call("read_manual", json!({ "query": "debounce throttle" })).await.unwrap();
    assert!(found.contains("`debounce") && found.contains("`throttle"), "{found}");
}
