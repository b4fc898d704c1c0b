//! `/grants`.

use insta::assert_snapshot;

use crate::{
    engine::{
        people::person::Person,
        policy::grant::{Grant, Need},
    },
    testing::Fixture,
};

#[tokio::test]
async fn a_grant_is_listed_and_revoked_once() {
    let home = Fixture::at("2027-03-01 08:00", "");
    let need = Need::Host { tool: "fetch_url".into(), host: "example.org".into() };
    let agent = home.registry.owner().default_agent.name.clone();
    home.db(|db| db.add_grant(&Grant { person: Person::Owner, agent, job: None, need }));
    home.typed_by(&home.member("Alex", 71), "/grants").await;
    home.typed("/grants").await;
    home.press("Revoke").await;
    home.press("Revoke").await;
    home.typed("/grants").await;
    assert_snapshot!(home.transcript());
}
