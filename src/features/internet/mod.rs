//! The web: fetching pages, searching, and a browser.
//!
//! Each address that the model opens is judged by where it is from, which `addresses` works out.

mod addresses;
mod browser;
mod hooks;
mod noted_addresses;
mod page;
mod search;
mod settings;
#[cfg(test)]
mod tests;
mod tools;

use crate::engine::{config::feature_settings::SettingsType, feature::Feature, tools::tool_type::ToolType};

pub use self::{
    browser::{Browser, Step},
    page::{FetchedPage, fetch},
    search::{SEARCH_HEALTH, results_as_text, search},
    settings::{Internet, SearchEngine},
};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::Internet>()),
    tools: &[
        ToolType::of::<tools::FetchUrl>(),
        ToolType::of::<tools::WebSearch>(),
        ToolType::of::<browser::tools::Open>(),
        ToolType::of::<browser::tools::Read>(),
        ToolType::of::<browser::tools::Click>(),
        ToolType::of::<browser::tools::Type>(),
    ],
    hooks: Some(&hooks::InternetHooks),
    ..Feature::EMPTY
};
