//! Getting in at a remote: keys, tokens and host keys, and what to do when that fails.

use std::{path::Path, process::Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{process::Command, sync::Mutex};

use super::{
    command::Git,
    mirror::MIRRORS,
    remote::{Remote, Transport},
};
use crate::{
    engine::{config::Config, failure::Advice},
    sys::{
        hash::sha256,
        process::{self, Tree},
        safe_fs, text,
    },
};

const PASSED_VARIABLES: [&str; 4] = ["PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE"];
/// In the state directory.
const SSH_FOLDER: &str = "ssh";
/// The one key that 0.2.0 made for all remotes. Each of them now has its own, in the same folder.
const SHARED_SSH_KEY: &str = "ssh/id_ed25519";
const KNOWN_HOSTS: &str = "ssh/known_hosts";
/// `accept-new` remembers a host's key at the first meeting, and refuses another ever after.
const SSH: &str = "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new \
                   -o ConnectTimeout=20 -o ServerAliveInterval=15 -o HashKnownHosts=no";

/// It runs in the state directory, so that ssh gets only short paths with nothing to quote.
pub fn command(config: &Config, program: &str) -> Command {
    let mut command = process::command(program);
    command.current_dir(&config.state_dir).env_clear();
    command.envs(PASSED_VARIABLES.iter().filter_map(|name| Some((name, config.env.get(name)?))));
    command
}

/// Git with the remote as `origin`, and with its credential.
pub async fn connect(config: &Config, remote: &Remote, mirror: &Path) -> Result<Git> {
    let mut command = command(config, "git");
    command.envs(config.proxy.variables());
    let git = Git::new(command, mirror).set("remote.origin.url", &remote.url);
    Ok(match &remote.transport {
        Transport::Path => git.env("GIT_ALLOW_PROTOCOL", "file"),
        Transport::Ssh { key_file } => {
            let key = match key_file {
                Some(file) => usable_copy(config, file)?,
                None => public_key(config, remote).await.map(|_| own_key(remote))?,
            };
            let mut ssh = format!("{SSH} -o UserKnownHostsFile={} -i {key}", KNOWN_HOSTS);
            // It comes second, since GitHub lets in the deploy key of any repository, and then shows only that.
            if key_file.is_none() && config.state_dir.join(SHARED_SSH_KEY).exists() {
                ssh += &format!(" -i {}", SHARED_SSH_KEY);
            }
            git.env("GIT_ALLOW_PROTOCOL", "ssh").env("GIT_SSH_COMMAND", ssh)
        }
        Transport::Http { credentials } => {
            // A redirect would take the header along.
            let git = git.env("GIT_ALLOW_PROTOCOL", "https:http").set("http.followRedirects", "false");
            let mut git = git.set("http.lowSpeedLimit", "1").set("http.lowSpeedTime", "60");
            if let Some(file) = config.env.get("SSL_CERT_FILE") {
                git = git.set("http.sslCAInfo", &file);
            }
            match credentials {
                Some(credentials) => git.set("http.extraHeader", &format!("Authorization: Basic {credentials}")),
                None => git,
            }
        }
    })
}

/// ssh refuses a key that others can read, or whose line ends an editor has changed.
fn usable_copy(config: &Config, file: &Path) -> Result<String> {
    let unreadable = |error| Advice(format!("I cannot read the ssh_key_file {} ({error}).", file.display()));
    let key = text::decode_file(&std::fs::read(file).map_err(unreadable)?);
    let public =
        format!("{} holds no private key. Name the private half, which has no .pub, as ssh_key_file.", file.display());
    ensure!(key.contains("PRIVATE KEY"), Advice(public));
    let copy = format!("{}/{}.key", MIRRORS, sha256(file.as_os_str().as_encoded_bytes()));
    let state = &config.state_dir;
    safe_fs::private_dir(&state.join(SSH_FOLDER))?;
    safe_fs::write(
        &safe_fs::real_path(&state.join(&copy))?,
        String::from_iter(key.trim().lines().flat_map(|line| [line.trim(), "\n"])).as_bytes(),
        Some(0o600),
    )?;
    Ok(copy)
}

/// From the state directory. GitHub takes a deploy key for only one repository, so each remote has its own.
fn own_key(remote: &Remote) -> String {
    format!("{}/{}", SSH_FOLDER, sha256(remote.url.trim_end_matches('/').trim_end_matches(".git")))
}

/// That of Evie's own key for `remote`, which is made at its first use.
async fn public_key(config: &Config, remote: &Remote) -> Result<String> {
    static MAKING: Mutex<()> = Mutex::const_new(());
    let _alone = MAKING.lock().await;
    let private = config.state_dir.join(own_key(remote));
    let public = private.with_extension("pub");
    if !public.exists() || !private.exists() {
        safe_fs::private_dir(&config.state_dir.join(SSH_FOLDER))?;
        // Nobody can have been told of a key whose public half was never written.
        let _ = std::fs::remove_file(&private);
        let mut keygen = command(config, "ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "evie", "-f", &own_key(remote)]).stdin(Stdio::null());
        let missing = || Advice("I cannot make an ssh key. Install OpenSSH's client, and try again.".into());
        ensure!(Tree::spawn(&mut keygen).with_context(missing)?.wait().await?.success(), missing());
    }
    Ok(std::fs::read_to_string(public)?.trim().into())
}

/// An [`Advice`] for what somebody must mend. Any other error may pass by itself.
pub async fn explain(config: &Config, remote: &Remote, errors: &str) -> anyhow::Error {
    let url = &remote.url;
    let lower = errors.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let is_refused = says(&["permission denied (", "could not read username", "authentication failed", "error: 403"]);
    let advice = match &remote.transport {
        _ if says(&["host identification has changed", "host key verification failed"]) => format!(
            "The host key of {url} has changed, so I refuse to connect. If you know why, remove the host's line \
             from {}.",
            config.state_dir.join(KNOWN_HOSTS).display()
        ),
        Transport::Ssh { key_file: Some(file) } if is_refused => format!(
            "I cannot log in to {url} with the key {}. It needs write access there, and must have no passphrase.",
            file.display()
        ),
        Transport::Ssh { key_file: None } if is_refused => {
            let key = public_key(config, remote).await.unwrap_or_default();
            format!("{url} does not know my ssh key. Add it there as a deploy key, with write access:\n{key}")
        }
        // So GitHub and Gitea answer to the key of another repository.
        Transport::Ssh { key_file: None } if says(&["repository not found", "denied to deploy key", "deploy key:"]) => {
            let key = public_key(config, remote).await.unwrap_or_default();
            format!(
                "{url} is not there, or does not know my ssh key. Add it there as a deploy key, with write access:\n{key}"
            )
        }
        Transport::Http { credentials: Some(_) } if is_refused => {
            format!("{url} refuses the token. Check that it is whole, has not expired, and may read and write there.")
        }
        Transport::Http { .. } if is_refused => {
            format!("{url} refuses me. Set token to an access token that may read and write it.")
        }
        _ if says(&["ssh: not found", "ssh: command not found"]) => "Install OpenSSH's client: git needs ssh.".into(),
        _ if says(&["not found", "does not appear to be a git repository", "error: 30"]) => {
            format!("There is no repository that I may read at {url}. Create it, or correct the address or the token.")
        }
        _ => return anyhow!("git could not talk to {url}: {}", text::one_line(errors, 300)),
    };
    Advice(advice).into()
}

/// Returns how many branches it has. It changes nothing, and needs no mirror.
pub async fn try_remote(config: &Config, remote: &Remote) -> Result<usize> {
    safe_fs::private_dir(&config.state_dir)?;
    let git = connect(config, remote, Path::new("/dev/null")).await?;
    let ran = git.try_run(&["ls-remote", "--heads", "origin"]).await?;
    if ran.code != Some(0) {
        return Err(explain(config, remote, &ran.errors).await);
    }
    Ok(text::decode(&ran.output).lines().count())
}
