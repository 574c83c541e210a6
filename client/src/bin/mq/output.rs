//! Writing to the standard streams, either of which may be gone.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn print(self, report: &(impl Serialize + Display)) -> Result<(), Failure> {
        let text = match self {
            Self::Text => report.to_string(),
            Self::Json => {
                serde_json::to_string_pretty(report).map_err(|error| Failure::Output(error.into()))?
            }
        };
        write_out(format!("{text}\n").as_bytes())
    }
}

/// Writes to standard output and flushes it.
pub(crate) fn write_out(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::Output)
}

/// Writes a line to standard error. If that is gone, the exit status is all that is left.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
