//! Every format and local spelling of a trace gives the clean file's result, or names the flag that settles it.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use crate::recorded::{buffer_on, report};
use crate::{assert_mentions, complaint};

/// Past 20:00 on 2017-03-16.
const SECONDS: [u32; 6] = [31, 1, 5, 11, 55, 15];
/// These times as date cells, under a title, beside a sheet of notes. Counted from 1904.
pub(crate) const WORKBOOK: &[u8] = include_bytes!("files/arrivals.xlsx");
/// The same, with a second sheet of times.
const TWO_SHEETS: &[u8] = include_bytes!("files/two-sheets.xlsx");

/// `SS` stands for the seconds.
fn spelt(header: &str, row: &str) -> String {
    SECONDS
        .iter()
        .fold(header.into(), |text, second| text + &row.replace("SS", &format!("{second:02}")) + "\n")
}

fn clean() -> String {
    spelt("time,bytes\n", "2017-03-16T20:00:SS,512")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn figures(trace: impl AsRef<[u8]>, flags: &[&str]) -> [Value; 4] {
    let trace = &report(trace, flags)["trace"];
    ["rows", "rate", "gap_cv", "peak_at"].map(|field| trace[field].clone())
}

#[track_caller]
pub(crate) fn assert_refused(trace: impl AsRef<[u8]>, flags: &[&str], phrases: &[&str]) {
    assert_mentions(&complaint(&mut buffer_on(trace, flags).0, 2), phrases);
}

#[test]
fn local_spellings_and_layouts_are_read() {
    let tables: &[(&str, &str, &[&str])] = &[
        ("time\n", "16/03/2017 20:00:SS", &[]),
        ("time\n", "3/16/2017 8:00:SS PM", &[]),
        ("time\n", "16.03.17 20:00:SS", &["--date-order", "dmy"]),
        ("time\n", "16 Mar 2017 20:00:SS", &[]),
        ("time\n", "March 16, 2017 20:00:SS", &[]),
        ("time\n", "16/Mar/2017:20:00:SS +0100", &[]),
        ("time\n", "2017-03-16 20:00:SS,000", &[]),
        ("time\n", "2017年3月16日 下午8:00:SS", &[]),
        ("time\n", "２０１７-03-16\u{a0}20：00：SS", &[]),
        ("", "2017-03-16 20:00:SS,512", &[]),
        ("", "3/16/2017 8:00:SS PM 512", &[]),
        ("Datum;Uhrzeit;Bytes\n", "16.03.2017;20:00:SS,0;1,5", &[]),
        ("clock,bytes,day\n", "20:00:SS,512,2017-03-16", &["--time-column", "day+clock"]),
        ("Exported,2017-03-17 09:00:00\nBy,Ann\n\ntime,lane\n", "2017-03-16 20:00:SS,north", &[]),
        ("time,bytes\n(ms),(B)\n", "14896944SS000,512", &[]),
        ("time,bytes\n-,-\n", "14896944SS,512", &[]),
        ("time;bytes\n", "1.489.694.4SS,0;512", &[]),
        ("time,bytes\n", "\"1,489,694,4SS\",512", &[]),
        ("", r#"{"bytes": 512, "at": 14896944SS.000000, "tags": [1, "a"]}"#, &[]),
        ("\n", "{\"meta\": {\"\\u0074\": \"2017-03-16T20:00:SSZ\"}}\r\n", &["--time-column", "meta.t"]),
    ];
    let expected = figures(clean(), &[]);
    assert_eq!(expected[3]["time"], "2017-03-16 20:00:01");
    for (header, row, flags) in tables {
        assert_eq!(figures(spelt(header, row), flags), expected, "{header}{row}");
    }
}

#[test]
fn packed_and_encoded_files_are_read() {
    let chinese = spelt("收费站,通过时间\n", "北京東,2017年3月16日 20:00:SS");
    let gbk = encoding_rs::GBK.encode(&chinese).0.into_owned();
    let (first, second) = gbk.split_at(50);
    let files: [(Vec<u8>, &[&str]); 6] = [
        (gbk.clone(), &["--time-column", "通过时间"]),
        ([gzip(first), gzip(second)].concat(), &[]),
        (clean().encode_utf16().flat_map(u16::to_le_bytes).collect(), &["--encoding", "utf-16le"]),
        (WORKBOOK.into(), &[]),
        (gzip(WORKBOOK), &[]),
        (TWO_SHEETS.into(), &["--sheet", "north"]),
    ];
    let expected = figures(clean(), &[]);
    for (index, (file, flags)) in files.iter().enumerate() {
        assert_eq!(figures(file, flags), expected, "file {index}");
    }
}

#[test]
fn one_late_day_settles_the_order_of_all_the_dates() {
    let unclear = spelt("", "03/04/2017 20:00:SS").repeat(100);
    assert_refused(&unclear, &[], &["line 1,", "--date-order"]);
    let start = |trace: &str, flags| figures(trace, flags)[3]["time"].take();
    assert_eq!(start(&unclear, &["--date-order", "dmy"]), "2017-04-03 20:00:01");
    let settled = unclear + "03/13/2017 20:00:00\n";
    assert_eq!(start(&settled, &[]), "2017-03-04 20:00:01");
    assert_refused(settled + "13/03/2017 20:00:00\n", &[], &["line 602,", "month first"]);
}

#[test]
fn a_comma_is_decimal_or_thousands_as_the_other_rows_show() {
    let span =
        |rows: &str, flags| report(format!("t\tn\n1,000\t1\n{rows}"), flags)["trace"]["span_seconds"].take();
    assert_eq!(span("3,5\t1\n", &[]), 2.5);
    assert_eq!(span("1\u{a0}001,250\t1\n", &[]), 1000.25);
    assert_eq!(span("3,000.5\t1\n", &[]), 2000.5);
    assert_eq!(span("3,000\t1\n", &["--decimal-mark", "point"]), 2000.0);
    assert_refused("t\tn\n1,000\t1\n3,000\t1\n", &[], &["line 2,", "--decimal-mark"]);
}

#[test]
fn no_row_is_passed_over() {
    let objects = spelt("", r#"{"t": 1SS}"#);
    assert_refused(objects.clone() + "{\"n\": 1}\n", &[], &["line 7,", "missing"]);
    assert_refused(objects + "\n{\"t\": 1", &[], &["line 8:", "JSON"]);
    assert_refused(spelt("time,bytes\nsoon,5\n", "1SS,512"), &[], &["line 2,", "soon"]);
    assert_refused(spelt("time\nsoon\n", "1SS"), &[], &["line 2,", "soon"]);
    assert_refused(spelt("time,bytes\n1,5\ntime,bytes\n", "1SS,512"), &[], &["line 3,", "repeated header"]);
    assert_refused(clean() + "Total,3072\n", &[], &["line 8,", "total"]);
    assert_refused("time\n23:59:58\n23:59:59\n00:00:01\n", &[], &["line 4,", "midnight"]);
    assert_refused(&gzip(clean().as_bytes())[..40], &[], &["cut short"]);
    assert_refused(&WORKBOOK[..500], &[], &["damaged"]);
    assert_refused(TWO_SHEETS, &[], &["--sheet with one of \"North\", \"South\""]);
}
