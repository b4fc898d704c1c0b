//! Builds office files from their parts.

use std::io::{Cursor, Write};

pub const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

pub fn zipped(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(*name, stored).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Each is an id, a kind and a target.
pub fn relations(all: &[(&str, &str, &str)]) -> String {
    let one =
        |(id, kind, to): &(_, _, _)| format!(r#"<Relationship Id="{id}" Type="{RELATIONS}/{kind}" Target="{to}"/>"#);
    let all = String::from_iter(all.iter().map(one));
    format!(
        r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{all}</Relationships>"#
    )
}

/// The first of `parts` is the main one.
pub fn office_file(parts: &[(&str, &str)]) -> Vec<u8> {
    let types = r#"<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"><Default Extension="xml" ContentType="application/xml"/></Types>"#;
    let root = relations(&[("main", "officeDocument", parts[0].0)]);
    zipped(&[&[("[Content_Types].xml", types), ("_rels/.rels", &root)], parts].concat())
}
