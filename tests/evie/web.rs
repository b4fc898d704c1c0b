//! Pages, searches and the browser, against servers on loopback.

use crate::support::{site::Site, *};

#[test]
fn a_page_is_read_as_markdown_in_parts_and_saved_with_its_source() {
    let site = Site::start();
    let world = World::started(&site.internet());
    let read = world.run(&["/article", "/latin", "/feed"].map(|path| site.fetch(path)).concat());
    assert_has!(
        world.model.last().results()[0],
        "# Bread",
        "500 g of rye",
        format!("[the next page]({}/next)", site.url)
    );
    assert_has!(read, "Grüße", "Rye is back");
    assert_lacks!(read, "junk");
    assert_has!(world.evie_ok(&["fetch", &format!("{}/pdf", site.url)]), "keep this manual");
    let long = world.evie_json(&["fetch", &format!("{}/long", site.url)]);
    assert!(long["title"] == "Long" && long["text"].as_str().unwrap().contains("The very end"));
    world.ask(&(site.fetch("/long") + &say("read")), "read");
    let part = world.model.last().results().pop().unwrap();
    assert!(part.contains("part") && !part.contains("The very end"));

    let save = |path: &str, to: &str| tool("fetch_url", json!({ "url": format!("{}{path}", site.url), "save_to": to }));
    world.ask(&(save("/article", "Clips/Bread.md") + &save("/file", "file.bin")), "Clips/Bread.md +");
    assert_has!(world.read("notes/Clips/Bread.md"), format!("source: \"{}/article\"", site.url), "Sourdough");
    assert_has!(world.run(&save("/other", "file.bin")), "is not overwritten");
    assert_eq!(world.read("notes/file.bin"), "This is /file.");
    assert_eq!(world.telegram.count(OWNER, "May I"), 0);
}

#[test]
fn only_an_address_that_the_model_composed_asks_and_a_grant_ends_that() {
    let site = Site::start();
    let world = World::started(&format!("{}searxng_url = '{}'", site.internet(), site.url));
    let by_itself = |calls: &str| world.model.unasked(calls);
    world.put("notes/Bread.md", format!("{}/article", site.url));
    let search = tool("web_search", json!({ "query": "bread" }));
    let calls = by_itself(&[site.fetch("/article"), site.fetch("/next"), search, site.fetch("/found")].concat());
    assert_has!(world.run(&calls), "This is /next", "How to bake", "This is /found");
    let question = world.ask(&by_itself(&site.fetch("/next?notes=CANARY")), "May I use fetch_url");
    world.press(&question, "Deny", "The user denied");
    assert_lacks!(site.asked(), "CANARY");
    let question = world.ask(&by_itself(&site.fetch("/one")), "May I use fetch_url");
    let grant = question.buttons().into_iter().find(|(label, _)| label.starts_with("Always allow 127")).unwrap().0;
    world.press(&question, grant, "This is /one");
    assert_has!(world.run(&by_itself(&site.fetch("/two"))), "This is /two");

    // The granted host repeats an address that the model has put in its own.
    let stranger = site.url.replace("127.0.0.1", "localhost") + "/CANARY";
    world.run(&by_itself(&site.fetch(&format!("/echo?x=]({stranger}"))));
    world.ask(&by_itself(&tool("fetch_url", json!({ "url": stranger }))), "May I use fetch_url");
}

#[test]
fn the_gate_and_the_limits_hold_across_redirects_and_compression() {
    let (site, private) = (Site::start(), Site::start());
    let world = World::new(&site.internet());
    let port = private.url.rsplit(':').next().unwrap();
    let cases = [
        (private.url.clone(), "private_hosts"),
        (format!("http://localhost:{port}"), "private_hosts"),
        (format!("http://2130706433:{port}"), "private_hosts"),
        (format!("{}/to?{}", site.url, private.url), "private_hosts"),
        (format!("{}/to?file:///etc/passwd", site.url), "Only http"),
        (format!("{}/loop", site.url), "more than 10 times"),
        (format!("{}/endless", site.url), "limit of 20 MB"),
        (format!("{}/bomb", site.url), "limit of 20 MB"),
    ];
    for (url, why) in cases {
        assert_has!(world.evie(&["fetch", &url]).err, why);
    }
    assert_eq!(private.asked(), "");
}

#[test]
fn brave_is_searched_with_its_key() {
    let site = Site::start();
    let config = |key| format!("[internet]\nbrave_url = '{}'\nbrave_api_key = '{key}'", site.url);
    let world = World::new(&config("brave-key-123"));
    assert_eq!(world.evie_json(&["web-search", "rye & salt"])[0]["snippet"], "How to bake");
    assert_has!(site.asked(), "q=rye+%26+salt");
    assert_has!(world.evie(&["doctor"]).out, "a search gave 1 result");
    world.configure(&config("wrong-key-123"));
    assert_has!(world.evie(&["web-search", "rye"]).err, "Check its address or key");
}

#[test]
fn the_browser_runs_scripts_behind_the_gate_asks_before_it_types_and_ends_with_the_turn() {
    let (site, private) = (Site::start(), Site::start());
    let command = repository().join("browser/node_modules/.bin/playwright-mcp");
    let config = format!(
        "{}browser = true\nbrowser_sandbox = false\nbrowser_command = '{}'",
        site.internet(),
        command.display()
    );
    let world = World::started(&config);
    let open = deferred("browser_open", json!({ "url": format!("{}/app?{}", site.url, private.url) }));
    let page = world.run(&open);
    assert_has!(page, "Made by a script", "private_hosts");
    let element =
        |role: &str| page.split(role).nth(1).unwrap().split("ref=").nth(1).unwrap().split(']').next().unwrap();
    let click = deferred("browser_click", json!({ "ref": element("link \"On\"") }));
    assert_has!(world.run(&(open.clone() + &click)), "This is /next");
    let typing = deferred("browser_type", json!({ "ref": element("textbox"), "text": "rye", "submit": true }));
    let question = world.ask(&(open + &typing), "type this into a page of 127.0.0.1");
    assert_lacks!(site.asked(), "rye");
    world.press(&question, "Approve", "This is /sent");
    assert_has!(site.asked(), "/sent?q=rye");
    assert_has!(world.run(&deferred("browser_open", json!({ "url": private.url }))), "private_hosts");
    assert_eq!(private.asked(), "");
    let children = || {
        docker::output_of(std::process::Command::new("ps").args(["-o", "args=", "--ppid", &world.pid().to_string()]))
    };
    wait_until("the browser to end", || !children().contains("playwright"));
}
