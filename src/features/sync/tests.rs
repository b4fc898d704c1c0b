//! Syncs with a remote in a folder.

use insta::assert_snapshot;

use super::{Asker, explain, sync_now};
use crate::testing::{Fixture, remote::Remote};

#[tokio::test]
async fn without_a_remote_sync_says_what_to_set() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.typed("/sync").await;
    home.typed_by(&home.member("Alex", 71), "/sync").await;
    assert_snapshot!(home.transcript());
}

/// Notes that have had their first sync with a remote that holds `files`.
async fn synced(files: &[(&str, &str)]) -> (Fixture, Remote) {
    let remote = Remote::with(files);
    let home = Fixture::at("2027-03-01 08:00", &format!("sync.remote = '{}'", remote.address()));
    sync(&home, Asker::Person).await;
    (home, remote)
}

async fn sync(home: &Fixture, asker: Asker) -> String {
    sync_now(home.notes.clone(), asker).await.unwrap().map_or_else(|error| explain(&error), |report| report.to_string())
}

#[tokio::test]
async fn lines_that_both_sides_have_added_to_one_list_are_all_kept() {
    let (home, remote) = synced(&[("list.md", "- tea\n")]).await;
    remote.change(&[("list.md", "- tea\n- bread\n")]);
    home.put("list.md", "- tea\n- milk\n");
    assert_eq!(sync(&home, Asker::Evie).await, "Pulled 1 changed file, and pushed the changes from here.");
    let merged = home.read("list.md").unwrap();
    assert!(["tea", "bread", "milk"].iter().all(|item| merged.matches(item).count() == 1), "{merged}");
    assert_eq!(remote.read("list.md"), merged);
    assert_eq!(sync(&home, Asker::Evie).await, "The notes are in sync already.");
}

#[tokio::test]
async fn a_line_that_both_sides_have_changed_is_kept_in_both_versions() {
    let (home, remote) = synced(&[("dentist.md", "Monday\n")]).await;
    remote.change(&[("dentist.md", "Tuesday\n")]);
    home.put("dentist.md", "Friday\n");
    let report = sync(&home, Asker::Evie).await;
    assert!(report.contains("Still to be settled: 1 file"), "{report}");
    let paths = remote.paths();
    assert_eq!(Vec::from_iter(paths.lines().map(|path| home.read(path).unwrap())), ["Friday\n", "Tuesday\n"]);
    assert_eq!(home.read("dentist.md").unwrap(), "Tuesday\n");
}

#[tokio::test]
async fn a_file_with_a_password_stays_here_and_the_commit_names_only_the_note() {
    let (home, remote) = synced(&[("a.md", "A\n")]).await;
    home.put("b.md", "B\n");
    home.put(".env", "PASSWORD=sesame\n");
    assert_snapshot!(sync(&home, Asker::Evie).await);
    assert_eq!([remote.paths(), remote.last_subject()], ["a.md\nb.md\n", "Update b.md"]);
}

#[tokio::test]
async fn the_loss_of_most_notes_is_passed_on_only_when_a_person_asks() {
    let names = Vec::from_iter((0..25).map(|number| format!("{number}.md")));
    let (home, remote) = synced(&Vec::from_iter(names.iter().map(|name| (name.as_str(), name.as_str())))).await;
    names.iter().skip(1).for_each(|name| std::fs::remove_file(home.path(name)).unwrap());
    assert!(sync(&home, Asker::Evie).await.contains("Most of the notes are gone here"));
    assert_eq!(remote.paths().lines().count(), 25);
    sync(&home, Asker::Person).await;
    assert_eq!(remote.paths(), "0.md\n");
}
