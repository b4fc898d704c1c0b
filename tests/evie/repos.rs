//! `[[repo]]`, against a real Gitea.

use crate::support::{git::*, home_servers::Relay, *};

const FIX: &str = "sed -i s/Helo/Hello/ index.md && git commit -qam 'Fix the typo'";

pub fn repo(gitea: &Gitea) -> String {
    format!("[[repo]]\nname = 'site'\nurl = '{}'\ntoken = '{}'\n", gitea.url(), gitea.token)
}

fn site(more: &str) -> (World, Gitea, Laptop) {
    let gitea = Gitea::start("http");
    let mut world = World::new(&(repo(&gitea) + more));
    let laptop = gitea.laptop(&world);
    laptop.push(&[("index.md", "Helo\n"), ("src/menu.js", "function openMenu() {}\n")]);
    world.start();
    (world, gitea, laptop)
}

fn pull_request(title: &str) -> String {
    tool("pull_request", json!({ "title": title, "body": "Because." }))
}

fn remote_branches(laptop: &Laptop) -> String {
    laptop.git(&["fetch", "--prune"]);
    laptop.git(&["for-each-ref", "--format=%(refname:lstrip=3): %(subject)", "refs/remotes"])
}

#[test]
fn a_message_that_has_failed_is_not_put_in_a_clone() {
    let (world, _gitea, _laptop) = site("");
    world.ask("/agent site", "now talking to site");
    world.model.script(|_| Some(Reply::Status(401, "no".into())));
    let failed = world.ask("My PIN is 4711", "I could not answer");
    assert!(world.exists("state/repos/site/index.md") && !world.exists("state/repos/site/inbox.md"));
    world.model.script(|_| None);
    world.press(&failed, "Retry", "echo: My PIN is 4711");
}

#[test]
fn commit_push_pull_and_pr_do_what_they_say() {
    let (world, gitea, laptop) = site("");
    world.ask("/push", "/agent picks one");
    assert!(!world.exists("state/repos/site/.git"));
    world.ask("/agent site", "now talking to site");
    world.ask(&format!("/commit now\n{}", bash(FIX)), "done:");
    assert_has!(world.model.last().prompt(), "Do not push.");
    assert_eq!(world.sees("index.md +1").text, "index.md +1 −1");

    // Unless it was typed, a push asks, and sends what the question showed.
    let question = world.ask(&tool("git_push", json!({})), "This would push main to site");
    assert_has!(question.text, "1 commit", "Fix the typo", "index.md");
    world.press(&question, "Deny", "denied");
    assert_lacks!(remote_branches(&laptop), "typo");
    let question = world.ask(&tool("git_push", json!({})), "This would push main to site");
    git(&world.path("state/repos/site"), &["commit", "--allow-empty", "-m", "Slipped in"]);
    world.press(&question, "Approve", "Pushed");
    assert_has!(remote_branches(&laptop), "main: Fix the typo");

    laptop.gets("index.md", "Hello\n");
    laptop.push(&[("about.md", "- [ ] A task of the site 📅 2020-01-01\n")]);
    let push = format!("/push now\n{}", tool("git_push", json!({})));
    world.ask(&push, "a push is never forced");
    let pull = format!("/pull now\n{}", tool("git_pull", json!({})));
    world.ask(&pull, "Pulled 1 changed file");
    world.ask(&push, "Pushed");
    assert_has!(world.run(&bash("git status --short --branch; git push")), "Use git_pull, git_push");
    assert_has!(world.run(&bash("git status --short --branch; cat .git/config")), "## main...origin/main\n[core]");
    assert_eq!(world.telegram.count(OWNER, "about.md"), 0);
    assert_lacks!(world.evie_ok(&["agenda", "--from", "2020-01-01"]), "A task of the site");

    laptop.git(&["pull"]);
    laptop.push(&[("index.md", "Hello there\n")]);
    let resolve = "git merge origin/main; echo 'Hello there, world' > index.md; git commit -qam Merge";
    let lines =
        bash("echo 'Hello world' > index.md; git commit -qam World") + &tool("git_pull", json!({})) + &bash(resolve);
    assert_has!(world.ask(&format!("/pull now\n{lines}"), "done:").text, "Run `git merge origin/main`", "CONFLICT");

    world.ask(&format!("/pr now\n{}", pull_request("Greet")), "This is the base branch");
    let pr = |commands: &str, title: &str| format!("/pr now\n{}{}", bash(commands), pull_request(title));
    let opened = world.ask(&pr("git switch -c greet", "Greet"), "Opened pull request #1");
    assert_has!(opened.text, "/me/site/pulls/1");
    world.settle();
    world.ask(&pr("git commit --allow-empty -m More", "Greet more"), "Updated pull request #1");
    let pulls = gitea.get("pulls");
    assert_eq!((pulls.len(), &pulls[0]["title"], &pulls[0]["base"]["ref"]), (1, &json!("Greet more"), &json!("main")));
    assert_has!(remote_branches(&laptop), "greet: More");
    laptop.git(&["push", "origin", ":greet"]);
    world.ask(&pr("true", "After the merge"), "greet has been deleted at the remote");
    assert_lacks!(world.model.last().system(), "MEMORY.md");
    assert!(world.model.requests().iter().all(|request| !request.contains(&gitea.token)));

    world.settle();
    world.put("state/pi/skills/commit/SKILL.md", "---\nname: commit\ndescription: Mine\n---\nCommit in Latin.");
    world.ask("/new", "Started");
    world.send("/commit");
    assert_lacks!(world.model.asked("Commit in Latin.").prompt(), "Do not push.");
}

fn start_job(lines: &str) -> String {
    deferred("start_job", json!({ "task": format!("Fix the typo\n{lines}") }))
}

#[test]
fn a_job_works_beside_the_chat_rebases_asks_and_ends_in_a_link() {
    let (world, gitea, laptop) = site("");
    let rebase = bash("git rebase origin/main; touch new.md") + &pull_request("Fix it") + &bash("rm new.md");
    let lines = bash(&format!("git switch -c main && {FIX}")) + &tool("git_push", json!({})) + "@hold job\n";
    let lines = lines + &pull_request("Fix it") + &rebase + &pull_request("Fix it");
    let twice = start_job(&lines) + &tool("start_job", json!({ "task": "The same, in other words" }));
    assert_has!(world.run(&twice), "Started job 2 in site", "has started job 2 in site already");
    wait_until("the commit", || world.read("state/jobs/2/index.md") == "Hello\n");
    world.ask("hi", "echo: hi");
    laptop.push(&[("about.md", "a\n")]);
    world.model.release("job");

    let question = world.sees("with a pull request into main");
    assert_has!(question.text, "push evie/2-", "for job in site", "Fix it", "Fix the typo");
    let failed = world.press(&question, "Deny", "It opened no pull request");
    assert_has!(
        world.sees("main has moved on").text,
        "A job pushes only with pull_request",
        "new files are not committed"
    );
    assert_lacks!(remote_branches(&laptop), "typo");
    assert_has!(failed.text, "Its text was: Fix the typo");

    world.model.script(|request| {
        let is_due = request.prompt().contains("in a fresh clone") && request.results().is_empty();
        is_due.then(|| Reply::Tool("pull_request".into(), json!({ "title": "Fix it" })))
    });
    let question = world.press(&failed, "Retry", "with a pull request into main");
    assert_has!(world.press(&question, "Always allow this tool", "Opened pull request #1").text, "/me/site/pulls/1");
    let branch = format!("origin/{}", gitea.get("pulls")[0]["head"]["ref"].as_str().unwrap());
    assert_has!(remote_branches(&laptop), "main: From the laptop");
    assert_eq!(laptop.git(&["rev-parse", &format!("{branch}^")]), laptop.git(&["rev-parse", "origin/main"]));

    // The grant spares the next job the question.
    world.settle();
    world.model.script(|_| None);
    world.ask(&start_job(&(bash(FIX) + &pull_request("Again"))), "Opened pull request #2");
    world.settle();
    world.ask(&start_job(&say("I opened a pull request.")), "The job opened no pull request.");
    assert!(!world.exists("state/repos/site/index.md"));
}

#[test]
fn a_scheduled_job_that_is_killed_at_its_pull_request_opens_no_second_and_a_route_starts_one_too() {
    let (mut world, gitea, _laptop) = site("");
    let relay = Relay::start(gitea.port, "POST /api/v1/repos/me/site/pulls");
    let lines = format!("Fix it\n{}{}", bash(FIX), pull_request("Fix it"));
    let job = format!("repo = 'site'\nprompt = {}", json!(lines));
    let api = format!("api_url = 'http://127.0.0.1:{}/api/v1'\n", relay.port);
    let route = format!("[[route]]\non = 'typo'\ntrust = 'owner'\n{job}\n");
    world.reload(&format!("{}{api}{}{route}", repo(&gitea), yearly("tidy", &job)));
    world.evie_ok(&["schedules", "run", "tidy"]);
    let question = world.sees("with a pull request into main");
    world.model.script(|request| (request.results().len() == 2).then(|| Reply::Text("⏸never⏸".into())));
    world.telegram.press(&question, "Always allow this tool for this schedule");
    relay.wait_for_the_loss();
    world.kill();

    world.model.script(|request| {
        let is_due = request.contains("You were interrupted") && request.results().is_empty();
        is_due.then(|| Reply::Tool("pull_request".into(), json!({ "title": "Fix it" })))
    });
    world.start();
    world.sees("pull request #1 in site");
    world.settle();
    assert_eq!(gitea.get("pulls?state=all").len(), 1);

    let question = world.after(|| world.emit("typo", json!({})), "(for route typo)");
    world.press(&question, "Approve", "Opened pull request #2");
    world.settle();
    world.restart();
    wait_until("the jobs' folders to go", || world.path("state/jobs").read_dir().unwrap().count() == 0);
}

#[test]
fn issues_pull_requests_and_reviews_are_read_over_all_pages_and_posting_asks() {
    let (world, gitea, laptop) = site("");
    for number in 1..=5 {
        gitea.post("issues", json!({ "title": format!("Bug {number}"), "body": "It breaks" }));
    }
    gitea.post("issues/1/comments", json!({ "body": "Me too" }));
    laptop.git(&["switch", "-c", "idea"]);
    laptop.push(&[("idea.md", "a\n")]);
    gitea.post("pulls", json!({ "head": "idea", "base": "main", "title": "An idea", "reviewers": ["me"] }));
    let remark = json!({ "path": "idea.md", "new_position": 1, "body": "On this line" });
    gitea.post("pulls/6/reviews", json!({ "event": "COMMENT", "body": "Overall", "comments": [remark] }));

    let read = |input: Value| world.run(&deferred("read_issues", input));
    let issues = read(json!({}));
    assert_has!(issues, "#1 Bug 1 (by visitor)", "#3 Bug 3", "#5 Bug 5");
    assert_lacks!(issues, "An idea");
    for list in ["pulls", "reviews"] {
        let listed = read(json!({ "list": list }));
        assert_has!(listed, "#6 An idea");
        assert_lacks!(listed, "Bug");
    }
    assert_has!(read(json!({ "number": 1 })), "It breaks", "visitor: Me too");
    assert_has!(read(json!({ "number": 6 })), "idea.md +1 −0", "Overall", "(idea.md): On this line");
    assert_has!(read(json!({ "number": 99 })), "no such thing");
    let code = |input: Value| world.run(&deferred("read_code", input));
    assert_has!(code(json!({})), "src/menu.js");
    assert_has!(code(json!({ "query": "OPENMENU(" })), "src/menu.js:1:function");
    assert_has!(code(json!({ "path": "./index.md" })), "Helo");
    assert_has!(code(json!({ "path": "../../config.toml" })), "There is no");

    let question =
        world.ask(&deferred("write_issue", json!({ "title": "New", "body": "Text" })), "open an issue in site");
    assert_eq!(Vec::from_iter(question.buttons().into_iter().map(|(label, _)| label)), ["Approve", "Deny"]);
    world.press(&question, "Approve", "/me/site/issues/7");
    // What strangers wrote has marked the conversation.
    let question = world.ask(&world.model.unasked(&start_job("Tidy up")), "This would start a job in site");
    world.press(&question, "Deny", "denied");
    assert_has!(world.evie(&["doctor"]).out, "Repository site", "the token works");
}

#[test]
fn the_triage_recipe_looks_at_the_code_and_posts_on_approval() {
    let (mut world, gitea, laptop) = site("");
    gitea.post("issues", json!({ "title": "From before" }));
    let manual = std::fs::read_to_string(repository().join("docs/git.md")).unwrap();
    let recipe = manual.split("```toml\n").find(|block| block.contains("[agents.triage]")).unwrap();
    let recipe = &recipe[recipe.find("[agents.triage]").unwrap()..recipe.find("```").unwrap()];
    let others =
        "[[route]]\non = ['source/site/pull', 'source/site/review']\nmessage = '{{ topic }} {{ payload.title }}'";
    let skill = world.path("state/skills/triage/SKILL.md");
    world.model.script(move |request| {
        let calls = [
            ("read", json!({ "path": skill })),
            ("read_issues", json!({ "number": 2 })),
            ("read_code", json!({ "query": "openMenu" })),
            ("write_issue", json!({ "number": 2, "body": "Which browser?" })),
        ];
        calls.into_iter().nth(request.results().len()).map(|(name, input)| Reply::Tool(name.into(), input))
    });
    world.reload(&format!("{}every = '300ms'\n{recipe}\n{others}", repo(&gitea)));
    wait_until("the first look", || world.count("SELECT count(*) FROM facts WHERE key GLOB 'source/forge/*'") == 1);
    gitea.post("issues", json!({ "title": "The menu sticks" }));
    let question = world.sees("post a comment on #2 in site");
    let request = world.model.last();
    assert_has!(request.system(), "skills/triage/SKILL.md");
    assert_has!(request.results().concat(), "at most three numbered questions", "The menu sticks", "src/menu.js:1");
    assert_eq!(request.tools().len(), 4);
    assert_eq!(gitea.get("issues/2/comments").len(), 0);
    world.press(&question, "Approve", "Posted");
    assert_eq!(gitea.get("issues/2/comments")[0]["body"], "Which browser?");

    world.settle();
    world.stop();
    laptop.git(&["switch", "-c", "idea"]);
    laptop.push(&[("idea.md", "a\n")]);
    gitea.post("pulls", json!({ "head": "idea", "base": "main", "title": "An idea", "reviewers": ["me"] }));
    world.start();
    world.sees("source/site/pull An idea");
    world.sees("source/site/review An idea");
    world.settle();
    assert_eq!(world.count("SELECT count(*) FROM events WHERE topic GLOB 'source/site/*'"), 3);
}
