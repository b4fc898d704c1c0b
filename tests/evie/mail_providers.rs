//! Mail as people and providers really send and keep it.

use std::process::Command;

use crate::{
    mail::{DRAFTS, change, id},
    support::{docker::output_of, home_servers::*, quirks::imap_proxy, *},
};

fn read(world: &World, query: &str) -> String {
    world.run(&tool("read_mail", json!({ "id": id(world, query) })))
}

#[test]
fn the_news_in_a_mails_html_beats_a_long_stub() {
    let server = Dovecot::start();
    let stub = "If you cannot see this message, open it in a browser. ".repeat(6);
    let news = "<p style='display:none'>Preview</p><p>The trip moves to <a href='https://example.org/t'>Friday</a>.\
                <table><tr><th>Class</th><th>Bus</th><th>Train</th></tr><tr><th>4b</th><td></td><td>12.50</td></tr></table>";
    let parts = format!(
        "Content-Type: multipart/alternative; boundary=b\n\n--b\n\n{stub}\n--b\nContent-Type: text/html\n\n{news}\n--b--"
    );
    server.deliver("Trip", &parts);
    let world = World::started(&server.mailbox());
    assert_has!(world.evie_json(&["mail"])[0]["text"].to_string(), "\"The trip moves to Friday", "| 4b |  | 12.50 |");
    let text = read(&world, "Trip");
    assert_has!(text, "moves to [Friday](https://example.org/t)", "| 4b |  | 12.50 |");
    assert_lacks!(text, "Preview");
}

#[test]
fn a_mail_that_is_attached_gives_its_text_and_its_attachments() {
    let server = Dovecot::start();
    let inner = "From: Landlord <l@example.org>\nSubject: Rent\nContent-Type: multipart/mixed; boundary=i\n\n--i\n\
                 Content-Transfer-Encoding: base64\n\nVGhlIHJlbnQgcmlzZXMu\n--i\nContent-Type: text/csv; charset=iso-8859-1\n\
                 Content-Disposition: attachment; filename=sums.csv\nContent-Transfer-Encoding: base64\n\nS/xjaGU7OTUw\n--i--";
    let outer = format!(
        "Content-Type: multipart/mixed; boundary=o\n\n--o\n\nSee this.\n--o\nContent-Type: message/rfc822\n\n{inner}\n--o--"
    );
    server.deliver("Fwd", &outer);
    let world = World::started(&server.mailbox());
    assert_has!(
        read(&world, "Fwd"),
        "See this.",
        "Subject: Rent",
        "The rent rises.",
        "Attachment 2, for read_attachment: sums.csv"
    );
    let attachment = |number| deferred("read_attachment", json!({ "id": id(&world, "Fwd"), "number": number }));
    assert_has!(world.run(&attachment(1)), "The rent rises.");
    assert_has!(world.run(&attachment(2)), "Küche;950");
    world.run(&deferred("read_attachment", json!({ "id": id(&world, "Fwd"), "number": 2, "save_to": "sums.csv" })));
    assert_eq!(std::fs::read(world.path("notes/sums.csv")).unwrap(), b"K\xfcche;950");
    world.put("notes/saved.eml", inner);
    assert_has!(world.run(&tool("read", json!({ "path": "saved.eml" }))), "The rent rises.");
}

#[test]
fn a_subject_that_is_cut_inside_a_letter_is_whole_also_in_a_draft() {
    let server = Dovecot::start();
    server.deliver("=?UTF-8?B?R3LD?=\n =?UTF-8?B?vMOfZQ==?=", "\nHello");
    let world = World::started(&server.mailbox());
    assert_eq!(world.evie_json(&["mail"])[0]["subject"], "Grüße");
    world.run(&deferred("change_mail", json!({ "id": id(&world, "Hello"), "action": "draft", "text": "Thanks" })));
    assert_has!(server.folder(DRAFTS), "Thanks");
    assert_eq!(world.evie_json(&["mail", "folder:Entwürfe"])[0]["subject"], "Re: Grüße");
}

#[test]
fn mail_is_flagged_moved_and_moved_back_where_a_search_for_its_id_fails() {
    let icloud = |line: String| {
        if line.contains("Message-ID \"<") { line } else { line.replace("Message-ID \"", "Message-ID \"none") }
    };
    let gmail_with_an_odd_id = |line: String| line.replace("Message-ID \"", "Message-ID \"none");
    for quirk in [icloud, gmail_with_an_odd_id] {
        let server = Dovecot::start();
        server.deliver("Fees", "\nPlease pay");
        let world = World::started(&Dovecot::config(&format!("imap://127.0.0.1:{}", imap_proxy(server.port, quirk))));
        let id = id(&world, "Fees");
        world.run(&(change(&id, "flag") + &change(&id, "archive")));
        assert_has!(server.folder("Archiv"), "Flagged", "Please pay");
        world.ask("/undo", "Undid turn");
        assert_has!(server.folder("INBOX"), "Please pay");
        assert_lacks!(server.folder("INBOX"), r"\Flagged");
    }
}

#[test]
fn at_gmail_a_label_named_archive_is_not_the_archive() {
    let server = Dovecot::with_folders(&[("Everything", "All")]);
    server.deliver("Fees", "\nPlease pay");
    server.imap("s.create('Archive'); s.select(); s.uid('MOVE', '1:*', 'Everything')");
    server.deliver("Trip", "\nBring boots");
    let world = World::started(&server.mailbox());
    assert_has!(world.evie_ok(&["mail", "pay"]), "Fees");
    world.run(&change(&id(&world, "Trip"), "archive"));
    assert_has!(server.folder("Everything"), "Bring boots");
}

#[test]
fn starttls_works_with_the_certificate_that_doctor_shows_and_with_no_other() {
    let server = Dovecot::start();
    server.deliver("Fees", "\nx");
    let world = World::new(&Dovecot::config(&format!("imaps://127.0.0.1:{}", server.tls_port)));
    let arguments = ["x509", "-noout", "-fingerprint", "-sha256", "-in"];
    let printed = output_of(Command::new("openssl").args(arguments).arg(server.certificate()));
    let pin = format!("certificate = \"{}\"", printed.trim().split_once('=').unwrap().1);
    assert_has!(world.evie(&["doctor"]).out, &pin);

    for url in [format!("imaps://127.0.0.1:{}", server.tls_port), format!("imap://localhost:{}", server.port)] {
        world.configure(&(Dovecot::config(&url) + &pin));
        assert_has!(world.evie_ok(&["mail"]), "Fees");
        world.configure(&format!("{}certificate = '{}'", Dovecot::config(&url), "ab".repeat(32)));
        assert_has!(world.evie(&["mail"]).out, "not the one that is pinned");
    }
    let stripped = imap_proxy(server.port, |line| {
        assert_lacks!(line, PASSWORD);
        line.replace("STARTTLS", "UNKNOWN")
    });
    world.configure(&(Dovecot::config(&format!("imap://127.0.0.1:{stripped}")) + &pin));
    assert_has!(world.evie(&["mail"]).out, "offers no STARTTLS, so the password was not sent");
}

#[test]
fn ones_own_certificate_is_added_to_the_systems() {
    let (mut public, own) = (Dovecot::start(), Dovecot::start());
    let second = Dovecot::config(&format!("imaps://127.0.0.1:{}", own.tls_port)).replace("'mail'", "'own'");
    let world = World::new(&(Dovecot::config(&format!("imaps://127.0.0.1:{}", public.tls_port)) + &second));
    public.sign_by_authority(&world.path("roots"));
    let mut evie = with_mount(&world.command(&["mail"]), &world.path("roots"), "/etc/ssl/certs");
    let ran = Ran::from(evie.env("SSL_CERT_FILE", own.certificate()).output().unwrap());
    assert!(ran.ok, "{}{}", ran.out, ran.err);
}
