//! The text that is taken out of pages, mails and feeds.

use insta::assert_snapshot;

use super::{Unreadable, extract::PAGE_END, text};
use crate::sys::format::Format;

fn read(format: Format, document: &str) -> String {
    text(format, document.into()).unwrap().replace(PAGE_END, "")
}

#[test]
fn a_page_keeps_its_table_and_numbers_and_loses_its_scripts() {
    assert_snapshot!(read(
        Format::Html,
        "<h1>Prices</h1><script>track()</script><p>Now <s>27</s> 18, for 2 m<sup>2</sup>.</p>\
         <table><tr><th><th>Mon<th>Tue<tr><th>Bread<td><td>3.50<tr><th>Milk<td colspan=2>1.10</table>\
         <ol start=4><li>Pay<li><a href='https://example.org/go'>Leave</a></ol>"
    ));
}

#[test]
fn a_mail_is_decoded_and_names_its_attachments() {
    assert_snapshot!(read(
        Format::Mail,
        "From: shop@example.org\nSubject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\nContent-Type: multipart/mixed; boundary=b\n\n\
         --b\nContent-Type: text/plain; charset=iso-8859-1; format=flowed\nContent-Transfer-Encoding: quoted-printable\n\n\
         Two loaves=20\nfor the caf=E9.\n\
         --b\nContent-Type: application/pdf\nContent-Disposition: attachment; filename=bill.pdf\n\n%PDF-1.4\n--b--\n"
    ));
}

#[test]
fn a_feed_that_is_not_well_formed_loses_no_item() {
    assert_snapshot!(read(
        Format::Feed,
        "<rss version='2.0'><channel><title>Town</title>\
         <item><title>Fish & chips</title><link>https://example.org/?a=1&b=2</link>\
         <pubDate>Mon, 01 Mar 2027 08:00:00 CET</pubDate><description><b>Today</b> only</description></item>\
         <item><title>Under 3 < 4</title><link>https://example.org/2</link></item></channel></rss>"
    ));
}

#[test]
fn a_page_is_no_feed() {
    let error = text(Format::Items, "<html><p>Hello".into()).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Unreadable::NoFeed));
}

#[test]
fn a_long_text_is_cut_into_pages_between_its_lines() {
    let rows = String::from_iter((0..1000).map(|number| format!("{number};Bread;3.50\n")));
    let pages = text(Format::Office, rows.clone().into()).unwrap();
    let pages = Vec::from_iter(pages.split_terminator(PAGE_END));
    assert_eq!(pages.len(), 4);
    assert!(pages.iter().all(|page| page.ends_with('\n')));
    assert_eq!(pages.concat(), rows);
}
