//! `[[repo]]`.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::forge::{Forge, ForgeKind};
use crate::{
    engine::{
        config::{
            Config,
            agent::{Agent, DEFAULT_AGENT, EventRights},
            check::Check,
            feature_settings::FeatureSettings,
            prompt::PromptSource,
            tables::{Unread, repeated},
            values::{http_url, name},
        },
        people::profile::KnownJob,
    },
    features::git::{ADDRESSES, Remote, as_url, branch, locate, token},
};

/// In the state: the clone of each `[[repo]]`, by its name.
const CLONES: &str = "repos";

#[derive(Clone, Default)]
pub struct RepoSettings {
    pub repos: Vec<Repo>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    #[schemars(with = "Vec<RepoSection>")]
    repo: Unread,
}

impl FeatureSettings for RepoSettings {
    type Written = Written;
    const AGENT_TABLES: Option<&str> = Some("repo");

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let sections = repeated::<RepoSection>(check, &config.env, "repo", &written.repo);
        let repos: Vec<_> = sections.into_iter().filter_map(|it| it.table.validate(&it.check)).collect();
        check.unique("repo", repos.iter().map(|repo| &repo.name));
        if repos.iter().any(|repo| repo.name == DEFAULT_AGENT) {
            check.problem("repo", "\"default\" names the default agent; choose another name");
        }
        repos.iter().for_each(|repo| repo.remote.protect_key(config));
        put_agents_in_clones(check, &mut config.owner.agents, &repos, &config.owner.default_agent, &config.state_dir);
        Self { repos }
    }

    fn verify(&self, check: &Check, config: &Config) {
        self.repos.iter().for_each(|repo| repo.remote.verify(check, config));
        let has_forge = |name: &str| self.repo(name).is_ok_and(|repo| repo.forge.is_some());
        for KnownJob { table, overrides } in &config.owner.jobs {
            if let Some(name) = overrides.agent.as_ref().filter(|name| overrides.in_clone && !has_forge(name)) {
                check.problem(table, format!("repo = {name:?} must name a [[repo]] on GitHub or Gitea"));
            }
        }
    }
}

impl RepoSettings {
    pub fn repo(&self, name: &str) -> Result<&Repo> {
        let names = || Vec::from_iter(self.repos.iter().map(|repo| repo.name.as_str())).join(", ");
        let found = self.repos.iter().find(|repo| repo.name.eq_ignore_ascii_case(name));
        found.with_context(|| format!("There is no repository named {name:?}. The config has: {}.", names()))
    }
}

/// Each repository has an agent of its name, which `[agents.NAME]` may describe further.
fn put_agents_in_clones(
    top: &Check,
    agents: &mut BTreeMap<String, Agent>,
    repos: &[Repo],
    default: &Agent,
    state_dir: &Path,
) {
    for Repo { name, .. } in repos {
        let agent = agents.entry(name.clone()).or_insert_with(|| Agent {
            name: name.clone(),
            description: format!("Works in the repository {name}"),
            delegates: Vec::new(),
            events: EventRights::default(),
            ..default.clone()
        });
        if agent.workspace != default.workspace || agent.repo.get_or_insert(name.clone()) != name {
            top.problem(
                &format!("agents.{name}"),
                "is the agent of the [[repo]] of that name, so it cannot work elsewhere",
            );
        }
    }
    for agent in agents.values_mut() {
        match &agent.repo {
            Some(name) if repos.iter().any(|repo| repo.name == *name) => {
                agent.workspace = state_dir.join(CLONES).join(name);
                agent.system_prompt.get_or_insert(PromptSource::Literal(include_str!("prompt.md").into()));
            }
            Some(name) => top.problem(&format!("agents.{}.repo", agent.name), format!("no [[repo]] is named {name:?}")),
            None => {}
        }
    }
}

/// `[[repo]]`. It also makes an agent of the same name, which works in a clone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoSection {
    name: Option<String>,
    /// An ssh or https address, or a path.
    url: Option<String>,
    /// The base of pull requests. Without it, the remote's default branch.
    branch: Option<String>,
    /// A private key with no passphrase. Without it, Evie makes her own.
    ssh_key_file: Option<String>,
    /// An access token, for https and the API.
    token: Option<String>,
    /// Where the API is, if that does not follow from the url. Gitea's ends in /api/v1.
    api_url: Option<String>,
    /// How often to look for new issues, pull requests and requested reviews.
    every: Option<String>,
}

#[derive(Clone)]
pub struct Repo {
    pub name: String,
    pub remote: Remote,
    /// `None` for a path.
    pub forge: Option<Forge>,
    pub every: Option<Duration>,
}

impl RepoSection {
    pub fn validate(self, check: &Check) -> Option<Repo> {
        let name = name(check, &self.name, "site");
        check.require("url", &self.url, ADDRESSES);
        let (token, key_file) = (token(check, &self.token), check.path("ssh_key_file", &self.ssh_key_file));
        let branch = branch(check, &self.branch);
        let every = check.duration("every", &self.every);
        let api = check.parse("api_url", &self.api_url, http_url);
        let (url, transport) = check.parse("url", &self.url, |it| locate(check, it, token.as_deref(), key_file))?;
        let forge = forge(&url, api, token);
        if forge.is_none() && every.is_some() {
            check.problem("every", "needs a repository on GitHub or Gitea; give its address as url");
        }
        Some(Repo { name: name?, remote: Remote { url, transport, branch }, forge, every })
    }
}

/// Any host but github.com is taken for a Gitea, unless `api` says otherwise.
pub fn forge(address: &str, api: Option<Url>, token: Option<String>) -> Option<Forge> {
    let url = as_url(address).ok()?;
    let path = url.as_ref().map_or(address, Url::path).trim_end_matches('/').trim_end_matches(".git");
    let (rest, name) = path.rsplit_once('/')?;
    let (prefix, owner) = rest.rsplit_once('/')?;
    let usual = |url: &Url| match (url.host_str()?.to_lowercase().as_str(), url.scheme()) {
        ("github.com" | "ssh.github.com" | "www.github.com", _) => "https://api.github.com".parse().ok(),
        (host, "ssh") => format!("https://{host}/api/v1").parse().ok(),
        _ => url.join(&format!("{prefix}/api/v1")).ok(),
    };
    let api: Url = api.or_else(|| usual(url.as_ref()?))?;
    let is_gitea = api.path().trim_end_matches('/').ends_with("/api/v1");
    let kind = if is_gitea { ForgeKind::Gitea } else { ForgeKind::GitHub };
    Some(Forge { kind, api, owner: owner.into(), name: name.into(), token })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_follows_from_any_spelling_of_the_address() {
        let rows = [
            ("git@github.com:me/site.git", "https://api.github.com/", ForgeKind::GitHub),
            ("https://GitHub.com/me/site/", "https://api.github.com/", ForgeKind::GitHub),
            ("ssh://git@code.lan:2222/me/site.git", "https://code.lan/api/v1", ForgeKind::Gitea),
            ("http://nas:3000/git/me/site.git", "http://nas:3000/git/api/v1", ForgeKind::Gitea),
        ];
        for (address, api, kind) in rows {
            let found = forge(address, None, None).unwrap();
            assert_eq!((found.api.as_str(), found.kind, &*found.owner, &*found.name), (api, kind, "me", "site"));
        }
        assert!(forge("/srv/me/site.git", None, None).is_none());
    }
}
