//! The web app's terminal, in a real Chromium.

use crate::support::{
    browser::Browser,
    session::{Session, http},
    *,
};

#[test]
fn a_confined_shell_and_pi_run_in_tabs_that_outlive_a_reload() {
    let mut world = World::started(&http("terminal = true"));
    world.put("notes/a.md", "in the notes\n");
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.click("Terminal").check("empty-terminal").click("Shell").sees("notes $");
    browser
        .types("kept=yes$((6*7)); cat a.md ../.env; env | grep -c TOKEN\n")
        .sees("in the notes")
        .sees("Permission denied");
    browser
        .types("echo slee''ping; sleep 1000\n")
        .sees("sleeping")
        .click("Ctrl-C")
        .types("echo status=$?\n")
        .sees("status=130");
    browser.check("terminal").reload().sees("status=130").types("echo $kept\n").sees("yes42");
    assert_lacks!(browser.text("#screen"), TOKEN, "no job control");
    browser
        .types("(setsid sleep 1000 &); head -c 3000000 /dev/zero | tr '\\0' y; echo; echo flood''ed\n")
        .sees("flooded");

    browser.click("pi").sees("/login").types("/login\n").sees("API key").check("terminal-pi");
    assert_lacks!(browser.text("#screen"), "Downloading");
    browser.click("1 Shell").sees("flooded");
    browser.click("Close tab").sees("1 pi").click("Close tab").sees("No tab is open");
    wait_until("the programs' end", || world.children().is_empty());

    browser.click("Shell").sees("notes $").types("exit\n").sees("The program has ended").click("Shell").sees("notes $");
    world.kill();
    wait_until("the shell's end", || world.children().is_empty());
    world.start();
    browser.sees("This tab has been closed");
}

#[test]
fn the_terminal_is_off_by_default_and_says_what_it_lacks() {
    let config = format!("[http]\nlisten = '127.0.0.1:{}'\n", services::free_port());
    let world = World::started(&config);
    let owner = Session::of(&world.web_link(OWNER));
    assert_lacks!(owner.page("/today"), "/terminal");
    assert_has!(owner.form("/terminal", &[("program", "shell")]).1, "404", "terminal = true");
    world.reload(&format!("{config}terminal = true"));
    assert_has!(owner.page("/terminal"), "npm install", "state/web");
    assert_has!(world.evie_ok(&["check"]), "http.terminal");
    owner.submit("/terminal", &[("program", "shell")]);
    assert!(!world.children().is_empty());
    world.reload(&config);
    wait_until("the shell's end", || world.children().is_empty());
}

#[test]
fn without_a_sandbox_there_is_no_shell() {
    let mut world = World::new(&http("terminal = true"));
    world.start_with(|command| fake_calls(command, &[libc::SYS_landlock_create_ruleset], libc::ENOSYS));
    let owner = Session::of(&world.web_link(OWNER));
    assert_has!(owner.page(&owner.submit("/terminal", &[("program", "shell")])), "nothing would confine it");
    assert!(world.children().is_empty());
}
