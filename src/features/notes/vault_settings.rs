//! A vault's ways: Obsidian's settings, else the config's. The agent can write the settings, so they are only data.

use std::path::{Path, PathBuf};

use chrono::NaiveDateTime;
use serde_json::Value;

use super::{
    daily,
    indexing::read_text,
    settings::{LinkStyle, NotesSettings},
};
use crate::{
    engine::{files::scope::Scope, people::viewer::Viewer},
    sys::{safe_fs, template},
};

/// In a plain folder, daily notes go in the first of these that exists.
const DAILY_FOLDERS: [&str; 4] = ["daily", "daily notes", "journal", "journals"];
const DAILY_NAME: &str = "YYYY-MM-DD";

/// Paths are relative to the vault, and neither leave it nor are hidden.
pub struct VaultSettings {
    pub top_folders: Vec<String>,
    pub daily_folder: PathBuf,
    /// A format of Moment.js, without `.md`.
    pub daily_name: String,
    pub daily_template: Option<PathBuf>,
    /// Empty for the top.
    pub attachments: PathBuf,
    pub links: LinkStyle,
    template_folders: Vec<PathBuf>,
}

fn visible_path(text: &str) -> Option<PathBuf> {
    let path = template::inside(text.trim().trim_start_matches('/')).ok()?;
    path.iter().all(|part| !part.as_encoded_bytes().starts_with(b".")).then_some(path)
}

fn path_in(setting: &Value) -> Option<PathBuf> {
    visible_path(setting.as_str()?)
}

impl VaultSettings {
    /// Reads files, so call it off the async threads. `root` is a real path. No link is followed.
    pub fn read(viewer: &Viewer, root: &Path) -> Self {
        let json = |name: &str| read_text(&root.join(".obsidian").join(name)).parse().unwrap_or(Value::Null);
        let folders = root
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let mut top_folders: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        top_folders.retain(|name| !name.starts_with('.'));
        top_folders.sort();
        let existing =
            |name: &str| top_folders.iter().find(|folder| folder.eq_ignore_ascii_case(name)).map(PathBuf::from);

        let notes = viewer.settings::<NotesSettings>();
        let app = json("app.json");
        let periodic = json("plugins/periodic-notes/data.json");
        let daily =
            if periodic["daily"]["enabled"] == true { periodic["daily"].clone() } else { json("daily-notes.json") };
        let daily_folder = match daily.is_object() {
            true => path_in(&daily["folder"]),
            false => notes.daily_folder.clone().or_else(|| DAILY_FOLDERS.into_iter().find_map(existing)),
        };
        let daily_name =
            daily["format"].as_str().filter(|format| !format.trim().is_empty()).or(notes.daily_name.as_deref());
        let daily_template = path_in(&daily["template"]).or(notes.daily_template.clone());
        // "./files" is a folder beside each note. What Evie saves belongs to no note, so she takes it from the top.
        let own_attachments =
            app["attachmentFolderPath"].as_str().map(|folder| visible_path(folder).unwrap_or_default());
        let links = match app["useMarkdownLinks"].as_bool() {
            Some(true) => LinkStyle::Markdown,
            Some(false) => LinkStyle::Wiki,
            None => notes.links.unwrap_or(if app.is_object() { LinkStyle::Wiki } else { LinkStyle::Markdown }),
        };
        let template_folders =
            [&json("templates.json")["folder"], &json("plugins/templater-obsidian/data.json")["templates_folder"]]
                .map(path_in);
        Self {
            daily_folder: daily_folder.unwrap_or_default(),
            daily_name: daily_name.unwrap_or(DAILY_NAME).into(),
            daily_template: daily_template.map(|path| {
                if path.extension().is_some_and(|it| it == "md") { path } else { path.with_added_extension("md") }
            }),
            attachments: notes
                .attachments
                .clone()
                .or(own_attachments)
                .or_else(|| existing("attachments"))
                .unwrap_or("attachments".into()),
            links,
            template_folders: template_folders.into_iter().flatten().collect(),
            top_folders,
        }
    }

    pub fn daily_note(&self, now: NaiveDateTime) -> PathBuf {
        let named = |format| visible_path(&format!("{}.md", daily::format_date(format, now)));
        self.daily_folder.join(named(&self.daily_name).or_else(|| named(DAILY_NAME)).unwrap_or_default())
    }

    /// What a new daily note starts with.
    pub fn new_daily_text(&self, scope: &Scope, now: NaiveDateTime) -> String {
        let template = self.daily_template.as_ref().map(|path| safe_fs::as_stored(&scope.base.join(path)));
        let text = template.filter(|real| scope.includes(real)).map(|real| read_text(&real)).unwrap_or_default();
        daily::fill_template(&text, &self.daily_note(now).file_stem().unwrap_or_default().to_string_lossy(), now)
    }

    pub fn is_template(&self, path: &Path) -> bool {
        // Such as "Templates", "_templates" and "90 Templates".
        let is_so_named = |folder: &std::ffi::OsStr| {
            let name = folder.to_string_lossy().to_lowercase();
            ["template", "templates"].contains(&name.trim_matches(|c: char| !c.is_alphabetic()))
        };
        let mut known = self.template_folders.iter().chain(&self.daily_template);
        known.any(|template| path.starts_with(template))
            || path.parent().is_some_and(|folders| folders.iter().any(is_so_named))
    }
}
