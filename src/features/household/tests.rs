//! What the owner and a member can do about the household.

use insta::assert_snapshot;

use crate::testing::Fixture;

#[tokio::test]
async fn the_owner_lists_caps_and_removes_a_member_who_sets_only_their_own_zone() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.typed("/people").await;
    let alex = home.member("Alex", 71);
    for text in ["/timezone", "/timezone asia/tokyo", "/timezone Mars", "/people", "/invite Sam"] {
        home.typed_by(&alex, text).await;
    }
    for text in ["/people", "/people cap Alex $2", "/people cap Nobody $2", "/invite", "/people remove Alex"] {
        home.typed(text).await;
    }
    assert_snapshot!(home.transcript());
}
