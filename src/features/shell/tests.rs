//! `bash`, in the real sandbox.

use insta::assert_snapshot;
use serde_json::json;

use crate::testing::Fixture;

#[tokio::test]
async fn the_model_reads_how_a_command_has_ended() {
    let home = Fixture::new("");
    for command in ["echo one; echo two >&2", "true", "echo no; exit 3"] {
        home.call("bash", json!({ "command": command })).await;
    }
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn a_command_is_ended_at_its_time_limit() {
    let home = Fixture::new("sandbox.timeout = '1s'");
    home.call("bash", json!({ "command": "sleep 600" })).await;
    assert!(home.transcript().ends_with("[The command was ended at the time limit of 1s.]"), "{}", home.transcript());
}

#[tokio::test]
async fn what_a_command_changes_is_on_the_receipt_and_can_be_undone() {
    let home = Fixture::new("");
    home.put("list.md", "- tea\n");
    home.put("old.md", "Keep me\n");
    home.call("bash", json!({ "command": "echo '- milk' >> list.md; rm old.md" })).await;
    home.typed("/undo").await;
    assert_snapshot!(home.transcript());
    assert_eq!([home.read("list.md").unwrap(), home.read("old.md").unwrap()], ["- tea\n", "Keep me\n"]);
}

#[tokio::test]
async fn a_refusal_of_the_sandbox_comes_with_the_way_to_ask() {
    let home = Fixture::new("");
    home.call("bash", json!({ "command": "cat ../config.toml" })).await;
    assert_snapshot!(home.transcript());
}
