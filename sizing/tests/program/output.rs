//! A result that cannot be written is a failure, not a panic.

use std::io::{self, PipeWriter, Write};

use crate::{buffer, complaint};

const EVERY_OUTPUT: [&[&str]; 3] = [&[], &["--json"], &["--help"]];

fn closed_pipe() -> PipeWriter {
    let (reader, mut writer) = io::pipe().unwrap();
    drop(reader);
    // A child that another test is starting may hold a copy of the reading end for a moment.
    while writer.write_all(b"?").is_ok() {}
    writer
}

#[test]
fn a_reader_that_left_ends_the_program_quietly() {
    for flags in EVERY_OUTPUT {
        assert_eq!(complaint(buffer(&[]).args(flags).stdout(closed_pipe()), 1), "");
    }
}

#[test]
fn bad_input_keeps_its_status_when_nobody_reads_the_error() {
    for rate in ["0", "fast"] {
        complaint(buffer(&[("--rate", rate)]).stderr(closed_pipe()), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported() {
    for flags in EVERY_OUTPUT {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let error = complaint(buffer(&[]).args(flags).stdout(full), 1);
        crate::assert_mentions(&error, &["cannot write to standard output"]);
    }
}

#[test]
fn manual_pages_that_cannot_be_written_name_their_folder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = complaint(crate::mq_size().arg("man").arg(file.path()), 1);
    crate::assert_mentions(&error, &["cannot write", file.path().to_str().unwrap()]);
}
