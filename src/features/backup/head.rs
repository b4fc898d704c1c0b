//! What stands first in a backup: the config, the variables and the scripts. And the report on a restore.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    ABOUT, About, BESIDE, CONFIG, CONFIG_FILE, ELSEWHERE, END, ENVIRONMENT,
    moves::{Moves, can_write},
    places::{self, Places, Wishes},
    restore::CUT_SHORT,
    variables,
};
use crate::{
    engine::config::{DEFAULT_FILE, env::read_text},
    sys::{disk, safe_fs, text},
};

/// What comes first in a backup, and decides where the rest goes.
pub struct Head {
    pub dir: TempDir,
    /// A backup of 0.2.0 has none.
    pub about: Option<About>,
}

impl Head {
    pub fn read(dir: TempDir) -> Result<Self> {
        let head = Self { dir, about: None };
        let about = head.text(ABOUT).map(|text| serde_json::from_str(&text)).transpose().context(CUT_SHORT)?;
        Ok(Self { about, ..head })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(BESIDE).join(name)
    }

    /// It follows no link.
    fn text(&self, name: &str) -> Option<String> {
        let real = safe_fs::real_path(self.dir.path()).ok()?.join(BESIDE).join(name);
        safe_fs::read(&real, 4 << 20).ok().map(|bytes| text::decode(&bytes))
    }

    /// The `.env` files that get the backup's variables, each with those.
    fn dotenvs(&self, wishes: &Wishes) -> Vec<(PathBuf, String)> {
        let beside_config = wishes.config.with_file_name(".env");
        let of_compose = std::env::var_os(DOTENV_VARIABLE).map(PathBuf::from).filter(|file| can_write(file));
        let all = [
            (beside_config.clone(), self.text(&format!("{CONFIG}/.env"))),
            (of_compose.unwrap_or(beside_config), self.text(ENVIRONMENT)),
        ];
        all.into_iter().filter_map(|(file, text)| Some((file, text?))).collect()
    }

    pub fn choose_places(&self, wishes: &Wishes) -> Result<Places> {
        let beside_config = wishes.config.with_file_name(".env");
        let mut all = read_text(&beside_config).unwrap_or_default();
        for (_, restored) in self.dotenvs(wishes).iter().filter(|(file, _)| *file == beside_config) {
            all += &variables::missing_lines(&all, restored);
        }
        let dotenv = self.dir.path().join("dotenv");
        fs::write(&dotenv, all)?;
        places::choose(
            wishes,
            self.text(&format!("{CONFIG}/{CONFIG_FILE}")).as_deref(),
            &dotenv,
            can_write(&wishes.config),
        )
    }

    /// The config's folder. Where that is read-only, as on NixOS, a folder in the state.
    fn config_dir(wishes: &Wishes, places: &Places) -> PathBuf {
        match wishes.config.parent() {
            Some(dir) if can_write(&wishes.config) => dir.into(),
            _ => places.folders.state.join("restored-config"),
        }
    }

    pub fn add_moves(&self, moves: &mut Moves, wishes: &Wishes, places: &Places, report: &mut Report) -> Result<()> {
        let dir = Self::config_dir(wishes, places);
        for path in
            disk::entries(&self.path(CONFIG)).filter(|path| !path.ends_with(CONFIG_FILE) && !path.ends_with(".env"))
        {
            // In Docker, `scripts` is a link.
            let place = safe_fs::real_path(&dir.join(path.file_name().unwrap_or_default()))?;
            moves.merge(&path, &place)?;
            report.restored.push(place.display().to_string());
        }
        let is_replaced = !places.keeps_config
            && read_text(&wishes.config).is_ok_and(|text| text != DEFAULT_FILE && text != places.config_text);
        moves.in_the_way.extend(is_replaced.then(|| wishes.config.clone()));
        // A backup does not get to choose where on this machine it writes.
        moves.merge_contents(&self.path(ELSEWHERE), &dir.join(ELSEWHERE))?;
        Ok(())
    }

    pub fn restore_config(&self, wishes: &Wishes, places: &Places, report: &mut Report) -> Result<()> {
        let dir = Self::config_dir(wishes, places);
        let mut text = places.config_text.clone();
        for old in self.about.iter().flat_map(|about| &about.elsewhere).filter(|old| !old.exists()) {
            let new = dir.join(ELSEWHERE).join(old.strip_prefix("/").unwrap_or(old));
            report.remarks.push(format!("{} is now {}.", old.display(), new.display()));
            for quote in ['"', '\''] {
                text = text
                    .replace(&format!("{quote}{}{quote}", old.display()), &format!("{quote}{}{quote}", new.display()));
            }
        }
        let write = |file: &Path| anyhow::Ok(safe_fs::write(&safe_fs::real_path(file)?, text.as_bytes(), Some(0o600))?);
        if !places.keeps_config {
            write(&wishes.config).with_context(|| format!("cannot write {}", wishes.config.display()))?;
            report.restored.push(format!("the config, {}", wishes.config.display()));
        } else if self.about.is_some() && read_text(&wishes.config)? != text {
            let file = dir.join("config.restored.toml");
            write(&file)?;
            report.remarks.push(format!(
                "{} stays as it is. The backup's config is {}.",
                wishes.config.display(),
                file.display()
            ));
        }
        for (file, restored) in self.dotenvs(wishes) {
            let file = if can_write(&file) { file } else { dir.join(".env") };
            let present = read_text(&file).unwrap_or_default();
            let lines = variables::missing_lines(&present, &restored);
            fs::create_dir_all(&dir)?;
            let differing = variables::differing(&present, &restored);
            if !differing.is_empty() {
                let kept = dir.join(".env.restored");
                append(&kept, &String::from_iter(differing.iter().map(|(name, value)| variables::line(name, value))))?;
                let names = Vec::from_iter(differing.into_iter().map(|(name, _)| name)).join(", ");
                report.remarks.push(format!(
                    "{} keeps its own {names}. What the backup has there is in {}.",
                    file.display(),
                    kept.display()
                ));
            }
            append(&file, &lines)?;
            report
                .restored
                .extend((!lines.is_empty()).then(|| format!("the variables that were missing in {}", file.display())));
        }
        Ok(())
    }
}

fn append(file: &Path, lines: &str) -> Result<()> {
    let opened = File::options().create(true).append(true).mode(0o600).open(file);
    opened.and_then(|mut it| it.write_all(lines.as_bytes())).with_context(|| format!("cannot write {}", file.display()))
}

#[derive(Default)]
pub struct Report {
    restored: Vec<String>,
    pub remarks: Vec<String>,
}

impl Report {
    pub fn text(mut self, head: &Head, Places { folders, .. }: &Places) -> String {
        let made = match &head.about {
            Some(about) => format!("of {}", about.made.format("%F, %H:%M UTC")),
            None => "of Evie 0.2.0 or earlier, which holds only the state".into(),
        };
        self.restored.push(format!("the state, in {}", folders.state.display()));
        self.restored.push(format!("members' notes, in {}", folders.members.display()));
        match head.about.as_ref().is_some_and(|about| about.has_notes) {
            true => self.restored.push(format!("your notes, in {}", folders.notes.display())),
            false => self.remarks.push(format!("Your notes are not in it. Put them in {}.", folders.notes.display())),
        }
        let listed = head.text(END).unwrap_or_default();
        self.remarks.extend(
            listed
                .split_once("It does not hold:")
                .map(|(_, rest)| format!("The backup does not hold:{}", rest.trim_end())),
        );
        self.remarks
            .push("Now start Evie, and see that the old one no longer runs. `evie doctor` tries all her parts.".into());
        format!("Restored the backup {made}:\n  {}\n{}", self.restored.join("\n  "), self.remarks.join("\n"))
    }
}

/// Compose names in it the `.env` beside compose.yaml.
const DOTENV_VARIABLE: &str = "EVIE_COMPOSE_ENV";
