//! A sheet's number as its cell shows it. ssfmt follows Excel's format codes; office_oxide's own attempt does not.

use std::sync::LazyLock;

use office_oxide::xlsx::date::is_date_format_id;
use regex::Regex;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use crate::sys::pattern::regex;

/// A format that gives dates such as 3/1/27, which mean another day in another country.
static AMBIGUOUS_DATE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)\b(?:dd?\\?[/-]mm?|mm?\\?[/-]dd?)\\?[/-]y{2,4}"));

/// `declared` is the code that the file gives for `id`. Without one, `id` is one of Excel's own.
pub fn shown(number: f64, id: u32, declared: Option<&str>, is_1904: bool) -> String {
    let built_in = || ssfmt::format_code_from_id(id).or(is_date_format_id(id).then_some("yyyy-mm-dd"));
    let is_plain = |code: &&str| ["@", ""].contains(code) || code.to_lowercase().ends_with("general");
    let code = declared.or_else(built_in).filter(|code| !is_plain(code));
    let date_system = if is_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let options = FormatOptions { date_system, ..FormatOptions::default() };
    // Excel keeps 15 digits, so 0.1 + 0.2 is 0.3 there. And it rounds 1.005 up, though a float holds a little less.
    let number: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    let nudged = if number.fract() == 0.0 { number } else { number * (1.0 + 2.0 * f64::EPSILON) };
    let formatted = |code: &str| {
        let format = NumberFormat::parse(&AMBIGUOUS_DATE.replace(code, "yyyy-mm-dd")).ok()?;
        if number < 0.0 && format.is_date_format() {
            // Overtime can be negative. A day cannot.
            return code.contains(':').then(|| format!("-{}", format.format(-nudged, &options)));
        }
        let text = format.format(nudged, &options);
        let is_only_red = number < 0.0 && format.has_color() && text == format.format(-nudged, &options);
        Some(if is_only_red { format!("-{}", text.trim_start()) } else { text })
    };
    code.and_then(formatted).unwrap_or_else(|| number.to_string())
}

#[cfg(test)]
#[test]
fn a_negative_number_keeps_its_sign() {
    let rows = [
        (-0.0625, "[h]:mm", "-1:30"),
        (-45.2, "0.00;[Red]0.00", "-45.20"),
        (-45.2, "0.0;[Red](0.0)", "(45.2)"),
        (-3.0, "d.m.yyyy", "-3"),
    ];
    for (number, code, expected) in rows {
        assert_eq!(shown(number, 164, Some(code), false), expected);
    }
}
