//! Pushes the notes, also where an earlier commit holds a file that the remote refuses.

use anyhow::Result;

use crate::features::git::{Checkout, Head, Id, Pushed};

const OWN_ADDRESS: &str = "evie@localhost";

/// A file that has been deleted is still in the commits before that. So if the push fails, it is tried once more as
/// a single commit, which then takes the place of those that were waiting.
pub async fn push(checkout: &Checkout<'_>, head: &mut Head, ours: &Id, theirs: Option<&Id>) -> Result<Pushed> {
    let error = match checkout.mirror.push(ours, &head.branch).await {
        Err(error) => error,
        pushed => return pushed,
    };
    let Some(squashed) = squash(checkout, ours, theirs).await? else { return Err(error) };
    let pushed = checkout.mirror.push(&squashed, &head.branch).await.map_err(|_| error)?;
    if pushed == Pushed::Done {
        checkout.advance(head, &squashed).await?;
    }
    Ok(pushed)
}

/// `None` if only one commit waits, or a person has made one of them.
async fn squash(checkout: &Checkout<'_>, ours: &Id, theirs: Option<&Id>) -> Result<Option<Id>> {
    let range = theirs.map_or(ours.to_string(), |theirs| format!("{theirs}..{ours}"));
    let log = checkout.mirror.git().text(&["log", "--reverse", "--format=%ce %s", &range]).await?;
    let subjects: Option<Vec<_>> = log.lines().map(|line| line.strip_prefix(OWN_ADDRESS)).collect();
    let Some(mut subjects) = subjects.filter(|subjects| subjects.len() > 1) else { return Ok(None) };
    let tree = checkout.mirror.tree_of(Some(ours)).await?;
    if theirs.is_some() && tree == checkout.mirror.tree_of(theirs).await? {
        return Ok(theirs.cloned());
    }
    subjects.dedup();
    let message = format!("Update the notes\n\n-{}", subjects.join("\n-"));
    checkout.mirror.commit(&tree, theirs.as_slice(), &message).await.map(Some)
}
