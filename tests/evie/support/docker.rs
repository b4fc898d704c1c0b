//! Evie's image, run by testcontainers on directories of a `World`.

use std::process::Command;

use testcontainers::{
    ContainerAsync, GenericImage, ImageExt,
    core::{AccessMode, ExecCommand, Mount},
    runners::AsyncRunner,
};

use super::{Ran, TOKEN, World, server::RUNTIME, wait_until};

/// A variable that `scripts/test` sets. A test that needs one is marked as ignored.
pub fn prepared(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run this test with scripts/test"))
}

/// The name of the image that was built from the Dockerfile.
pub fn image() -> String {
    prepared("EVIE_TEST_IMAGE")
}

#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let ran = Ran::from(command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; use scripts/test")));
    assert!(ran.ok, "{command:?} failed: {}{}", ran.out, ran.err);
    ran.out
}

/// Through a container, since whoever runs the tests need not be root.
pub fn chown(image: &str, world: &World, relative: &str, owner: &str) {
    let mut command = Command::new("docker");
    command.args(["run", "--rm", "--network=none", "--entrypoint=/usr/bin/chown", "--volume"]);
    command.arg(format!("{}:/world", world.path("").display()));
    output_of(command.args([image, "-hR", owner, &format!("/world/{relative}")]));
}

/// Makes the world's directory removable again.
pub fn take_back(image: &str, world: &World) {
    let user = rustix::process::getuid();
    if !user.is_root() {
        chown(image, world, "", &user.as_raw().to_string());
    }
}

pub struct Container {
    pub world: World,
    /// Makes the state a file system of its own, of this size.
    pub state_bytes: Option<i64>,
    image: String,
    running: Option<ContainerAsync<GenericImage>>,
}

impl Container {
    /// Not yet started. `config` is laid over one that points at the stand-ins.
    pub fn new(config: &str) -> Self {
        let image = image();
        let world = World::new(config);
        let mut table: toml::Table = world.read("config.toml").parse().unwrap();
        table.extend([("notes_dir", "/notes"), ("state_dir", "/state")].map(|(key, dir)| (key.into(), dir.into())));
        table["pi"].as_table_mut().unwrap().remove("command");
        world.put("config/config.toml", table.to_string());
        // The world's link to a shared cache leads nowhere in a container.
        std::fs::remove_file(world.path("state/cache")).unwrap();
        ["scripts", "store"].iter().for_each(|dir| std::fs::create_dir(world.path(dir)).unwrap());
        Self { world, state_bytes: None, image, running: None }
    }

    /// Replaces the container, if there is one, with a new one that runs `command`.
    pub fn launch(&mut self, command: &[&str]) {
        self.remove();
        let (name, tag) = self.image.rsplit_once(':').unwrap();
        let mount =
            |from, to, mode| Mount::bind_mount(self.world.path(from).to_string_lossy(), to).with_access_mode(mode);
        let state = match self.state_bytes {
            Some(bytes) => Mount::tmpfs_mount("/state").with_size_bytes(bytes),
            None => mount("state", "/state", AccessMode::ReadWrite),
        };
        let request = GenericImage::new(name, tag)
            .with_cmd(command.iter().copied())
            .with_network("host")
            .with_readonly_rootfs(true)
            .with_env_var("TELEGRAM_BOT_TOKEN", TOKEN)
            .with_env_var("INHERITED", "from-docker")
            .with_mount(Mount::tmpfs_mount("/tmp"))
            .with_mount(mount("notes", "/notes", AccessMode::ReadWrite))
            .with_mount(state)
            .with_mount(mount("config", "/config", AccessMode::ReadOnly))
            .with_mount(mount("scripts", "/scripts", AccessMode::ReadOnly))
            .with_mount(mount("store", "/nix/store", AccessMode::ReadOnly));
        self.running = Some(RUNTIME.block_on(request.start()).unwrap());
    }

    pub fn start(&mut self) {
        self.launch(&["evie", "run"]);
        wait_until("Evie to connect", || self.log().contains("connected to Telegram"));
    }

    pub fn exec(&self, command: &[&str]) -> Ran {
        RUNTIME.block_on(async {
            let command = ExecCommand::new(command.iter().copied());
            let mut exec = self.running.as_ref().unwrap().exec(command).await.unwrap();
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
            let out = text(exec.stdout_to_vec().await.unwrap());
            let err = text(exec.stderr_to_vec().await.unwrap());
            // The engine learns the code a moment after the output ends.
            loop {
                if let Some(code) = exec.exit_code().await.unwrap() {
                    return Ran { ok: code == 0, out, err };
                }
            }
        })
    }

    #[track_caller]
    pub fn exec_ok(&self, command: &[&str]) -> String {
        let ran = self.exec(command);
        assert!(ran.ok, "{command:?} failed: {}{}", ran.out, ran.err);
        ran.out
    }

    /// The name of every process, zombies included.
    pub fn processes(&self) -> Vec<String> {
        let list = "for p in /proc/[0-9]*; do [ $p = /proc/$$ ] || { read -r name <$p/comm && echo $name; }; done; :";
        self.exec_ok(&["sh", "-c", list]).lines().map(Into::into).collect()
    }

    pub fn log(&self) -> String {
        let log = self.running.as_ref().and_then(|running| RUNTIME.block_on(running.stderr_to_vec()).ok());
        String::from_utf8_lossy(&log.unwrap_or_default()).into()
    }

    fn remove(&mut self) {
        self.world.put("log", self.world.log() + &self.log());
        if let Some(running) = self.running.take() {
            RUNTIME.block_on(running.rm()).unwrap();
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.remove();
        take_back(&self.image, &self.world);
    }
}
