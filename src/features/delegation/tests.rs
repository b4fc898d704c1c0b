//! `delegate`.

use insta::assert_snapshot;
use serde_json::json;

use crate::testing::Fixture;

#[tokio::test]
async fn a_task_goes_only_to_an_agent_that_is_listed() {
    let home = Fixture::at("2027-03-01 08:00", "pi.delegates = ['cook']\n[agents.cook]\n[agents.banker]");
    home.call("delegate", json!({ "agent": "cook", "task": "Plan dinner", "background": true })).await;
    home.call("delegate", json!({ "agent": "banker", "task": "Pay" })).await;
    assert_snapshot!(home.transcript());
}
