use super::{
    autoconfig::{Imap, imap},
    changes::free_name,
    discovery::parse_address,
    providers::known,
};

#[test]
fn an_address_is_taken_as_people_type_and_paste_it() {
    for typed in ["me@example.org", " Me@Example.ORG ", "Me <me@example.org>", "mailto:me@example.org"] {
        assert_eq!(parse_address(typed).unwrap(), ("me@example.org".into(), "example.org".into()), "{typed}");
    }
    assert_eq!(parse_address("me@müller.example").unwrap().1, "xn--mller-kva.example");
    for typed in ["me", "@example.org", "me@", "me@example.org/a", "me@example.org:8080", "me@127.0.0.1", "a b@c.org"] {
        assert!(parse_address(typed).is_err(), "{typed}");
    }
}

#[test]
fn a_provider_is_known_by_its_domain_or_its_mail_server_and_not_by_a_name_that_ends_alike() {
    assert!(known("gmail.com").unwrap().advice.contains("app password"));
    assert_eq!(known("example-org.mail.protection.outlook.com").unwrap().oauth.unwrap().id, "microsoft");
    assert!(known("notgmail.com").is_none() && known("acme.com").is_none());
}

#[test]
fn autoconfig_gives_the_first_imap_server_that_encrypts() {
    let server = |kind, socket, port| {
        format!(
            "<incomingServer type='{kind}'><hostname>in.%EMAILDOMAIN%</hostname><port>{port}</port>\
             <socketType>{socket}</socketType><username>%EMAILLOCALPART%</username></incomingServer>"
        )
    };
    let read = |servers: &[String]| {
        imap(
            &format!(
                "\n<?xml version='1.0'?><clientConfig><emailProvider>{}</emailProvider></clientConfig>",
                servers.concat()
            ),
            "me@example.org",
        )
    };
    let unfit = [server("pop3", "SSL", 995), server("imap", "plain", 143)];
    assert_eq!(read(&unfit), None);
    let found = read(&[unfit.concat(), server("imap", "STARTTLS", 1143), server("imap", "SSL", 993)]);
    assert_eq!(found, Some(Imap { url: "imap://in.example.org:1143".into(), username: "me".into() }));
    assert_eq!(imap("<html>Not found", "me@example.org"), None);
}

#[test]
fn a_name_comes_from_the_title_and_is_free() {
    let taken = ["Family".into(), "family-2".into()];
    let names = ["Family", "Müll & Co.", "家族"].map(|title| free_name(title, "calendar", &taken));
    assert_eq!(names, ["family-3", "mull-co", "calendar"]);
}
