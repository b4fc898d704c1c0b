//! Issues and pull requests on GitHub and Gitea, whose APIs are nearly the same.

pub mod http;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use self::http::Client;
use super::settings::Repo;
use crate::{engine::config::Config, sys::timing::Time};

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Item {
    pub number: u64,
    pub title: String,
    pub state: String,
    pub body: Option<String>,
    pub html_url: String,
    user: Option<User>,
    pull_request: Option<Value>,
    /// Only where it was asked for as a pull request.
    head: Option<Value>,
    /// Only in a search of Gitea's.
    repository: Option<Value>,
}

#[derive(Deserialize)]
pub struct Comment {
    pub body: Option<String>,
    pub html_url: String,
    /// The file that a review's comment is about.
    pub path: Option<String>,
    /// A review's verdict.
    pub state: Option<String>,
    #[serde(alias = "submitted_at")]
    pub created_at: Option<Time>,
    id: u64,
    user: Option<User>,
    comments_count: Option<u64>,
}

#[derive(Deserialize)]
pub struct ChangedFile {
    pub filename: String,
    pub additions: u64,
    pub deletions: u64,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

/// An account may have been deleted.
fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("ghost", |user| &user.login)
}

impl Item {
    pub fn author(&self) -> &str {
        login(&self.user)
    }

    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some() || self.head.is_some()
    }
}

impl Comment {
    pub fn author(&self) -> &str {
        login(&self.user)
    }
}

impl<'a> Client<'a> {
    pub fn of(config: &'a Config, repo: &'a Repo) -> Result<Self> {
        let lacking = || format!("{} is not on GitHub or Gitea, so it has no issues or pull requests.", repo.name);
        Ok(Self { proxy: &config.proxy, forge: repo.forge.as_ref().with_context(lacking)? })
    }

    fn full_name(&self) -> String {
        format!("{}/{}", self.forge.owner, self.forge.name)
    }

    fn is_this(&self, repository: &Value) -> bool {
        repository["full_name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(&self.full_name()))
    }

    /// Issues and pull requests together, newest first, until `is_enough` holds.
    pub async fn items(&self, state: &str, is_enough: impl Fn(&[Item]) -> bool) -> Result<Vec<Item>> {
        let mut items = self.list(self.in_repo(&["issues"], &[("state", state)]), is_enough).await?;
        // One that is opened meanwhile pushes another onto the next page.
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.number));
        Ok(items)
    }

    /// The open pull requests that the token's owner is asked to review.
    pub async fn requested_reviews(&self) -> Result<Vec<Item>> {
        ensure!(self.forge.token.is_some(), "Requested reviews need a token in the config, which says whose they are.");
        let url = match self.forge.kind {
            ForgeKind::GitHub => {
                let query = format!("is:pr is:open review-requested:@me repo:{}", self.full_name());
                self.url(&["search", "issues"], &[("q", &query)])
            }
            ForgeKind::Gitea => {
                let query = [("type", "pulls"), ("review_requested", "true"), ("owner", &self.forge.owner)];
                self.url(&["repos", "issues", "search"], &query)
            }
        };
        let mut items: Vec<Item> = self.list(url, |_| false).await?;
        items.retain(|item| item.repository.as_ref().is_none_or(|repository| self.is_this(repository)));
        Ok(items)
    }

    pub async fn item(&self, number: u64) -> Result<Item> {
        self.get(self.in_repo(&["issues", &number.to_string()], &[])).await
    }

    /// Oldest first. Those of a pull request include its reviews.
    pub async fn comments(&self, item: &Item) -> Result<Vec<Comment>> {
        let number = item.number.to_string();
        let all = async |path: &[&str]| self.list::<Comment>(self.in_repo(path, &[]), |_| false).await;
        let mut comments = all(&["issues", &number, "comments"]).await?;
        if item.is_pull() {
            let reviews = all(&["pulls", &number, "reviews"]).await?;
            if self.forge.kind == ForgeKind::GitHub {
                comments.extend(all(&["pulls", &number, "comments"]).await?);
            }
            for review in reviews.iter().filter(|review| review.comments_count > Some(0)) {
                comments.extend(all(&["pulls", &number, "reviews", &review.id.to_string(), "comments"]).await?);
            }
            comments.extend(reviews);
        }
        comments.sort_by_key(|comment| comment.created_at);
        Ok(comments)
    }

    pub async fn changed_files(&self, pull: &Item) -> Result<Vec<ChangedFile>> {
        self.list(self.in_repo(&["pulls", &pull.number.to_string(), "files"], &[]), |_| false).await
    }

    pub async fn open_issue(&self, title: &str, body: &str) -> Result<Item> {
        self.send(Method::POST, self.in_repo(&["issues"], &[]), Some(json!({ "title": title, "body": body }))).await
    }

    pub async fn comment(&self, number: u64, body: &str) -> Result<Comment> {
        let url = self.in_repo(&["issues", &number.to_string(), "comments"], &[]);
        self.send(Method::POST, url, Some(json!({ "body": body }))).await
    }

    /// The open one from this branch, and not from a fork's of the same name.
    pub async fn pull_request_from(&self, branch: &str) -> Result<Option<Item>> {
        let is_it =
            |pull: &Item| pull.head.as_ref().is_some_and(|head| head["ref"] == branch && self.is_this(&head["repo"]));
        // Gitea ignores `head`.
        let url = self.in_repo(&["pulls"], &[("state", "open"), ("head", &format!("{}:{branch}", self.forge.owner))]);
        Ok(self.list(url, |pulls| pulls.iter().any(is_it)).await?.into_iter().find(is_it))
    }

    pub async fn open_pull_request(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<Item> {
        let fields = json!({ "head": branch, "base": base, "title": title, "body": body });
        self.send(Method::POST, self.in_repo(&["pulls"], &[]), Some(fields)).await
    }

    pub async fn update_pull_request(&self, number: u64, title: &str, body: &str) -> Result<Item> {
        let url = self.in_repo(&["pulls", &number.to_string()], &[]);
        self.send(Method::PATCH, url, Some(json!({ "title": title, "body": body }))).await
    }
}

/// Where a repository has its issues and pull requests.
#[derive(Clone, PartialEq)]
pub struct Forge {
    pub kind: ForgeKind,
    pub api: Url,
    pub owner: String,
    pub name: String,
    pub token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeKind {
    GitHub,
    Gitea,
}
