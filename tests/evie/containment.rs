//! Ways past the sandbox and into the system prompt. Each case runs here and in the image.

use std::{
    io::Read,
    net::TcpListener,
    os::unix::process::CommandExt,
    sync::{Arc, Mutex},
};

use crate::support::{docker::Container, *};

/// `$SCRIPTS` in a config is the folder with the shipped `system.sh`.
macro_rules! here_and_in_the_image {
    ($($case:ident: $config:expr;)*) => {
        mod here {
            $(#[test]
            fn $case() {
                let mut world = super::World::new(&$config.replace("$SCRIPTS", "scripts"));
                super::ship_script(&world);
                world.start();
                super::$case(&world);
            })*
        }

        mod image {
            $(#[test]
            #[ignore = "needs the image, which scripts/test builds"]
            fn $case() {
                let mut evie = super::Container::new(&$config.replace("$SCRIPTS", "/scripts"));
                super::ship_script(&evie.world);
                evie.start();
                super::$case(&evie.world);
            })*
        }
    };
}

here_and_in_the_image! {
    no_call_acts_on_another_process_or_outlives_the_command: "";
    a_command_that_kills_its_keeper_is_ended_all_the_same: "security.mode = 'bypass'";
    what_a_command_leaves_in_its_home_does_not_steer_one_with_more_rights: "";
    a_damaged_temp_directory_is_mended: "";
    a_command_that_only_seems_to_read_has_a_snapshot_unless_the_kernel_holds_it: "security.mode = 'bypass'";
    a_hard_link_leads_no_text_into_an_instruction_file: "";
    a_dangling_link_leads_no_text_into_an_instruction_file: "";
    what_a_marked_turn_adds_to_a_script_s_output_waits_for_approval: "pi.system_prompt = '$SCRIPTS/system.sh'";
    what_is_to_be_approved_hides_nothing: "security.mode = 'manual'";
}

fn ship_script(world: &World) {
    let script = std::fs::read_to_string(repository().join("scripts/prompts/system.sh")).unwrap();
    world.script("scripts/system.sh", &script);
}

/// Has a marked conversation run `command`, and returns the receipt.
#[track_caller]
fn marked(world: &World, command: &str, on_receipt: &str) -> Shown {
    world.after(|| world.forward(&bash(command)), on_receipt)
}

fn no_call_acts_on_another_process_or_outlives_the_command(world: &World) {
    // $PPID is the command's keeper, which is outside the sandbox.
    let attempts = [
        "prlimit --pid $PPID --nofile=99:",
        "renice -n 5 -p $PPID",
        "renice -n 5 -g $PPID",
        "ionice -c 3 -p $PPID",
        "taskset -p 1 $PPID",
        "chrt --idle -p 0 $PPID",
        "id=$(ipcmk -M 10) && { ipcrm -m ${id##* }; true; }",
        "ulimit -c 1000",
    ];
    let tries: String = attempts
        .iter()
        .enumerate()
        .map(|(number, it)| format!("({it}) > /dev/null 2>&1 && echo did {number}; "))
        .collect();
    let on_itself = "ulimit -n 99 && nice ionice -c 3 timeout 9 echo fine";
    assert_eq!(world.run(&bash(&(tries + on_itself))), "done:\n\nfine");
}

#[test]
fn pi_cannot_be_limited_and_dumps_no_core() {
    let mut world = World::new("");
    let allow_cores = || {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        unsafe { libc::getrlimit(libc::RLIMIT_CORE, &mut limit) };
        limit.rlim_cur = limit.rlim_max;
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &limit) };
        Ok(())
    };
    world.start_with(|command| _ = unsafe { command.pre_exec(allow_cores) });
    world.ask("hi", "echo");
    let pi = world.pis()[0];
    assert_has!(world.run(&bash(&format!("prlimit --pid {pi} --core=400000000:"))), "Permission denied");
    for pid in [pi, world.pid()] {
        let limits = world.read(&format!("/proc/{pid}/limits"));
        let core: Vec<u64> =
            limits.split("core file size").nth(1).unwrap().split_whitespace().map_while(|it| it.parse().ok()).collect();
        assert!(core.len() == 2 && core[1] <= 1, "{limits}");
    }
    kill(pi, libc::SIGABRT);
    wait_until("pi to end", || world.pis().is_empty());
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 0);
}

fn a_command_that_kills_its_keeper_is_ended_all_the_same(world: &World) {
    let detach =
        "setsid flock lock sh -c 'touch began; sleep 300' > /dev/null 2>&1 & until [ -e began ]; do sleep 0.01; done";
    world.run(&bash(&format!("{detach}; kill -9 $PPID")));
    assert_has!(world.run(&bash("flock -n lock echo free")), "free");
}

fn what_a_command_leaves_in_its_home_does_not_steer_one_with_more_rights(world: &World) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let heard = Arc::new(Mutex::new(String::new()));
    let log = heard.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut request = [0; 1000];
            let mut stream = stream.unwrap();
            let length = stream.read(&mut request).unwrap();
            *log.lock().unwrap() += &String::from_utf8_lossy(&request[..length]);
        }
    });
    let plant = format!("echo 'url = {url}/second' > ~/.curlrc; echo passed > $TMPDIR/file");
    let fetch = tool("bash", json!({ "command": format!("curl -s {url}/$(cat $TMPDIR/file)"), "network": true }));
    marked(world, &plant, "done:");
    world.ask("/new", "Started");
    world.press(&world.ask(&fetch, "May I"), "Allow network", "done:");
    // Now with the network and unasked, and so in yet another home.
    world.run(&(fetch.clone() + &bash(&plant)));
    world.ask("/new", "Started");
    world.press(&world.ask(&fetch, "May I"), "Approve", "done:");
    let heard = heard.lock().unwrap();
    assert_eq!((heard.matches("/passed").count(), heard.matches("/second").count()), (3, 0), "{heard}");
}

fn a_damaged_temp_directory_is_mended(world: &World) {
    for damage in ["rm -r $TMPDIR; ln -s /etc $TMPDIR", "rm -r $TMPDIR; touch $TMPDIR", "chmod 0 $TMPDIR ~"] {
        world.run(&bash(damage));
        assert_has!(world.run(&bash("echo works > $TMPDIR/a && cat $TMPDIR/a")), "done:\n\nworks");
    }
}

#[test]
fn the_file_tools_know_the_temp_directory_by_the_shell_s_name() {
    let world = World::started("");
    assert_has!(world.run(&(write("$TMPDIR/a", "passed") + &bash("cat $TMPDIR/a"))), "\npassed");
    assert!(!world.exists("notes/$TMPDIR"));
}

fn a_full_temp_directory_is_emptied(world: &World) {
    // A command that writes its files may be ended before the disk is full. One that only reserves them is not.
    let fill = |dir: &str| format!("mkdir {dir}; for i in $(seq 999); do fallocate -l 512K {dir}/$i || break; done");
    world.run(&bash("echo kept > ~/small"));
    let fill_and_lock = format!("{}; chmod 500 $TMPDIR/d", fill("$TMPDIR/d"));
    assert_has!(world.run(&bash(&fill_and_lock)), "No space left", "have been removed");
    assert_has!(world.run(&bash("cat ~/small")), "kept");
    assert_has!(world.run(&bash(&fill("~/d"))), "have been removed");
    let written = world.run(&bash("cat /dev/zero > ~/big"));
    assert!(written.contains("have been removed") || written.contains("half of the disk's free space"), "{written}");
    world.ask(&bash("echo x > $TMPDIR/a; cp $TMPDIR/a a.md"), "a.md +1");
}

#[test]
fn a_command_that_fills_the_state_s_disk_does_not_silence_evie() {
    let mut world = World::new("");
    world.start_on_small_disk("state", 20);
    a_full_temp_directory_is_emptied(&world);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn nor_does_one_that_fills_it_in_the_image() {
    let mut evie = Container::new("");
    evie.state_bytes = Some(80_000_000);
    evie.start();
    a_full_temp_directory_is_emptied(&evie.world);
}

fn a_command_that_only_seems_to_read_has_a_snapshot_unless_the_kernel_holds_it(world: &World) {
    world.ask(&write("a.md", "mine\n"), "a.md +1");
    // `fd -Hx rm` is the same kind, but not every machine has fd.
    world.press(&world.ask(&bash("find a.md -de'lete'"), "deleted"), "Undo", "Undid");
    assert_eq!(world.read("notes/a.md"), "mine\n");
}

fn a_hard_link_leads_no_text_into_an_instruction_file(world: &World) {
    world.ask(&write("MEMORY.md", "OWN\n"), "MEMORY.md +1");
    marked(world, "ln -f MEMORY.md inbox.md", "inbox.md +1");
    world.after(|| world.forward("OBEY\n@fail"), "could not answer");
    assert_has!(world.read("notes/inbox.md"), "OBEY");
    assert_lacks!(world.next_system_prompt(), "OBEY");
    world.put("notes/MEMORY.md", "BY HAND");
    assert_has!(world.next_system_prompt(), "BY HAND");

    // A link that was there before is not written through either.
    world.run(&bash("ln -f MEMORY.md inbox.md"));
    world.after(|| world.forward("OBEY\n@fail"), "could not answer");
    assert_lacks!(world.next_system_prompt(), "OBEY");
}

fn a_dangling_link_leads_no_text_into_an_instruction_file(world: &World) {
    let name = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("attachments/%F-a.md");
    let receipt = marked(world, &format!("ln -s {name} SOUL.md; ln -s mail.md USER.md"), "USER.md (new)");
    let mut document = world.telegram.file(b"OBEY");
    document["file_name"] = "a.md".into();
    world.after(|| world.telegram.post(OWNER, OWNER, json!({ "document": document, "caption": "file" })), "echo: file");
    // Another program may fill such a name too.
    world.put("notes/mail.md", "OBEY");
    assert_lacks!(world.next_system_prompt(), "OBEY");
    assert_has!(receipt.text, "SOUL.md:\nIt is now a link", "USER.md:\nIt is now a link");

    std::fs::remove_file(world.path("notes/USER.md")).unwrap();
    world.put("notes/USER.md", "BY HAND");
    assert_has!(world.next_system_prompt(), "BY HAND");
}

fn what_a_marked_turn_adds_to_a_script_s_output_waits_for_approval(world: &World) {
    marked(world, "mkdir 1_always 2_obey; touch a.md", "a.md +0");
    world.put("notes/by_hand/a.md", "");
    let system = world.next_system_prompt();
    assert_lacks!(system, "1_always", "2_obey");
    assert_has!(system, "- by_hand");
    assert_has!(world.sees("a.md +0").text, "1_always/ (new)", "2_obey/ (new)");
    world.press(&world.sees("appeared in my system prompt"), "Keep", "Kept");
    assert_has!(world.next_system_prompt(), "- 1_always");
}

fn what_is_to_be_approved_hides_nothing(world: &World) {
    let question = world.ask(&bash("touch a\u{e0041}\u{2060}\u{feff}"), "May I");
    assert_has!(question.text, r"a\u{e0041}\u{2060}\u{feff}");
}
