//! `/note` and `/find`.

use insta::assert_snapshot;

use crate::testing::Fixture;

#[tokio::test]
async fn a_note_is_kept_found_and_undone() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.put("Boiler.md", "# Boiler\nThe service is due in May.\n");
    for text in ["/find", "/note Ask about the boiler", "/find boiler", "/find kettle", "/note", "/undo"] {
        home.typed(text).await;
    }
    assert_snapshot!(home.transcript());
}
