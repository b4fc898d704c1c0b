//! Where GitHub differs from Gitea, against a stand-in that follows GitHub's documentation.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};

use crate::support::{git::*, server::Server, *};

#[derive(Default)]
pub struct GitHub {
    requests: usize,
    is_used_up: bool,
    pulls: Vec<Value>,
}

fn item(number: usize, title: &str) -> Value {
    let url = format!("https://github.com/me/site/issues/{number}");
    json!({ "number": number, "title": title, "state": "open", "body": null, "user": null, "html_url": url })
}

async fn answer(
    State(github): State<Arc<Mutex<GitHub>>>,
    Query(query): Query<HashMap<String, String>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: String,
) -> Response {
    let mut github = github.lock().unwrap();
    github.requests += 1;
    let refuse =
        |status: u16, message: &str| (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message })));
    if !headers.contains_key("user-agent") || headers["authorization"] != "token ghp_0123456789" {
        return refuse(401, "Bad credentials").into_response();
    }
    if github.is_used_up {
        let reset = (chrono::Utc::now().timestamp() + 3000).to_string();
        let limits = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)];
        return (limits, refuse(403, "API rate limit exceeded")).into_response();
    }
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    match (method.as_str(), uri.path()) {
        ("GET", "/repos/me/site/issues") => {
            let size = query["per_page"].parse::<usize>().unwrap().min(100);
            let after = query.get("after").map_or(0, |cursor| cursor.parse().unwrap());
            let page = Json(Vec::from_iter((1..=130).rev().skip(after).take(size).map(|number| item(number, "Bug"))));
            let next =
                format!("<https://api.github.com/repositories/7/issues?per_page={size}&after={size}>; rel=\"next\"");
            if after == 0 { ([("link", next)], page).into_response() } else { page.into_response() }
        }
        ("GET", "/search/issues") if query["q"] == "is:pr is:open review-requested:@me repo:me/site" => {
            let mut pull = item(131, "Review me");
            pull["pull_request"] = json!({});
            Json(json!({ "total_count": 1, "incomplete_results": false, "items": [pull] })).into_response()
        }
        ("GET", "/repos/me/site/pulls") if query["head"].starts_with("me:") => Json(&github.pulls).into_response(),
        ("POST", "/repos/me/site/pulls") if github.pulls.is_empty() => {
            let mut pull = item(132, body["title"].as_str().unwrap());
            pull["head"] = json!({ "ref": body["head"], "repo": { "full_name": "Me/Site" } });
            github.pulls.push(pull.clone());
            (StatusCode::CREATED, Json(pull)).into_response()
        }
        ("POST", "/repos/me/site/pulls") => refuse(422, "A pull request already exists").into_response(),
        ("PATCH", "/repos/me/site/pulls/132") => Json(&github.pulls[0]).into_response(),
        _ => refuse(404, "Not Found").into_response(),
    }
}

/// The server, and the config of a repository on it.
pub fn serve(github: Arc<Mutex<GitHub>>) -> (Server, String) {
    let server = Server::start(Router::new().fallback(answer).with_state(github));
    let repo =
        format!("[[repo]]\nname = 'site'\nurl = 'me/site.git'\ntoken = 'ghp_0123456789'\napi_url = '{}'\n", server.url);
    (server, repo)
}

#[test]
fn cursors_searches_pull_requests_and_the_rate_limit_work_as_on_github() {
    let github = Arc::new(Mutex::new(GitHub::default()));
    let (_server, repo) = serve(github.clone());
    let world = World::started(&repo);
    git(&world.path(""), &["init", "--bare", "me/site.git"]);
    Laptop::clone(&world, "me/site.git").push(&[("a.md", "a\n")]);
    let read = |input: Value| {
        world.run(&deferred("read_issues", input));
        world.settle();
        world.model.last().results().concat()
    };
    assert_has!(read(json!({})), "#130 Bug (by ghost)", "#81 Bug", "part=2");
    assert_eq!(github.lock().unwrap().requests, 1);
    assert_has!(read(json!({ "part": 3 })), "#30 Bug", "#1 Bug");
    assert_has!(read(json!({ "list": "reviews" })), "#131 Review me");

    world.ask("/agent site", "now talking to site");
    let lines =
        bash("git switch -C idea; git commit --allow-empty -m Idea") + &tool("pull_request", json!({ "title": "A" }));
    for outcome in ["Opened pull request #132", "Updated pull request #132"] {
        world.ask(&format!("/pr now\n{lines}"), outcome);
        world.settle();
    }

    github.lock().unwrap().is_used_up = true;
    assert_has!(read(json!({})), "rate limit is reached; try again after");
    let requests = github.lock().unwrap().requests;
    assert_has!(read(json!({ "number": 1 })), "rate limit is reached");
    assert_eq!(github.lock().unwrap().requests, requests);
}
