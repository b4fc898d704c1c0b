//! What the user reads before they approve a call.

use insta::assert_snapshot;
use serde_json::json;

use crate::testing::Fixture;

#[tokio::test]
async fn a_question_shows_a_call_as_code_a_text_as_prose_and_a_set_up_in_words() {
    let home = Fixture::at("2027-03-01 08:00", "security.mode = 'manual'");
    home.call_and_press("bash", json!({ "command": "touch a.md" }), "Deny").await;
    home.call_and_press(
        "add_schedule",
        json!({ "name": "tea", "at": "2027-03-01 09:00", "message": "Tea" }),
        "Approve",
    )
    .await;
    home.call_and_press("remove_schedule", json!({ "name": "tea" }), "Approve").await;
    let route = "[[route]]\nname = 'bell'\non = 'bell'\nmessage = 'Ding'";
    home.call_and_press("set_up", json!({ "toml": route }), "Deny").await;
    assert_snapshot!(home.transcript());
    assert_eq!(home.read("a.md"), None);
}

#[tokio::test]
async fn a_grant_spares_the_next_question_but_none_covers_handing_out_grants() {
    let home = Fixture::at("2027-03-01 08:00", "security.mode = 'manual'");
    home.call_and_press(
        "add_schedule",
        json!({ "name": "a", "at": "2027-03-01 09:00", "message": "A" }),
        "Always allow",
    )
    .await;
    home.call("add_schedule", json!({ "name": "b", "at": "2027-03-01 09:00", "message": "B" })).await;
    let job = json!({ "name": "c", "cron": "0 9 * * *", "prompt": "Look at the weather", "needs": ["network"] });
    home.call_and_press("add_schedule", job, "Deny").await;
    assert_snapshot!(home.transcript());
}
