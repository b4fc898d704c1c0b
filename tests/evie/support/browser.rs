//! The web app in a real Chromium. `EVIE_SCREENSHOTS` names a folder for pictures of each page that is checked.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use super::{Value, World, docker::output_of, json, repository, server::PATIENCE};

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub fn open(world: &World) -> Self {
        Self::at(&world.base_url())
    }

    pub fn at(base: &str) -> Self {
        let chromium = output_of(Command::new("sh").args(["-c", "command -v chromium"]));
        let mut node = Command::new("node");
        node.arg(repository().join("tests/evie/support/browser.mjs"));
        node.args([chromium.trim(), base, &PATIENCE.as_millis().to_string()]);
        let mut driver = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver }
    }

    pub fn signed_in(world: &World, link: &str) -> Self {
        let mut browser = Self::open(world);
        browser.go(link).click("Sign in on this device").run("await page.waitForURL('**/chat/*')");
        browser
    }

    /// Runs JavaScript in which Playwright's `page` and the helpers of browser.mjs are known.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(script)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = line.parse().expect("the browser has ended");
        assert!(answer["error"].is_null(), "{script}\n{}", answer["error"].as_str().unwrap());
        answer["value"].take()
    }

    #[track_caller]
    fn call(&mut self, function: &str, argument: &str) -> &mut Self {
        self.run(&format!("await {function}({}); await page.waitForLoadState()", json!(argument)));
        self
    }

    #[track_caller]
    pub fn go(&mut self, address: &str) -> &mut Self {
        self.call("page.goto", address)
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.call("sees", text)
    }

    /// The last button or link of this name.
    #[track_caller]
    pub fn click(&mut self, name: &str) -> &mut Self {
        self.call("click", name)
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) -> &mut Self {
        self.call(&format!("page.locator({}).fill", json!(selector)), text)
    }

    #[track_caller]
    pub fn key(&mut self, key: &str) -> &mut Self {
        self.call("page.keyboard.press", key)
    }

    #[track_caller]
    pub fn types(&mut self, text: &str) -> &mut Self {
        self.call("page.keyboard.type", text)
    }

    /// Sends a message in the open chat.
    #[track_caller]
    pub fn write(&mut self, text: &str) -> &mut Self {
        self.call("write", text)
    }

    /// What it finds fails the test at its end. `name` is for the screenshots.
    #[track_caller]
    pub fn check(&mut self, name: &str) -> &mut Self {
        self.call("check", name)
    }

    pub fn reload(&mut self) -> &mut Self {
        self.run("await page.reload()");
        self
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.run(&format!("return page.innerText({})", json!(selector))).as_str().unwrap().into()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let faults = if std::thread::panicking() { json!([]) } else { self.run("return faults") };
        self.driver.stdin.take();
        self.driver.wait().unwrap();
        assert!(faults == json!([]), "{faults:#}");
    }
}
