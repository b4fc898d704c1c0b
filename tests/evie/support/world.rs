//! One Evie under test: the real binary and the real pi, in a directory of their own.

use std::{
    cell::RefCell,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::Once,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    internet,
    model::Model,
    server::{wait_for, wait_until},
    telegram::{OWNER, TOKEN, Telegram},
};

pub struct World {
    pub telegram: Telegram,
    pub model: Model,
    pub daemon: Option<Child>,
    dir: TempDir,
}

pub struct Ran {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { ok: output.status.success(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn pinned_pi() -> PathBuf {
    let pi = repository().join("pi/node_modules/.bin/pi");
    assert!(pi.exists(), "pi is not installed; scripts/test sets it up");
    pi
}

fn merge(base: &mut toml::Table, extra: toml::Table) {
    for (key, value) in extra {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(extra)) => merge(base, extra),
            (_, toml::Value::Boolean(false)) if key == "telegram" => drop(base.remove(&key)),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

thread_local! {
    static LAST_PANIC: RefCell<String> = RefCell::default();
}

/// A failed test's log and chat are long, and the end of its output must still say what has failed.
fn remember_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            LAST_PANIC.set(panic.to_string());
            usual(panic);
        }));
    });
}

impl World {
    /// `config` is laid over one that points at the stand-ins. `telegram = false` takes the bot away.
    pub fn new(config: &str) -> Self {
        remember_panics();
        let world = Self {
            telegram: Telegram::start(),
            model: Model::start(),
            daemon: None,
            dir: TempDir::with_prefix("evie-").unwrap(),
        };
        world.put(".env", format!("TELEGRAM_BOT_TOKEN={TOKEN}\n"));
        world.configure(config);
        ["notes", "state"].iter().for_each(|dir| fs::create_dir(world.path(dir)).unwrap());
        // One compile cache for all tests halves each start of pi.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pi-cache");
        fs::create_dir_all(&cache).unwrap();
        world.link("state/cache", cache);
        world
    }

    pub fn started(config: &str) -> Self {
        let mut world = Self::new(config);
        world.start();
        world
    }

    pub fn configure(&self, config: &str) {
        let base = format!(
            "notes_dir = 'notes'\nstate_dir = 'state'\ntimezone = 'Europe/Berlin'\n\
             [telegram]\ntoken = '${{TELEGRAM_BOT_TOKEN}}'\nallowed_users = [{OWNER}, 2, 3]\napi_url = '{}'\n\
             [pi]\ncommand = '{}'\nmodel = 'scripted'\nbase_url = '{}'",
            self.telegram.url(),
            pinned_pi().display(),
            self.model.url(),
        );
        let mut table = base.parse().unwrap();
        merge(&mut table, config.replace("$MODEL", &self.model.url()).parse().unwrap());
        self.put("config.toml", table.to_string());
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(relative)
    }

    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn script(&self, relative: &str, content: &str) {
        let draft = format!("{relative}.new");
        self.put(&draft, content);
        // A child writes the file: a descriptor of ours, inherited by another test's fork, would make it "busy".
        assert!(
            Command::new("cp").args([self.path(&draft), self.path(&format!("{draft}er"))]).status().unwrap().success()
        );
        fs::set_permissions(self.path(&format!("{draft}er")), PermissionsExt::from_mode(0o755)).unwrap();
        fs::rename(self.path(&format!("{draft}er")), self.path(relative)).unwrap();
        fs::remove_file(self.path(&draft)).unwrap();
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
    }

    pub fn add_env(&self, lines: &str) {
        self.put(".env", self.read(".env") + lines + "\n");
    }

    /// Empty if there is no such file.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into()
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn appears(&self, relative: &str) {
        wait_until(relative, || self.exists(relative));
    }

    /// The binary, or the one that `EVIE_BINARY` names, with none of the developer's keys in its environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(std::env::var_os("EVIE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_evie").into()));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.path("home"))
            // As in the image and the NixOS module.
            .stdin(Stdio::null());
        command.envs(internet::CERTIFICATE.get().map(|file| ("SSL_CERT_FILE", file)));
        command.env("EVIE_CONFIG", self.path("config.toml")).args(arguments).current_dir("/");
        command
    }

    pub fn evie(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn evie_ok(&self, arguments: &[&str]) -> String {
        let ran = self.evie(arguments);
        assert!(ran.ok, "evie {arguments:?} failed: {}{}", ran.out, ran.err);
        ran.out
    }

    #[track_caller]
    pub fn evie_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.evie_ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    pub fn start(&mut self) {
        self.start_with(|_| {});
    }

    pub fn start_with(&mut self, prepare: impl FnOnce(&mut Command)) {
        let starts = self.log().matches("is running").count();
        let mut command = self.command(&["run"]);
        prepare(command.stderr(fs::File::options().create(true).append(true).open(self.path("log")).unwrap()));
        let mut daemon = command.spawn().unwrap();
        wait_until("Evie to start", || {
            assert_eq!(daemon.try_wait().unwrap(), None, "Evie did not start");
            self.log().matches("is running").count() > starts
        });
        self.daemon = Some(daemon);
    }

    /// Starts Evie with `dir` on a file system of `megabytes`, which only she and [`Self::on_small_disk`] see.
    pub fn start_on_small_disk(&mut self, dir: &str, megabytes: u32) {
        let setup =
            r#"cp -a "$0" "$0.seed"; mount -t tmpfs -o "size=$1m" none "$0"; cp -a "$0.seed/." "$0"; exec "$2" run"#;
        let (dir, log) = (self.path(dir), self.path("log"));
        self.start_with(|evie| {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--mount", "sh", "-ec", setup]).arg(dir).arg(megabytes.to_string());
            command
                .arg(evie.get_program())
                .env_clear()
                .envs(evie.get_envs().map(|(name, value)| (name, value.unwrap())));
            command.current_dir("/").stderr(fs::File::options().append(true).open(log).unwrap());
            *evie = command;
        });
    }

    /// For [`Self::path`] and the like.
    pub fn on_small_disk(&self, relative: &str) -> String {
        format!("/proc/{}/root{}", self.pid(), self.path(relative).display())
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: i32) {
        kill(self.pid(), signal);
    }

    pub fn stop(&mut self) {
        self.signal(libc::SIGTERM);
        let mut daemon = self.daemon.take().unwrap();
        assert!(wait_for("Evie to stop", || daemon.try_wait().unwrap()).success());
    }

    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        self.daemon.take().unwrap().wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// Where `[http]` listens.
    pub fn base_url(&self) -> String {
        self.log().rsplit("listening on ").next().unwrap().lines().next().unwrap().into()
    }

    /// Returns the status and the body.
    pub fn curl(&self, path: &str, arguments: &[&str]) -> (u16, String) {
        let output = Command::new("curl")
            .args(["-sS", "-w", "\n%{http_code}"])
            .args(arguments)
            .arg(self.base_url() + path)
            .output();
        let ran = Ran::from(output.unwrap());
        let (body, status) = ran.out.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.into())
    }

    /// Has pi find the scripted model as each of `models`, under the provider `own`.
    pub fn add_provider(&self, models: Value) {
        let provider = serde_json::json!({ "baseUrl": self.model.url(), "api": "openai-completions", "apiKey": "x", "models": models, "compat": { "supportsStore": false, "maxTokensField": "max_tokens" } });
        self.put("state/pi/models.json", serde_json::json!({ "providers": { "own": provider } }).to_string());
    }

    /// pi tries a failed model call again at once, and not for 14 seconds.
    pub fn retry_quickly(&self) {
        self.put("state/pi/settings.json", r#"{ "retry": { "baseDelayMs": 1 } }"#);
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/evie.db")).unwrap()
    }

    pub fn count(&self, sql: &str) -> i64 {
        self.database().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Every process whose working directory is in this world: pi, shells, scripts, and their keepers.
    pub fn children(&self) -> Vec<u32> {
        let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let root = self.path("");
        pids.filter(|pid: &u32| fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&root)))
            .collect()
    }

    pub fn pis(&self) -> Vec<u32> {
        let is_node = |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.ends_with("node"));
        self.children().into_iter().filter(is_node).collect()
    }
}

/// For `command` and its children, each of `calls` does nothing and gives `errno`.
pub fn fake_calls(command: &mut Command, calls: &[i64], errno: i32) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let calls = calls.iter().map(|call| (*call, vec![])).collect();
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(errno as u32), arch);
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::ErrorKind::Other.into()))
    };
}

/// For `evie` and its children alone, the folder `over` shows what is in `dir`.
pub fn with_mount(evie: &Command, dir: &Path, over: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", r#"mount --bind "$0" "$1"; shift; exec "$@""#]);
    command.arg(dir).arg(over).arg(evie.get_program()).args(evie.get_args());
    command.env_clear().envs(evie.get_envs().map(|(name, value)| (name, value.unwrap()))).current_dir("/");
    command
}

pub fn kill(pid: u32, signal: i32) {
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

impl Drop for World {
    fn drop(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            let _ = daemon.kill().and(daemon.wait());
        }
        if std::thread::panicking() {
            if std::env::var_os("EVIE_KEEP_FAILED").is_some() {
                self.dir.disable_cleanup(true);
                eprintln!("kept in {}", self.dir.path().display());
            }
            let chat: Vec<_> = self
                .telegram
                .inner()
                .shown
                .iter()
                .map(|shown| format!("{}: {:.600}", shown.chat, shown.text))
                .collect();
            eprintln!("--- log\n{}--- chat\n{}", self.log(), chat.join("\n"));
            return eprintln!("--- cause\n{:.2000}", LAST_PANIC.take());
        }
        assert_eq!(self.telegram.inner().violations, Vec::<String>::new());
        assert_eq!(self.model.violations(), Vec::<String>::new());
        assert!(!self.log().contains("AAH-"), "the token is in the log");
    }
}
