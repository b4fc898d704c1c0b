//! Reading documents. The samples were written by pandoc, openpyxl, odfpy, ReportLab, qpdf and libheif.

use std::process::Command;

use crate::support::{docker::Container, model::Reply, *};

fn put_samples(world: &World) {
    for sample in repository().join("tests/fixtures/documents").read_dir().unwrap().flatten() {
        world.put(&format!("notes/{}", sample.file_name().display()), std::fs::read(sample.path()).unwrap());
    }
}

/// What the model gets.
fn read(world: &World, input: Value) -> String {
    world.ask("/new", "Started");
    world.model.script(|request| {
        request.messages().iter().any(|it| it["role"] == "tool").then(|| Reply::Text("Read.".into()))
    });
    world.ask(&tool("read", input), "Read.");
    let request = world.model.last();
    let result = request.messages().iter().find(|it| it["role"] == "tool").unwrap()["content"].as_str().unwrap();
    format!("{result}{}", if request.contains("data:image/jpeg") { " +picture" } else { "" })
}

fn each_kind_is_read(world: &World) {
    world.put(
        "notes/page.HTML",
        "<script>noise()</script><h1>Jam</h1><p>Boil &frac12; l, <a href='https://example.org'>stir</a>",
    );
    let lease = ["The rent is 950 € & due monthly. Ask for the <quince> room.", "Garage | 60"];
    let cases: [(&str, &[&str]); 6] = [
        ("lease.docx", &lease),
        ("lease.odt", &lease),
        ("meter.xlsx", &["Sheet: Meter\n| Day | Gas |\n| --- | --- |\n| 2027-03-01 | 0.3 |\n", "medlar"]),
        ("meter.ods", &["Gas | medlar"]),
        ("page.HTML", &["# Jam\n\nBoil ½ l, [stir](https://example.org)\n[For its source"]),
        ("photo.heic", &["+picture"]),
    ];
    for (path, pieces) in cases {
        let text = read(world, json!({ "path": path }));
        pieces.iter().for_each(|piece| assert_has!(text, *piece));
    }
    assert_has!(read(world, json!({ "path": "page.HTML", "page": 0 })), "<h1>Jam");
    let page = |page| read(world, json!({ "path": "manual.pdf", "page": page }));
    assert_has!(page(1), "[Page 1]\nPage 1, line 0: keep", "of 13. For more, read it with page=");
    assert_has!(page(11), "The boiler pressure", "[Page 13, a picture: see it with page=13]");
    assert_has!(page(13), "Page 13 of 13 is a picture", "+picture");
    assert_has!(page(14), "the last is 13");
    assert_has!(world.ask("/find boiler pressure", "manual.pdf").text, "page 11", "must stay above one bar");
}

#[test]
fn documents_are_read_as_text_by_pages_or_as_a_picture_and_are_searched() {
    let world = World::started("pi.images = true");
    put_samples(&world);
    each_kind_is_read(&world);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn the_image_has_all_that_documents_need() {
    let mut evie = Container::new("pi.images = true");
    put_samples(&evie.world);
    evie.start();
    each_kind_is_read(&evie.world);
}

#[test]
fn a_locked_damaged_or_huge_file_gets_a_plain_message() {
    let world = World::started("");
    put_samples(&world);
    for name in ["manual.pdf", "lease.docx", "meter.xlsx", "photo.heic"] {
        let whole = std::fs::read(world.path("notes").join(name)).unwrap();
        world.put(&format!("notes/cut-{name}"), &whole[..whole.len() / 20]);
        assert_has!(read(&world, json!({ "path": format!("cut-{name}") })), "It is damaged");
    }
    std::fs::File::create(world.path("notes/huge.pdf")).unwrap().set_len(101_000_000).unwrap();
    let bomb = "import zipfile; zipfile.ZipFile('bomb.odt', 'w', 8).writestr('content.xml', '<a><body><text><p>' + 'word ' * 5_000_000 + '</p></text></body></a>')";
    docker::output_of(Command::new("python3").args(["-c", bomb]).current_dir(world.path("notes")));
    world.put("notes/song.mp3", b"ID3\0\0\0noise");
    let cases = [
        ("locked.pdf", "locked with a password"),
        ("locked.xlsx", "locked with a password"),
        ("huge.pdf", "limit of 100 MB"),
        ("bomb.odt", "20 MB of text"),
        ("song.mp3", "it cannot be read"),
    ];
    for (path, message) in cases {
        assert_has!(read(&world, json!({ "path": path })), message);
    }
    world.ask("/find locked", "locked.pdf");
}

#[test]
fn a_photo_is_read_where_libheifs_program_has_only_its_new_name() {
    let mut world = World::new("pi.images = true");
    put_samples(&world);
    world.script("bin/heif-convert", "#!/bin/sh\nexit 127");
    world.link("bin/heif-dec", "/usr/bin/heif-convert");
    // A reader runs programs only from the system's folders.
    let (bin, log) = (world.path("bin"), std::fs::File::create(world.path("log")).unwrap());
    world.start_with(|evie| {
        *evie = with_mount(evie, &bin, "/usr/local/sbin");
        evie.env("PATH", format!("/usr/local/sbin:{}", std::env::var("PATH").unwrap())).stderr(log);
    });
    assert_has!(read(&world, json!({ "path": "photo.heic" })), "+picture");
}
