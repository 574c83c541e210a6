//! A trace past a limit is refused with the limit's name, and one just within it is read.

use std::io::{self, Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::recorded::report;
use crate::trace_formats::{WORKBOOK, assert_refused};

/// The usual workbook, with another text for one of its parts.
fn workbook_with(name: &str, text: &str) -> Vec<u8> {
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(WORKBOOK)).unwrap(), ZipWriter::new(Cursor::new(Vec::new())));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    new.start_file(name, options).unwrap();
    new.write_all(text.as_bytes()).unwrap();
    for index in 0..old.len() {
        let mut part = old.by_index(index).unwrap();
        if part.name_raw() != name.as_bytes() {
            new.start_file(part.name().unwrap(), options).unwrap();
            io::copy(&mut part, &mut new).unwrap();
        }
    }
    new.finish().unwrap().into_inner()
}

/// Changes the unpacked size that the archive's directory gives for its first part.
fn claiming(size: u32, mut archive: Vec<u8>) -> Vec<u8> {
    let entry = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    archive[entry + 24..entry + 28].copy_from_slice(&size.to_le_bytes());
    archive
}

#[test]
fn rows_are_counted() {
    let trace = "time\n1\n2\n3\n";
    assert_eq!(report(trace, &["--max-rows", "3"])["trace"]["rows"], 3);
    assert_refused(trace, &["--max-rows", "2"], &["line 4:", "over 2 rows", "--max-rows"]);
}

#[test]
fn a_table_may_be_as_wide_as_a_spreadsheet() {
    let table = |columns: usize| {
        let row = |second| format!("{}{}\n", ",".repeat(columns - 1), 1_700_000_000 + second);
        (0..3).map(row).collect::<String>()
    };
    assert_eq!(report(table(16_384), &[])["trace"]["time_column"], "16384");
    assert_refused(table(16_385), &[], &["line 1:", "over 16,384 columns"]);
}

#[test]
fn endless_blank_lines_are_not_waited_out() {
    for start in ["time\n1\n2\n", "{\"t\": 1}\n{\"t\": 2}\n"] {
        assert_refused(
            start.to_owned() + &"\n".repeat(2_200_000),
            &[],
            &["2,097,152 lines in a row are blank"],
        );
    }
}

#[test]
fn an_object_under_a_very_long_key_is_one_column() {
    let key = "k".repeat(257);
    let trace = format!("{{\"{key}\": {{\"t\": 1}}}}\n{{\"{key}\": {{\"t\": 2}}}}\n");
    assert_refused(trace, &["--time-column", &format!("{key}.t")], &["matches no column"]);
}

#[test]
fn a_workbook_is_measured_before_it_is_parsed() {
    let strings = workbook_with("xl/sharedStrings.xml", "<sst><si><t>north</t></si></sst>");
    assert_eq!(report(&strings, &[])["trace"]["rows"], 6);
    assert_refused(claiming(2 << 30, strings.clone()), &[], &["over 1 GiB of data when unpacked"]);
    assert_refused(claiming(5, strings), &[], &["damaged"]);
    assert_refused(claiming(17 << 20, workbook_with("xl/styles.xml", "")), &[], &["over 16 MiB of styles"]);

    let cell = format!("<c t='inlineStr'><is><t>{}</t></is></c>", "x".repeat(300_000));
    let sheet = format!("<worksheet><sheetData><row>{cell}</row></sheetData></worksheet>");
    assert_refused(workbook_with("xl/worksheets/sheet1.xml", &sheet), &[], &["256 KiB of text in one cell"]);

    let sheets: String = (0..257).map(|n| format!("<sheet name='s{n}' sheetId='{n}' r:id='r1'/>")).collect();
    let book = format!(
        "<workbook xmlns:r='http://schemas.openxmlformats.org/officeDocument/2006/relationships'><sheets>{sheets}</sheets></workbook>"
    );
    assert_refused(workbook_with("xl/workbook.xml", &book), &[], &["too many sheets", "\"s19\", …"]);
}
