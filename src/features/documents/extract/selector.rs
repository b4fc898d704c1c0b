//! Compiles each of our own CSS selectors once. That takes longer than trying it on one item of a feed.

use std::{cell::RefCell, collections::HashMap};

use dom_query::{Document, Matcher, Selection};

thread_local! {
    static COMPILED: RefCell<HashMap<String, Matcher>> = RefCell::default();
}

/// Not for a selector that comes from a page.
pub fn select<'a>(document: &'a Document, selector: &str) -> Selection<'a> {
    COMPILED.with_borrow_mut(|compiled| {
        let compile = || Matcher::new(selector).expect("a constant selector");
        document.select_matcher(compiled.entry(selector.into()).or_insert_with(compile))
    })
}
