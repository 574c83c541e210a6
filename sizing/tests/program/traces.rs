//! A trace gives the same result however it was saved, or a message that names the place and the cause.

use std::fs;

use serde_json::Value;

use crate::window::{report, window, window_on};
use crate::{assert_mentions, complaint, printed};

/// The bus, and the seconds past 08:00 on 2017-03-16.
const EVENTS: [(u32, u32); 6] = [(7, 31), (7, 1), (8, 5), (7, 11), (8, 55), (8, 15)];
const EIGHT_O_CLOCK: u32 = 1_489_651_200;

fn table(header: &str, row: impl Fn(u32, u32) -> String) -> String {
    EVENTS.iter().fold(header.to_owned(), |text, &(bus, second)| text + &row(bus, second) + "\n")
}

/// `ID` stands for the bus, `SS` for the seconds and `UNIX` for the Unix time.
fn spelt(header: &str, row: &str) -> String {
    table(header, |bus, second| {
        let unix = (EIGHT_O_CLOCK + second).to_string();
        row.replace("ID", &bus.to_string()).replace("SS", &format!("{second:02}")).replace("UNIX", &unix)
    })
}

fn clean() -> String {
    spelt("bus_id,time\n", "ID,2017-03-16T08:00:SS")
}

/// The report without its account of how the file was read.
#[track_caller]
fn figures(trace: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    let mut found = report(window_on("200ms", trace).args(flags));
    found["trace"].take();
    found
}

#[test]
fn times_may_be_spelt_in_many_ways() {
    let spellings: &[(&str, &[&str])] = &[
        ("2017-03-16 08:00:SS.2500000", &[]),
        ("2017-03-16T08:00:SSZ", &[]),
        ("2017-03-16 08:00:SS UTC", &[]),
        ("2017-03-16T08:00:SS-05:00", &[]),
        ("2017-03-16 08:00:SS +0530", &[]),
        ("2017/3/16 8:00:SS", &[]),
        ("2017-03-16T13:00:SSZ", &["--utc-offset", "-05:00"]),
        ("16.03.2017 08:00:SS", &["--time-format", "%d.%m.%Y %H:%M:%S"]),
        ("201703160800SS", &["--time-format", "%Y%m%d%H%M%S"]),
        ("UNIX", &[]),
        ("UNIX.1", &[]),
        ("UNIX123", &[]),
        ("UNIX123456", &[]),
        ("UNIX123456789", &[]),
        ("UNIX0e-1", &[]),
        ("288SS", &[]),
        ("288SS000", &["--time-unit", "ms"]),
    ];
    let expected = figures(clean(), &[]);
    assert_eq!((&expected["window_seconds"], &expected["hours"][0]["hour"]), (&20.0.into(), &8.into()));
    for (time, flags) in spellings {
        assert_eq!(figures(spelt("bus_id,time\n", &format!("ID,{time}")), flags), expected, "{time}");
    }
    let days = table("bus,time\n", |bus, second| {
        format!("{bus},{:.10}", 42_810.0 + f64::from(28_800 + second) / 86_400.0)
    });
    assert_eq!(figures(days, &["--time-unit", "d"]), expected);
}

#[test]
fn tables_may_be_laid_out_in_many_ways() {
    let layouts: &[(&str, &str, &[&str])] = &[
        ("", "ID,2017-03-16 08:00:SS", &[]),
        ("", "2017-03-16T08:00:SS,ID", &[]),
        ("", "#ID,UNIX", &[]),
        ("", "   UNIX.5   ID ", &[]),
        ("", "1,288SS,ID", &["--time-column", "2", "--id-column", "3"]),
        ("bus\twhen\n", "ID\tUNIX", &[]),
        ("bus|time (ms)\n", "ID|288SS000", &[]),
        ("sep=;\nbus;time\n", "ID;UNIX,5", &[]),
        ("device,time,tags\n", "ID,UNIX,a;b|c", &[]),
        ("Bus positions\n\n# made today\ntrip_id,Vehicle ID,time,\n", "SS,ID,UNIX,\n,,,\n  ", &[]),
        ("\"note\",\"id\",\"time\"\n", "\"a, \"\"b\"\"\nc\",\"ID\",\"UNIX\"", &[]),
        ("bus, time\n", "ID , \"UNIX\"", &[]),
        ("Bus Name,Sent At,Seen At\n", "ID,UNIX,5", &["--time-column", "sent_at", "--id-column", "bus name"]),
    ];
    let expected = figures(clean(), &[]);
    for (header, row, flags) in layouts {
        assert_eq!(figures(spelt(header, row), flags), expected, "{header}{row}");
    }
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let marked = format!("\u{feff}{}", clean());
    let files: [Vec<u8>; 8] = [
        clean().replace('\n', "\r\n").into(),
        clean().replace('\n', "\r").into(),
        clean().trim_end().into(),
        clean().replace("\n7,", "\nbus 7,").replacen("bus 7", "bus\u{a0}7", 1).into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        // Ids in Latin-1 that differ only in bytes that are not UTF-8.
        clean().replace("\n7,", "\né,").replace("\n8,", "\nè,").chars().map(|c| c as u8).collect(),
    ];
    let expected = figures(clean(), &[]);
    for file in files {
        assert_eq!(figures(&file, &["--id-column", "bus_id"]), expected, "{file:?}");
    }
}

#[test]
fn a_bad_trace_is_explained() {
    let after_clean = |rows: &str| clean() + rows;
    let traces: &[(String, &[&str], &[&str])] = &[
        (String::new(), &[], &["no rows of data"]),
        ("bus,time\n".into(), &[], &["no rows of data"]),
        ("bus,time\n7,5\n8,5\n".into(), &[], &["column 2", "the same time"]),
        (after_clean("\n7,soon\n"), &[], &["line 9, column 2 (\"time\")", "\"soon\" is not a time"]),
        (after_clean("7,2017-02-30T08:00:00\n").replace('\n', "\r\n"), &[], &["line 8,", "not a time"]),
        (after_clean(",2017-03-16T08:00:00\n").replace('\n', "\r"), &[], &["line 8, column 1", "missing"]),
        (after_clean("7\n"), &[], &["line 8, column 2", "missing"]),
        (after_clean("7,8,2017-03-16T08:00:00\n"), &[], &["line 8:", "3 fields", "quote"]),
        (after_clean("7,\"2017\n8,2017\n"), &[], &["line 8:", "never closes"]),
        (after_clean(&"7".repeat(300_000)), &[], &["line 8:", "longer than 256 KiB"]),
        (
            after_clean(&format!("{},2017-03-16T08:00", "7".repeat(2000))),
            &[],
            &["line 8, column 1", "1024 bytes"],
        ),
        (after_clean("7,2017-03-16T08:00:00Z\n"), &[], &["line 8,", "write all the times alike"]),
        (after_clean("7,9999-03-16T08:00:00\n"), &[], &["line 8,", "outside the years"]),
        (
            spelt("bus,time\n", "ID,UNIX") + "7,1489651200000",
            &[],
            &["line 8,", "Unix milliseconds", "Unix seconds"],
        ),
        (spelt("", "ID,03/04/2017 08:00:SS"), &[], &["line 1, column 2", "--date-order"]),
        (spelt("bus,time\n", "ID,42810.SS"), &[], &["line 2,", "spreadsheet", "--time-unit"]),
        (spelt("bus,time\n", "ID,201703160800SS"), &[], &["line 2,", "--time-format"]),
        (spelt("bus\ttime\n", "ID\t1,0SS"), &[], &["line 2,", "decimals or thousands"]),
        (spelt("bus,date\n", "ID,2017-03-16"), &[], &["line 2,", "no time of day"]),
        (spelt("time\n", "2017-03-16 08:00:SS"), &[], &["a column of times and no other"]),
        (spelt("bus,sent,seen\n", "ID,UNIX,UNIX"), &[], &["--time-column with one of \"sent\", \"seen\""]),
        (spelt("a_id,b_id,time\n", "ID,ID,UNIX"), &[], &["--id-column with one of \"a_id\", \"b_id\""]),
        (spelt("id,id,time\n", "ID,ID,UNIX"), &["--id-column", "id"], &["several columns"]),
        (clean(), &["--time-column", "when"], &["\"when\" matches no column", "\"bus_id\", \"time\""]),
        (clean(), &["--id-column", "time"], &["both the times and the ids"]),
        (clean(), &["--time-format", "%d/%m"], &["line 2,", "does not match --time-format"]),
        ("[{\"time\": 1}]\n".into(), &[], &["JSON array", "jq"]),
        ("PK\x03\x04".into(), &[], &["workbook", "as CSV"]),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buses.csv");
    for (trace, flags, phrases) in traces {
        fs::write(&path, trace).unwrap();
        let error = complaint(window("30ms").arg("--trace").arg(&path).args(*flags), 2);
        assert_mentions(&error, &[&["buses.csv"], *phrases].concat());
    }
}

#[test]
fn the_report_says_how_the_file_was_read() {
    let text = printed(&mut window_on("30ms", spelt("Buses\nbus,at\n", "ID,UNIX000")));
    assert_mentions(
        &text,
        &["2 in column \"bus\"", "\"at\", read as Unix milliseconds, with hours in UTC", "title rows"],
    );
}

#[test]
fn a_long_trace_keeps_every_row_and_its_line() {
    let rows: String = (0..60_000).map(|second| format!("{second},\"bus {}\"\r\n", second % 7)).collect();
    assert_eq!(report(&mut window_on("30ms", format!("t,id\r\n{rows}")))["trace"]["rows"], 60_000);
    assert_mentions(&complaint(&mut window_on("30ms", format!("t,id\r\n{rows}x,y")), 2), &["line 60002,"]);
}
