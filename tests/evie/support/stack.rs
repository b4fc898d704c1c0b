//! The real `compose.yaml`, in a fresh copy of the tree under `clone/` of a `World`.

use std::{fs, process::Command, sync::LazyLock};

use super::{
    Ran, TOKEN, Value, World,
    docker::{self, output_of},
    json, pairing_code, repository, wait_until,
};

static HAS_PLUGIN: LazyLock<bool> =
    LazyLock::new(|| Command::new("docker").args(["compose", "version"]).output().unwrap().status.success());

pub struct Stack {
    pub world: World,
    /// The service in `compose.override.yaml`.
    pub overrides: Value,
    /// Variables in the shell that runs Compose.
    pub shell: Vec<(&'static str, String)>,
    image: String,
}

impl Stack {
    /// Not yet up, and with no `.env`.
    pub fn fresh() -> Self {
        let image = docker::image();
        let world = World::new("");
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let files = output_of(Command::new("git").args(list).current_dir(repository()));
        for file in files.split('\0').filter(|file| repository().join(file).is_file()) {
            let copy = world.path("clone").join(file);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(repository().join(file), copy).unwrap();
        }
        // The stand-ins listen on loopback only.
        let overrides = json!({
            "network_mode": "host",
            "healthcheck": { "interval": "1s", "start_period": "1ms" },
        });
        Self { world, overrides, shell: Vec::new(), image }
    }

    /// Not yet up. Its `.env` is the example, with the stand-ins filled in.
    pub fn new() -> Self {
        let stack = Self::fresh();
        let example = stack.world.read("clone/.env.example");
        stack.world.put("clone/.env", example.replace("TELEGRAM_BOT_TOKEN=", &format!("TELEGRAM_BOT_TOKEN={TOKEN}")));
        stack.set("EVIE_DOCKER_IMAGE", &stack.image);
        stack.set("TELEGRAM_API_URL", stack.world.telegram.url());
        stack.set("EVIE_BASE_URL", &stack.world.model.url().replace("127.0.0.1", "host.docker.internal"));
        stack.set("EVIE_MODEL", "scripted");
        stack
    }

    /// Adds a line to `.env`.
    pub fn set(&self, name: &str, value: &str) {
        self.world.put("clone/.env", format!("{}{name}={value}\n", self.world.read("clone/.env")));
    }

    pub fn chown(&self, relative: &str, owner: &str) {
        docker::chown(&self.image, &self.world, relative, owner);
    }

    /// Compose, with none of the developer's settings for Evie.
    pub fn compose(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(if *HAS_PLUGIN { "docker" } else { "docker-compose" });
        let is_needed =
            |name: &str| name.starts_with("DOCKER_") || ["RUST_IMAGE", "NODE_IMAGE", "PATH", "HOME"].contains(&name);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| is_needed(name)));
        command.envs(self.shell.clone());
        let project = self.world.path("").file_name().unwrap().to_string_lossy().to_lowercase();
        command.env("COMPOSE_PROJECT_NAME", project).current_dir(self.world.path("clone"));
        command.args(HAS_PLUGIN.then_some("compose")).args(arguments);
        command
    }

    pub fn up(&self) {
        let keys = self.overrides.as_object().unwrap().iter().map(|(key, value)| format!("    {key}: {value}\n"));
        let hosts = "    extra_hosts: !override ['host.docker.internal:127.0.0.1']\n";
        self.world
            .put("clone/compose.override.yaml", format!("services:\n  evie:\n{hosts}{}", String::from_iter(keys)));
        output_of(&mut self.compose(&["up", "--detach"]));
    }

    pub fn up_and_pair(&self) {
        self.up();
        self.world.ask(&format!("/start {}", pairing_code(|| self.log())), "Hello");
    }

    pub fn log(&self) -> String {
        Ran::from(self.compose(&["logs", "--no-log-prefix"]).output().unwrap()).out
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// What `docker compose exec evie …` prints.
    #[track_caller]
    pub fn exec(&self, command: &[&str]) -> String {
        output_of(self.compose(&["exec", "-T", "evie"]).args(command))
    }

    pub fn inspect(&self) -> Value {
        let id = output_of(&mut self.compose(&["ps", "--all", "--quiet"]));
        let found = output_of(Command::new("docker").args(["inspect", id.trim()]));
        serde_json::from_str::<Value>(&found).unwrap()[0].take()
    }

    #[track_caller]
    pub fn becomes(&self, health: &str) {
        wait_until(health, || self.inspect()["State"]["Health"]["Status"] == health);
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.world.put("log", self.log());
        let mut down = self.compose(&["down", "--timeout=0"]);
        // Only an image that this stack built is its own to remove.
        let _ = down.args(self.overrides.get("build").is_some().then_some("--rmi=local")).output();
        docker::take_back(&self.image, &self.world);
    }
}
