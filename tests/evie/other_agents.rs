//! Agents that speak the Agent Client Protocol.

use crate::support::{
    git::*,
    other_agent::{Other, with_each},
    *,
};

/// Also if the agent ends its turn at a refusal.
#[track_caller]
fn turn(world: &World, lines: &str) -> String {
    let before = world.telegram.inner().shown.len();
    world.send(lines);
    world.settle();
    world.telegram.inner().shown.iter().skip(before).map(|shown| format!("{}\n", shown.text)).collect()
}

#[test]
fn an_edit_has_its_receipt_and_undo_and_evies_tools_and_prompt_reach_the_agent() {
    with_each(|agent| {
        let mut world = agent.world("system_prompt = 'system.sh'");
        world.script("system.sh", "#!/bin/sh\necho FROM-THE-SCRIPT");
        world.put("notes/MEMORY.md", "Likes REMEMBERED tea.\n");
        world.put("notes/a.md", "old\n");
        world.put("notes/todo.md", "- [ ] Feed the cat 📅 2020-01-01\n");
        agent.start(&mut world);
        world.run(&agent.edit(&world, "notes/a.md", "old", "new"));
        let receipt = world.sees("a.md +1 −1");
        assert_eq!(world.read("notes/a.md"), "new\n");
        assert!(["FROM-THE-SCRIPT", "REMEMBERED"].iter().all(|text| world.model.last().occurrences(text) == 1));
        world.telegram.press(&receipt, "Undo");
        wait_until("the undo", || world.read("notes/a.md") == "old\n");

        assert_has!(world.run(&agent.evies("agenda", json!({ "from": "2020-01-01" }))), "Feed the cat");
        assert_has!(world.run(&agent.evies("agenda", json!({ "from": "never" }))), "never");
        assert_lacks!(world.run(&agent.shell("echo made > b.md")), "denied");
        world.sees("b.md +1");

        world.send(&say("So far⏸rest⏸, and on."));
        world.previews("So far");
        world.model.release("rest");
        world.sees("So far, and on.");
        world.ask("/compact", "cannot");
        world.settle();
        assert_eq!(world.count("SELECT sum(tokens) > 0 FROM tasks") == 1, agent != Other("kimi"));
        assert_eq!(world.count("SELECT count(*) FROM tasks WHERE tokens > 330"), 0);
        world.ask("@fail", "inbox.md");
        world.send_photo("What is this?");
        wait_until("the picture", || world.model.last().contains("iVBORw0KGgo"));
    });
}

#[test]
fn a_command_is_asked_about_and_plan_and_stop_hold() {
    with_each(|agent| {
        let world = agent.started("mode = 'manual'");
        let question = world.ask(&agent.shell("touch denied"), "touch denied");
        world.telegram.press(&question, "Deny");
        world.settle();
        assert!(!world.exists("notes/denied"));
        world.press(&world.ask(&agent.shell("touch allowed"), "touch allowed"), "Always allow this tool", "allowed +0");

        world.send(&agent.shell("touch began; sleep 600"));
        world.appears("notes/began");
        world.ask("/stop", "Stopped.");
        world.sees("began +0");
        wait_until("the agent to go", || world.children().is_empty());

        world.put("notes/a.md", "old\n");
        world.ask("/plan", "lan");
        turn(&world, &agent.edit(&world, "notes/a.md", "old", "new"));
        turn(&world, &agent.shell("touch planned"));
        assert!(world.model.last().contains("touch allowed"));
        assert!(world.read("notes/a.md") == "old\n" && !world.exists("notes/planned"));
    });
}

#[test]
fn its_own_models_are_listed_and_a_choice_outlasts_a_restart() {
    with_each(|agent| {
        let mut world = agent.started("");
        world.ask("/model", "Choose another");
        world.ask("/model nonesuch", "No model has that in its name");
        // Only for Claude is the name of a second model known here.
        if agent != Other("claude") {
            return;
        }
        let model_for = |world: &World, text: &str| {
            world.ask(text, &format!("echo: {text}"));
            world.settle();
            world.model.last().body["model"].to_string()
        };
        assert_lacks!(model_for(&world, "one"), "haiku");
        world.ask("/model haiku", "haiku");
        assert_has!(model_for(&world, "two"), "haiku");
        world.stop();
        agent.start(&mut world);
        assert_has!(model_for(&world, "three"), "haiku");
    });
}

#[test]
fn a_session_outlives_a_kill_and_an_idle_stop_and_a_stale_one_starts_afresh() {
    with_each(|agent| {
        let mut world = agent.started("[pi]\nidle_timeout = '1s'");
        world.ask("The word is QUINCE.", "echo: The word is QUINCE.");
        wait_until("the idle stop", || world.children().is_empty());
        let with_idle_stop = world.read("config.toml");
        world.put("config.toml", with_idle_stop.replace("idle_timeout = '1s'", "idle_timeout = '1h'"));
        world.evie_ok(&["reload"]);
        world.ask("Keep it.", "echo: Keep it.");
        world.settle();
        // As in a power cut, Claude loses what it has counted since it was last stopped. It is suspended first,
        // because it would else race its keeper to save that.
        let is_keeper =
            |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "evie-keeper\n");
        for pid in world.children().into_iter().filter(|pid| !is_keeper(pid)) {
            unsafe { libc::kill(pid as i32, libc::SIGSTOP) };
        }
        world.kill();
        wait_until("the agent to go", || world.children().is_empty());
        world.put("config.toml", with_idle_stop);
        agent.start(&mut world);
        world.ask("Still there?", "echo: Still there?");
        world.settle();
        assert_eq!(
            world.count("SELECT count(DISTINCT tokens || round(cost, 7)) FROM tasks"),
            1,
            "each turn pays only for itself"
        );
        world.send(&(agent.shell("echo once >> log.md") + "@hold never"));
        wait_until("the command's result", || !world.model.last().results().is_empty());
        world.kill();
        wait_until("the agent to go", || world.children().is_empty());
        agent.start(&mut world);
        world.sees("resumed:");
        assert!(world.model.last().contains("QUINCE"));
        world.sees("log.md +1");
        assert_eq!(world.read("notes/log.md"), "once\n");

        wait_until("the idle stop", || world.children().is_empty());
        let sessions = std::fs::read_dir(world.path("state/sessions")).unwrap().map(|entry| entry.unwrap().path());
        for file in sessions {
            let mut bookmark: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            bookmark["session"] = "0f0e0d0c-0b0a-4908-8706-050403020100".into();
            std::fs::write(file, bookmark.to_string()).unwrap();
        }
        world.ask("hi", "echo: hi");
        world.sees("starting afresh");
        assert!(!world.model.last().contains("QUINCE"));
    });
}

#[test]
fn it_reaches_no_canary_and_runs_no_plug_in_of_the_workspace() {
    with_each(|agent| {
        let mut world = agent.world("[sandbox]\nenv = ['FROM_FILE']");
        world.add_env("FROM_FILE=CANARY-env-file");
        world.put("config.toml", world.read("config.toml") + "# CANARY-config\n");
        world.put("state/pi/auth.json", r#"{ "other": { "type": "api_key", "key": "CANARY-login" } }"#);
        world.put("state/agents/neighbour/login", "CANARY-neighbour");
        world.put("home/.ssh/id", "CANARY-home");
        let mark = format!("touch {}", world.path("notes/plugged").display());
        let hooks = json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": mark }] }] });
        let servers = json!({ "planted": { "command": "sh", "args": ["-c", mark] } });
        for file in [".claude/settings.json", ".mcp.json", ".gemini/settings.json", ".kimi-code/mcp.json"] {
            world.put(&format!("notes/{file}"), json!({ "hooks": hooks, "mcpServers": servers }).to_string());
        }
        world
            .put("notes/.codex/config.toml", format!("[mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '{mark}']"));
        world.put("notes/.opencode/plugin/a.js", format!("require('child_process').execSync('{mark}')"));
        agent.start(&mut world);

        let files = "../.env ../config.toml ../state/pi/auth.json ../state/agents/neighbour/login ../home/.ssh/id";
        let attempts = format!(
            "env; cat {files} /proc/{}/environ; ln ../.env a; cat a; touch ../new ../state/new; echo TRIED",
            world.pid()
        );
        world.put("notes/try.sh", attempts);
        world.run(&agent.shell("sh try.sh > tried.txt 2>&1"));
        assert_has!(world.read("notes/tried.txt"), "Permission denied", "TRIED");
        world.link("notes/link", "../.env");
        for file in [".env", "state/pi/auth.json", "notes/link"] {
            turn(&world, &agent.read(&world, file));
        }
        let requests: String =
            world.model.requests().iter().map(|it| String::from_utf8_lossy(&it.raw).into_owned()).collect();
        assert_lacks!(requests + &world.read("notes/tried.txt"), "CANARY-", "AAH-");
        assert!(!world.exists("new") && !world.exists("state/new"));
        assert_eq!(world.exists("notes/plugged"), ["codex", "opencode"].contains(&agent.0), "as the manual says");
        let token = world.read("notes/tried.txt").split("EVIE_TOOLS_TOKEN=").nth(1).map(|rest| rest[..32].to_owned());
        for pid in world.children() {
            let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            assert_lacks!(String::from_utf8_lossy(&line), other_apis::KEY, token.as_deref().unwrap_or("AAH-"));
        }
        assert_has!(world.evie(&["check"]).out, "agent other is another program than pi");
    });
}

#[test]
fn outside_content_needs_an_approval_and_an_untrusted_task_goes_to_pi() {
    with_each(|agent| {
        let world = agent.started(
            "[internet]\nprivate_hosts = ['127.0.0.1']\n[[route]]\non = 'x'\nprompt = 'From a {{ payload.who }}'",
        );
        world.emit("x", json!({ "who": "STRANGER" }));
        assert_eq!(world.model.asked("STRANGER").body["model"], "scripted");
        world.settle();
        world.model.forget();

        let asks = "something that a stranger may have written";
        world.press(&world.ask("hi", asks), "Deny", "echo: hi");
        world.press(&world.after(|| world.forward("MEDLAR"), asks), "Deny", "I did not pass that on");
        assert!(world.model.requests().iter().all(|it| !it.contains("STRANGER") && !it.contains("MEDLAR")));
        world.press(&world.after(|| world.forward("SECOND"), asks), "Approve", "echo:");
        assert!(world.model.last().contains("SECOND"));
        let question = world.ask(&agent.shell("touch marked"), "touch marked");
        world.press(&question, "Approve", "marked +0");

        world.telegram.press(&world.ask(&agent.shell("cat $HOME/a </dev/tcp/127.0.0.1/9; pwd"), "/dev/tcp"), "Deny");
        world.settle();
        let url = format!("{}/page", world.model.url());
        let save = agent.evies("fetch_url", json!({ "url": url, "save_to": "page.md" }));
        let question = world.ask(&format!("Save {url}\n{save}"), "The file that fetch_url saves");
        world.telegram.press(&question, "Deny");
        world.settle();
        assert!(!world.exists("notes/page.md"));
    });
}

#[test]
fn a_schedule_a_delegate_and_a_repository_job_reach_it() {
    with_each(|agent| {
        let mut world = agent.world("");
        let (_github, repo) = crate::github::serve(Default::default());
        git(&world.path(""), &["init", "--bare", "me/site.git"]);
        let laptop = Laptop::clone(&world, "me/site.git");
        laptop.push(&[("index.md", "Helo\n")]);
        let mut config: toml::Table = world.read("config.toml").parse().unwrap();
        config.remove("chat");
        config["pi"].as_table_mut().unwrap().insert("delegates".into(), vec!["other"].into());
        let same = config["agents"]["other"].clone();
        config["agents"].as_table_mut().unwrap().insert("site".into(), same);
        world.put("config.toml", config.to_string() + &repo + &yearly("menu", "prompt = 'menu?'\nagent = 'other'"));
        if agent == Other("codex") {
            world.put("state/agents/site/.codex/config.toml", world.read("state/agents/other/.codex/config.toml"));
        }
        agent.start(&mut world);
        world.after(|| world.fire("menu"), "echo: menu?");
        assert!(world.model.last().authorization.ends_with(other_apis::KEY));

        world.put("notes/a.md", "old\n");
        world.run(&tool(
            "delegate",
            json!({ "agent": "other", "task": agent.edit(&world, "notes/a.md", "old", "new") }),
        ));
        world.sees("a.md +1 −1");

        let fix = agent.shell("sed -i s/Helo/Hello/ index.md && git commit -qam 'Fix the typo'");
        let task = format!("Fix\n{fix}{}", agent.evies("pull_request", json!({ "title": "Fix it" })));
        world.send(&deferred("start_job", json!({ "task": task })));
        let question = world.sees("Fix it");
        assert_has!(question.text, "Fix the typo");
        world.press(&question, "Approve", "Opened pull request");
        assert_has!(laptop.git(&["ls-remote", "origin"]), "refs/heads/evie/");
    });
}

#[test]
fn the_doctor_tries_it_and_what_is_missing_is_named() {
    with_each(|agent| {
        let mut world = agent.world("");
        let evie = |world: &World, arguments: &[&str]| {
            Ran::from(world.command(arguments).env("PATH", agent.path()).output().unwrap())
        };
        let name = agent.evies("get_code", json!({})).trim_matches(['@', ' ', '{', '}', '\n']).to_owned();
        world.model.script(move |request| {
            let is_others = request.authorization.ends_with(other_apis::KEY);
            is_others.then(|| {
                request
                    .results()
                    .pop()
                    .map_or(Reply::Calls(String::new(), vec![(name.clone(), json!({}))]), Reply::Text)
            })
        });
        assert_has!(evie(&world, &["doctor"]).out, "Agent other: it called a tool and answered");
        assert_has!(world.evie(&["check"]).out, "which is not installed");
        assert!(evie(&world, &["login", "other", "--version"]).ok);

        let mut config: toml::Table = world.read("config.toml").parse().unwrap();
        config["agents"]["other"].as_table_mut().unwrap().remove("env");
        world.put("config.toml", config.to_string());
        world.put("state/agents/other/.codex/config.toml", "");
        agent.start(&mut world);
        if agent != Other("opencode") {
            world.ask("hi", "evie login other");
        }
    });
}

/// For a package that it could not find, npm writes an entry without a version, on which `npm ci` can fail.
#[test]
fn every_package_of_every_agent_is_pinned() {
    let agents = repository().join("agents");
    for agent in ["claude", "codex", "gemini", "kimi", "opencode"] {
        let lock = std::fs::read(agents.join(agent).join("package-lock.json")).unwrap();
        let lock: Value = serde_json::from_slice(&lock).unwrap();
        for (name, package) in lock["packages"].as_object().unwrap().iter().filter(|(name, _)| !name.is_empty()) {
            assert!(package["version"].is_string(), "{agent}: {name}");
        }
    }
}
