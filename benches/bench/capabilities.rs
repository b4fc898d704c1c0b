//! Each tool and source that reads outside data, at a usual size and at ten times it.

use std::{process::Command, time::Instant};

use axum::{Router, routing::get};

use crate::{
    measure::*,
    support::{home_servers::Dovecot, office::*, server::Server, services::free_port, *},
};

const ROUNDS: usize = 7;

fn serve(content_type: &'static str, body: String) -> Server {
    Server::start(Router::new().fallback(get(async move || ([("content-type", content_type)], body))))
}

/// Whole turns, each in a new conversation whose pi is already running.
fn turns(world: &World, lines: impl Fn(usize) -> String, expected: &str) -> Samples {
    let turn = |round| {
        reply(world, "/new", "Started");
        reply(world, "hi", "echo");
        let time = reply(world, &(lines(round) + &say("Over.")), "Over.");
        assert_has!(world.model.last().results().concat(), expected);
        world.settle();
        time
    };
    (0..ROUNDS).map(turn).collect()
}

fn report(what: String, world: &World, samples: Samples) {
    println!("{what}: {samples}; the daemon's peak RSS is {:.0} MiB", mib(world.pid(), "status", "VmHWM:"));
}

fn calendar(count: usize) {
    let event = |n| {
        let rule = if n % 20 == 0 { "RRULE:FREQ=WEEKLY\r\n" } else { "" };
        let start = format!("202{}{:02}{:02}T090000", n % 6, n % 12 + 1, n % 28 + 1);
        format!(
            "BEGIN:VEVENT\r\nUID:{n}\r\nSUMMARY:Event {n}\r\nDTSTART;TZID=Europe/Berlin:{start}\r\n{rule}END:VEVENT\r\n"
        )
    };
    let events: String = (0..count).map(event).collect();
    let server = serve("text/calendar", format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{events}END:VCALENDAR\r\n"));
    let world = World::started(&format!("[[calendar]]\nname = 'a'\nics = '{}'", server.url));
    let week = tool("agenda", json!({ "from": "2027-03-01", "to": "2027-03-07" }));
    report(format!("a week of a calendar with {count} events"), &world, turns(&world, |_| week.clone(), "Event"));
}

fn mail(count: usize) {
    let server = Dovecot::start();
    server.imap(&format!(
        "for n in range({count}): s.append('INBOX', None, None, f'From: a@b.example\\nSubject: Mail {{n}}\\n\\n'.encode() + b'word ' * 500)"
    ));
    let world = World::started(&server.mailbox());
    report(
        format!("the newest of {count} unread mails"),
        &world,
        turns(&world, |_| tool("read_mail", json!({})), "Mail"),
    );
}

fn page(kilobytes: usize) {
    let paragraph = format!("<p>{}<a href='/more'>More</a></p>", "Bread needs flour, water and salt. ".repeat(28));
    let server = serve("text/html", format!("<title>Bread</title><article>{}</article>", paragraph.repeat(kilobytes)));
    let world = World::started(&format!("internet.private_hosts = ['{}']", server.url.trim_start_matches("http://")));
    let fetch = tool("fetch_url", json!({ "url": server.url }));
    report(format!("a page of {kilobytes} KB"), &world, turns(&world, |_| fetch.clone(), "Bread needs"));
}

fn read_file(what: String, name: &str, file: Vec<u8>, expected: &str) {
    let mut world = World::new("");
    world.put(&format!("notes/{name}"), file);
    world.start();
    report(what, &world, turns(&world, |_| tool("read", json!({ "path": name })), expected));
}

fn document(copies: usize) {
    let pages = vec![repository().join("tests/fixtures/documents/manual.pdf"); copies];
    let united = tempfile::NamedTempFile::new().unwrap();
    assert!(Command::new("pdfunite").args(pages).arg(united.path()).status().unwrap().success());
    let file = std::fs::read(united.path()).unwrap();
    read_file(format!("the start of a PDF of {} pages", 13 * copies), "a.pdf", file, "keep this manual");
}

fn word(paragraphs: usize) {
    let paragraph = format!("<w:p><w:r><w:t>{}</w:t></w:r></w:p>", "The tenant pays the rent each month. ".repeat(10));
    let space = "xmlns:w='http://schemas.openxmlformats.org/wordprocessingml/2006/main'";
    let document = format!("<w:document {space}><w:body>{}</w:body></w:document>", paragraph.repeat(paragraphs));
    let file = office_file(&[("word/document.xml", &document)]);
    read_file(format!("the start of a Word file of {paragraphs} paragraphs"), "a.docx", file, "The tenant pays");
}

/// Each row has ten numbers with a format.
fn sheet(rows: usize) {
    let row = |row| {
        let cells = ('A'..='J').map(|column| format!("<c r='{column}{row}' s='1'><v>{row}.5</v></c>"));
        format!("<row r='{row}'>{}</row>", String::from_iter(cells))
    };
    let space = format!("xmlns='http://schemas.openxmlformats.org/spreadsheetml/2006/main' xmlns:r='{RELATIONS}'");
    let part = |root, content: &str| format!("<{root} {space}>{content}</{root}>");
    let data = format!("<sheetData>{}</sheetData>", String::from_iter((1..=rows).map(row)));
    let file = office_file(&[
        ("xl/workbook.xml", &part("workbook", "<sheets><sheet name='Pay' sheetId='1' r:id='a'/></sheets>")),
        ("xl/_rels/workbook.xml.rels", &relations(&[("a", "worksheet", "one.xml"), ("s", "styles", "styles.xml")])),
        ("xl/styles.xml", &part("styleSheet", "<cellXfs><xf numFmtId='0'/><xf numFmtId='4'/></cellXfs>")),
        ("xl/one.xml", &part("worksheet", &data)),
    ]);
    read_file(format!("the start of a sheet of {rows} rows"), "a.xlsx", file, "| 1.50 |");
}

fn rename(links: usize) {
    let mut world = World::new("");
    world.put("notes/Name 0.md", "");
    (0..links).for_each(|n| world.put(&format!("notes/linking/{n}.md"), "See [[Name 0]].\n"));
    world.start();
    let rename = |n| tool("move_note", json!({ "from": format!("Name {n}"), "to": format!("Name {}", n + 1) }));
    report(
        format!("renaming a note that {links} link to"),
        &world,
        turns(&world, rename, &format!("in {links} notes")),
    );
}

fn namesakes(count: usize) {
    let mut world = World::new("");
    (0..count).for_each(|n| world.put(&format!("notes/{n}/index.md"), "See [it](index.md) and [[index]].\n"));
    world.start();
    let rename = |n| tool("move_note", json!({ "from": format!("{n}/index.md"), "to": format!("start{n}") }));
    report(format!("renaming one of {count} namesakes"), &world, turns(&world, rename, "Moved to"));
}

fn add(checkboxes: usize) {
    let world = World::started("");
    world.put("notes/Tasks.md", "# All\n".to_owned() + &"- [ ] a\n".repeat(checkboxes));
    let add = tool("add_to_note", json!({ "path": "Tasks.md", "heading": "All", "text": "- [ ] b" }));
    report(
        format!("adding to a note with {checkboxes} checkboxes"),
        &world,
        turns(&world, |_| add.clone(), "Added to"),
    );
}

fn feeds(count: usize) {
    let items: String = (0..50).map(|n| format!("<item><guid>{n}</guid><title>Item {n}</title></item>")).collect();
    let server = serve("application/rss+xml", format!("<rss version='2.0'><channel>{items}</channel></rss>"));
    let source = |n| format!("[[source]]\nname = 'f{n}'\ntype = 'feed'\nurl = '{}/{n}'\n", server.url);
    let mut world = World::new(&(0..count).map(source).collect::<String>());
    let began = Instant::now();
    world.start();
    wait_until("the feeds", || world.count("SELECT count(*) FROM facts WHERE key GLOB 'source/*'") >= count as i64);
    report(format!("from the start to a first look at {count} feeds"), &world, [began.elapsed()].into_iter().collect());
}

/// The memory is that of the daemon and its readers together, at the fullest moment.
fn large_feeds() {
    let item = |n| {
        format!(
            "<item><guid>{n}</guid><title>Item {n}</title><description>{}</description></item>",
            "word ".repeat(270)
        )
    };
    let server = serve(
        "application/rss+xml",
        format!("<rss version='2.0'><channel>{}</channel></rss>", String::from_iter((0..1000).map(item))),
    );
    let source = |n| format!("[[source]]\nname = 'f{n}'\ntype = 'feed'\nurl = '{}/{n}'\n", server.url);
    let world = World::started(&(0..50).map(source).collect::<String>());
    let (began, mut most) = (Instant::now(), 0);
    let own_kilobytes = |pid: u32| {
        let status = world.read(&format!("/proc/{pid}/status"));
        status.split("RssAnon:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0_u64)
    };
    wait_until("the feeds", || {
        most = most.max(world.children().into_iter().chain([world.pid()]).map(own_kilobytes).sum());
        world.count("SELECT count(*) FROM facts WHERE key GLOB 'source/*'") >= 50
    });
    println!("50 feeds of 1.4 MB: {:.1} s, and {} MiB of own memory", began.elapsed().as_secs_f64(), most / 1024);
}

fn upload(megabytes: usize) {
    let port = free_port();
    let world = World::started(&format!(
        "[[source]]\nname = 'a'\ntype = 'ftp'\nlisten = '127.0.0.1:{port}'\npassword = 'open-sesame'\nmax_mb = 100"
    ));
    world.status_says("source/a: ok");
    world.put("scan.pdf", vec![0; megabytes * 1_000_000]);
    let once = |_| {
        let began = Instant::now();
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-T"]).arg(world.path("scan.pdf"));
        assert!(curl.arg(format!("ftp://a:open-sesame@127.0.0.1:{port}/")).status().unwrap().success());
        began.elapsed()
    };
    report(format!("an FTP upload of {megabytes} MB"), &world, (0..ROUNDS).map(once).collect());
}

pub fn capabilities() {
    let usual_sizes: [(fn(usize), usize); 11] = [
        (calendar, 1000),
        (mail, 200),
        (page, 100),
        (document, 2),
        (word, 200),
        (sheet, 1000),
        (rename, 50),
        (namesakes, 600),
        (add, 2000),
        (feeds, 10),
        (upload, 5),
    ];
    for (measure, usual) in usual_sizes {
        measure(usual);
        measure(10 * usual);
    }
    large_feeds();
}
