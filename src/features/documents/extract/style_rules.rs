//! Applies the few rules of a page's own style sheets that change what its text means.

use dom_query::{Document, Selection};

use super::selector::select;

/// Each is tried on the whole page.
const MAX_RULES: usize = 200;
/// Without their spaces.
const MEANINGFUL: [&str; 4] = ["line-through", "vertical-align:super", "vertical-align:sub", "display:none"];

/// Writes them into each element's `style`.
pub fn inline(document: &Document) {
    let sheets = String::from_iter(select(document, "style:not([media=print])").iter().map(|it| it.text().to_string()));
    let rules = rules(&sheets);
    // Whatever another rule shows again is left as it is, whichever of them wins.
    let shown = rules.iter().filter(|(_, style)| style.contains("display:") && !style.contains("display:none"));
    let shown =
        Vec::from_iter(shown.map(|(selector, _)| *selector).filter(|it| it.contains(['.', '#'])).take(MAX_RULES));
    let shown = Vec::from_iter(shown.into_iter().filter_map(|selector| dom_query::Matcher::new(selector).ok()));
    let meaningful =
        |(selector, style): &(_, String)| Some((*selector, MEANINGFUL.into_iter().find(|it| style.contains(it))?));
    for (selector, meaning) in rules.iter().filter_map(meaningful).take(MAX_RULES) {
        for node in document.try_select(selector).iter().flat_map(Selection::nodes) {
            let own = node.attr("style").unwrap_or_default();
            let is_shown = || own.contains("display") || shown.iter().any(|matcher| node.is_match(matcher));
            if meaning != "display:none" || !is_shown() {
                node.set_attr("style", &format!("{own};{meaning}"));
            }
        }
    }
}

/// Each selector with its style. Those inside `@media` and the like hold only for some screens, and are left out.
fn rules(sheet: &str) -> Vec<(&str, String)> {
    let (mut rules, mut depth) = (Vec::new(), 0usize);
    for piece in sheet.split('}') {
        let openings = piece.matches('{').count();
        if let Some((selector, style)) = piece.split_once('{')
            && depth == 0
            && openings == 1
        {
            let selector = selector.rsplit("*/").next().unwrap_or_default().trim();
            rules.push((selector, style.to_lowercase().replace(char::is_whitespace, "")));
        }
        depth = (depth + openings).saturating_sub(1);
    }
    rules
}
