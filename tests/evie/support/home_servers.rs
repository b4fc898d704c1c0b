//! Dovecot and Radicale on loopback, and a relay that loses an answer.

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use tempfile::TempDir;

use super::{
    docker::output_of,
    services::{Service, free_port},
    *,
};

pub const PASSWORD: &str = "open sesame 42";

/// As Proton Bridge's is, and most that people make themselves.
const SELF_SIGNED: &str = "-subj /CN=home -addext basicConstraints=CA:TRUE";

/// Writes `cert.pem` and `key.pem`, for 127.0.0.1.
fn make_certificate(dir: &Path, more: &str) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                     -addext subjectAltName=IP:127.0.0.1";
    output_of(Command::new("openssl").args(arguments.split_whitespace().chain(more.split(' '))).current_dir(dir));
}

fn wait_for_port(what: &str, port: u16) {
    wait_until(what, || TcpStream::connect(("127.0.0.1", port)).is_ok());
}

/// One account. It starts with an empty inbox, `Entwürfe` for drafts, `Archiv` and `Trash`.
pub struct Dovecot {
    pub port: u16,
    pub tls_port: u16,
    running: Option<Child>,
    dir: TempDir,
}

fn dovecot() -> Command {
    let mut command = Command::new("dovecot");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command
}

fn is_dovecot_2_3() -> bool {
    output_of(dovecot().arg("--version")).starts_with("2.3")
}

impl Dovecot {
    pub fn start() -> Self {
        Self::start_with("")
    }

    pub fn start_with(settings: &str) -> Self {
        Self::launch(settings, &[("Entwürfe", "Drafts"), ("Archiv", "Archive"), ("Trash", "Trash")])
    }

    /// It also takes the tokens that `url` vouches for.
    pub fn with_oauth(url: &str) -> Self {
        let mut server = Self::start();
        server.stop();
        let (config, own) = (server.dir.path().join("dovecot.conf"), server.dir.path().join("oauth2.conf"));
        let keys = format!(
            "introspection_mode = post\nintrospection_url = {url}\nusername_attribute = email\nactive_attribute = active\n\
             active_value = true\n"
        );
        fs::write(&own, &keys).unwrap();
        let passdb = match is_dovecot_2_3() {
            true => format!("passdb {{\ndriver = oauth2\nmechanisms = xoauth2\nargs = {}\n}}", own.display()),
            false => format!("oauth2 {{\n{keys}}}"),
        };
        let old = fs::read_to_string(&config).unwrap().replacen(
            "driver = static",
            "driver = static\nargs = allow_all_users=yes",
            1,
        );
        fs::write(config, format!("{old}auth_mechanisms = plain xoauth2\n{passdb}\n")).unwrap();
        server.resume();
        server
    }

    pub fn set_login(&self, user: &str, password: &str) {
        fs::write(self.dir.path().join("users"), format!("{user}:{{PLAIN}}{password}\n")).unwrap();
    }

    /// Each with its role.
    pub fn with_folders(folders: &[(&str, &str)]) -> Self {
        Self::launch("", folders)
    }

    fn launch(settings: &str, folders: &[(&str, &str)]) -> Self {
        let (dir, port, tls_port) = (TempDir::with_prefix("evie-imap-").unwrap(), free_port(), free_port());
        fs::set_permissions(&dir, PermissionsExt::from_mode(0o777)).unwrap();
        make_certificate(dir.path(), SELF_SIGNED);
        // Dovecot does not serve mail as root.
        let who = if rustix::process::getuid().is_root() { vec!["nobody"] } else { vec![] };
        let [user, group] =
            ["-un", "-gn"].map(|flag| output_of(Command::new("id").arg(flag).args(&who)).trim().to_owned());
        let path = dir.path().display();
        let by_version = match is_dovecot_2_3() {
            true => format!(
                "ssl_cert = <{path}/cert.pem\nssl_key = <{path}/key.pem\nmail_location = maildir:{path}/mail\n\
                 passdb {{\ndriver = passwd-file\nargs = {path}/users\n}}\nuserdb {{\ndriver = static\n}}"
            ),
            false => format!(
                "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\nmail_driver = maildir\n\
                 ssl_server_cert_file = {path}/cert.pem\nssl_server_key_file = {path}/key.pem\nmail_path = {path}/mail\n\
                 passdb passwd-file {{\npasswd_file_path = {path}/users\n}}"
            ),
        };
        let folder = |(name, role): &(_, _)| format!("mailbox {name} {{\nauto = create\nspecial_use = \\{role}\n}}\n");
        let folders = String::from_iter(folders.iter().map(folder));
        let config = format!(
            "{by_version}\n{settings}\nprotocols = imap\nlisten = 127.0.0.1\nbase_dir = {path}/run\nstate_dir = {path}/state\n\
             log_path = {path}/log\nauth_failure_delay = 0\nmail_uid = {user}\nmail_gid = {group}\nfirst_valid_uid = 1\n\
             default_login_user = {user}\ndefault_internal_user = {user}\ndefault_internal_group = {group}\n\
             mail_max_userip_connections = 100\nservice anvil {{\nchroot =\n}}\nservice imap-login {{\nchroot =\n\
             inet_listener imap {{\nport = {port}\n}}\ninet_listener imaps {{\nport = {tls_port}\n}}\n}}\n\
             namespace inbox {{\ninbox = yes\n{folders}}}\n"
        );
        fs::write(dir.path().join("users"), format!("me@example.org:{{PLAIN}}{PASSWORD}\n")).unwrap();
        fs::write(dir.path().join("dovecot.conf"), config).unwrap();
        let mut server = Self { port, tls_port, running: None, dir };
        server.resume();
        server
    }

    pub fn resume(&mut self) {
        let started = dovecot().args(["-F", "-c"]).arg(self.dir.path().join("dovecot.conf")).spawn();
        self.running = Some(started.expect("dovecot is not installed; scripts/test sets it up"));
        wait_for_port("dovecot", self.port);
    }

    pub fn stop(&mut self) {
        if let Some(mut master) = self.running.take() {
            kill(master.id(), libc::SIGTERM);
            master.wait().unwrap();
        }
    }

    /// As after a restore from a backup: a new UIDVALIDITY, and new numbers.
    pub fn renumber(&mut self) {
        let validity = |server: &Self| server.imap("s.select(); print(s.response('UIDVALIDITY'))");
        let before = validity(self);
        self.stop();
        for entry in self.dir.path().join("mail").read_dir().unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            if name == "dovecot-uidlist" || name.starts_with("dovecot.") {
                fs::remove_file(entry.path()).unwrap();
            }
        }
        self.resume();
        assert_ne!(validity(self), before);
    }

    /// Gives it a certificate from a new authority, whose own is put in `dir`.
    pub fn sign_by_authority(&mut self, dir: &Path) {
        self.stop();
        fs::create_dir(dir).unwrap();
        make_certificate(dir, "-subj /CN=authority");
        let signed = format!(
            "-subj /CN=mail -addext basicConstraints=CA:FALSE -CA {0}/cert.pem -CAkey {0}/key.pem",
            dir.display()
        );
        make_certificate(self.dir.path(), &signed);
        self.resume();
    }

    pub fn certificate(&self) -> std::path::PathBuf {
        self.dir.path().join("cert.pem")
    }

    pub fn config(url: &str) -> String {
        format!("[[mailbox]]\nname = 'mail'\nurl = '{url}'\nusername = 'me@example.org'\npassword = '{PASSWORD}'\n")
    }

    pub fn mailbox(&self) -> String {
        Self::config(&format!("imap://127.0.0.1:{}", self.port))
    }

    /// Python, with `s` for another mail app's connection.
    pub fn imap(&self, code: &str) -> String {
        let login = format!(
            "import imaplib; s = imaplib.IMAP4('127.0.0.1', {}); s.login('me@example.org', '{PASSWORD}')",
            self.port
        );
        output_of(Command::new("python3").args(["-c", &format!("{login}\n{code}")]))
    }

    /// `rest` is more headers, an empty line and the body.
    pub fn deliver(&self, subject: &str, rest: &str) {
        let id = subject.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let mail = format!(
            "From: School <office@school.example>\nTo: me@example.org\nSubject: {subject}\nMessage-ID: <{id}@school.example>\n\
             Date: Mon, 1 Mar 2027 08:00:00 +0000\n{rest}\n"
        );
        self.imap(&format!("s.append('INBOX', None, None, {}.encode())", json!(mail)));
    }

    /// The flags and the text of every mail in a folder, which is named as on the wire.
    pub fn folder(&self, name: &str) -> String {
        self.imap(&format!("if s.select('{name}', True)[1] != [b'0']: print(s.fetch('1:*', '(FLAGS BODY.PEEK[])')[1])"))
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        self.stop();
    }
}

/// One empty calendar.
pub struct Radicale {
    pub port: u16,
    scheme: &'static str,
    _running: Service,
    dir: TempDir,
}

impl Radicale {
    /// It has a file for each event.
    pub fn folder(&self) -> std::path::PathBuf {
        self.dir.path().join("data/collection-root/me/home")
    }

    pub fn start() -> Self {
        Self::launch("http", "")
    }

    pub fn start_with_tls() -> Self {
        Self::launch("https", "--ssl --certificate=cert.pem --key=key.pem")
    }

    fn launch(scheme: &'static str, flags: &str) -> Self {
        let (dir, port) = (TempDir::with_prefix("evie-dav-").unwrap(), free_port());
        make_certificate(dir.path(), SELF_SIGNED);
        fs::write(dir.path().join("users"), format!("me:{PASSWORD}\n")).unwrap();
        let arguments = format!(
            "--config= --server-hosts=127.0.0.1:{port} --storage-filesystem-folder=data --auth-type=htpasswd \
             --auth-htpasswd-filename=users --auth-htpasswd-encryption=plain --auth-delay=0 {flags}"
        );
        let started =
            Command::new("radicale").args(arguments.split_whitespace()).current_dir(&dir).stderr(Stdio::null()).spawn();
        let server = Self {
            port,
            scheme,
            _running: Service(started.expect("radicale is not installed; scripts/test sets it up")),
            dir,
        };
        wait_for_port("radicale", port);
        server.curl("", &["-X", "MKCALENDAR"]);
        server
    }

    pub fn config(port: u16) -> String {
        format!(
            "[[calendar]]\nname = 'home'\ncaldav = 'http://127.0.0.1:{port}/me/home'\nusername = 'me'\npassword = '{PASSWORD}'\n"
        )
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> String {
        let url = format!("{}://127.0.0.1:{}/me/home/{path}", self.scheme, self.port);
        output_of(
            Command::new("curl")
                .args(["-fsSk", "--noproxy", "*", "-u", &format!("me:{PASSWORD}"), &url])
                .args(arguments),
        )
    }

    /// As another app would.
    pub fn put(&self, uid: &str, lines: &str) {
        self.curl(&format!("{uid}.ics"), &["-X", "PUT", "--data-binary", &ics(uid, lines)]);
    }

    pub fn put_task(&self, uid: &str, lines: &str) {
        self.curl(&format!("{uid}.ics"), &["-X", "PUT", "--data-binary", &ics(uid, lines).replace("VEVENT", "VTODO")]);
    }

    /// Beside the first.
    pub fn add_calendar(&self, folder: &str, name: &str) {
        let named = format!(
            "<c:mkcalendar xmlns='DAV:' xmlns:c='urn:ietf:params:xml:ns:caldav'><set><prop><displayname>{name}</displayname></prop></set></c:mkcalendar>"
        );
        self.curl(&format!("../{folder}/"), &["-X", "MKCALENDAR", "--data-binary", &named]);
    }

    pub fn export(&self) -> String {
        self.curl("", &[])
    }
}

pub fn ics(uid: &str, lines: &str) -> String {
    let event = format!("BEGIN:VEVENT\nUID:{uid}\nDTSTAMP:20260101T000000Z\n{lines}\nEND:VEVENT");
    format!("BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n{event}\nEND:VCALENDAR\n").replace('\n', "\r\n")
}

/// Passes everything on to a port, but for the answer to the first request that holds a given word.
pub struct Relay {
    pub port: u16,
    has_lost: Arc<Mutex<bool>>,
}

/// Copies until either side ends. `keeps` can drop a piece.
fn pump(mut from: TcpStream, mut to: TcpStream, mut keeps: impl FnMut(&str) -> bool + Send + 'static) {
    thread::spawn(move || {
        let (mut buffer, mut is_whole) = ([0; 65536], true);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            is_whole &= keeps(&String::from_utf8_lossy(&buffer[..count]));
            let _ = is_whole && to.write_all(&buffer[..count]).is_ok();
        }
        let _ = is_whole && to.shutdown(Shutdown::Write).is_ok();
    });
}

impl Relay {
    pub fn start(target: u16, word: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), has_lost: Arc::default() };
        let has_lost = relay.has_lost.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let is_doomed = Arc::new(Mutex::new(false));
                let (doom, lost, has_lost) = (is_doomed.clone(), has_lost.clone(), has_lost.clone());
                pump(client.try_clone().unwrap(), server.try_clone().unwrap(), move |request| {
                    *doom.lock().unwrap() |= request.contains(word) && !*lost.lock().unwrap();
                    true
                });
                pump(server, client, move |_| {
                    let is_doomed = *is_doomed.lock().unwrap();
                    *has_lost.lock().unwrap() |= is_doomed;
                    !is_doomed
                });
            }
        });
        relay
    }

    pub fn wait_for_the_loss(&self) {
        wait_until("the answer that is lost", || *self.has_lost.lock().unwrap());
    }
}
