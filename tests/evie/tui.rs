//! `evie tui`, on a real pseudo-terminal.

use vt100::Color;

use crate::support::{tty::Tty, *};

const UP: &str = "\x1b[A";
const RIGHT: &str = "\x1b[C";
const CONTROL_O: &str = "\x0f";
const CONTROL_Q: &str = "\x11";

fn tui(world: &World) -> Tty {
    let tty = Tty::start(world.command(&["tui"]));
    tty.displays("Events");
    tty
}

#[track_caller]
fn assert_restored(tty: &mut Tty) {
    assert!(wait_for("its end", || tty.program.0.try_wait().unwrap()).success());
    wait_until("the usual screen", || !tty.screen().alternate_screen() && !tty.screen().bracketed_paste());
    assert!(tty.is_cooked() && !tty.screen().hide_cursor());
}

fn paste(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~\r")
}

#[test]
fn an_answer_streams_asks_changes_and_is_undone() {
    let world = World::started("security.mode = 'manual'");
    world.put("notes/list.md", "tea\n");
    let mut tty = tui(&world);
    tty.displays("default · scripted · manual · context 0%");
    tty.press(&paste(&say("It is **\\u006eearly** \u{1b}[2J⏸a⏸over.").replace("\\\\u", "\\u")));
    assert!(tty.displays("nearly").bold());
    tty.displays("· working");
    world.model.release("a");
    tty.displays("It is nearly \\u{1b}[2Jover.");

    tty.press(&paste(&write("list.md", "coffee\n")));
    tty.displays("⚙ ");
    tty.displays("[/1 Approve] [/2 Deny]");
    tty.press(&format!("{UP}\r"));
    tty.displays("←→ choose");
    assert_eq!(world.read("notes/list.md"), "tea\n");
    tty.press("/1\r");
    tty.displays("[/1 Diff] [/2 Undo]");
    tty.press(&format!("{UP}{RIGHT}\r"));
    assert_eq!((tty.displays("-tea").fgcolor(), tty.displays("+coffee").fgcolor()), (Color::Idx(1), Color::Idx(2)));
    tty.press(&format!("{UP}{RIGHT}{RIGHT}\r"));
    tty.displays("Undid turn");
    assert_eq!(world.read("notes/list.md"), "tea\n");

    tty.press("/pl");
    tty.displays("Switch read-only mode on or off");
    tty.press("\t\r");
    tty.displays("· plan ·");
    tty.press("@hold never\r");
    tty.displays("· working");
    tty.press("\x03");
    tty.displays("Stopped.");
    tty.press(CONTROL_Q);
    assert_restored(&mut tty);
}

#[test]
fn tabs_reopen_and_the_screen_outlives_a_resize_and_a_restart() {
    let mut world = World::started("[[route]]\nname = 'door'\non = 'home/door'\nset = { door = 'x' }");
    world.ask("from the phone", "echo: from the phone");
    let mut tty = tui(&world);
    tty.press(&format!("{CONTROL_O}t\x1b[200~ele\x1b[201~"));
    tty.displays(" Telegram");
    tty.press("\r");
    tty.displays("echo: from the phone");
    tty.press("/open work\rone\r");
    tty.displays("echo: one");
    for (columns, rows) in [(1, 1), (7, 3), (60, 20)] {
        tty.resize(columns, rows);
        tty.press("x\x7f");
    }
    wait_until("the new size", || tty.screen().rows(0, 60).nth(18).is_some_and(|row| row.ends_with("─╯")));

    world.kill();
    tty.displays("Evie is not running");
    tty.press("two\r");
    tty.displays("Not sent");
    world.start();
    tty.press("\r");
    tty.displays("echo: two");
    let screen = tty.screen().contents();
    assert_eq!((screen.matches("echo: one").count(), screen.matches("› two").count()), (1, 1), "{screen}");

    tty.press("\t");
    world.emit("home/door", json!({ "text": "open" }));
    tty.displays("door: set door");
    tty.press("\x1b[Z");
    tty.displays("echo: two");
    kill(tty.program.0.id(), libc::SIGTERM);
    assert_restored(&mut tty);

    let tty = tui(&world);
    tty.displays("main │ Telegram │ work │ Events");
    tty.displays("echo: two");
}

#[test]
fn what_is_scrolled_back_to_stays_while_the_answer_grows() {
    let world = World::started("");
    let mut tty = tui(&world);
    let lines = |range: std::ops::Range<u32>| range.map(|n| format!("line {n} of it\n\n")).collect::<String>();
    world.model.script(move |_| Some(Reply::Text(format!("{}⏸a⏸{}", lines(0..50), lines(50..100)))));
    tty.press("go\r");
    tty.displays("line 49 of");
    tty.press("\x1b[5~");
    tty.displays("Page Down for the latest");
    let top = |tty: &Tty| tty.screen().rows(0, 80).skip(1).take(30).collect::<String>();
    let before = top(&tty);
    world.model.release("a");
    wait_until("the answer's end", || !tty.screen().contents().contains("working"));
    assert_eq!(top(&tty), before);
    tty.press("\x1b[6~");
    tty.displays("line 99 of");
}

#[test]
fn it_needs_a_terminal_but_no_daemon() {
    let world = World::new("telegram = false");
    assert_has!(world.evie(&["tui"]).err, "needs a terminal");
    let mut tty = tui(&world);
    tty.press("hi\r");
    tty.displays("echo: hi");
    tty.press("/quit\r");
    assert_restored(&mut tty);
    assert!(world.children().is_empty());
}

#[test]
fn the_plain_chat_has_colour_only_on_a_terminal() {
    let world = World::started("");
    world.evie_ok(&["ask", &write("a.md", "new\n")]);
    assert_lacks!(world.typing(&["chat"], "/diff\n").out, "\x1b");
    let mut tty = Tty::start(world.command(&["chat"]));
    tty.shows("> ");
    tty.press("/diff\r");
    assert_eq!(tty.displays("+new").fgcolor(), Color::Idx(2));
}
