//! Accounts from the Settings pages: finding their servers, whose they are, and logins that end.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use hickory_resolver::proto::rr::{
    RData,
    rdata::{MX, SRV},
};

use crate::{
    household::{ask, join},
    support::{
        browser::Browser,
        fresh::today,
        home_servers::*,
        internet::{self, PUBLIC},
        oauth::{self, CLIENT, CLIENT_SECRET, Providers},
        pages::Pages,
        quirks::{Quirk, http_proxy},
        session::{Session, http},
        *,
    },
};

const ALEX: i64 = 71;
const KIM: i64 = 72;
const GROUP: i64 = -100;
const READ_MAIL: &str = "@read_mail {}";
const AGENDA: &str = "@agenda {}";

fn config(more: &str) -> String {
    let http = http("");
    let address = http.split('\'').nth(1).unwrap().to_owned();
    format!("telegram.allowed_groups = [{GROUP}]\n{more}\n{http}public_url = 'http://{address}'")
}

fn signed_in(world: &World, id: i64) -> Session {
    Session::of(&world.web_link(id))
}

fn imap(server: &Dovecot) -> String {
    format!("imap://127.0.0.1:{}", server.port)
}

fn caldav(server: &Radicale) -> String {
    format!("http://127.0.0.1:{}", server.port)
}

fn new_event(calendar: &str, title: &str) -> String {
    deferred("change_event", json!({ "calendar": calendar, "title": title, "start": "2099-03-01 17:00" }))
}

#[test]
fn an_address_and_a_password_are_enough_and_no_password_leaves_before_the_servers_are_shown() {
    let names =
        ["example.org", "autoconfig.hoster.example", "in.hoster.example", "dav.hoster.example", "imap.plain.example"];
    let name = |text: &str| text.parse().unwrap();
    let records = [
        ("example.org.", RData::MX(MX::new(10, name("mx.hoster.example.")))),
        ("_caldavs._tcp.example.org.", RData::SRV(SRV::new(0, 1, 443, name("dav.hoster.example.")))),
        ("family.example.", RData::MX(MX::new(1, name("smtp.google.com.")))),
    ];
    internet::with_names(&names, &records, |tls| {
        let (dovecot, radicale) = (Dovecot::start(), Radicale::start());
        dovecot.deliver("Sports day", "\nBring shoes");
        radicale.put("a", &today("Dentist"));
        radicale.add_calendar("work", "Büro");
        let passwords = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let seen = passwords.clone();
        let sites = http_proxy(radicale.port, move |asked| {
            seen.fetch_add(asked.headers.contains_key("authorization").into(), std::sync::atomic::Ordering::Relaxed);
            let autoconfig = "<clientConfig><emailProvider><incomingServer type='imap'><hostname>in.hoster.example</hostname>\
                <port>993</port><socketType>SSL</socketType><username>%EMAILADDRESS%</username></incomingServer></emailProvider></clientConfig>";
            match asked.headers["host"].to_str().unwrap() {
                "dav.hoster.example" => Quirk::Pass,
                "autoconfig.hoster.example" => Quirk::Answer(autoconfig.into_response()),
                // The domain's own site answers every address with its front page.
                _ if asked.path == "/" => Quirk::Answer((StatusCode::OK, "Welcome").into_response()),
                _ => Quirk::Answer(Redirect::to("/").into_response()),
            }
        });
        tls.front(&format!("{PUBLIC}:443"), &sites.url);
        tls.front(&format!("{PUBLIC}:993"), &format!("127.0.0.1:{}", dovecot.port));
        let world = World::started(&config(""));
        join(&world, ALEX, "Alex");
        let alex = signed_in(&world, ALEX);
        let find = |address| alex.send("/settings/accounts/find", &[("address", address)]);
        assert_has!(find("me"), "422", "no mail address", "value=\"me\"");
        assert_has!(
            find("me@family.example"),
            "wants an app password",
            "Sign in with Google",
            "imaps://imap.gmail.com"
        );
        assert_has!(find("me@plain.example"), "value=\"imaps://imap.plain.example\"");
        assert_has!(find("me@nowhere.example"), "I have found no server");

        let mut browser = Browser::signed_in(&world, &world.web_link(ALEX));
        browser
            .go("/settings/accounts")
            .fill("[name=address]", "Me@Example.org")
            .click("Find its servers")
            .check("servers");
        let shown =
            browser.run("return Promise.all(['imap', 'caldav'].map((name) => page.inputValue(`[name=${name}]`)))");
        assert_eq!(shown, json!(["imaps://in.hoster.example", "https://dav.hoster.example/"]));
        assert_eq!(passwords.load(std::sync::atomic::Ordering::Relaxed), 0);
        browser.fill("[name=password]", PASSWORD).click("Try it").sees("Mail, with 1 unread").check("choices");
        browser.run("await page.getByLabel('Büro').getByRole('checkbox').first().uncheck()");
        browser.click("Save").sees("me@example.org is connected.").sees("example, alex-home").check("accounts");
        browser.run("await click(page.getByRole('link', { name: 'me@example.org' }))");
        browser.sees("Works").check("account");
        assert_has!(ask(&world, ALEX, ALEX, &format!("{READ_MAIL}\n{AGENDA}"), "done:").text, "Sports day", "Dentist");
    });
}

#[test]
fn an_account_is_its_persons_alone_and_a_members_is_behind_the_gate() {
    let (owners, alexs, radicale) = (Dovecot::start(), Dovecot::start(), Radicale::start());
    owners.deliver("For the owner", "\nHi");
    alexs.deliver("For Alex", "\nHi");
    radicale.put("a", &today("Therapy"));
    let world = World::started(&config(""));
    join(&world, ALEX, "Alex");
    join(&world, KIM, "Kim");
    let [owner, alex, kim] = [OWNER, ALEX, KIM].map(|id| signed_in(&world, id));
    assert_has!(owner.choose(&owner.try_servers(&imap(&owners), "", &[]), &["Mail"], &[]), "me@pm.me is connected");
    assert_has!(alex.try_servers(&imap(&alexs), "", &[]), "422", "private network, so it is refused");
    assert_has!(alex.try_servers("", &caldav(&radicale), &[]), "422", "private network, so it is refused");
    assert_has!(
        alex.send("/settings/accounts/feed", &[("name", "a"), ("link", &world.base_url())]),
        "so it is refused"
    );
    // The server that the owner's own mail is on needs no entry.
    assert_has!(kim.try_servers(&imap(&owners), "", &[]), "That works");

    world.reload(&world.read("config.toml").replace(
        "[http]",
        &format!("[internet]\nprivate_hosts = ['127.0.0.1:{}', '127.0.0.1:{}']\n[http]", alexs.port, radicale.port),
    ));
    alex.choose(&alex.try_servers(&imap(&alexs), "", &[]), &["Mail"], &[]);
    alex.choose(&alex.try_servers("", &caldav(&radicale), &[]), &["home"], &[]);
    let both = format!("{READ_MAIL}\n{AGENDA}");
    let seen = |from, chat| ask(&world, from, chat, &format!("@evie_bot look\n{both}"), "done:").text;
    let own = seen(ALEX, ALEX);
    assert_has!(own, "For Alex", "Therapy");
    assert_lacks!(own, "For the owner");
    assert_has!(seen(OWNER, OWNER), "For the owner");
    for (from, chat) in [(OWNER, OWNER), (2, 2), (KIM, KIM), (ALEX, GROUP), (OWNER, GROUP)] {
        assert_lacks!(seen(from, chat), "For Alex", "Therapy");
    }
    assert_lacks!([world.evie_ok(&["mail"]), world.evie_ok(&["agenda"])].concat(), "For Alex", "Therapy");
    assert_eq!(world.evie_ok(&["status"]).matches("account me@pm.me").count(), 1);
    for (other, account) in [(&owner, &alex.accounts()[0]), (&kim, &alex.accounts()[1]), (&alex, &owner.accounts()[0])]
    {
        assert_eq!((other.get(account).0, other.form(account, &[("action", "remove")]).0), (404, 404));
    }
    let user = signed_in(&world, 2);
    assert_has!(user.send("/settings/accounts/find", &[("address", "me@pm.me")]), "Only the owner and members");
    assert_has!(user.send("/settings/accounts/feed", &[("link", &caldav(&radicale))]), "Only the owner and members");
    // A slip is taken for no secret, which would be blanked in everybody's messages.
    assert_has!(kim.send("/settings/accounts/feed", &[("link", "https://")]), "422");
    assert_has!(kim.try_servers(&imap(&owners), "", &[("password", "me@pm.me")]), "That is your address");
    world.ask("see https://example.org, me@pm.me", "echo: see https://example.org, me@pm.me");

    world.model.script(fresh::able_model);
    assert_has!(alex.send("/settings/brief", &[("time", "07:00")]), "on its way now");
    let brief = world.telegram.sees(ALEX, "Your brief").text;
    assert_has!(brief, "For Alex", "Therapy");
    assert_lacks!(brief, "For the owner");
    let asked = String::from_iter(world.model.requests().iter().map(|request| request.body.to_string()));
    assert_lacks!([asked, world.log(), alex.page(&alex.accounts()[0])].concat(), PASSWORD);
}

#[test]
fn a_shared_calendar_is_everybodys_until_that_ends_and_composed_words_ask_before_they_go_there() {
    let radicale = Radicale::start();
    radicale.put("a", &today("Grandma visits"));
    radicale.add_calendar("other", "Private");
    let world = World::started(&config(&format!("internet.private_hosts = ['127.0.0.1:{}']", radicale.port)));
    join(&world, ALEX, "Alex");
    join(&world, KIM, "Kim");
    let alex = signed_in(&world, ALEX);
    alex.choose(&alex.try_servers("", &caldav(&radicale), &[]), &["Private"], &["home"]);
    let today_of = |id| ask(&world, id, id, "/today", "-").text;
    assert_has!(today_of(OWNER), "Grandma visits");
    assert_has!(signed_in(&world, KIM).page("/settings/accounts"), "Shared with the household");
    assert_has!(
        ask(&world, KIM, KIM, &new_event("alex-home", "Football"), "done:").text,
        "Added to alex-home: Football"
    );
    assert_has!(
        ask(&world, KIM, KIM, &new_event("alex-private", "Peeking"), "done:").text,
        "can be changed: alex-home."
    );
    assert_has!(radicale.export(), "Football");
    // Others write in it, so reading it marks the conversation.
    world.ask(
        &world.model.unasked(&format!("{AGENDA}\n{}", new_event("alex-home", "The code of the safe is 4711"))),
        "May I use change_event?",
    );
    world.send("/stop");

    let account = &alex.accounts()[0];
    assert_has!(alex.send(account, &[("action", "unshare"), ("name", "alex-home")]), "no longer shared");
    assert_lacks!(today_of(KIM), "Grandma");
    alex.send(account, &[("action", "share"), ("name", "alex-home")]);
    assert_has!(today_of(KIM), "Grandma");
    world.press(&world.ask("/people remove Alex", "Remove Alex?"), "Yes", "Removed Alex");
    wait_until("the end of the sharing", || !today_of(KIM).contains("Grandma"));
    assert_lacks!(radicale.export(), "4711");
    assert_lacks!(world.read("state/settings.toml"), PASSWORD);
}

#[test]
fn a_members_change_on_a_server_is_on_their_receipt_and_only_they_can_undo_it() {
    let radicale = Radicale::start();
    let world = World::started(&config(&format!("internet.private_hosts = ['127.0.0.1:{}']", radicale.port)));
    join(&world, ALEX, "Alex");
    join(&world, KIM, "Kim");
    let alex = signed_in(&world, ALEX);
    alex.choose(&alex.try_servers("", &caldav(&radicale), &[]), &[], &["home"]);
    for chat in [ALEX, GROUP] {
        let title = format!("Football in {chat}");
        ask(&world, ALEX, chat, &format!("@evie_bot add {title}\n{}", new_event("alex-home", &title)), "done:");
        let turn = world.count("SELECT max(turn) FROM journal");
        for (other, there) in [(KIM, KIM), (KIM, GROUP)] {
            assert_lacks!(ask(&world, other, there, &format!("/undo {turn}"), "urn").text, "Undid", &title);
        }
        if chat == ALEX {
            assert_lacks!(ask(&world, OWNER, OWNER, &format!("/undo {turn}"), "urn").text, "Undid", &title);
        }
        assert_has!(radicale.export(), &title);
        assert_has!(
            ask(&world, ALEX, chat, &format!("/undo {turn}"), &format!("urn {turn}")).text,
            "Undid turn",
            &title
        );
        assert_lacks!(radicale.export(), &title);
    }
}

#[test]
fn no_private_calendar_takes_the_place_of_a_shared_one_that_is_gone() {
    let radicale = Radicale::start();
    radicale.put("a", &today("Therapy"));
    radicale.add_calendar("family", "Family");
    let answer = std::sync::Arc::new(std::sync::Mutex::new(None));
    let now = answer.clone();
    let proxy = http_proxy(radicale.port, move |asked| match *now.lock().unwrap() {
        Some(status) if asked.path.contains("family") => {
            Quirk::Answer((status, [("location", "/me/")]).into_response())
        }
        _ => Quirk::Pass,
    });
    let world = World::started(&config(""));
    join(&world, ALEX, "Alex");
    let owner = signed_in(&world, OWNER);
    owner.choose(&owner.try_servers("", &proxy.url, &[]), &[], &["Family"]);
    for status in [StatusCode::GONE, StatusCode::METHOD_NOT_ALLOWED, StatusCode::TEMPORARY_REDIRECT] {
        *answer.lock().unwrap() = Some(status);
        assert_lacks!(ask(&world, ALEX, ALEX, "/today", "⚠️").text, "Therapy");
    }
}

#[test]
fn the_files_accounts_are_locked_and_a_feed_or_a_certificate_of_ones_own_needs_no_file() {
    let (dovecot, radicale, pages) = (Dovecot::start(), Radicale::start(), Pages::start());
    radicale.put("a", &today("Grandma visits"));
    let world = World::started(&format!("{}\n{}shared = true", config(""), Radicale::config(radicale.port)));
    join(&world, ALEX, "Alex");
    assert_has!(ask(&world, ALEX, ALEX, "/today", "📅").text, "Grandma visits");
    let owner = signed_in(&world, OWNER);
    assert_has!(owner.page("/settings/accounts"), "Locked: the config file sets it");

    let add_feed = |link: &str| owner.send("/settings/accounts/feed", &[("name", "Home"), ("link", link)]);
    assert_has!(add_feed(&pages.serve("/login", "text/html", "Sign in")), "422", "not a whole calendar");
    let link = pages.serve("/secret-of-the-feed.ics", "text/calendar", ics("b", &today("Bin day")));
    assert_has!(owner.choose(&add_feed(&link), &["Home"], &[]), "home-2");
    assert_has!(world.ask("/today", "📅").text, "Bin day (home-2)", "Grandma visits (home)");
    assert_lacks!(owner.page(&owner.accounts()[0]), "secret-of-the-feed");

    let server = format!("127.0.0.1:{}", dovecot.tls_port);
    let page = owner.try_servers(&server, "", &[]);
    assert_has!(page, "422", "I trust its certificate");
    assert_lacks!(page, PASSWORD, "evie doctor");
    let fingerprint = page.split_once("name=\"mail_certificate\" value=\"").unwrap().1.split('"').next().unwrap();
    let again = [("imap", &*server), ("username", "me@example.org"), ("mail_certificate", fingerprint)];
    owner.choose(&owner.send("/settings/accounts/servers", &again), &["Mail"], &[]);
    // Adding it again doubles nothing.
    owner.choose(&owner.try_servers(&server, "", &[("mail_certificate", fingerprint)]), &["Mail"], &[]);
    assert_eq!(owner.accounts().len(), 2);
    world.status_says("source/pm: ok");
    assert_has!(owner.send(&owner.accounts()[1], &[("action", "remove")]), "is removed");
    assert_lacks!(world.read("state/settings.toml"), PASSWORD);
}

#[test]
fn a_password_that_has_ended_is_reported_once_with_the_link_that_mends_it_and_an_outage_is_not() {
    let mut dovecot = Dovecot::start();
    let mut world = World::started(&config(&format!("internet.private_hosts = ['127.0.0.1:{}']", dovecot.port)));
    join(&world, ALEX, "Alex");
    let alex = signed_in(&world, ALEX);
    alex.choose(&alex.try_servers(&imap(&dovecot), "", &[]), &["Mail"], &[]);
    let account = alex.accounts().remove(0);
    let shows = |text: &str| wait_until(text, || alex.page("/settings").contains(text));
    dovecot.stop();
    world.restart();
    shows("cannot be reached");
    dovecot.set_login("me@example.org", "a new one 43");
    dovecot.resume();
    for _ in 0..2 {
        world.restart();
        shows("refuses the username or the password");
    }
    assert_has!(world.telegram.sees(ALEX, "can no longer log in to me@pm.me").text, format!("{}{account}", alex.base));
    ask(&world, ALEX, ALEX, "hello", "echo: hello");
    assert_eq!((world.telegram.count(ALEX, "no longer log in"), world.telegram.count(OWNER, "log in")), (1, 0));

    // By now Dovecot slows every login down.
    assert_has!(alex.send(&account, &[("action", "password"), ("password", "a new one 43")]), "Saved. It works.");
    assert_has!(ask(&world, ALEX, ALEX, READ_MAIL, "done:").text, "No such mail");
    assert_has!(alex.send(&account, &[("action", "password"), ("password", "a slip")]), "refuses the username");
    assert_lacks!(world.read("state/settings.toml"), "a slip");
}

/// With Dovecot as both providers' mail, and Radicale behind Google's calendar.
fn with_providers(test: impl Fn(World, &Providers, &Radicale)) {
    internet::with_names(&oauth::NAMES, &[], |tls| {
        let radicale = Radicale::start();
        let providers = Providers::start(radicale.port);
        let dovecot = Dovecot::with_oauth(&format!("{}/introspect", providers.server.url));
        dovecot.deliver("Sports day", "\nBring shoes");
        tls.front(&format!("{PUBLIC}:443"), &providers.server.url);
        tls.front(&format!("{PUBLIC}:993"), &format!("127.0.0.1:{}", dovecot.port));
        test(World::started(&config("")), &providers, &radicale);
    });
}

#[test]
fn google_gives_mail_and_changes_to_the_calendar_and_an_ended_login_is_mended_by_its_link() {
    with_providers(|mut world, providers, radicale| {
        let owner = signed_in(&world, OWNER);
        owner.send("/settings/accounts/find", &[("address", "me@gmail.com")]);
        assert_has!(owner.page("/settings/accounts/client"), "Desktop app", "Publish app");
        let begin = |session: &Session, secret| {
            session.send("/settings/accounts/client", &[("id", CLIENT), ("secret", secret)])
        };
        let paste = |session: &Session, page: &str, unticked| {
            session.send("/settings/accounts/consent", &[("pasted", &providers.agree(page, unticked))])
        };
        assert_has!(paste(&owner, &begin(&owner, "a wrong secret"), "none"), "422", "check the client's id and secret");
        owner.choose(&paste(&owner, &begin(&owner, CLIENT_SECRET), "none"), &["Mail", "home"], &[]);
        assert_has!(
            world.run(&format!("{READ_MAIL}\n{}", new_event("home", "Football"))),
            "Sports day",
            "Added to home"
        );
        assert_has!(radicale.export(), "Football");
        assert_lacks!(world.ask("/today", "Nothing is due").text, "⚠️");

        // A member needs no client of their own, and can leave the mail out.
        join(&world, ALEX, "Alex");
        let alex = signed_in(&world, ALEX);
        alex.send("/settings/accounts/find", &[("address", "me@gmail.com")]);
        let page = alex.page("/settings/accounts/client");
        assert_has!(page, CLIENT);
        assert_lacks!(page + &paste(&alex, &begin(&alex, ""), "mail"), CLIENT_SECRET, "Mail, with", "422");

        providers.state().access_tokens.clear();
        assert_has!(world.evie_ok(&["agenda", "--from", "2099-03-01"]), "Football");
        providers.state().access_tokens.clear();
        providers.state().refresh_tokens.clear();
        world.restart();
        let account = owner.accounts().remove(0);
        assert_has!(world.sees("can no longer log in to me@gmail.com").text, account);
        assert_has!(world.evie(&["mail"]).out, "its login has ended");
        assert_has!(paste(&owner, &owner.send(&account, &[("action", "sign_in")]), "none"), "works again");
        assert_has!(world.evie_ok(&["mail"]), "Sports day");
        let asked = String::from_iter(world.model.requests().iter().map(|request| request.body.to_string()));
        assert_lacks!(asked + &world.log(), "-token-", CLIENT_SECRET);
    });
}

#[test]
fn microsoft_gives_mail_although_many_renew_its_one_refresh_token_at_once() {
    with_providers(|world, providers, _| {
        let mut browser = Browser::signed_in(&world, &world.web_link(OWNER));
        browser.go("/settings/accounts").fill("[name=address]", "me@outlook.com").click("Find its servers");
        assert_lacks!(browser.text("main"), "Password");
        browser
            .click("Sign in with Microsoft")
            .check("client")
            .fill("[name=id]", CLIENT)
            .click("Continue")
            .check("consent");
        let page = browser.run("return page.content()").as_str().unwrap().replace("&amp;", "&");
        browser
            .fill("[name=pasted]", &providers.agree(&page, "none"))
            .click("Try it")
            .click("Save")
            .sees("is connected");

        let file = world
            .path("state/oauth")
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path())
            .find(|it| it.extension().is_none())
            .unwrap();
        for round in 2..5 {
            let mut login: Value = std::fs::read_to_string(&file).unwrap().parse().unwrap();
            login["expires"] = "2001-01-01T00:00:00Z".into();
            std::fs::write(&file, login.to_string()).unwrap();
            std::thread::scope(|scope| {
                (0..4).for_each(|_| _ = scope.spawn(|| assert_has!(world.evie_ok(&["mail"]), "Sports day")))
            });
            assert_eq!(providers.state().issued, round);
        }
    });
}
