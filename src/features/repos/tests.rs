//! The tools for a repository, with a remote in a folder.

use insta::assert_snapshot;
use serde_json::json;

use crate::testing::{Fixture, remote::Remote};

fn home_with(remote: &Remote) -> Fixture {
    Fixture::new(&format!("[[repo]]\nname = 'site'\nurl = '{}'", remote.address()))
}

#[tokio::test]
async fn read_code_lists_searches_and_reads_the_latest_files() {
    let remote = Remote::with(&[("README.md", "# Site\n"), ("src/shop.js", "const price = 3;\n")]);
    let home = home_with(&remote);
    home.call("read_code", json!({})).await;
    home.call("read_code", json!({ "query": "PRICE" })).await;
    remote.change(&[("src/shop.js", "const price = 4;\n")]);
    home.call("read_code", json!({ "path": "src/shop.js" })).await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn what_a_repository_cannot_do_is_refused_with_the_reason() {
    let remote = Remote::with(&[("README.md", "# Site\n")]);
    let home = home_with(&remote);
    home.call("read_code", json!({ "repo": "blog" })).await;
    home.call("read_code", json!({ "path": "../config.toml" })).await;
    home.call("start_job", json!({ "task": "Fix the title" })).await;
    home.call("git_push", json!({})).await;
    assert_snapshot!(home.transcript().replace(&remote.address(), "REMOTE"));
}
