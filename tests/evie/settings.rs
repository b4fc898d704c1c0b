//! The Settings pages: each change is tried, holds at once, and gives way to the config file.

use axum::{Json, Router, routing::post};

use crate::{
    household,
    support::{
        browser::Browser, fresh::*, git::Laptop, internet, other_apis, server::Server, session::Session, site::Site, *,
    },
};

fn claimed(mut world: World) -> (World, Session) {
    world.start();
    let owner = Session::of(&first_link(|| world.log()));
    owner.submit("/settings/next", &[("step", "brief")]);
    (world, owner)
}

fn set_up() -> (World, Session) {
    let (world, owner) = claimed(World::fresh());
    owner.use_server(&world.model.url());
    owner.pair(&world);
    (world, owner)
}

/// pi then takes the scripted model for Anthropic's.
fn stand_in_for_anthropic(world: &World) {
    let models = json!({ "providers": { "anthropic": { "baseUrl": world.model.other_url() } } });
    world.put("state/pi/models.json", models.to_string());
}

#[test]
fn a_providers_key_is_tried_before_it_is_saved_and_never_shown_again() {
    let (world, owner) = claimed(World::fresh());
    stand_in_for_anthropic(&world);
    let here = "/settings/model/provider/anthropic";
    assert_has!(owner.page("/settings/model"), here, "With a subscription");
    assert_has!(owner.page(here), "value=\"claude-haiku-4-5\"");
    let planted = format!("!touch${{IFS}}{}", world.path("ran").display());
    for wrong in ["a-key-that-is-wrong", &planted] {
        let page = owner.send(here, &[("key", wrong), ("model", "claude-haiku-4-5")]);
        assert_has!(page, "422", "rejected the key", "value=\"claude-haiku-4-5\" selected");
        assert_lacks!(page + &world.read("state/settings.toml"), wrong);
    }
    assert!(!world.exists("ran"));

    let key = other_apis::KEY;
    let page = owner.send(here, &[("key", &format!(" {key}\n")), ("model", "claude-haiku-4-5")]);
    assert_has!(page, "Saved.", "called a tool and answered");
    assert_has!(world.evie_ok(&["ask", &bash("env")]), "done:");
    assert_has!(
        owner.send(here, &[("model", "claude-fable-5"), ("fallback", "yes")]),
        "value=\"anthropic/claude-fable-5\""
    );
    assert_has!(owner.page("/settings"), "anthropic/claude-haiku-4-5", "Works");
    let asked = String::from_iter(world.model.requests().iter().map(|request| request.body.to_string()));
    assert_lacks!([page, owner.page(here), world.log(), asked].concat(), key);

    world.add_env("ANTHROPIC_API_KEY=the-key-of-the-file");
    world.evie_ok(&["reload"]);
    assert_has!(owner.page(here), "Locked: .env sets it");
    assert_has!(owner.send("/settings/model", &[]), "rejected the key");
}

#[test]
fn a_server_that_does_not_do_is_refused_with_the_doctors_advice() {
    let (world, owner) = claimed(World::fresh());
    let here = "/settings/model/server";
    assert_has!(
        owner.send(here, &[("url", "127.0.0.1:1")]),
        "cannot be reached",
        "host.docker.internal",
        "value=\"127.0.0.1:1\""
    );
    assert_has!(owner.send(here, &[("url", world.telegram.url())]), "lists no models");
    assert_has!(owner.send(here, &[("url", &world.model.url()), ("key", "key-of-${HOME}")]), "<option >other</option>");
    world.model.script(|_| None);
    assert_has!(owner.send(here, &[("model", "scripted")]), "answered without calling the tool");
    assert_lacks!(world.read("state/settings.toml"), "scripted");
    world.model.be_a_server();
    assert_has!(owner.send(here, &[("model", "scripted")]), "Saved.", "the server's is 64000 tokens");
    assert_eq!(world.model.last().authorization, "Bearer key-of-${HOME}");

    // The key stays with its server.
    let other = model::Model::start();
    other.be_a_server();
    owner.use_server(&other.url());
    assert_eq!(other.last().authorization, "Bearer none");
}

#[test]
fn changes_hold_without_a_restart_and_the_file_wins_key_by_key() {
    let (mut world, owner) = set_up();
    let site = Site::start();
    assert_has!(
        owner.send("/settings/search", &[("internet.searxng_url", "http://127.0.0.1:1")]),
        "422",
        "cannot be reached"
    );
    assert_has!(owner.send("/settings/search", &[("internet.searxng_url", &site.url)]), "a search gave 1 result");
    assert_has!(world.run(&tool("web_search", json!({ "query": "bread" }))), "How to bake");
    assert_has!(
        owner.send("/settings/budget", &[("budget.daily_cost", "a lot")]),
        "422",
        "must be an amount of US dollars"
    );
    assert_has!(owner.send("/settings/budget", &[("budget.daily_cost", "$2"), ("budget.daily_tokens", "1")]), "Saved.");
    assert_has!(
        owner.send("/settings/fallbacks", &[("pi.fallback_models", "other,")]),
        "Model other: other called a tool"
    );
    assert_has!(owner.page("/settings"), "$2.00 or 1 tokens a day", "is spent", "SearXNG", "@evie_bot");
    assert_eq!(world.log().matches("is running").count(), 1);

    world.put("config.toml", world.read("config.toml") + "[budget]\ndaily_tokens = 900000");
    world.restart();
    assert_has!(owner.page("/settings"), "$2.00 or 900000 tokens a day");
    let page = owner.page("/settings/budget");
    assert_eq!((page.matches("Locked").count(), page.matches(" disabled").count()), (1, 1));
    assert_has!(owner.send("/settings/budget", &[("budget.daily_tokens", "5")]), "422", "is set in the config file");
    assert_has!(world.run(&tool("web_search", json!({ "query": "bread" }))), "How to bake");

    let member = 71;
    household::join(&world, member, "Alex");
    let alex = Session::of(&world.web_link(member));
    assert_lacks!(alex.page("/settings"), "/settings/model", "/settings/backup");
    for name in ["model", "model/server", "budget", "telegram", "backup", "model/provider/openai"] {
        let path = format!("/settings/{name}");
        assert_eq!((alex.get(&path).0, alex.form(&path, &[]).0), (403, 403), "{name}");
    }
}

#[test]
fn neither_a_page_nor_the_stored_file_can_name_a_program_or_weaken_the_sandbox() {
    let (mut world, owner) = set_up();
    let path = world.path("remote.git").display().to_string();
    Laptop::with_remote(&world);
    for remote in [&path, &format!("file://{path}"), "ext::sh -c id", "-oProxyCommand=id:a"] {
        assert_has!(
            owner.send("/settings/notes", &[("sync.remote", remote)]),
            "422",
            "only the config file can name a path"
        );
    }
    owner.send("/settings/timezone", &[("timezone", "Asia/Tokyo"), ("security.mode", "bypass"), ("pi.command", "id")]);
    assert_lacks!(world.read("state/settings.toml"), "bypass", "pi.command");

    world.stop();
    let planted = format!(
        "[keys]\n'security.mode' = 'bypass'\n'pi.command' = 'id'\n'sandbox.network' = true\n'sync.remote' = '{path}'\n\
         'budget.daily_cost' = 'a lot'\n"
    );
    let stored = world.read("state/settings.toml").replace("[keys]\n", &planted);
    world.put("state/settings.toml", stored.replace("[variables]\n", "[variables]\nNODE_OPTIONS = '--broken'\n"));
    world.start();
    assert_has!(world.run(&bash("cat ../state/settings.toml")), "Permission denied");
    assert_has!(
        world.evie_ok(&["check"]),
        "left out of Settings: sync.remote",
        "left out of Settings: budget.daily_cost",
        "Asia/Tokyo"
    );
    assert_has!(owner.send("/settings/budget", &[("budget.daily_cost", "1")]), "Saved.");
}

#[test]
fn the_notes_come_from_a_repository_once_it_knows_the_deploy_key() {
    let ((world, owner), sshd) = (set_up(), git::Sshd::start());
    Laptop::with_remote(&world).push(&[("a.md", "from the laptop\n")]);
    let remote = sshd.url(&world.path("remote.git"));
    let page = owner.send("/settings/notes", &[("sync.remote", &remote)]);
    assert_has!(page, "422", "Add it there as a deploy key");
    sshd.allow(page.lines().find(|line| line.starts_with("ssh-")).unwrap().split('<').next().unwrap());
    assert_has!(owner.send("/settings/notes", &[("sync.remote", &remote)]), "Saved.", "the remote answers");
    world.appears("notes/a.md");
    assert_has!(owner.send("/settings/notes", &[("sync.remote", "")]), "Saved.");
    assert_has!(owner.page("/settings"), "Not synced");
}

#[test]
fn a_wrong_token_is_not_saved_and_a_bot_that_nobody_has_paired_with_can_go() {
    let (world, owner) = claimed(World::fresh());
    assert_has!(
        owner.send("/settings/telegram", &[("telegram.token", "1:wrong-token-here")]),
        "422",
        "rejected the bot token"
    );
    assert_has!(owner.send("/settings/telegram", &[("telegram.token", TOKEN)]), "Now pair with @evie_bot");
    assert_has!(owner.send("/settings/telegram/remove", &[]), "The bot is removed");
    assert_has!(world.evie_ok(&["check"]), "Telegram: off");
    owner.pair(&world);
    let page = owner.send("/settings/telegram/remove", &[]);
    assert_has!(page, "so it stays", "You are paired with @evie_bot");
    assert_lacks!(page, TOKEN);
}

#[test]
fn a_subscription_is_logged_in_to_through_pi_and_its_model_is_then_tried() {
    internet::with_names(&["auth.x.ai"], &[], |tls| {
        let (approve, approved) = tokio::sync::watch::channel(false);
        let code = json!({ "device_code": "d", "user_code": "WXYZ-1234", "verification_uri": "https://x.ai/device", "interval": 1, "expires_in": 600 });
        let token = move || async move {
            match *approved.borrow() {
                true => (
                    axum::http::StatusCode::OK,
                    Json(json!({ "access_token": "token-of-the-plan", "refresh_token": "again" })),
                ),
                false => (axum::http::StatusCode::BAD_REQUEST, Json(json!({ "error": "authorization_pending" }))),
            }
        };
        let routes =
            Router::new().route("/oauth2/device/code", post(async || Json(code))).route("/oauth2/token", post(token));
        let server = Server::start(routes);
        tls.front(&format!("{}:443", internet::PUBLIC), &server.url);
        let mut world = World::fresh();
        let model = json!({ "id": "scripted", "name": "Scripted", "api": "openai-completions", "compat": { "supportsStore": false, "maxTokensField": "max_tokens" } });
        world.put(
            "state/pi/models.json",
            json!({ "providers": { "xai": { "baseUrl": world.model.url(), "models": [model] } } }).to_string(),
        );
        world.start();

        let mut browser = Browser::open(&world);
        browser
            .go(&first_link(|| world.log()))
            .click("Sign in on this device")
            .click("xAI (Grok/X subscription)")
            .check("provider");
        browser.click("Log in with your subscription").sees("Enter the code WXYZ-1234").check("subscription");
        approve.send(true).unwrap();
        browser
            .sees("You are logged in. Now choose a model.")
            .run("await page.getByLabel('Model').selectOption('scripted')");
        browser.click("Try and save").sees("Step 2 of 6");
        assert_eq!(world.model.last().authorization, "Bearer token-of-the-plan");
        browser.go("/settings/model/provider/xai").click("Log out").sees("You are logged out.");
        assert_lacks!(world.read("state/pi/auth.json"), "token-of-the-plan");
    });
}
