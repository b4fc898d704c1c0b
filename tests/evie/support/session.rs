//! The web app over plain HTTP, as a client of one's own could use it.

use std::process::Command;

use super::{Ran, Value, World, json, repository, services::free_port};

pub struct Session {
    pub base: String,
    pub cookie: String,
}

/// The config of a web app on a port that stays the same after a restart. `keys` go under `[http]`.
pub fn http(keys: &str) -> String {
    let modules = repository().join("web/node_modules");
    format!("[http]\nlisten = '127.0.0.1:{}'\nmodules_dir = {modules:?}\n{keys}\n", free_port())
}

impl World {
    /// What `/web` gives this user.
    #[track_caller]
    pub fn web_link(&self, user: i64) -> String {
        let before = self.telegram.count(user, "/login#");
        self.telegram.write(user, "/web");
        self.telegram
            .nth(before + 1, user, "/login#")
            .text
            .lines()
            .find(|line| line.contains("/login#"))
            .unwrap()
            .into()
    }
}

impl Session {
    pub fn signed_out(base: &str) -> Self {
        Self { base: base.into(), cookie: "none=".into() }
    }

    #[track_caller]
    pub fn of(link: &str) -> Self {
        let session = Self::signed_out(link.split_once("/login#").unwrap().0);
        let (_, answer) = session.form("/login", &[("link", link)]);
        let cookie = answer.split_once("set-cookie: ").expect("the link was refused").1.split(';').next().unwrap();
        Self { cookie: cookie.into(), ..session }
    }

    pub fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-sSiN", "--globoff", "-b", &self.cookie]).arg(format!("{}{path}", self.base));
        curl
    }

    /// Returns the status, and the head with the body.
    #[track_caller]
    pub fn request(&self, path: &str, arguments: &[&str]) -> (u16, String) {
        let ran = Ran::from(self.curl(path).args(["-H", "Expect:"]).args(arguments).output().unwrap());
        (ran.out.split(' ').nth(1).expect(&ran.err).parse().unwrap(), ran.out)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        self.request(path, &[])
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let (status, answer) = self.get(path);
        assert_eq!(status, 200, "{path}: {answer}");
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }

    #[track_caller]
    pub fn post(&self, path: &str, arguments: &[&str]) -> (u16, String) {
        self.request(path, &[&["-X", "POST", "-H", &format!("Origin: {}", self.base)], arguments].concat())
    }

    #[track_caller]
    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> (u16, String) {
        self.post(path, &["-d", &form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()])
    }

    #[track_caller]
    pub fn json(&self, path: &str, body: Value) -> u16 {
        self.post(path, &["--json", &body.to_string()]).0
    }

    /// Where a form leads.
    #[track_caller]
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let (_, answer) = self.form(path, fields);
        answer.split_once("location: ").expect(&answer).1.lines().next().unwrap().into()
    }

    /// `chat` is a chat's path.
    #[track_caller]
    pub fn write(&self, chat: &str, key: &str, text: &str) {
        assert_eq!(self.json(&format!("{chat}/messages"), json!({ "key": key, "text": text })), 204);
    }
}
