//! How the example programs end.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

/// Prints a report as JSON or as `render` words it. A reader that has gone away is no failure.
pub(crate) fn print<R: Serialize>(report: &R, json: bool, render: fn(&R) -> String) -> io::Result<()> {
    let text = if json { json!(report).to_string() } else { render(report) };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub(crate) fn exit(outcome: Result<(), impl Display>, json: bool) -> ExitCode {
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    let text =
        if json { json!({ "error": failure.to_string() }).to_string() } else { format!("error: {failure}") };
    drop(writeln!(io::stderr(), "{text}"));
    ExitCode::FAILURE
}
