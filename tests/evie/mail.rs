//! Mail, against Dovecot.

use crate::support::{home_servers::*, *};

pub const DRAFTS: &str = "Entw&APw-rfe";
const WITH_ATTACHMENT: &str = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\
    Content-Type: text/html; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n<p>Viele Gr=FC=DFe</p>\n--b\n\
    Content-Type: text/plain\nContent-Disposition: attachment; filename=\"../list.txt\"\n\nBring boots\n--b--";

pub fn id(world: &World, query: &str) -> String {
    world.evie_json(&["mail", query])[0]["id"].as_str().unwrap().into()
}

pub fn change(id: &str, action: &str) -> String {
    deferred("change_mail", json!({ "id": id, "action": action }))
}

/// Waits until the source has looked at the inbox once.
fn watching(world: &mut World) {
    world.start();
    wait_until("the first look", || world.count("SELECT count(*) FROM facts WHERE key LIKE '%mailbox/%'") > 0);
}

#[test]
fn mail_and_attachments_are_read_and_stay_unseen() {
    let server = Dovecot::start();
    server.deliver("=?utf-8?q?Ausflug_f=C3=BCr_alle?=", WITH_ATTACHMENT);
    server.deliver("Fees", "\nPlease pay");
    let world = World::started(&server.mailbox());
    let found = world.run(&tool("read_mail", json!({ "query": "subject:für" })));
    assert_has!(found, "Ausflug für alle");
    assert_lacks!(found, "Fees");
    let id = id(&world, "Ausflug");
    let read = tool("read_mail", json!({ "id": id })) + &deferred("read_attachment", json!({ "id": id, "number": 1 }));
    assert_has!(world.run(&read), "Viele Grüße", "list.txt", "Bring boots");
    world.ask(&deferred("read_attachment", json!({ "id": id, "number": 1, "save_to": "list.txt" })), "list.txt +1");
    world.run(&tool("read_mail", json!({ "query": "x\"\r\nA STORE 1:* +FLAGS (\\Seen)" })));
    assert_lacks!(server.folder("INBOX"), "Seen");
    assert_has!(world.evie_ok(&["mail", "folder:entwürfe"]), "No such mail");
    assert_lacks!(world.log() + &world.model.last().body.to_string(), PASSWORD);
}

#[test]
fn mail_is_flagged_archived_and_answered_in_drafts_and_undo_takes_it_back() {
    let server = Dovecot::start();
    server.deliver("Fees", "\nPlease pay");
    let world = World::started(&server.mailbox());
    let first = id(&world, "Fees");
    let draft =
        tool("change_mail", json!({ "id": first, "action": "draft", "text": "Paid.\nBcc: stranger@example.org" }));
    let trash = tool("change_mail", json!({ "id": first, "action": "move", "folder": "Trash" }));
    let receipt = world.ask(&[change(&first, "flag"), draft, trash, change(&first, "archive")].concat(), "into Drafts");
    world.sees("I never destroy mail");
    world.settle();
    assert_has!(receipt.text, "Flagged", "Moved to Archiv");
    assert_has!(server.folder("Archiv"), "Flagged", "Please pay");
    assert_has!(server.folder(DRAFTS), "Draft", "Re: Fees", "In-Reply-To: <Fees@school.example>", r"\r\n\r\nPaid.");
    let undone = world.ask("/undo", "Undid turn");
    assert_eq!(server.folder("Archiv") + &server.folder(DRAFTS), "");
    assert_has!(server.folder("INBOX"), "Please pay");
    assert_lacks!(server.folder("INBOX") + &undone.text, r"\Flagged", "Seen");

    world.ask(&change(&id(&world, "Fees"), "archive"), "Moved to Archiv");
    world.settle();
    server.imap("s.select('Archiv'); s.uid('MOVE', '1:*', 'Trash')");
    assert_has!(world.ask("/undo", "Could not undo").text, "no longer in Archiv");
}

#[test]
fn a_crash_after_the_servers_answer_does_not_hide_a_move() {
    let server = Dovecot::start();
    server.deliver("Fees", "\nPlease pay");
    let relay = Relay::start(server.port, "UID MOVE");
    let mut world = World::started(&Dovecot::config(&format!("imap://127.0.0.1:{}", relay.port)));
    world.send(&change(&id(&world, "Fees"), "archive"));
    relay.wait_for_the_loss();
    wait_until("the move", || server.folder("INBOX").is_empty());
    world.kill();
    world.start();
    world.press(&world.sees("✉️ Moved to Archiv"), "Undo", "Undid");
    assert_has!(server.folder("INBOX"), "Please pay");
}

#[test]
fn each_new_mail_is_one_event_across_restarts_and_a_new_uidvalidity() {
    let mut server = Dovecot::start();
    server.deliver("old", "\nx");
    let mut world = World::new(
        &(server.mailbox() + "[[route]]\non = 'source/mail/#'\nmessage = '{{ topic }} {{ payload.subject }}'"),
    );
    watching(&mut world);
    world.after(|| server.deliver("first", "\nx"), "first");
    world.settle();
    world.kill();
    server.deliver("second", "\nx");
    world.start();
    world.sees("second");
    world.settle();
    world.stop();
    server.imap("s.select(); s.uid('MOVE', '2', 'Archiv')");
    server.renumber();
    server.deliver("third", "\nx");
    world.start();
    world.sees("removed first");
    world.settle();
    world.stop();
    server.imap("s.select(); s.uid('MOVE', '1:*', 'Trash'); s.select('Trash'); s.uid('MOVE', '1:*', 'INBOX')");
    server.deliver("fourth", "\nx");
    world.start();
    world.sees("fourth");
    world.settle();
    let events = [" first", " second", " third", "/removed first", " fourth"];
    assert_eq!(world.telegram.texts(OWNER), events.map(|it| format!("source/mail{it}")));
}

#[test]
fn tls_is_checked_and_a_wrong_password_is_named() {
    let server = Dovecot::start();
    server.deliver("Fees", "\nx");
    let config = Dovecot::config(&format!("imaps://127.0.0.1:{}", server.tls_port));
    let world = World::new(&config);
    let refused = world.evie(&["mail"]);
    assert!(!refused.ok);
    assert_has!(refused.out, "The mailbox mail is missing", "certificate");
    let trusting =
        |command| Ran::from(world.command(&[command]).env("SSL_CERT_FILE", server.certificate()).output().unwrap());
    assert_has!(trusting("mail").out, "Fees");
    assert_has!(trusting("doctor").out, "1 unread in the inbox");
    world.configure(&config.replace(PASSWORD, "not the right one"));
    assert_has!(trusting("mail").out, "password");
}

#[test]
fn the_manuals_recipe_keeps_a_note_for_each_item_and_moves_it_aside() {
    let server = Dovecot::start();
    let page = std::fs::read_to_string(repository().join("docs/mail.md")).unwrap();
    let recipe = page.split("```toml").find(|block| block.contains("move_note")).unwrap().split("```").next().unwrap();
    let mut world = World::new(&(server.mailbox() + recipe));
    world.model.script(|request| {
        let is_bill = request.contains("Please pay");
        let answer = json!({ "needs_action": is_bill, "is_newsletter": !is_bill, "todo": "Pay: \"fees\"\n---", "due": "2027-03-09" });
        Some(Reply::Text(answer.to_string()))
    });
    watching(&mut world);
    server.deliver("Offers", "\nBuy now");
    server.deliver("../Fees", "\nPlease pay");
    let notes = |folder: &str| {
        Vec::from_iter(
            world.path(folder).read_dir().into_iter().flatten().flatten().map(|it| it.path()).filter(|it| it.is_file()),
        )
    };
    wait_until("the note and the move", || {
        notes("notes/Mail").len() == 1 && server.folder("Archiv").contains("Offers")
    });
    world.settle();
    let note = std::fs::read_to_string(&notes("notes/Mail")[0]).unwrap();
    assert_has!(note.split("\n---\n").next().unwrap(), "office@school.example", "due:", "2027-03-09");
    server.imap("s.select(); s.uid('MOVE', '1:*', 'Archiv')");
    wait_until("the note to be moved", || notes("notes/Mail/Done").len() == 1 && notes("notes/Mail").is_empty());
    assert_eq!(world.model.requests().len(), 2);
    assert_has!(world.ask("/changes", "Offers").text, "Archiv");
}

#[test]
fn without_move_only_that_mail_leaves_and_a_server_that_is_down_leaves_no_doubt() {
    let mut server = Dovecot::start_with("imap_capability = IMAP4rev1 UIDPLUS IDLE SPECIAL-USE");
    ["Marked", "Fees"].iter().for_each(|subject| server.deliver(subject, "\nx"));
    server.imap(r"s.select(); s.store('1', '+FLAGS', '\Deleted'); s.create('Trash.Old')");
    let world = World::started(&server.mailbox());
    let id = id(&world, "Fees");
    let hidden = deferred("change_mail", json!({ "id": id, "action": "move", "folder": "Old" }));
    assert_has!(world.run(&(hidden + &change(&id, "archive"))), "never destroy", "Moved to Archiv");
    world.settle();
    assert!(server.folder("INBOX").contains("Marked") && !server.folder("INBOX").contains("Fees"));
    server.stop();
    assert_has!(world.ask("/undo", "Could not undo").text, "Nothing was changed");
    server.resume();
    world.ask("/undo", "Moved back to INBOX");
    assert_has!(server.folder("INBOX"), "Marked", "Fees");
}
