//! What is ticked, chosen and typed in a form.

use roxmltree::Node;

use super::{
    Writer,
    xml::{attribute, children, name},
};

/// What a box or a list shows that has come from a Word form.
pub fn field_value<'a>(field: Node<'a, 'a>) -> &'a str {
    let values = |key: &'a str| {
        children(field, "param")
            .filter(move |it| attribute(*it, "name") == Some(key))
            .filter_map(|it| attribute(it, "value"))
    };
    if attribute(field, "type").is_some_and(|kind| kind.ends_with("FORMCHECKBOX")) {
        return if values("Checkbox_Checked").any(|value| value == "true") { "☑" } else { "☐" };
    }
    let chosen = values("Dropdown_Selected").find_map(|number| number.parse().ok()).unwrap_or(0);
    values("Dropdown_ListEntry").nth(chosen).unwrap_or_default()
}

impl<'a> Writer<'a> {
    /// What a control of LibreOffice's own forms shows.
    pub fn control(&self, place: Node<'a, 'a>) -> String {
        let Some(control) = attribute(place, "control").and_then(|id| self.controls.get(id)) else {
            return String::new();
        };
        let own = |key| attribute(*control, key).unwrap_or_default();
        match name(*control) {
            "checkbox" | "radio" => {
                let is_ticked = own("current-state") == "checked" || own("current-selected") == "true";
                format!("{} {}", if is_ticked { '☑' } else { '☐' }, own("label"))
            }
            _ => {
                let chosen = control.children().filter(|option| attribute(*option, "current-selected") == Some("true"));
                let chosen = Vec::from_iter(chosen.filter_map(|option| attribute(option, "label")));
                format!("{}{}", own("current-value"), chosen.join(", "))
            }
        }
    }
}
