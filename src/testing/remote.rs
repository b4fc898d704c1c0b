//! A git remote in a folder, and another device that works on it.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::sys::text;

pub struct Remote(TempDir);

impl Remote {
    /// Its branch `main` has these files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let remote = Self(TempDir::new().unwrap());
        remote.git(".", &["init", "--bare", "--initial-branch=main", "remote.git"]);
        remote.git(".", &["init", "--initial-branch=main", "device"]);
        remote.git("device", &["remote", "add", "origin", "../remote.git"]);
        remote.commit_and_push(files);
        remote
    }

    pub fn address(&self) -> String {
        self.0.path().canonicalize().unwrap().join("remote.git").display().to_string()
    }

    /// The other device pulls, writes these files, and pushes.
    pub fn change(&self, files: &[(&str, &str)]) {
        self.git("device", &["pull", "origin", "main"]);
        self.commit_and_push(files);
    }

    pub fn read(&self, path: &str) -> String {
        self.git("remote.git", &["show", &format!("main:{path}")])
    }

    /// One on each line.
    pub fn paths(&self) -> String {
        self.git("remote.git", &["ls-tree", "-r", "--name-only", "main"])
    }

    pub fn last_subject(&self) -> String {
        self.git("remote.git", &["log", "-1", "--format=%s", "main"]).trim().into()
    }

    fn commit_and_push(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            let file = self.0.path().join("device").join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
        self.git("device", &["add", "--all"]);
        self.git("device", &["-c", "user.name=Device", "-c", "user.email=device@example.org", "commit", "-m", "Edit"]);
        self.git("device", &["push", "origin", "main"]);
    }

    fn git(&self, folder: &str, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(self.0.path().join(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let ran = git.output().unwrap();
        assert!(ran.status.success(), "{}", text::decode(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }
}
