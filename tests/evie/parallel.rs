//! Sub-agents, delegation in the background, and calls that only read.

use crate::support::*;

fn subagents(tasks: &[String]) -> String {
    deferred("subagents", json!({ "tasks": tasks }))
}

fn copies_asked(world: &World) -> usize {
    world.model.requests().iter().filter(|it| it.prompt().lines().any(|line| line.starts_with("Copy "))).count()
}

#[test]
fn four_copies_work_side_by_side_with_empty_contexts_and_one_receipt() {
    let world = World::started("pi.max_processes = 4");
    world.ask("The word is QUINCE.", "echo");
    let task = |n| format!("Copy {n}\n@hold all\n{}{}", write(&format!("{n}.md"), "x"), say(&format!("answer {n}")));
    world.send(&subagents(&[1, 2, 3, 4].map(task)));
    wait_until("all four at the model", || copies_asked(&world) == 4);
    assert!(!world.model.last().contains("QUINCE"));
    world.model.release("all");
    assert_has!(world.sees("done:").text, "## Task 1\nanswer 1", "## Task 4\nanswer 4");
    let receipt = world.sees("1.md +1");
    assert_has!(receipt.text, "2.md +1", "3.md +1", "4.md +1");
    world.telegram.press(&receipt, "Undo");
    wait_until("the undo", || (1..=4).all(|n| !world.exists(&format!("notes/{n}.md"))));
}

#[test]
fn copies_take_turns_with_one_process_spawn_no_more_and_end_with_stop() {
    let world = World::started("pi.max_processes = 1");
    let alone = bash("mkdir busy && sleep 0.2 && rmdir busy && echo alone");
    let answers = world.run(&subagents(&[alone.clone(), alone, subagents(&["more".into()]), "@fail".into()]));
    assert_eq!(answers.matches("alone").count(), 2, "{answers}");
    assert_has!(answers, "cannot hand work on", "did not finish");
    assert_has!(world.run(&subagents(&vec![String::from("x"); 5])), "Give 1 to 4");

    world.send(&subagents(&vec![bash("echo x >> began; sleep 600"); 3]));
    world.appears("notes/began");
    world.ask("/stop", "Stopped.");
    world.sees("began +1");
    world.settle();
    assert_eq!(world.read("notes/began"), "x\n");
    world.ask("hi", "echo: hi");
}

#[test]
fn a_copy_has_no_more_rights_than_its_caller() {
    let world = World::started("");
    world.ask("/plan", "Plan mode is on");
    assert_has!(world.run(&subagents(&[write("a.md", "x") + &bash("touch b.md")])), "read-only", "Permission denied");
    assert!(!world.exists("notes/a.md") && !world.exists("notes/b.md"));
}

#[test]
fn the_copies_of_a_job_stop_at_the_budget() {
    let job = json!(subagents(&[1, 2].map(|n| format!("Copy {n}\n{}", bash("true").repeat(10)))));
    let world = World::started(&format!("budget.daily_tokens = 600\n{}", yearly("job", &format!("prompt = {job}"))));
    world.fire("job");
    world.sees("budget");
    assert!((2..10).contains(&copies_asked(&world)), "{}", copies_asked(&world));
}

#[test]
fn a_delegate_in_the_background_answers_later_also_after_a_kill() {
    let mut world = World::started("pi.delegates = ['helper']\nagents.helper = {}");
    let start = |task: &str| tool("delegate", json!({ "agent": "helper", "task": task, "background": true }));
    assert_has!(
        world.run(&start(&format!("Slow\n@hold slow\n{}{}", write("a.md", "x"), say("At last.")))),
        "Started as task"
    );
    world.ask("hi", "echo: hi");
    wait_until("the delegate", || world.model.requests().iter().any(|it| it.prompt().contains("Slow\n")));
    world.kill();
    world.model.release("slow");
    world.start();
    wait_until("its answer", || world.telegram.count(OWNER, "At last.") == 1);
    world.sees("a.md +1");
    world.ask("and?", "echo: and?");
    assert_has!(world.model.last().prompt(), "At last.");

    world.run(&start(&bash("touch began; sleep 600")));
    world.appears("notes/began");
    world.ask("/stop", "Stopped.");
    world.settle();
}

#[test]
fn a_call_that_waits_for_a_reader_does_not_run_after_stop() {
    let (asked, was_asked) = std::sync::mpsc::channel();
    let hang = move || async move {
        asked.send(()).unwrap();
        std::future::pending::<String>().await
    };
    let site = server::Server::start(axum::Router::new().fallback(hang));
    let world = World::started("internet.private_hosts = ['127.0.0.1']");
    let fetch = ("fetch_url".to_owned(), json!({ "url": site.url }));
    let add = ("add_to_note".to_owned(), json!({ "path": "a.md", "text": "late" }));
    world.model.script(move |_| Some(Reply::Calls(String::new(), vec![fetch.clone(), add.clone()])));
    world.send(&format!("Read {}", site.url));
    was_asked.recv().unwrap();
    world.ask("/stop", "Stopped.");
    world.settle();
    assert!(!world.exists("notes/a.md"));
}

#[test]
fn calls_that_only_read_run_at_once_and_a_write_waits_for_them() {
    let both = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let meet = move || async move {
        both.wait().await;
        "met the other"
    };
    let site = server::Server::start(axum::Router::new().route("/{page}", axum::routing::get(meet)));
    let world = World::started("internet.private_hosts = ['127.0.0.1']");
    let url = site.url.clone();
    world.model.script(move |request| {
        let mut calls =
            Vec::from(["a", "b"].map(|page| ("fetch_url".into(), json!({ "url": format!("{url}/{page}") }))));
        calls.push(("write".into(), json!({ "path": "a.md", "content": "x" })));
        request.results().is_empty().then(|| Reply::Calls(String::new(), calls))
    });
    let results = world.run(&format!("Read {0}/a and {0}/b", site.url));
    assert_eq!(results.matches("met the other").count(), 2, "{results}");
    world.sees("a.md +1");
}
