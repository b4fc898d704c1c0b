//! The map and the invariants of `docs/architecture.md`, as far as the source's text shows them.

use std::{collections::BTreeSet, fs, path::Path};

use regex_lite::Regex;

use crate::support::repository;

/// Each file's top-level module, its path and its code.
fn sources(dir: &Path) -> Vec<(String, String, String)> {
    let one = |path: std::path::PathBuf| match path.extension().is_some_and(|ending| ending == "rs") {
        _ if path.is_dir() => sources(&path),
        true => {
            let relative = path.strip_prefix(repository().join("src")).unwrap().display().to_string();
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n");
            vec![(relative.split(['/', '.']).next().unwrap().into(), relative, code)]
        }
        false => vec![],
    };
    dir.read_dir().unwrap().flat_map(|entry| one(entry.unwrap().path())).collect()
}

/// The top-level modules that `code` imports.
fn imports(code: &str) -> Vec<String> {
    let inner = Regex::new(r"::\{[^{}]*\}").unwrap();
    let Some((_, rest)) = code.split_once("use crate::") else { return vec![] };
    let mut list = rest.split(';').next().unwrap().to_owned();
    while inner.is_match(&list) {
        list = inner.replace_all(&list, "").into();
    }
    let names = list.split(['{', ',', '}']).map(|path| path.trim().split("::").next().unwrap());
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

#[test]
fn each_row_of_the_map_uses_only_the_rows_below_it_and_no_modules_import_each_other() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let map = page.split("## Map").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> = map.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next()).collect();
    let row = |module: &str| rows.iter().position(|row| row.split(['`', '/']).any(|name| name == module));
    let mut uses = BTreeSet::new();
    for (module, path, code) in sources(&repository().join("src")) {
        for used in imports(&code).into_iter().filter(|used| *used != module) {
            assert!(row(&used).is_none_or(|below| row(&module).is_some_and(|own| own < below)), "{path} uses {used}");
            uses.insert((module.clone(), used));
        }
    }
    assert!(uses.contains(&("daemon".into(), "telegram".into())));
    // Take away what uses nothing that is left, until only cycles could remain.
    while let Some((_, leaf)) = uses.iter().find(|(_, used)| uses.iter().all(|(user, _)| user != used)).cloned() {
        uses.retain(|(_, used)| *used != leaf);
    }
    assert_eq!(uses, BTreeSet::new());
}

#[test]
fn what_belongs_to_one_module_stands_nowhere_else() {
    let owned = [
        (r"rusqlite|SELECT |INSERT |DELETE FROM", "store"),
        (r"teloxide::(\{|Bot|payloads|requests)", "telegram"),
        (r"\btoml::|dotenvy", "config"),
        (r#""--mode"|agent_settled|extension_ui"#, "pi"),
        (r"git2", "notes"),
    ];
    let sources = sources(&repository().join("src"));
    for (pattern, owner) in owned {
        let pattern = Regex::new(pattern).unwrap();
        let found = sources.iter().filter(|(.., code)| pattern.is_match(code)).map(|(module, ..)| module.as_str());
        assert_eq!(found.collect::<BTreeSet<_>>(), [owner].into(), "{pattern}");
    }
}
