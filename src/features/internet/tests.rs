//! The guard on addresses, which needs no server.

use insta::assert_snapshot;
use serde_json::json;

use crate::testing::Fixture;

#[tokio::test]
async fn what_is_no_public_web_address_is_refused() {
    let home = Fixture::at("2027-03-01 08:00", "");
    for url in ["file:///etc/passwd", "not an address", "ftp://example.org/a"] {
        home.call("fetch_url", json!({ "url": url })).await;
    }
    assert_snapshot!(home.transcript());
}
