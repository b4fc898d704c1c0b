//! File names that Windows, macOS and Android can all hold.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

/// Of the 255 that a name may have, some are left for a sync tool's conflict mark.
const MAX_BYTES: usize = 200;
const DEVICES: [&str; 4] = ["con", "prn", "aux", "nul"];

/// The nearest name that every device takes. One that they take already stays as it is.
pub fn name(wanted: &str) -> String {
    let mut name = String::new();
    for c in wanted.replace(": ", " - ").chars() {
        match c {
            '?' | '*' => {}
            '"' => name.push('\''),
            ':' | '|' | '\\' => name.push('-'),
            '<' => name.push('('),
            '>' => name.push(')'),
            _ if c.is_control() => name.push(' '),
            _ => name.push(c),
        }
    }
    let name = name.trim_end_matches(['.', ' ']);
    let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    let device = first.trim_end().to_lowercase();
    let is_port = ["com", "lpt"]
        .iter()
        .filter_map(|port| device.strip_prefix(port))
        .any(|it| it.len() == 1 && it.parse::<u8>().is_ok());
    let needs_more = DEVICES.contains(&device.as_str()) || is_port || (first.is_empty() && !wanted.starts_with('.'));
    let name = if needs_more || name.is_empty() { format!("{first}_{rest}") } else { name.to_owned() };
    if name.len() <= 255 {
        return name;
    }
    let ending = name.rsplit_once('.').filter(|(_, ending)| ending.len() <= 10).map(|(_, ending)| format!(".{ending}"));
    name.split_at(name.floor_char_boundary(MAX_BYTES)).0.trim_end_matches(['.', ' ']).to_owned()
        + &ending.unwrap_or_default()
}

/// Names with the same key are one name to some device.
pub fn key(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase().nfc().collect()
}

/// Another file beside `real` that some device would take for the same.
pub fn twin(real: &Path) -> Option<OsString> {
    let own = real.file_name()?;
    let (own_key, mut names) = (key(own), real.parent()?.read_dir().ok()?.flatten().map(|entry| entry.file_name()));
    names.find(|name| name != own && key(name) == own_key)
}

/// `real`, with each part that does not exist made to fit, or spelt as its twin is.
pub fn path(real: &Path) -> PathBuf {
    let mut fitted = PathBuf::new();
    for part in real {
        fitted.push(part);
        if fitted.symlink_metadata().is_err() {
            fitted.set_file_name(name(&part.to_string_lossy()));
        }
        if fitted.symlink_metadata().is_err()
            && let Some(twin) = twin(&fitted)
        {
            fitted.set_file_name(twin);
        }
    }
    fitted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::name;

    #[test]
    fn a_name_keeps_as_much_as_it_can() {
        let cases = [
            ("Talk: bees?.md", "Talk - bees.md"),
            ("12:30 \"a|b\".md", "12-30 'a-b'.md"),
            ("Aux.md", "Aux_.md"),
            ("com1", "com1_"),
            ("Notes. ", "Notes"),
            ("???.md", "_.md"),
            (".gitignore", ".gitignore"),
            ("Größe & company (1).md", "Größe & company (1).md"),
        ];
        assert_eq!(cases.map(|(wanted, _)| name(wanted)), cases.map(|(_, fitted)| fitted));
        assert_eq!(name(&format!("{}.md", "é".repeat(200))), format!("{}.md", "é".repeat(100)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fitted_name_fits(wanted in crate::text_of("con¦LPT1¦.¦md¦:¦?¦*¦<¦|¦a", 8)) {
            let fitted = name(&wanted);
            prop_assert!(!fitted.is_empty() && !fitted.contains(['<', '>', ':', '"', '|', '?', '*', '\\', '\n', '\0']));
            prop_assert_eq!(name(&fitted), fitted);
        }
    }
}
