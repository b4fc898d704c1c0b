//! The FTP source, and pictures in events.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use crate::support::{services::free_port, *};

pub fn curl(world: &World, port: u16, login: &str, file: &str, to: &str) -> Ran {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--ftp-create-dirs", "-u", login, "-T"]).arg(world.path(file));
    curl.arg(format!("ftp://127.0.0.1:{port}/{to}")).output().unwrap().into()
}

fn scanner(port: u16, keys: &str) -> String {
    let source = format!(
        "[[source]]\nname = 'scanner'\ntype = 'ftp'\nlisten = '127.0.0.1:{port}'\npassword = 'open sesame'\n{keys}"
    );
    format!(
        "{source}\n[[route]]\non = 'source/scanner'\nmessage = 'Got {{{{ payload.name }}}} from /{{{{ payload.folder }}}}, {{{{ payload.size }}}} bytes'"
    )
}

#[test]
fn curl_and_ftplib_can_upload_and_do_nothing_else() {
    let port = free_port();
    let world = World::started(&scanner(port, "path = 'notes'\nmax_mb = 1\npassive_ports = '21100-21199'"));
    world.status_says("source/scanner: ok");
    world.put("a.pdf", b"one\r\n\xff");
    assert!(curl(&world, port, "scanner:open sesame", "a.pdf", "in/today/Bill.pdf").ok);
    world.sees("Got Bill.pdf from /in/today, 6 bytes");
    assert_has!(curl(&world, port, "scanner:wrong", "a.pdf", "b.pdf").err, "530");
    assert_has!(curl(&world, port, "anonymous:", "a.pdf", "b.pdf").err, "530");
    world.put("large", vec![0; 1_000_001]);
    assert!(!curl(&world, port, "scanner:open sesame", "large", "large").ok);
    world.status_says("over 1 MB");

    let script = r#"
import ftplib, io, sys
ftp = ftplib.FTP()
ftp.connect("127.0.0.1", int(sys.argv[1]))
ftp.login("scanner", "open sesame")
for name in ["Bill.pdf", "../../up.txt", ".env", "AGENTS.md", "Grüße <b>$(x).txt"]:
    ftp.storbinary("STOR " + name, io.BytesIO(b"two"))
assert 21100 <= ftp.makepasv()[1] <= 21199
assert ftp.nlst() == []
for attempt in [lambda: ftp.retrbinary("RETR Bill.pdf", print), lambda: ftp.delete("Bill.pdf"), lambda: ftp.rename("Bill.pdf", "x"), lambda: ftp.size("Bill.pdf"), lambda: ftp.sendport("127.0.0.1", int(sys.argv[1]))]:
    try:
        attempt()
    except ftplib.Error:
        continue
    sys.exit("it was allowed")
"#;
    let ran = Ran::from(Command::new("python3").args(["-c", script, &port.to_string()]).output().unwrap());
    assert!(ran.ok && ran.out.is_empty(), "{}{}", ran.out, ran.err);
    world.settle();
    let mut names: Vec<_> =
        world.path("notes").read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    let random = regex::Regex::new("-[0-9a-f]{12}").unwrap();
    assert_eq!(
        random.replace_all(&names.join(", "), "-N"),
        "AGENTS-N.md, Bill-N.pdf, Bill.pdf, Grüße _b__(x).txt, env, up.txt"
    );
    assert_eq!(std::fs::read(world.path("notes/Bill.pdf")).unwrap(), b"one\r\n\xff");
    assert_eq!(world.telegram.count(OWNER, "Got "), 6);
    assert_lacks!(world.log(), "open sesame");
}

#[test]
fn an_upload_that_breaks_off_is_not_taken_for_the_file() {
    let port = free_port();
    let world = World::started(&scanner(port, "path = 'notes'\npassive_ports = '21200-21299'"));
    world.status_says("source/scanner: ok");
    let script = r#"
import ftplib, os, sys
ftp = ftplib.FTP()
ftp.connect("127.0.0.1", int(sys.argv[1]))
ftp.login("scanner", "open sesame")
if sys.argv[3]:
    ftp.voidcmd("ALLO " + sys.argv[3])
data = ftp.transfercmd("STOR " + sys.argv[2])
data.sendall(b"x" * 300000)
os._exit(0)
"#;
    for (name, announced) in [("short.pdf", "1000000"), ("unknown.pdf", ""), ("whole.pdf", "300000")] {
        Command::new("python3").args(["-c", script, &port.to_string(), name, announced]).status().unwrap();
        wait_until(name, || ["", ".partial"].iter().any(|ending| world.exists(&format!("notes/{name}{ending}"))));
    }
    world.sees("Got whole.pdf");
    assert_eq!(world.telegram.texts(OWNER), ["Got whole.pdf from /, 300000 bytes"]);
    assert!(world.exists("notes/short.pdf.partial") && world.exists("notes/unknown.pdf.partial"));
}

#[test]
fn an_upload_that_a_kill_cuts_off_leaves_nothing_in_the_notes() {
    let port = free_port();
    let mut world = World::started(&scanner(port, "path = 'notes/Scans'\npassive_ports = '21400-21499'"));
    world.status_says("source/scanner: ok");
    let mut curl = Command::new("curl");
    curl.args([
        "-s",
        "--noproxy",
        "*",
        "-u",
        "scanner:open sesame",
        "-T",
        "-",
        &format!("ftp://127.0.0.1:{port}/a.pdf"),
    ]);
    let mut curl = curl.stdin(Stdio::piped()).spawn().unwrap();
    let scans = world.path("notes/Scans");
    let files = || scans.read_dir().map_or(0, Iterator::count);
    wait_until("the upload to begin", || files() == 1);
    world.kill();
    drop(curl.stdin.take());
    assert!(!curl.wait().unwrap().success());
    world.start();
    wait_until("the rest of it to go", || files() == 0);
}

#[test]
fn an_upload_in_the_state_stays_unless_its_source_says_for_how_long() {
    let port = free_port();
    let mut world = World::started(&scanner(port, "passive_ports = '21300-21399'"));
    world.status_says("source/scanner: ok");
    world.put("a.pdf", "the only copy");
    assert!(curl(&world, port, "scanner:open sesame", "a.pdf", "a.pdf").ok);
    let sql = "SELECT payload ->> 'path' FROM events WHERE topic = 'source/scanner'";
    let upload: String = world.database().query_row(sql, [], |row| row.get(0)).unwrap();

    for (keys, stays) in [("", true), ("keep = '7d'", false)] {
        world.stop();
        world.configure(&scanner(port, keys));
        // Pruning takes the last away, whatever else it spares.
        for path in [&upload, "state/outbox/stale"] {
            let file = std::fs::File::create(world.path(path)).unwrap();
            file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_hours(8 * 24)).unwrap();
        }
        world.start();
        wait_until("the pruning", || !world.exists("state/outbox/stale") && (stays || !world.exists(&upload)));
        world.restart();
        assert_eq!(world.exists(&upload), stays);
    }
}

#[test]
fn a_line_without_end_or_a_wrong_password_is_cut_off_and_a_removed_source_closes_its_connections() {
    let port = free_port();
    let world = World::started(&scanner(port, ""));
    world.status_says("source/scanner: ok");
    let mut flood = TcpStream::connect(("127.0.0.1", port)).unwrap();
    wait_until("the connection's end", || flood.write_all(&[b'a'; 65536]).is_err());
    let mut guesser = TcpStream::connect(("127.0.0.1", port)).unwrap();
    guesser.write_all(b"USER scanner\r\nPASS wrong\r\nPASS open sesame\r\n").unwrap();
    let mut answers = String::new();
    guesser.read_to_string(&mut answers).unwrap();
    assert!(answers.ends_with("530 Wrong user or password\r\n"), "{answers}");
    let mut idle = TcpStream::connect(("127.0.0.1", port)).unwrap();
    idle.read_exact(&mut [0; 3]).unwrap();
    world.reload("");
    idle.set_read_timeout(Some(std::time::Duration::from_secs(15))).unwrap();
    idle.read_to_end(&mut Vec::new()).unwrap();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn the_picture_of_a_hook_or_a_folder_reaches_the_agent_and_no_other_file_does() {
    let sources = "[http]\nlisten = '127.0.0.1:0'\n[[source]]\nname = 'door'\ntype = 'webhook'\nopen = true\n\
                   [[source]]\nname = 'scans'\ntype = 'folder'\npath = 'notes/scans'\nsettle = '10ms'\n\
                   [[route]]\non = 'source/#'\nprompt = 'Look'\nmessage = 'News'\npicture = true";
    let mut world = World::new(&format!("pi.images = true\n{sources}"));
    world.put("notes/scans/.keep", "");
    world.put("private.png", pixel());
    world.start();
    world.status_says("source/scans: ok");
    let file = world.path("private.png").display().to_string();
    let post = |arguments: &[&str]| assert_eq!(world.curl("/hook/door", arguments).0, 200);
    let ways: [&dyn Fn(); 3] = [
        &|| post(&["--data-binary", &format!("@{file}")]),
        &|| post(&["-F", "who=Kim", "-F", &format!("snapshot=@{file}")]),
        &|| world.put("notes/scans/a.PNG", pixel()),
    ];
    for way in ways {
        world.after(way, "echo: Look");
        assert!(world.model.last().contains("data:image/png"));
    }
    world.after(|| post(&["-d", &json!({ "path": file }).to_string()]), "echo: Look");
    assert!(!world.model.last().contains("data:image/png"));
    world.settle();
    assert_eq!((world.telegram.count(OWNER, "News"), world.telegram.calls("sendPhoto").len()), (4, 3));
    assert_has!(world.evie_ok(&["events"]), "sent no picture: the picture is outside the notes");

    world.reload(sources);
    world.after(ways[0], "echo: Look");
    assert_has!(world.model.last().prompt(), "cannot see the event's picture: the model takes no images");
}
