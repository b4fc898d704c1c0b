//! Reads the config file, and the stored settings under it.

use std::{cell::RefCell, collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Config, account,
    check::{Check, Finding, Findings, section_of},
    env::{self, Env},
    file::File,
    file_author::ConfigFile,
    notes::NotesSection,
    reader,
    stored::{self, StoredSettings},
    tables,
};
use crate::{
    engine::{failure::Advice, feature::Features},
    sys::{redact, serde_names},
};

impl Config {
    /// Reports all problems at once. Runs no script, and touches neither the network nor the state.
    pub fn load(file: &Path, features: Features) -> Result<Self> {
        let config = Self::load_partial(file, features)?;
        config.check().map(|()| config)
    }

    /// As much as can be read, which is enough to find a daemon that still runs on the old config.
    pub fn load_partial(file: &Path, features: Features) -> Result<Self> {
        Self::read(file, features, |_| Ok(()))
    }

    /// The config as it would be after `change`. Fails if that has brought a problem.
    pub fn with_settings(&self, change: impl FnOnce(&mut StoredSettings) -> Result<()>) -> Result<Self> {
        let new = Self::read(&self.file, self.features, change)?;
        new.check().map_err(|error| Advice(format!("Mend the config file first: {error}")))?;
        let problems = new.set_aside.iter().filter(|problem| !self.set_aside.contains(problem));
        let in_words = |Finding { key, text }: &Finding| format!("{}: {text}", key.rsplit('.').next().unwrap_or(key));
        let problems = Vec::from_iter(problems.map(in_words));
        ensure!(problems.is_empty(), Advice(problems.join("\n")));
        Ok(new)
    }

    fn read(file: &Path, features: Features, change: impl FnOnce(&mut StoredSettings) -> Result<()>) -> Result<Self> {
        let file = &std::path::absolute(file)?;
        ensure!(file.exists(), "there is no config at {}; `evie init` writes one", file.display());
        let text = env::read_text(file).with_context(|| file.display().to_string())?;
        let mut problems = Vec::new();
        let env = Env::load(&file.with_file_name(".env"), &mut problems);
        let (table, syntax_error) = parse(file, &text);
        let mut stored = StoredSettings::read(&File::folders(&table, file, &env).state).unwrap_or_else(|error| {
            problems.push(format!("{error:#}"));
            StoredSettings::default()
        });
        change(&mut stored)?;
        let locked = stored::locked_keys(&table, &env, features);
        let sources =
            Sources { file, env: &env.with_stored(&stored.variables), stored: &stored, locked: &locked, features };

        // A stored setting that does not fit must not stop Evie, or nobody could open the page that mends it.
        let mut set_aside = Vec::new();
        let (mut config, mut findings) = sources.read(table, &[]);
        if findings.problems.iter().any(|problem| sources.has_stored_keys_in(problem.section())) {
            let with_all = findings.problems;
            let faulty = Vec::from_iter(with_all.iter().map(Finding::section));
            (config, findings) = sources.read(parse(file, &text).0, &faulty);
            set_aside.extend(with_all.into_iter().filter(|problem| !findings.problems.contains(problem)));
        }
        set_aside.extend(findings.problems.extract_if(.., |problem| problem.section() == account::PROBLEMS));

        // Only now are all the secrets known.
        let locate = |finding: &Finding| redact::text(&format!("{}: {finding}", file.display()));
        let left_out = |finding: &Finding| redact::text(&format!("this is left out of Settings: {finding}"));
        problems.extend(findings.problems.iter().map(locate));
        Ok(Self {
            // Other problems may only come of the part that could not be read.
            problems: syntax_error.map_or(problems, |error| vec![error]),
            warnings: findings.warnings.iter().map(locate).chain(set_aside.iter().map(left_out)).collect(),
            set_aside,
            ..config
        })
    }

    /// Fails for a config that was read in part from a broken file.
    pub fn check(&self) -> Result<()> {
        match self.problems.as_slice() {
            [] => Ok(()),
            [problem] => bail!("{problem}"),
            problems => bail!("the config has {} problems:\n  {}", problems.len(), problems.join("\n  ")),
        }
    }
}

/// All that a config is read from, beside the file's own table.
pub struct Sources<'a> {
    pub file: &'a Path,
    pub env: &'a Env,
    pub stored: &'a StoredSettings,
    pub locked: &'a BTreeSet<&'static str>,
    pub features: Features,
}

impl Sources<'_> {
    fn has_stored_keys_in(&self, section: &str) -> bool {
        self.stored.keys.keys().any(|key| section_of(key) == section)
    }

    /// Without the stored keys of the `faulty` sections.
    fn read(&self, mut table: toml::Table, faulty: &[&str]) -> (Config, Findings) {
        let author = ConfigFile::new(self.file, self.env, agent_names(&table, self.features));
        let findings = RefCell::default();
        let check = Check { table: String::new(), findings: &findings, author: &author };
        let is_left_out = |key: &str| self.locked.contains(key) || faulty.contains(&section_of(key));
        self.stored.add_to(&mut table, &check, self.features, is_left_out);
        let config = read_keys(table, &check, self);
        (Config { scripts: author.scripts.take(), secrets: author.secrets.take(), ..config }, findings.take())
    }
}

/// With a syntax error, the table has the top-level keys above it. The error names the line by
/// number alone, since it may hold a secret.
pub fn parse(file: &Path, text: &str) -> (toml::Table, Option<String>) {
    let error: toml::de::Error = match text.parse() {
        Ok(table) => return (table, None),
        Err(error) => error,
    };
    let at = error.span().map_or(0, |span| span.start);
    let number = text.bytes().take(at).filter(|byte| *byte == b'\n').count();
    let top_level = text.split_inclusive('\n').take(number).take_while(|line| !line.trim_start().starts_with('['));
    let table = top_level.collect::<String>().parse().unwrap_or_default();
    let line = text.lines().nth(number).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}']) {
        "; the line holds an invisible character, so type it again"
    } else {
        ""
    };
    (table, Some(format!("{}: line {}: {}{hint}", file.display(), number + 1, error.message())))
}

/// They are known before any table is read, since any may name an agent.
fn agent_names(table: &toml::Table, features: Features) -> Vec<String> {
    let named = table.get("agents").and_then(toml::Value::as_table);
    let mut names = Vec::from_iter(named.into_iter().flat_map(toml::Table::keys).cloned());
    for key in features.settings().filter_map(|settings| settings.agent_tables) {
        let tables = table.get(key).and_then(toml::Value::as_array).into_iter().flatten();
        names.extend(tables.filter_map(|table| table.get("name")?.as_str()).map(String::from));
    }
    names
}

/// Hands each key to its owner: the engine, or a feature.
fn read_keys(mut table: toml::Table, check: &Check, sources: &Sources) -> Config {
    let Sources { env, features, .. } = *sources;
    let keys_of_features = |is_in_notes| {
        let there = features.settings().filter(move |settings| settings.is_in_notes == is_in_notes);
        Vec::from_iter(there.flat_map(|settings| (settings.keys)()).copied())
    };
    let mut top_level = split(&mut table, check, serde_names::of::<File>(), &keys_of_features(false));
    let notes_check = check.inner("notes");
    let mut in_notes = match table.get_mut("notes") {
        Some(toml::Value::Table(notes)) => {
            split(notes, &notes_check, serde_names::of::<NotesSection>(), &keys_of_features(true))
        }
        _ => toml::Table::new(),
    };

    let written: File = reader::read(&table.into(), env, check).unwrap_or_default();
    let mut config = written.validate(check, sources);
    for settings in features.settings() {
        let (table, check) = if settings.is_in_notes { (&mut in_notes, &notes_check) } else { (&mut top_level, check) };
        (settings.read)(take(table, (settings.keys)()), check, &mut config);
    }
    tables::check_agents(check, &config.owner);
    config.owner.features.verify(check, &config);
    config
}

/// Leaves only the engine's keys in `table`, and returns those of the features. Any other key is a problem.
fn split(table: &mut toml::Table, check: &Check, of_engine: &[&str], of_features: &[&str]) -> toml::Table {
    let known = [of_engine, of_features].concat();
    for key in table.keys().filter(|key| !known.contains(&key.as_str())) {
        check.problem(key, reader::unknown_key(&check.full_key(key), key, &known));
    }
    let taken = take(table, of_features);
    table.retain(|key, _| of_engine.contains(&key));
    taken
}

fn take(table: &mut toml::Table, keys: &[&str]) -> toml::Table {
    keys.iter().filter_map(|key| table.remove_entry(*key)).collect()
}
