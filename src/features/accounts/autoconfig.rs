//! Reads the file in which a provider tells mail programs its servers (Thunderbird's autoconfig).

use roxmltree::{Document, Node};

#[derive(Debug, PartialEq)]
pub struct Imap {
    pub url: String,
    pub username: String,
}

/// The first IMAP server that encrypts.
pub fn imap(xml: &str, address: &str) -> Option<Imap> {
    let (local, domain) = address.rsplit_once('@')?;
    let fill = |text: &str| {
        text.trim()
            .replace("%EMAILADDRESS%", address)
            .replace("%EMAILLOCALPART%", local)
            .replace("%EMAILDOMAIN%", domain)
    };
    let read = |server: Node| {
        let field = |name| server.children().find(|child| child.has_tag_name(name))?.text().map(fill);
        let (scheme, usual_port) = match field("socketType")?.to_uppercase().as_str() {
            "SSL" => ("imaps", 993),
            "STARTTLS" => ("imap", 143),
            _ => return None,
        };
        let (host, port): (_, u16) = (field("hostname")?, field("port")?.parse().ok()?);
        let url = if port == usual_port { format!("{scheme}://{host}") } else { format!("{scheme}://{host}:{port}") };
        Some(Imap { url, username: field("username").unwrap_or(address.into()) })
    };
    let document = Document::parse(xml.trim_start()).ok()?;
    let is_imap = |node: &Node| node.has_tag_name("incomingServer") && node.attribute("type") == Some("imap");
    document.descendants().filter(is_imap).find_map(read)
}
