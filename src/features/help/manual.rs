//! `read_manual`. The pages are built in, so they always fit this version.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes,
    sys::{blocking, text},
};

macro_rules! pages {
    ($($name:literal),*) => {
        &[("README", include_str!("../../../README.md")), $(($name, include_str!(concat!("../../../docs/", $name, ".md")))),*]
    };
}

const PAGES: &[(&str, &str)] = pages!(
    "agents",
    "app",
    "api",
    "backup",
    "calendar",
    "chat",
    "config",
    "deployment",
    "events",
    "first-day",
    "git",
    "household",
    "mail",
    "models",
    "notes",
    "recipes",
    "schedules",
    "scripts",
    "security",
    "settings",
    "setups",
    "troubleshooting",
    "vault",
    "web"
);
/// A small model's context must have room for the answer.
const MAX_CHARS: usize = 7000;
const MAX_SECTIONS: usize = 4;
const OVERVIEW: &str = "README: Why Evie";

struct Section {
    /// With its page's name.
    title: String,
    text: String,
}

fn sections() -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for (page, text) in PAGES {
        let mut is_in_code = false;
        for line in text.lines() {
            is_in_code ^= line.starts_with("```");
            match sections.last_mut() {
                Some(section) if is_in_code || !line.starts_with('#') => section.text.extend([line, "\n"]),
                _ => sections.push(Section {
                    title: format!("{page}: {}", line.trim_start_matches(['#', ' '])),
                    text: String::new(),
                }),
            }
        }
    }
    sections.retain(|section| !section.text.trim().is_empty());
    sections
}

fn answer(query: &str) -> Result<String> {
    let sections = sections();
    // Such as "what can you do", which holds no word of any subject.
    let small_words = [
        "what",
        "why",
        "did",
        "does",
        "is",
        "the",
        "a",
        "my",
        "can",
        "you",
        "do",
        "how",
        "i",
        "evie",
        "help",
        "me",
        "with",
        "your",
        "are",
        "features",
        "capabilities",
        "overview",
    ];
    let words =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| !small_words.contains(&word.to_lowercase().as_str()));
    let ranked =
        notes::rank(sections.iter().map(|it| (it.title.as_str(), it.text.as_str())), &Vec::from_iter(words).join(" "))?;
    let mut best: Vec<_> = ranked.iter().filter_map(|at| sections.get(*at)).take(MAX_SECTIONS).collect();
    if ranked.is_empty() {
        best.extend(sections.iter().find(|section| section.title == OVERVIEW));
    }
    let mut answer = String::new();
    for Section { title, text } in best {
        let piece = text::clip(&format!("## {title}\n{}\n\n", text.trim()), MAX_CHARS);
        if answer.chars().count() + piece.chars().count() <= MAX_CHARS {
            answer += &piece;
        } else {
            answer += &format!("[Search for \"{title}\" to read that too.]\n");
        }
    }
    Ok(format!("{answer}The pages: {}.", Vec::from_iter(PAGES.iter().map(|(name, _)| *name)).join(", ")))
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadManual {
    /// A few English words
    query: String,
}

impl Tool for ReadManual {
    const NAME: &str = "read_manual";
    const DESCRIPTION: &str = "Search Evie's own manual: what you can do, how it works, and how to configure it.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(&self.query))
    }

    async fn run(self, _: &ToolContext, _: Permit) -> Result<Output> {
        Ok(blocking::run(move || answer(&text::clip(&self.query, 500))).await??.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_questions_find_their_section() {
        let cases = [
            ("What can you do?", OVERVIEW),
            ("why did my reminder not come", "troubleshooting: A reminder did not come"),
            ("missed reminder", "A reminder did not come"),
            ("camera ftp picture", "type = \"ftp\""),
            ("add an MCP server", "[mcp."),
            ("invite my partner", "/invite"),
            ("\"'* NEAR( ☃", "The pages: "),
        ];
        for (query, expected) in cases {
            let answer = answer(query).unwrap();
            assert!(answer.contains(expected) && answer.len() < 8000, "{query}: {answer}");
        }
    }

    #[test]
    fn every_page_for_users_is_built_in() {
        for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap() {
            let name = page.unwrap().file_name().into_string().unwrap();
            let Some(name) =
                name.strip_suffix(".md").filter(|name| !["architecture", "contributing", "performance"].contains(name))
            else {
                continue;
            };
            assert!(PAGES.iter().any(|(known, _)| *known == name), "{name}");
        }
    }
}
