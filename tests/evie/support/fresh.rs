//! An Evie whom nobody has set up, and the forms by which somebody does.

use super::{
    home_servers::PASSWORD,
    model::{Model, Request},
    services::free_port,
    session::Session,
    *,
};

impl World {
    /// With the config that `evie init` writes. `.env` only points at the folders, pi and the stand-in for Telegram.
    pub fn fresh() -> Self {
        let world = Self::new("");
        world.put("config.toml", include_str!("../../../src/engine/config/default.toml"));
        let path = format!("{}:{}", pinned_pi().parent().unwrap().display(), std::env::var("PATH").unwrap());
        let (telegram, port) = (world.telegram.url(), free_port());
        let lines = format!(
            "EVIE_NOTES_DIR=notes\nEVIE_STATE_DIR=state\nPATH='{path}'\nTZ=UTC\nTELEGRAM_API_URL={telegram}\n\
             EVIE_SETUP_LISTEN=127.0.0.1:{port}\n"
        );
        world.put(".env", lines);
        world.model.be_a_server();
        world
    }
}

/// The last link that claims her.
pub fn first_link(log: impl Fn() -> String) -> String {
    wait_for("the first link", || log().split_whitespace().rfind(|word| word.contains("/login#")).map(Into::into))
}

/// Answers `evie doctor`'s try, and makes a brief of all that it is told.
pub fn able_model(request: &Request) -> Option<Reply> {
    match request.results().pop() {
        Some(code) if request.prompt().contains("get_code") => Some(Reply::Text(code)),
        None if request.prompt().contains("get_code") => Some(Reply::Tool("get_code".into(), json!({}))),
        _ if request.prompt().contains("my morning brief") => {
            Some(Reply::Text(format!("Your brief:\n\n{}", request.prompt())))
        }
        _ => None,
    }
}

impl Model {
    /// It lists its models, and passes a try.
    pub fn be_a_server(&self) {
        self.serve_only(
            "/v1/models",
            json!({ "data": [{ "id": "other" }, { "id": "scripted", "max_model_len": 64000 }] }),
        );
        self.script(able_model);
    }
}

impl Session {
    /// Sends a form, and returns the page that the browser would end up on.
    #[track_caller]
    pub fn send(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let (mut status, mut answer) = self.form(path, fields);
        while status == 303 {
            (status, answer) = self.get(answer.split_once("location: ").unwrap().1.lines().next().unwrap());
        }
        answer.replace("&#39;", "'").replace("&#34;", "\"").replace("&#38;", "&")
    }

    #[track_caller]
    pub fn use_server(&self, url: &str) {
        assert_has!(self.send("/settings/model/server", &[("url", url)]), "Now choose a model");
        assert_has!(self.send("/settings/model/server", &[("model", "scripted")]), "Saved.");
    }

    #[track_caller]
    pub fn pair(&self, world: &World) {
        let page = self.send("/settings/telegram", &[("telegram.token", TOKEN)]);
        let code = page.split_once("?start=").expect(&page).1.split('"').next().unwrap();
        world.ask(&format!("/start {code}"), "Hello");
    }

    /// Tries servers that are typed in, with the password that they have. Returns the page that follows.
    #[track_caller]
    pub fn try_servers(&self, imap: &str, caldav: &str, more: &[(&str, &str)]) -> String {
        // This provider is known, so nothing is looked up.
        assert_has!(self.send("/settings/accounts/find", &[("address", "me@pm.me")]), "Proton Bridge");
        let username = if imap.is_empty() { "me" } else { "me@example.org" };
        let mut fields = vec![("imap", imap), ("caldav", caldav), ("username", username), ("password", PASSWORD)];
        fields.retain(|(name, _)| more.iter().all(|(other, _)| name != other));
        self.send("/settings/accounts/servers", &[&fields, more].concat())
    }

    /// Ticks the offers with these words in their titles, on the page that lists them.
    #[track_caller]
    pub fn choose(&self, page: &str, used: &[&str], shared: &[&str]) -> String {
        let titles = Vec::from_iter(
            page.split("role=\"group\" aria-label=\"").skip(1).map(|rest| rest.split('"').next().unwrap()),
        );
        let number = |word: &&str| titles.iter().position(|title| title.contains(word)).expect(page);
        let used = used.iter().chain(shared).map(|word| format!("use-{}", number(word)));
        let names = Vec::from_iter(used.chain(shared.iter().map(|word| format!("share-{}", number(word)))));
        self.send("/settings/accounts/choose", &Vec::from_iter(names.iter().map(|name| (name.as_str(), "on"))))
    }

    /// The pages of their accounts.
    pub fn accounts(&self) -> Vec<String> {
        let page = self.page("/settings/accounts");
        page.split("class=\"row\" href=\"").skip(1).map(|rest| rest.split('"').next().unwrap().into()).collect()
    }
}

/// The lines of an event that lasts all of today, in whichever zone.
pub fn today(title: &str) -> String {
    let [start, end] = [-1, 2].map(|days| (chrono::Utc::now() + chrono::TimeDelta::days(days)).format("%Y%m%d"));
    format!("SUMMARY:{title}\nDTSTART;VALUE=DATE:{start}\nDTEND;VALUE=DATE:{end}")
}
