//! The map and the invariants of `docs/architecture.md`, as far as the source's text shows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    iter::Peekable,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::support::repository;

struct Source {
    /// Such as `["engine", "queue", "task"]`.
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

impl Source {
    fn path(&self) -> String {
        self.module.join("/")
    }

    /// The name of the feature whose folder it is in.
    fn feature(&self) -> Option<&str> {
        self.path().starts_with("features/").then(|| self.module[1].as_str()).filter(|name| *name != "tests")
    }

    /// All the paths in this crate that it names, in a `use`, an expression, a macro or a test. Such as `sys/text/clip`.
    fn used(&self) -> BTreeSet<String> {
        let start = Regex::new(r"\bcrate::|(\bsuper::)+").unwrap();
        let token = Regex::new(r"\w+|::|\S").unwrap();
        let inline_tests = self.code.find("mod tests {").unwrap_or(self.code.len());
        let mut used = BTreeSet::new();
        for found in start.find_iter(&self.code) {
            let depth = self.module.len() + usize::from(found.start() > inline_tests);
            let kept = if found.as_str() == "crate::" { 0 } else { depth - found.as_str().matches("super").count() };
            let tokens = token.find_iter(&self.code[found.end()..]).map(|token| token.as_str());
            read_paths(&mut tokens.peekable(), &self.module[..kept], &mut used);
        }
        used
    }
}

/// Reads `a::b`, or `a::{b, c::d}`, and adds each path in it.
fn read_paths<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    before: &[String],
    used: &mut BTreeSet<String>,
) {
    let first = tokens.next().unwrap();
    if first == "{" {
        while tokens.next_if_eq(&"}").is_none() {
            read_paths(tokens, before, used);
            while tokens.next_if(|token| ![",", "}"].contains(token)).is_some() {}
            tokens.next_if_eq(&",");
        }
        return;
    }
    let path = [before, &[first.to_owned()]].concat();
    if tokens.next_if_eq(&"::").is_some() {
        read_paths(tokens, &path, used);
    } else {
        used.insert(path.join("/"));
    }
}

fn is_below(path: &str, folder: &str) -> bool {
    format!("{path}/").starts_with(&format!("{folder}/"))
}

#[test]
fn every_way_to_name_a_module_is_read() {
    let code = "use crate::a::X;\nuse crate::{b::{Y as Z, y}, c,};\nuse super::own;\nuse super::super::d::Z;\n\
                fn f() { println!(\"{}\", crate::e::g()); }\nmod tests { use super::super::near; use crate::f::*; }";
    let used = Source { module: vec!["one".into(), "two".into()], code: code.into() }.used();
    assert_eq!(Vec::from_iter(used), ["a/X", "b/Y", "b/y", "c", "d/Z", "e/g", "f/*", "one/near", "one/own"]);
}

#[test]
fn each_row_of_the_map_uses_only_the_rows_below_it() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let map = page.split("## Map").nth(1).unwrap().split("\n##").next().unwrap();
    let rows: Vec<_> =
        map.lines().filter(|line| line.starts_with("| `")).filter_map(|line| line.split(" | ").next()).collect();
    let row = |path: &str| {
        let has_it = |name: &str| is_below(path, name.trim_end_matches('/').trim_end_matches(".rs"));
        let row = rows.iter().position(|row| row.split('`').skip(1).step_by(2).any(has_it));
        row.unwrap_or_else(|| panic!("{path} is not on the map"))
    };
    let serves_tests = |path: &str| ["testing", "fuzz", "seeded", "text_of"].iter().any(|name| is_below(path, name));
    let mut upwards = Vec::new();
    for source in sources().iter().filter(|source| !serves_tests(&source.path())) {
        let used = source.used().into_iter().filter(|used| !serves_tests(used) && row(used) < row(&source.path()));
        upwards.extend(used.map(|used| format!("{} uses {used}", source.path())));
    }
    assert_eq!(upwards, [""; 0]);
}

#[test]
fn features_use_each_other_without_cycles() {
    let sources = sources();
    let mut uses: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (feature, source) in sources.iter().filter_map(|source| Some((source.feature()?, source))) {
        let others = source
            .used()
            .into_iter()
            .filter_map(|path| Some(path.strip_prefix("features/")?.split('/').next()?.to_owned()));
        uses.entry(feature).or_default().extend(others.filter(|other| other != feature));
    }
    assert!(uses["agenda"].contains("notes") && uses.values().all(|others| !others.contains("ALL")), "{uses:?}");
    // Without a cycle, there is always one that uses none of those that are left.
    while let Some(free) =
        uses.keys().copied().find(|it| uses[it].iter().all(|other| !uses.contains_key(other.as_str())))
    {
        uses.remove(free);
    }
    assert!(uses.is_empty(), "there is a cycle among {uses:?}");
}

#[test]
fn a_feature_offers_only_what_its_mod_rs_names_and_adds_no_methods_to_the_engines_types() {
    let sources = sources();
    let with_methods = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    let public_module = Regex::new(r"(?m)^pub\S* mod ").unwrap();
    let mut faults = Vec::new();
    for (feature, source) in sources.iter().filter_map(|source| Some((source.feature()?, source))) {
        // With private modules, the compiler holds others to the names that are re-exported.
        if source.module.len() == 2 && public_module.is_match(&source.code) {
            faults.push(format!("{feature} has a public module"));
        }
        for name in with_methods.captures_iter(&source.code).map(|found| found[1].to_owned()) {
            let definition = Regex::new(&format!(r"(struct |enum |row_id!\s*[({{][^)}}]*\b){name}\b")).unwrap();
            if !sources.iter().any(|other| other.feature() == Some(feature) && definition.is_match(&other.code)) {
                faults.push(format!("{} adds methods to {name}", source.path()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn what_belongs_to_one_module_stands_nowhere_else() {
    let owned: [(&str, &[&str]); 6] = [
        (r"rusqlite|SELECT |INSERT |DELETE FROM", &["engine", "features"]),
        // The public `PromptContext` has teloxide's `ChatId`.
        (r"teloxide::(\{|Bot|payloads|requests|types::[^C])", &["frontends/telegram"]),
        (r#""--mode"|agent_settled|extension_ui"#, &["backends/pi"]),
        (r#""jsonrpc""#, &["sys/json_rpc"]),
        (r"from_utf8_lossy", &["sys/text"]),
        (r"Utc::now|Local::now|SystemTime::now|UNIX_EPOCH\.elapsed|DateTime::now", &["sys/clock"]),
    ];
    let sources = sources();
    for (pattern, owners) in owned {
        let pattern = Regex::new(pattern).unwrap();
        let has_it = |source: &&Source| pattern.is_match(source.code.split("mod tests {").next().unwrap());
        let found = sources.iter().filter(has_it).map(Source::path);
        let (inside, outside): (Vec<_>, Vec<_>) =
            found.partition(|path| owners.iter().any(|owner| is_below(path, owner)));
        assert!(!inside.is_empty() && outside.is_empty(), "{pattern} is in {outside:?}");
    }
}
