//! Git as a person runs it, and a real sshd and a real Gitea on loopback.

use std::{
    collections::BTreeMap,
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::{
    docker::output_of,
    services::{Service, free_port},
    *,
};

fn git_command(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("GIT_SSL_NO_VERIFY", "1").env("NO_PROXY", "*");
    for setting in ["user.name=Laptop", "user.email=laptop@example.org", "init.defaultBranch=main", "safe.directory=*"]
    {
        command.args(["-c", setting]);
    }
    command
}

pub fn try_git(dir: &Path, arguments: &[&str]) -> Ran {
    git_command(dir).args(arguments).output().unwrap().into()
}

#[track_caller]
pub fn git(dir: &Path, arguments: &[&str]) -> String {
    let ran = try_git(dir, arguments);
    assert!(ran.ok, "git {arguments:?}: {}{}", ran.out, ran.err);
    ran.out.trim_end().into()
}

/// The text of each file that matches `pathspec`, whether git tracks it or not.
pub fn texts(dir: &Path, pathspec: &str) -> BTreeMap<String, String> {
    let names = git(dir, &["ls-files", "--cached", "--others", pathspec]);
    names.lines().map(|name| (name.into(), fs::read_to_string(dir.join(name)).unwrap())).collect()
}

/// A second clone.
pub struct Laptop(pub PathBuf);

impl Laptop {
    /// Of a new, empty `remote.git` in the world.
    pub fn with_remote(world: &World) -> Self {
        git(&world.path(""), &["init", "--bare", "remote.git"]);
        git(&world.path("remote.git"), &["config", "receive.denyNonFastForwards", "true"]);
        Self::clone(world, "remote.git")
    }

    pub fn clone(world: &World, url: &str) -> Self {
        git(&world.path(""), &["clone", url, "laptop"]);
        Self(world.path("laptop"))
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.0, arguments)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
        fs::write(self.0.join(path), content).unwrap();
    }

    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, content)| self.put(path, content));
        self.git(&["add", "--all"]);
        self.git(&["commit", "-m", "From the laptop"]);
    }

    #[track_caller]
    pub fn push(&self, files: &[(&str, &str)]) {
        self.commit(files);
        self.git(&["push", "origin", "HEAD"]);
    }

    /// Pulls until the file has this content. Empty stands for no file.
    #[track_caller]
    pub fn gets(&self, path: &str, content: &str) {
        wait_until(&format!("{content:?} in {path}"), || {
            try_git(&self.0, &["pull", "--ff-only"]);
            fs::read_to_string(self.0.join(path)).unwrap_or_default() == content
        });
    }
}

fn in_path(program: &str) -> PathBuf {
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let found = std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{program} is not installed; scripts/test sets it up"))
}

pub fn make_key(file: &Path) -> String {
    let _ = fs::remove_file(file);
    output_of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(file));
    fs::read_to_string(file.with_extension("pub")).unwrap()
}

/// It lets in the user who runs the tests, with the keys that it is given.
pub struct Sshd {
    port: u16,
    dir: TempDir,
    running: Option<Service>,
}

impl Sshd {
    pub fn start() -> Self {
        let mut sshd = Self { port: free_port(), dir: TempDir::with_prefix("evie-sshd-").unwrap(), running: None };
        sshd.restart_with_new_host_key();
        sshd
    }

    pub fn restart_with_new_host_key(&mut self) {
        self.running = None;
        let (dir, port) = (self.dir.path(), self.port);
        make_key(&dir.join("host"));
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {0}/host\nAuthorizedKeysFile {0}/keys\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n",
            dir.display()
        );
        fs::write(dir.join("config"), config).unwrap();
        // As root, sshd wants this folder.
        let _ = fs::create_dir("/run/sshd");
        let sshd = Command::new(in_path("sshd")).args(["-D", "-q", "-f"]).arg(dir.join("config")).spawn();
        self.running = Some(Service(sshd.unwrap()));
        wait_until("sshd", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    pub fn allow(&self, public_key: &str) {
        fs::write(self.dir.path().join("keys"), public_key).unwrap();
    }

    pub fn url(&self, repository: &Path) -> String {
        format!(
            "ssh://{}@127.0.0.1:{}{}",
            output_of(Command::new("id").arg("-un")).trim(),
            self.port,
            repository.display()
        )
    }
}

/// With the users `me` and `visitor`, and the private repository `me/site`, on which both work.
pub struct Gitea {
    pub port: u16,
    pub token: String,
    pub visitors_token: String,
    scheme: &'static str,
    _running: Service,
    dir: TempDir,
}

impl Gitea {
    /// `scheme` is `http` or `https`.
    pub fn start(scheme: &'static str) -> Self {
        let (dir, port) = (TempDir::with_prefix("evie-gitea-").unwrap(), free_port());
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                           -subj /CN=gitea -addext subjectAltName=IP:127.0.0.1";
        output_of(Command::new("openssl").args(certificate.split_whitespace()).current_dir(&dir));
        let path = dir.path().display();
        // Pages of two make every list a test of paging.
        let config = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[server]\nPROTOCOL = {scheme}\nHTTP_ADDR = 127.0.0.1\n\
             HTTP_PORT = {port}\nROOT_URL = {scheme}://127.0.0.1:{port}/\nLOCAL_ROOT_URL = {scheme}://127.0.0.1:{port}/\n\
             CERT_FILE = {path}/cert.pem\nKEY_FILE = {path}/key.pem\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\n[oauth2]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n\
             [indexer]\nISSUE_INDEXER_TYPE = db\n[api]\nMAX_RESPONSE_ITEMS = 2\n[log]\nLEVEL = Error\n"
        );
        fs::write(dir.path().join("app.ini"), config).unwrap();
        let gitea = |arguments: &str| {
            let mut command = Command::new(in_path("gitea"));
            command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", dir.path()).env("USER", "git");
            command.arg("-w").arg(dir.path()).arg("-c").arg(dir.path().join("app.ini"));
            command.args(arguments.split_whitespace());
            command
        };
        output_of(&mut gitea("migrate"));
        let [token, visitors_token] = ["me", "visitor"].map(|name| {
            let create = format!(
                "admin user create --username {name} --email {name}@example.org --random-password \
                 --must-change-password=false --access-token --access-token-scopes all"
            );
            let said = output_of(&mut gitea(&create));
            said.split_whitespace().find(|word| word.len() == 40).unwrap().to_owned()
        });
        let running = Service(gitea("web").stdout(Stdio::null()).spawn().unwrap());
        wait_until("gitea", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let gitea = Self { port, token, visitors_token, scheme, _running: running, dir };
        gitea.call(&gitea.token, "POST", "user/repos", json!({ "name": "site", "private": true, "auto_init": true }));
        gitea.call(&gitea.token, "PUT", "repos/me/site/collaborators/visitor", json!({ "permission": "write" }));
        gitea
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}/me/site.git", self.scheme, self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("cert.pem")
    }

    pub fn laptop(&self, world: &World) -> Laptop {
        Laptop::clone(world, &self.url().replace("://", &format!("://visitor:{}@", self.visitors_token)))
    }

    #[track_caller]
    fn call(&self, token: &str, method: &str, path: &str, body: Value) -> Value {
        let mut curl = Command::new("curl");
        curl.args([
            "-sSk",
            "--noproxy",
            "*",
            "--fail-with-body",
            "-X",
            method,
            "-H",
            &format!("Authorization: token {token}"),
        ]);
        if !body.is_null() {
            curl.args(["-H", "Content-Type: application/json", "-d", &body.to_string()]);
        }
        let answer = output_of(curl.arg(format!("{}://127.0.0.1:{}/api/v1/{path}", self.scheme, self.port)));
        serde_json::from_str(&answer).unwrap_or_default()
    }

    /// `path` is below the repository's.
    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.call(&self.token, "GET", &format!("repos/me/site/{path}"), Value::Null)).unwrap()
    }

    /// As the visitor.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.call(&self.visitors_token, "POST", &format!("repos/me/site/{path}"), body)
    }
}

/// After a kill of Evie, which also ends the remote's own git, since a path makes that a child of hers.
pub fn unlock_remote(world: &World) {
    let _ = fs::remove_file(world.path("remote.git/refs/heads/main.lock"));
    let _ = fs::remove_file(world.path("remote.git/HEAD.lock"));
}
