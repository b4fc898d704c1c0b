//! Finding things in a document's XML.

use roxmltree::Node;

/// Without its namespace. Those that are used here do not clash.
pub fn name<'a>(node: Node<'a, 'a>) -> &'a str {
    node.tag_name().name()
}

pub fn attribute<'a>(node: Node<'a, 'a>, key: &str) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == key).map(|it| it.value())
}

pub fn count(node: Node, key: &str) -> usize {
    attribute(node, key).and_then(|value| value.parse().ok()).unwrap_or(1)
}

pub fn children<'a>(node: Node<'a, 'a>, wanted: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| name(*child) == wanted)
}

pub fn child<'a>(node: Node<'a, 'a>, wanted: &'a str) -> Option<Node<'a, 'a>> {
    children(node, wanted).next()
}
