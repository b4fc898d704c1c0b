//! The map and the invariants of `docs/architecture.md`, as far as the source's text shows them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::support::repository;

struct Source {
    /// Such as `["store", "tasks"]`.
    module: Vec<String>,
    /// Without comments.
    code: String,
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn sources() -> Vec<Source> {
    let src = repository().join("src");
    let is_module = |path: &PathBuf| path.extension().unwrap() == "rs" && *path != src.join("lib.rs");
    let source = |path: PathBuf| {
        let name = path.strip_prefix(&src).unwrap().with_extension("");
        let module = name.iter().map(|part| part.display().to_string()).filter(|part| part != "mod").collect();
        let text = fs::read_to_string(&path).unwrap();
        Source {
            module,
            code: text.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
        }
    };
    files(&src).into_iter().filter(is_module).map(source).collect()
}

/// The top-level modules that any path in the file leads to: in a `use`, an expression, a macro or a test.
fn used_modules(Source { module, code }: &Source) -> BTreeSet<String> {
    let start = Regex::new(r"\bcrate::|(\bsuper::)+").unwrap();
    let tokens = Regex::new(r"\w+|[{},]").unwrap();
    let inline_tests = code.find("mod tests {").unwrap_or(code.len());
    let mut used = BTreeSet::new();
    for found in start.find_iter(code) {
        let depth = module.len() + usize::from(found.start() > inline_tests);
        if found.as_str() != "crate::" && found.as_str().matches("super").count() < depth {
            continue;
        }
        // The first name, or that of each path in a pair of braces.
        let mut level = 0;
        let mut before = "{";
        for token in tokens.find_iter(&code[found.end()..]).map(|token| token.as_str()) {
            match token {
                "{" => level += 1,
                "}" => level -= 1,
                name if name != "," && level <= 1 && ["{", ","].contains(&before) => _ = used.insert(name.to_owned()),
                _ => {}
            }
            before = token;
            if level == 0 {
                break;
            }
        }
    }
    used
}

#[test]
fn every_way_to_name_a_module_is_read() {
    let code = "use crate::a::X;\nuse crate::{b::{Y, no}, c};\nuse super::own;\nuse super::super::d::Z;\n\
                fn f() { println!(\"{}\", crate::e::g()); }\nmod tests { use super::super::own; use crate::f::*; }";
    let used = used_modules(&Source { module: vec!["one".into(), "two".into()], code: code.into() });
    assert_eq!(Vec::from_iter(used), ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn each_row_of_the_map_uses_only_the_rows_below_it() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let map = page.split("## Map").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> = map.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next()).collect();
    let row = |module: &str| {
        let row = rows.iter().position(|row| row.split(['`', '/', '.']).any(|name| name == module));
        row.unwrap_or_else(|| panic!("{module} is not on the map"))
    };
    let mut upwards = Vec::new();
    for source in sources() {
        let own = &source.module[0];
        // These two serve the property tests.
        let used =
            used_modules(&source).into_iter().filter(|used| used != own && used != "seeded" && used != "text_of");
        upwards.extend(
            used.filter(|used| row(used) <= row(own)).map(|used| format!("{} uses {used}", source.module.join("/"))),
        );
    }
    assert_eq!(upwards, Vec::<String>::new());
}

#[test]
fn what_belongs_to_one_module_stands_nowhere_else() {
    let owned = [
        (r"rusqlite|SELECT |INSERT |DELETE FROM", "store"),
        // The public `PromptContext` has teloxide's `ChatId`.
        (r"teloxide::(\{|Bot|payloads|requests|types::[^C])", "telegram"),
        (r"\btoml::|dotenvy", "config"),
        (r#""--mode"|agent_settled|extension_ui"#, "backends/pi"),
        (r"git2", "notes"),
        (r"from_utf8_lossy", "sys/text"),
        (r"Utc::now|Local::now|SystemTime::now|DateTime::now", "sys/clock"),
    ];
    let sources = sources();
    for (pattern, owner) in owned {
        let pattern = Regex::new(pattern).unwrap();
        let has_it = |source: &&Source| pattern.is_match(source.code.split("mod tests {").next().unwrap());
        let found = sources.iter().filter(has_it).map(|source| source.module.join("/"));
        let (inside, outside): (Vec<_>, Vec<_>) = found.partition(|module| module.starts_with(owner));
        assert!(!inside.is_empty() && outside.is_empty(), "{pattern} is in {outside:?}");
    }
}
