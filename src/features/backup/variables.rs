//! What Docker or systemd hands Evie from a file that she cannot read herself, and how it gets back into a `.env`.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::config::Config;

/// The image sets it. There, all else in the environment is from the `.env` beside compose.yaml.
const IN_THE_IMAGE: &str = "EVIE_IN_IMAGE";
/// They belong to the image, to Compose, or to this machine.
const NOT_TAKEN: &str = "_ HOME HOSTNAME LANG NODE_VERSION OLDPWD PATH PI_SKIP_VERSION_CHECK PI_TELEMETRY PWD SHLVL TERM \
    USER YARN_VERSION CREDENTIALS_DIRECTORY EVIE_BIN EVIE_CONFIG EVIE_GID EVIE_IN_IMAGE EVIE_LOCALTIME EVIE_PUBLISHED_PORT \
    EVIE_SETUP_LISTEN EVIE_UID EVIE_WEB_MODULES";

/// Compose sets these from other lines of `.env`.
const MADE_BY_COMPOSE: [&str; 2] = ["EVIE_WEB_LISTEN", "EVIE_SEARXNG_URL"];

/// Outside the image it takes only what is plainly Evie's, since a shell has other programs' secrets too.
pub fn from_the_environment(config: &Config, config_text: &str) -> Vec<(String, String)> {
    let is_in_image = std::env::var_os(IN_THE_IMAGE).is_some();
    let in_files = BTreeSet::from_iter(config.env.file_values().filter(|(_, value)| !value.is_empty()));
    let is_taken = |(name, value): &(String, String)| {
        let is_folder = name.starts_with("EVIE_") && name.ends_with("_DIR");
        let is_named = ["}", ":-"].iter().any(|end| config_text.contains(&format!("${{{name}{end}")));
        let is_evies = match is_in_image {
            true => !MADE_BY_COMPOSE.contains(&name.as_str()),
            false => is_named || name.starts_with("EVIE_") || name.ends_with("_API_KEY"),
        };
        // An empty line of `.env` takes the environment's value.
        let is_from_file =
            in_files.contains(&(name.clone(), value.clone())) && std::env::var(name).as_ref() != Ok(value);
        is_evies
            && !is_folder
            && !is_from_file
            && !value.is_empty()
            && !NOT_TAKEN.split_whitespace().any(|it| it == name)
    };
    config.env.all().filter(is_taken).collect()
}

/// As both Compose and Evie read it.
pub fn line(name: &str, value: &str) -> String {
    if !value.contains(['\'', '\n', '\\']) {
        return format!("{name}='{value}'\n");
    }
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('\n', "\\n");
    format!("{name}=\"{escaped}\"\n")
}

fn filled(text: &str) -> Vec<(String, String)> {
    dotenvy::from_read_iter(text.as_bytes()).flatten().filter(|(_, value)| !value.is_empty()).collect()
}

/// The variables of `restored` for which `present` has another value.
pub fn differing(present: &str, restored: &str) -> Vec<(String, String)> {
    let known = BTreeMap::from_iter(filled(present));
    let differs = |(name, value): &(String, String)| known.get(name).is_some_and(|own| own != value);
    BTreeMap::from_iter(filled(restored)).into_iter().filter(differs).collect()
}

/// What to append to the file `present`, so that it has the variables of `restored` that it lacks or leaves empty.
pub fn missing_lines(present: &str, restored: &str) -> String {
    if present.trim().is_empty() {
        return restored.into();
    }

    let known = filled(present);
    let missing = filled(restored).into_iter().filter(|(name, _)| known.iter().all(|(other, _)| other != name));
    let lines = String::from_iter(missing.map(|(name, value)| line(&name, &value)));
    if lines.is_empty() || present.ends_with('\n') { lines } else { format!("\n{lines}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_is_read_back_as_it_was() {
        for value in ["plain", "a b #c", "$HOME ${X}", "it's \"so\"", "a\\nb\nc\\"] {
            let read = dotenvy::from_read_iter(line("A", value).as_bytes()).next().unwrap().unwrap();
            assert_eq!(read, ("A".into(), value.into()));
        }
    }

    #[test]
    fn a_value_that_is_there_stays() {
        assert_eq!(differing("A=mine\nB=\nC=3", "A=1\nB=2\nC=3"), [("A".into(), "1".into())]);
        assert_eq!(missing_lines("A=mine\nB=", "# old\nA=1\nB=2\nC=\n"), "\nB='2'\n");
        assert_eq!(missing_lines("", "# old\nA=1\n"), "# old\nA=1\n");
    }
}
