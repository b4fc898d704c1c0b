//! What a person sees in a page or a file is what the model gets. The samples were written by openpyxl, xlwt and
//! ReportLab.

use crate::{
    support::{
        office::{RELATIONS, office_file, relations, zipped},
        pages::Pages,
        *,
    },
    watching::rss,
};

fn fetched(name: &str, content_type: &str, body: impl Into<Vec<u8>>) -> String {
    let pages = Pages::start();
    let ran = pages.world().evie(&["fetch", &pages.serve(&format!("/{name}"), content_type, body)]);
    ran.out + &ran.err
}

fn page(html: &str) -> String {
    fetched("page", "text/html", html)
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures/documents").join(name)).unwrap()
}

fn encoded(text: &str, encoding: &'static encoding_rs::Encoding) -> Vec<u8> {
    encoding.encode(text).0.into()
}

fn word(body: &str, numbering: &str, footnotes: &str) -> String {
    let spaces = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math""#;
    let file = office_file(&[
        ("word/document.xml", &format!("<w:document {spaces}><w:body>{body}</w:body></w:document>")),
        (
            "word/_rels/document.xml.rels",
            &relations(&[("n", "numbering", "numbering.xml"), ("f", "footnotes", "footnotes.xml")]),
        ),
        ("word/numbering.xml", &format!("<w:numbering {spaces}>{numbering}</w:numbering>")),
        ("word/footnotes.xml", &format!("<w:footnotes {spaces}>{footnotes}</w:footnotes>")),
    ]);
    fetched("lease.docx", "application/octet-stream", file)
}

fn run(properties: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{properties}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>")
}

fn open_document(kind: &str, styles: &str, body: &str) -> String {
    let spaces = ["office", "text", "table", "style", "draw"]
        .map(|it| format!("xmlns:{it}='urn:oasis:names:tc:opendocument:xmlns:{it}:1.0'"));
    let content = format!(
        "<office:document-content {}><office:automatic-styles>{styles}</office:automatic-styles>\
         <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>",
        spaces.join(" ")
    );
    let file =
        zipped(&[("mimetype", &format!("application/vnd.oasis.opendocument.{kind}")), ("content.xml", &content)]);
    fetched(if kind == "text" { "a.odt" } else { "a.ods" }, "", file)
}

#[test]
fn each_value_of_a_pages_table_stands_under_its_column() {
    let prices = "<table><thead><tr><th></th><th>Alpha</th><th>Beta</th></tr></thead>\
        <tr><th>Price</th><td>649</td><td><s>1099</s>949</td></tr>\
        <tr><th rowspan=2>Area</th><td colspan=2>10 m<sup>2</sup></td></tr><tr><td></td><td>a|b</td></tr></table>";
    let rows = "|  | Alpha | Beta |\n| --- | --- | --- |\n| Price | 649 | ~~1099~~949 |\n\
                | Area | 10 m² | 10 m² |\n| Area |  | a\\|b |";
    assert_has!(page(prices), rows);
    let infobox = "<table><tr><th colspan=2>Ulm</th></tr><tr><th>People</th><td>129,942</td></tr></table>";
    assert_has!(page(infobox), "| People | 129,942 |");
    // Beside an article, and inside a table that only lays the page out.
    let article =
        "<p>Both machines wash well, and are quiet enough for a flat with thin walls, we found.</p>".repeat(12);
    assert_has!(page(&format!("<article>{article}</article><div class=sidebar>{prices}</div>")), rows);
    assert_has!(
        page(&format!("<article>{article}</article><footer><p>Open<p>9 to 5</footer>")),
        "Its footer says: Open 9 to 5"
    );
    assert_has!(page(&format!("<table><tr><td>{prices}</td><td>{infobox}</td></tr></table>")), rows, "| People |");
}

#[test]
fn a_pages_pictures_boxes_and_letters_of_a_list_are_named() {
    let html = "<ol type=a start=2><li>Pets<li>Smoking</ol><p><input type=checkbox checked>Paid <img src=a.png alt='A map'>\
                <span style='text-decoration: line-through'>20</span>15";
    assert_has!(page(html), "b. Pets", "c. Smoking", "☑ Paid [Picture: A map]~~20~~15");
}

#[test]
fn words_hyphens_struck_text_and_raised_digits_stay_what_they_are() {
    let runs = [
        run("", "3"),
        "<w:r><w:noBreakHyphen/></w:r>".into(),
        run("", "6 months for "),
        run("<w:strike/>", "27"),
        run("<w:strike/><w:b/>", "00"),
        run("", "1800, and 10"),
        run("<w:vertAlign w:val='superscript'/>", "3"),
        run("", " or m"),
        run(r#"<w:position w:val="6"/>"#, "2"),
        run("<w:vanish/>", "secret"),
        "<w:r><w:footnoteReference w:id='7'/></w:r>".into(),
        "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
            .into(),
    ];
    let note = format!("<w:footnote w:id='7'><w:p>{}</w:p></w:footnote>", run("", "Litres."));
    let text = word(&format!("<w:p>{}</w:p>", runs.concat()), "", &note);
    assert_has!(text, "3‑6 months for ~~2700~~1800, and 10³ or m²[^1]", "(1)/(2)", "[^1]: Litres.");
}

#[test]
fn words_clauses_keep_their_numbers_and_its_cells_their_columns() {
    let level = |number, kind, text| {
        format!(
            "<w:lvl w:ilvl='{number}'><w:start w:val='1'/><w:numFmt w:val='{kind}'/><w:lvlText w:val='{text}'/></w:lvl>"
        )
    };
    let levels = [level(0, "decimal", "§ %1"), level(1, "decimal", "%1.%2"), level(2, "lowerLetter", "(%3)")].concat();
    let numbering = format!(
        "<w:abstractNum w:abstractNumId='0'>{levels}</w:abstractNum><w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>"
    );
    let clause = |(level, text)| {
        format!(
            "<w:p><w:pPr><w:numPr><w:ilvl w:val='{level}'/><w:numId w:val='1'/></w:numPr></w:pPr>{}</w:p>",
            run("", text)
        )
    };
    let clauses = [(0, "Rent"), (1, "Sum"), (0, "Pets"), (1, "Dogs"), (2, "small"), (2, "large")].map(clause).concat();
    let deleted = clause((0, "")).replace("</w:pPr>", "<w:rPr><w:del w:id='1'/></w:rPr></w:pPr>");
    let clauses = deleted + &clauses;
    let cell =
        |properties: &str, text| format!("<w:tc><w:tcPr>{properties}</w:tcPr><w:p>{}</w:p></w:tc>", run("", text));
    let rows = [
        [cell("", "Room"), cell("", "Old"), cell("", "New")].concat(),
        [cell("<w:vMerge w:val='restart'/>", "Hall"), cell("<w:gridSpan w:val='2'/>", "5")].concat(),
        [cell("<w:vMerge/>", ""), cell("", "6"), cell("", "7")].concat(),
        format!(r#"<w:trPr><w:gridBefore w:val="2"/></w:trPr>{}"#, cell("", "8")),
    ];
    let text = word(&format!("{clauses}<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>")), &numbering, "");
    assert_has!(text, "§ 2 Pets", "2.1 Dogs", "(b) large", "| Hall | 5 | 5 |\n| Hall | 6 | 7 |\n|  |  | 8 |");
}

#[test]
fn a_sheets_numbers_are_as_shown() {
    let rows = "| Hours |  | 37:30 |\n| Postcode |  | 01067 |\n| Rate |  | 3.5% |\n| Price |  | 1.01 € |\n| Due |  | 2027-03-01 |";
    assert_has!(fetched("pay.xls", "", sample("pay.xls")), rows);
    assert_has!(fetched("pay.xlsx", "", sample("pay.xlsx")), rows, "Sheet: Old (hidden)\n| [not calculated: =1+2] |");
    let cell = |text: &str| format!("<table:table-cell office:value='9'><text:p>{text}</text:p></table:table-cell>");
    let gap = "<table:table-cell table:number-columns-repeated='2'/>";
    let rows = [["A", "B", "C"].map(cell).concat(), format!("{gap}{}", cell("37:30"))]
        .join("</table:table-row><table:table-row>");
    let sheet = format!("<table:table table:name='Pay'><table:table-row>{rows}</table:table-row></table:table>");
    assert_has!(open_document("spreadsheet", "", &sheet), "|  |  | 37:30 |");
    let in_red = sheet.replace("value='9'", "value='-45.2'").replace("37:30", "45.20");
    assert_has!(open_document("spreadsheet", "", &in_red), "| A | B | C |", "| -45.20 |");
}

#[test]
fn open_documents_text_keeps_its_numbers() {
    let styles = "<style:style style:name='Old' style:family='text'><style:text-properties style:text-line-through-style='solid'/></style:style>\
        <style:style style:name='Up' style:family='text'><style:text-properties style:text-position='super 58%'/></style:style>\
        <text:list-style style:name='L'><text:list-level-style-number text:level='1' style:num-format='a' style:num-suffix=')'/></text:list-style>";
    let item = "<text:list-item><text:p><text:span text:style-name='Old'>2700</text:span>1800 or 10<text:span text:style-name='Up'>3</text:span></text:p></text:list-item>";
    let body = format!("<text:list text:style-name='L'>{item}{item}</text:list>");
    assert_has!(open_document("text", styles, &body), "b) ~~2700~~1800 or 10³");
    let form = "<office:forms><form><checkbox id='c' current-state='checked' label='Pets'/></form></office:forms>\
        <text:p><draw:control draw:control='c'/> <fieldmark type='x.FORMCHECKBOX'/> Smoker \u{f0fe} Insured</text:p>";
    assert_has!(open_document("text", "", form), "☑ Pets ☐ Smoker ☑ Insured");
}

#[test]
fn all_slides_come_in_the_decks_order() {
    let spaces = format!(
        r#"xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main" xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main" xmlns:r="{RELATIONS}""#
    );
    let slide = |text| {
        format!(
            "<p:sld {spaces}><p:cSld><p:spTree><p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp></p:spTree></p:cSld></p:sld>"
        )
    };
    let order = r#"<p:sldId id="256" r:id="a"/><p:sldId id="257" r:id="c"/><p:sldId id="258" r:id="b"/>"#;
    let slides =
        [("a", "slide", "slides/slide1.xml"), ("b", "slide", "slides/slide3.xml"), ("c", "slide", "slides/slide4.xml")];
    let deck = office_file(&[
        (
            "ppt/presentation.xml",
            &format!("<p:presentation {spaces}><p:sldIdLst>{order}</p:sldIdLst></p:presentation>"),
        ),
        ("ppt/_rels/presentation.xml.rels", &relations(&slides)),
        ("ppt/slides/slide1.xml", &slide("Welcome")),
        ("ppt/slides/slide3.xml", &slide("Questions")),
        ("ppt/slides/slide4.xml", &slide("Costs")),
    ]);
    assert_has!(fetched("talk.pptx", "", deck), "Slide 1\n\nWelcome\n\nSlide 2\n\nCosts\n\nSlide 3\n\nQuestions");
}

#[test]
fn a_forms_ticks_stand_beside_their_labels_and_a_pdfs_numbers_under_their_headings() {
    let text = fetched("form.pdf", "application/pdf", sample("form.pdf"));
    assert_has!(
        Vec::from_iter(text.split_whitespace()).join(" "),
        "[x] Insured [_] Smoker",
        "Name: Quince",
        "[Chosen in the list Days: Tue]",
        "[Comment: Return by Friday]"
    );
    let column = |word: &str| text.lines().find_map(|line| line.find(word)).unwrap();
    assert_eq!((column("950"), column("120")), (column("Debit"), column("Credit")), "{text}");
}

#[test]
fn a_declared_charset_holds_and_text_without_one_is_named() {
    let late = format!("<script>{}</script><meta charset='gbk'><p>你好", "var a; ".repeat(400));
    assert_has!(fetched("a", "text/html", encoded(&late, encoding_rs::GBK)), "你好");
    assert_has!(page("<meta charset='gbk'><p>你好"), "你好");
    let latin = encoded("Grüße", encoding_rs::WINDOWS_1252);
    assert_has!(fetched("a", "text/plain; charset=\"ISO-8859-1\"", latin.clone()), "Grüße");
    assert_has!(fetched("a", "text/plain", latin.clone()), "not UTF-8", "Gr\u{fffd}");
    let feed = encoded(&rss(&["<title>Grüße</title>"]), encoding_rs::WINDOWS_1252);
    assert_has!(fetched("a", "text/xml; charset=iso-8859-1", feed), "[Grüße]");

    let world = World::started("");
    let saved = "<meta http-equiv=Content-Type content='text/html; charset=windows-1251'><p>Привет";
    world.put("notes/saved.html", encoded(saved, encoding_rs::WINDOWS_1251));
    world.put("notes/old.csv", latin);
    world.put("notes/export.txt", Vec::from_iter("\u{feff}Straße".encode_utf16().flat_map(u16::to_le_bytes)));
    let read = ["saved.html", "old.csv", "export.txt"].map(|path| tool("read", json!({ "path": path })));
    assert_has!(world.run(&read.concat()), "Привет", "not UTF-8", "Straße");
}

#[test]
fn a_page_that_forwards_is_followed_through_the_gate() {
    let (pages, elsewhere) = (Pages::start(), Pages::start());
    let world = pages.world();
    let forward = |path, to: &str| {
        pages.serve(path, "text/html", format!("<meta http-equiv='Refresh' content=\"0; URL='{to}'\"><p>Redirecting"))
    };
    pages.serve("/new", "text/html", "<p>Moved in.");
    assert_has!(world.evie_ok(&["fetch", &forward("/old", "new")]), "Moved in.");
    assert_has!(world.evie_ok(&["fetch", &forward("/ticker", "ticker")]), "Redirecting");
    let refused = world.evie(&["fetch", &forward("/out", &elsewhere.serve("/", "text/plain", "CANARY"))]);
    assert_has!(refused.err, "private_hosts");
    forward("/b", "a");
    assert_has!(world.evie(&["fetch", &forward("/a", "b")]).err, "forwards more than");
}

#[test]
fn a_feed_is_read_as_feed_readers_do_and_a_readme_is_no_feed() {
    let feed =
        rss(&["<title>Q&A night</title>", "<title>Caf&eacute; &amp; cake</title>", "<title>On &lt;details></title>"]);
    assert_has!(fetched("feed", "application/rss+xml", feed), "[Q&A night]", "[Café & cake]", "[On <details>]");
    let brackets = rss(&[
        "<title>Kids < 6 free</title><description>One<br>two</description><pubDate>Sat, 02 Jan 2027 23:30:00 CET</pubDate>",
        "<title>Last</title>",
    ]);
    assert_has!(fetched("feed", "text/xml", brackets), "[Kids < 6 free](), 2027-01-02: One two", "[Last]");
    let readme = "# A parser\n\nIt reads `<rss version=\"2.0\">`.\n";
    assert_eq!(fetched("README.md", "text/plain", readme).trim(), readme.trim());
}

#[test]
fn a_sheet_that_will_not_open_is_not_said_to_have_a_password() {
    let cut = fetched("pay.xls", "", &sample("pay.xls")[..1200]);
    assert_has!(cut, "damaged");
    assert_lacks!(cut, "password");
    let world = World::started("");
    world.put("notes/bank.xls", "<html><table><tr><td>Rent<td>950<tr><td>Gas<td>80</table>");
    assert_has!(world.run(&tool("read", json!({ "path": "bank.xls" }))), "| Rent | 950 |");
}

#[test]
fn a_table_that_goes_on_gets_its_heading_again() {
    let world = World::started("");
    let rows = String::from_iter((0..400).map(|number| format!("<tr><td>Row {number}<td>{number}")));
    world.put("notes/long.html", format!("<table><tr><th>Item<th>Debit{rows}</table>"));
    assert_has!(world.run(&tool("read", json!({ "path": "long.html", "page": 2 }))), "[Page 2]\n| Item | Debit |\n");
}

#[test]
fn what_a_page_says_by_styles_icons_and_controls_is_said_in_words() {
    let rows = [
        ("19<span style='vertical-align: super'>99</span>", "19⁹⁹"),
        (
            "<style>.old{text-decoration: line-through}.h{display:none}@media print{b{display:none}}</style>\
          <b class=old>59</b>49 or 6<span class=h>0</span>",
            "**~~59~~**49 or 6\n",
        ),
        ("<span>29</span><span>39</span>", "29 39"),
        (
            "<div role=table><div role=row><span role=cell>A</span><span role=cell>B</span></div>\
          <div role=row><span role=cell></span><span role=cell>39</span></div></div>",
            "|  | 39 |",
        ),
        ("<table><tr><td>Dryer<td><i class='fa fa-check'></i></table>", "Icon: fa fa-check"),
        ("49<span style='display:none'>777</span> €", "49 €"),
        ("<math><mfrac><mn>1</mn><msup><mn>10</mn><mn>3</mn></msup></mfrac></math>", "(1)/((10)^(3))"),
        ("<ol reversed><li>b<li>a</ol><ol><li value=7>x<li>y</ol>", "2. b\n\n1. a\n\n7. x\n\n8. y"),
        ("<input value=Kim><select><option>S<option selected>XL</select>", "Kim XL"),
        ("<p>See <iframe src=https://example.org/map></iframe>", "Embedded page: https://example.org/map"),
        (
            "<table><tr><td>Wifi<td><svg><title>yes</title></svg><td><i aria-label=no></i></table>",
            "Icon: yes\\] | \\[Icon: no",
        ),
        ("<table><tr><td>a<td>b<tr style='text-decoration:line-through'><td>Old<td>9</table>", "| ~~Old~~ | ~~9~~ |"),
        ("<meta http-equiv=refresh content='900;url=/logout'>Price 49", "Price 49"),
        ("<noscript><meta http-equiv=refresh content='0;url=/nojs'></noscript>Price 49", "Price 49"),
    ];
    for (html, expected) in rows {
        assert_has!(page(html), expected);
    }
    let terms =
        format!("<table><tr><th>Plan<th>Price<th>Setup<th>Terms<tr><td>A<td><td>49<td>{}</table>", "word ".repeat(600));
    assert_has!(page(&terms), "| A |  | 49 | word");
}

#[test]
fn a_part_of_a_cell_that_is_struck_out_stays_apart() {
    let space = format!(r#"xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main" xmlns:r="{RELATIONS}""#);
    let book = office_file(&[
        (
            "xl/workbook.xml",
            &format!(r#"<workbook {space}><sheets><sheet name="A" sheetId="1" r:id="a"/></sheets></workbook>"#),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            &relations(&[("a", "worksheet", "worksheets/sheet1.xml"), ("s", "sharedStrings", "sharedStrings.xml")]),
        ),
        (
            "xl/worksheets/sheet1.xml",
            &format!(
                r#"<worksheet {space}><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c></row></sheetData></worksheet>"#
            ),
        ),
        (
            "xl/sharedStrings.xml",
            &format!(
                r#"<sst {space}><si><r><rPr><strike/><sz val="9"/></rPr><t>2700</t></r><r><t>1800</t></r></si></sst>"#
            ),
        ),
    ]);
    assert_has!(fetched("a.xlsx", "", book), "~~2700~~1800");
    assert_has!(fetched("pay.xls", "", sample("pay.xls")), "| ~~2700~~1800 |  | 10³ |");
}

#[test]
fn an_item_of_a_feed_that_cannot_be_read_is_not_passed_over_in_silence() {
    let feed = rss(&["<title>Whole</title>", "<title>Broken</b></titel>"]);
    let text = fetched("feed", "application/rss+xml", feed);
    assert_has!(text, "Whole");
    assert!(text.contains("Broken") || text.contains("damaged"), "{text}");
}
