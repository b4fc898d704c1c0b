//! Feeds, and values on a page.

use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, routing::get};

use crate::support::{server::Server, *};

pub struct Site {
    /// What it serves, and how often it has since that was set.
    page: Arc<Mutex<(u16, Vec<u8>, usize)>>,
    pub server: Server,
}

impl Site {
    pub fn start(body: impl Into<Vec<u8>>) -> Self {
        let page = Arc::new(Mutex::new((200, body.into(), 0)));
        let served = page.clone();
        let serve = async move || {
            let mut page = served.lock().unwrap();
            page.2 += 1;
            let wait = if page.0 == 429 { "3600" } else { "0" };
            (StatusCode::from_u16(page.0).unwrap(), [("retry-after", wait)], page.1.clone())
        };
        Self { page, server: Server::start(Router::new().route("/blog/feed", get(serve))) }
    }

    fn config(&self, keys: &str, message: &str) -> String {
        let source = format!("[[source]]\nname = 's'\nurl = '{}/blog/feed'\nevery = '100ms'\n{keys}", self.server.url);
        format!("{source}\n[[route]]\non = 'source/s'\nmessage = '{message}'")
    }

    pub fn serve(&self, status: u16, body: impl Into<Vec<u8>>) {
        *self.page.lock().unwrap() = (status, body.into(), 0);
    }

    /// How often it has served what it serves now.
    pub fn looks(&self) -> usize {
        self.page.lock().unwrap().2
    }

    /// Returns what the owner has been sent, once Evie is done with what is served now.
    fn looked_at(&self, world: &World) -> Vec<String> {
        let before = self.page.lock().unwrap().2;
        wait_until("the polls", || self.page.lock().unwrap().2 >= before + 3);
        world.settle();
        world.telegram.texts(OWNER)
    }
}

pub fn rss(items: &[&str]) -> String {
    format!(
        "<rss version='2.0'><channel><title>Blog</title><item>{}</item></channel></rss>",
        items.join("</item><item>")
    )
}

#[test]
fn each_new_item_of_a_feed_is_one_event_also_across_a_restart() {
    let (old, bare) = ("<guid>1</guid><title>Old</title>", "<description>No id, link or title</description>");
    let site = Site::start(rss(&[old, bare]));
    let message = "{{ payload.feed }}: {{ payload.title }}, {{ payload.summary }} {{ payload.url }}";
    let mut world = World::started(&site.config("type = 'feed'", message));
    assert!(site.looked_at(&world).is_empty());

    world.stop();
    let second = "<title>Tom &amp; Jerry</title><link>two</link><description>&lt;p>Cats&lt;/p></description>";
    let third = "<guid>3</guid><title>Grüße</title><link>https://example.org/3</link><description>Hi</description>";
    // In Latin-1, as it says.
    let feed = format!("<?xml version='1.0' encoding='ISO-8859-1'?>\r\n{}", rss(&[third, third, second, bare]));
    site.serve(200, Vec::from_iter(feed.chars().map(|c| c as u8)));
    world.start();
    let told = [
        format!("Blog: Tom & Jerry, Cats {}/blog/two", site.server.url),
        "Blog: Grüße, Hi https://example.org/3".into(),
    ];
    assert_eq!(site.looked_at(&world), told);

    // One is edited, and one comes back.
    site.serve(200, format!("\u{feff}{}", rss(&[&third.replace("Grüße", "Greetings"), second, old])));
    assert_eq!(site.looked_at(&world), told);

    let entry =
        "<entry><id>urn:4</id><title>Atom</title><link href='https://example.org/4'/><summary>New</summary></entry>";
    site.serve(200, format!("<feed xmlns='http://www.w3.org/2005/Atom'><title>Blog</title>{entry}</feed>"));
    world.sees("Blog: Atom, New https://example.org/4");
    let episode = |id: &str| {
        format!("<guid>{id}</guid><title>Episode</title><pubDate>Mon, 21 Dec 2026 10:00:00 GMT</pubDate>")
            + "<enclosure url='https://example.org/1.mp3' type='audio/mpeg' length='1'/>"
    };
    let [one, two] = ["One", "Two"].map(|title| format!("<title>{title}</title><link>https://example.org/log</link>"));
    site.serve(200, rss(&[&episode("http://a"), &one]));
    assert_has!(site.looked_at(&world).concat(), "https://example.org/1.mp3");
    site.serve(200, rss(&[&episode("https://a"), &two, &one]));
    assert_eq!(site.looked_at(&world)[5..], ["Blog: Two,  https://example.org/log"]);
    site.serve(200, "<html>A page</html>");
    world.sees("it is a page, not an RSS");
}

#[test]
fn a_json_value_a_match_or_the_readable_text_is_watched_and_all_else_may_change() {
    let both = "{{ payload.old }} to {{ payload.new }}";
    let page =
        |script: u8, text: &str| format!("<!doctype html><title>T</title><script>{script}</script><p>Open<p>{text}");
    let cases = [
        (
            "json = '$.offers[0].price'",
            both,
            "9.5 to 8",
            [(1, 9.5), (2, 9.5), (3, 8.0)]
                .map(|(time, price)| format!("\u{feff}{{\"time\": {time}, \"offers\": [{{\"price\": {price}}}]}}")),
        ),
        (
            "regex = '(?i)price: (\\d+)'",
            both,
            "12 to 11",
            ["1 Price: 12", "2 PRICE: 12", "3 Price: 11"].map(String::from),
        ),
        (
            "text = true",
            "{{ payload.removed }} to {{ payload.added }}",
            "Monday to Friday",
            [page(1, "Monday"), page(2, "Monday"), page(3, "Friday")],
        ),
        (
            "text = true\nregex = 'Sold out'",
            "{{ payload.old }}, {{ payload.new is none }}",
            "Sold out, true",
            [page(1, "Sold out"), page(2, "Sold out today"), page(3, "In stock")],
        ),
    ];
    let town = |link: u8, name: &str| page(1, &format!("<a href='/?sid={link}'>Town</a>:&nbsp;<b>{name}</b>"));
    let towns = [town(1, "Köln"), town(2, "Köln"), town(3, "Kösen")];
    let plain = [
        ("text = true\nregex = 'Town: (\\w+)'", both, "Köln to Kösen", towns.clone()),
        ("text = true", "{{ payload.added }}", "Town: Kösen", towns),
    ];
    for (keys, message, told, [first, same, changed]) in cases.into_iter().chain(plain) {
        let site = Site::start(first);
        let mut world = World::started(&site.config(&format!("type = 'http'\n{keys}"), message));
        site.looked_at(&world);
        site.serve(200, same);
        assert!(site.looked_at(&world).is_empty(), "{keys}");
        world.stop();
        site.serve(200, changed);
        world.start();
        assert_eq!(
            Vec::from_iter(site.looked_at(&world).iter().map(|text| text.to_lowercase())),
            [told.to_lowercase()]
        );
    }
}

#[test]
fn an_outage_and_its_end_are_said_once_and_a_slip_is_named() {
    let site = Site::start(r#"{"a": 1}"#);
    let mut world = World::started(&site.config("type = 'http'\njson = 'b'", "changed"));
    world.sees("nothing that fits json = 'b'");
    world.reload(&site.config("type = 'http'\njson = 'a'", "changed"));
    world.sees("The source s on 127.0.0.1 works now");

    site.serve(503, "");
    world.sees("503 Service Unavailable");
    world.settle();
    world.restart();
    assert_eq!(site.looked_at(&world).len(), 3);
    site.serve(200, r#"{"a": 1}"#);
    assert_eq!(site.looked_at(&world)[3..], ["The source s on 127.0.0.1 works now."]);

    // While another source is asked ten times, one that was told to wait is asked once.
    let clock = Site::start("a");
    let ticking =
        format!("\n[[source]]\nname = 't'\ntype = 'http'\nevery = '100ms'\nurl = '{}/blog/feed'", clock.server.url);
    world.stop();
    site.serve(429, "");
    world.configure(&(site.config("type = 'feed'", "new") + &ticking));
    world.start();
    world.status_says("429 Too Many Requests");
    clock.serve(200, "a");
    wait_until("the polls", || clock.page.lock().unwrap().2 >= 10);
    assert_eq!(site.page.lock().unwrap().2, 1);

    for (keys, problem) in
        [("regex = '('", "regex is broken"), ("json = 'a'\ntext = true", "either"), ("json = 'a[*]'", "one value")]
    {
        world.configure(&site.config(&format!("type = 'http'\n{keys}"), "changed"));
        assert_has!(world.evie(&["check"]).err, problem);
    }
}

#[test]
fn items_that_share_one_id_are_each_reported_once() {
    let item = |title| format!("<guid>same</guid><title>{title}</title>");
    let site = Site::start(rss(&[&item("First")]));
    let world = World::started(&site.config("type = 'feed'", "{{ payload.title }}"));
    assert!(site.looked_at(&world).is_empty());
    site.serve(200, rss(&[&item("Second"), &item("First")]));
    assert_eq!(site.looked_at(&world), ["Second"]);
    site.serve(200, rss(&[&item("Q&A night"), &item("Second"), &item("First")]));
    assert_eq!(site.looked_at(&world), ["Second", "Q&A night"]);
}

#[test]
fn a_full_disk_is_not_blamed_on_the_feed() {
    let site = Site::start(rss(&["<title>First</title>"]));
    let mut world = World::new(&site.config("type = 'feed'", "{{ payload.title }}"));
    world.start_on_small_disk("state", 15);
    assert_has!(world.sees("I cannot read the source").text, "disk has no room");
}

#[test]
fn a_set_up_may_use_any_key_of_a_json_source() {
    let site = Site::start(r#"{"new": 3}"#);
    let world =
        World::started(&format!("internet.private_hosts = ['{}']", site.server.url.trim_start_matches("http://")));
    let source = format!("[[source]]\nname = 's'\ntype = 'http'\nurl = '{}/blog/feed'\nevery = '1h'", site.server.url);
    let toml = format!("{source}\n[[route]]\non = 'source/s'\nmessage = '{{{{ payload.new }}}} new letters'");
    crate::setups::approve(&world, &toml);
    wait_until("the first look", || site.looks() > 0);
    site.serve(200, r#"{"new": 4}"#);
    world.evie_ok(&["sources", "run", "s"]);
    world.sees("4 new letters");
}
