//! One device's commands (RFC 959 and 2428), answered one at a time. Every folder seems to exist, and to be empty.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::{Component, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream, lookup_host},
    time::{sleep, timeout},
};

use super::{SILENCE, Upload};
use crate::{
    features::automations::sources::{Publisher, source::Ftp},
    sys::text,
};

pub const MAX_LINE_BYTES: u64 = 2000;
const MAX_FOLDER_BYTES: usize = 1000;
/// For the login, and for opening a data connection.
const PATIENCE: Duration = Duration::from_secs(20);
/// The two connections of a device that dies end within this of each other.
const DYING: Duration = Duration::from_millis(10);
const WRONG_PASSWORD_PAUSE: Duration = Duration::from_secs(1);

struct Connection<'a> {
    out: &'a Publisher,
    ftp: &'a Ftp,
    control: BufReader<TcpStream>,
    /// Only for the event, and for what the device is told.
    folder: PathBuf,
    passive: Option<TcpListener>,
    /// The size of the next upload, if the device has said it.
    announced: Option<u64>,
}

pub async fn serve(out: &Publisher, ftp: &Ftp, stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut device =
        Connection { out, ftp, control: BufReader::new(stream), folder: "/".into(), passive: None, announced: None };
    timeout(PATIENCE, device.log_in()).await??;
    loop {
        let (verb, argument) = device.next_command().await?;
        let answer = device.obey(&verb, &argument).await?;
        device.say(&answer).await?;
    }
}

/// The commands that need no login.
fn fixed_reply(verb: &str) -> Option<&'static str> {
    Some(match verb {
        "SYST" => "215 UNIX Type: L8",
        "FEAT" => "211-Features\r\n EPSV\r\n PASV\r\n UTF8\r\n211 End",
        "OPTS" | "NOOP" => "200 OK",
        "AUTH" => "502 There is no TLS here; choose plain FTP",
        _ => return None,
    })
}

impl Connection<'_> {
    async fn say(&mut self, answer: &str) -> Result<()> {
        Ok(timeout(SILENCE, self.control.write_all(format!("{answer}\r\n").as_bytes())).await??)
    }

    /// It fails once the connection is over.
    async fn next_command(&mut self) -> Result<(String, String)> {
        let mut bytes = Vec::new();
        timeout(SILENCE, (&mut self.control).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)).await??;
        let line = text::decode(bytes.strip_suffix(b"\n").context("the line has no end")?);
        let line = line.trim_end_matches('\r');
        let (verb, argument) = line.split_once(' ').unwrap_or((line, ""));
        if verb.eq_ignore_ascii_case("QUIT") {
            self.say("221 Goodbye").await?;
            bail!("the device has left");
        }
        Ok((verb.to_uppercase(), argument.into()))
    }

    /// A connection gets one try.
    async fn log_in(&mut self) -> Result<()> {
        self.say("220 Evie takes uploads here").await?;
        let mut username = String::new();
        let password = loop {
            match self.next_command().await? {
                (verb, password) if verb == "PASS" => break password,
                (verb, name) if verb == "USER" => {
                    username = name;
                    self.say("331 Now the password").await?;
                }
                (verb, _) => self.say(fixed_reply(&verb).unwrap_or("530 Log in first")).await?,
            }
        };
        if username == self.ftp.username && password.as_bytes().ct_eq(self.ftp.password.as_bytes()).into() {
            return self.say("230 Logged in").await;
        }
        sleep(WRONG_PASSWORD_PAUSE).await;
        self.say("530 Wrong user or password").await?;
        bail!("the login has failed")
    }

    /// Returns the answer.
    async fn obey(&mut self, verb: &str, argument: &str) -> Result<String> {
        let quoted = |path: &PathBuf| format!("257 \"{}\"", path.to_string_lossy().replace('"', "\"\""));
        let answer = match verb {
            // Every file is taken as it is.
            "TYPE" | "STRU" => "200 OK",
            "ALLO" => {
                self.announced = argument.split_whitespace().next().and_then(|size| size.parse().ok());
                "200 OK"
            }
            "MODE" if argument.eq_ignore_ascii_case("S") => "200 OK",
            "PWD" | "XPWD" => return Ok(quoted(&self.folder)),
            "MKD" | "XMKD" => return Ok(quoted(&self.path_of(argument))),
            "CWD" | "XCWD" | "CDUP" | "XCUP" => {
                let folder = self.path_of(if verb.ends_with("UP") { ".." } else { argument });
                if folder.as_os_str().len() > MAX_FOLDER_BYTES {
                    return Ok("550 That path is too long".into());
                }
                self.folder = folder;
                "250 OK"
            }
            "EPSV" if argument.eq_ignore_ascii_case("ALL") => "200 OK",
            "PASV" | "EPSV" => {
                return Ok(self.listen(verb == "EPSV").await.unwrap_or_else(|error| self.refuse(425, &error)));
            }
            "STOR" | "LIST" | "NLST" | "MLSD" => return self.transfer(verb, argument).await,
            "PORT" | "EPRT" => "502 Switch the device to passive mode",
            "RETR" | "SIZE" | "MDTM" | "DELE" | "RMD" | "RNFR" | "RNTO" | "APPE" => "550 Only new uploads are taken",
            other => fixed_reply(other).unwrap_or("502 That command is not known here"),
        };
        Ok(answer.into())
    }

    fn path_of(&self, named: &str) -> PathBuf {
        let mut path = PathBuf::from("/");
        for part in self.folder.join(named.replace('\\', "/").replace(char::is_control, "")).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::ParentDir => _ = path.pop(),
                _ => {}
            }
        }
        path
    }

    /// Few devices show an answer, so it is also in `evie status`.
    fn refuse(&self, code: u16, error: &anyhow::Error) -> String {
        let problem = format!("the last upload was refused: {error:#}");
        if self.out.health.failed(&self.out.topic, &problem) {
            tracing::warn!("source {}: {problem}", self.out.name);
        }
        format!("{code} The upload was refused; `evie status` says why")
    }

    async fn listen(&mut self, is_extended: bool) -> Result<String> {
        self.passive = None;
        let own = self.control.get_ref().local_addr()?.ip();
        let mut ports = self.ftp.passive_ports.clone();
        let listener = loop {
            let port = ports.next().context("all passive_ports are in use")?;
            if let Ok(listener) = TcpListener::bind((own, port)).await {
                break listener;
            }
        };
        let port = self.passive.insert(listener).local_addr()?.port();
        if is_extended {
            return Ok(format!("229 Entering Extended Passive Mode (|||{port}|)"));
        }
        let ([a, b, c, d], [high, low]) = (self.public_address(own).await?.octets(), port.to_be_bytes());
        Ok(format!("227 Entering Passive Mode ({a},{b},{c},{d},{high},{low})"))
    }

    async fn public_address(&self, own: IpAddr) -> Result<Ipv4Addr> {
        let host = self.ftp.passive_host.clone().unwrap_or(own.to_string());
        let mut found = lookup_host((host, 0)).await.into_iter().flatten();
        let address = found.find_map(|it| if let IpAddr::V4(address) = it.ip() { Some(address) } else { None });
        address.context("passive_host has no IPv4 address")
    }

    async fn transfer(&mut self, verb: &str, name: &str) -> Result<String> {
        let Some(listener) = self.passive.take() else { return Ok("425 Send PASV first".into()) };
        self.say("150 Go ahead").await?;
        let device = self.control.get_ref().peer_addr()?.ip();
        let accept = async move {
            loop {
                match listener.accept().await? {
                    (data, from) if from.ip() == device => return anyhow::Ok(data),
                    _ => {}
                }
            }
        };
        let unreached = "the device did not reach passive_ports; check the firewall and passive_host";
        let data = match timeout(PATIENCE, accept).await.ok().context(unreached).flatten() {
            Ok(data) => data,
            Err(error) => return Ok(self.refuse(425, &error)),
        };
        if verb != "STOR" {
            return Ok("226 Nothing is listed here".into());
        }
        Ok(match self.take_upload(data, name).await {
            Ok(true) => {
                self.out.report_working();
                "226 Stored".into()
            }
            Ok(false) => self.refuse(552, &anyhow::anyhow!("it was over {} MB (max_mb)", self.ftp.max_mb)),
            Err(error) => self.refuse(451, &error),
        })
    }

    /// False if the file is over the limit.
    async fn take_upload(&mut self, data: TcpStream, name: &str) -> Result<bool> {
        let announced = self.announced.take();
        let Some(upload) = Upload::receive(self.out, self.ftp, data).await? else { return Ok(false) };
        // FTP ends a file by closing the connection, which is also what a device does by dying.
        let is_whole = match announced {
            Some(size) => upload.size >= size,
            None => !matches!(timeout(DYING, self.control.fill_buf()).await, Ok(Ok([]) | Err(_))),
        };
        if !is_whole {
            bail!(
                "the device broke off; what it had sent is kept as {}",
                upload.set_aside(self.out, &self.path_of(name)).await?
            );
        }
        upload.announce(self.out, &self.path_of(name)).await.map(|()| true)
    }
}
