//! Skills. Each becomes a set-up, and the files that it comes with go into the notes, where the agent can use them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    files::{add_folder, names_in},
    home::Home,
    plan::{Plan, PlannedSkill},
};
use crate::{
    engine::config::env::read_text,
    sys::{markdown::front_matter, text, words},
};

const FILE: &str = "SKILL.md";
const MAX_DEPTH: usize = 6;
/// A set-up has room for this much. A longer skill is read from the notes.
const MAX_TEXT_CHARS: usize = 12_000;

fn find(dir: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if dir.join(FILE).is_file() {
        found.push(dir.into());
    } else if depth < MAX_DEPTH {
        for name in names_in(dir)?.iter().filter(|name| !name.starts_with('.') && *name != "node_modules") {
            find(&dir.join(name), depth + 1, found)?;
        }
    }
    Ok(())
}

pub fn add(plan: &mut Plan, home: &Home) -> Result<()> {
    let mut folders = Vec::new();
    // Of two with one name, OpenClaw takes the first in this order.
    for root in [home.workspace.join("skills"), home.workspace.join(".agents/skills"), home.dir.join("skills")] {
        find(&root, 0, &mut folders)?;
    }
    for folder in folders {
        match read_text(&folder.join(FILE)) {
            Ok(whole) => add_skill(plan, home, &folder, &whole)?,
            Err(error) => plan.left.push(format!("the skill in {}: {error:#}", folder.display())),
        }
    }
    let more =
        home.config["skills"]["load"]["extraDirs"].as_array().into_iter().flatten().filter_map(|dir| dir.as_str());
    plan.left.extend(
        more.map(|dir| format!("the skills in {dir}: copy them into the workspace's folder skills, and import again")),
    );
    Ok(())
}

fn add_skill(plan: &mut Plan, home: &Home, folder: &Path, whole: &str) -> Result<()> {
    let (head, body) = whole.split_at_checked(front_matter::length(whole)).unwrap_or(("", whole));
    let properties = front_matter::properties(head);
    // OpenClaw also takes a line that is no valid YAML, such as one with a second colon.
    let as_line = |key: &str| {
        head.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(|it| it.trim().to_owned())
    };
    let property = |key: &str| match as_line(key) {
        Some(line) if line.contains(": ") && !line.starts_with(['"', '\'']) => Some(line),
        _ => properties.get(key)?.first().cloned(),
    };
    let title = property("name").unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into());
    let name = words::slug(&title, 64);
    let refusal = match &home.config["skills"]["entries"][&title]["enabled"] {
        enabled if *enabled == false => Some("it is switched off"),
        _ if name.is_empty() => Some("its name has none of the letters a to z"),
        _ if plan.skills.iter().any(|other| other.name == name) => Some("another has its name"),
        _ => None,
    };
    if let Some(why) = refusal {
        plan.left.push(format!("the skill {title}: {why}"));
        return Ok(());
    }
    let (place, files_before) = (format!("skills/{name}"), plan.files.len());
    let is_long = body.chars().count() > MAX_TEXT_CHARS;
    add_folder(plan, folder, &place, &|path| is_long || path != format!("{place}/{FILE}"))?;
    let mut text = match is_long {
        true => format!("Read {place}/{FILE} in the notes, and follow it. In it, {{baseDir}} is {place}."),
        false => plan.take_text(body.trim(), &format!("the skill {name}")).replace("{baseDir}", &place),
    };
    if plan.files.len() > files_before && !is_long {
        text += &format!("\n\nThe files of this skill are in the folder {place} of the notes.");
    }
    let description = plan.take_text(&property("description").unwrap_or(title), &format!("the skill {name}"));
    let description = text::one_line(&description, 1000);
    plan.skills.push(PlannedSkill { description, name, text });
    Ok(())
}
