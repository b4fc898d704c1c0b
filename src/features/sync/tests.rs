//! What `/sync` says without a remote.

use insta::assert_snapshot;

use crate::testing::Fixture;

#[tokio::test]
async fn without_a_remote_sync_says_what_to_set() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.typed("/sync").await;
    home.typed_by(&home.member("Alex", 71), "/sync").await;
    assert_snapshot!(home.transcript());
}
