//! Code repositories: an agent in a clone, issues and pull requests, and jobs that end in one.

mod clone;
mod forge;
mod hooks;
mod jobs;
mod settings;
#[cfg(test)]
mod tests;
mod tools;

use crate::engine::{config::feature_settings::SettingsType, feature::Feature, tools::tool_type::ToolType};

pub use self::{
    forge::{
        Forge, Item,
        http::{Client, RateLimited},
    },
    settings::{Repo, RepoSettings},
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::RepoSettings>()),
    tools: &[
        ToolType::of::<tools::remote::GitPull>(),
        ToolType::of::<tools::remote::GitPush>(),
        ToolType::of::<tools::remote::PullRequest>(),
        ToolType::of::<tools::job::StartJob>(),
        ToolType::of::<tools::code::ReadCode>(),
        ToolType::of::<tools::issues::ReadIssues>(),
        ToolType::of::<tools::issues::WriteIssue>(),
    ],
    hooks: Some(&hooks::ReposHooks),
    ..Feature::EMPTY
};
