//! The file that a flag names, where `-` is standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) struct Input {
    pub(crate) bytes: Box<dyn Read>,
    /// `None` for a pipe.
    pub(crate) length: Option<u64>,
}

/// What messages call it.
pub(crate) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn open(path: &Path) -> io::Result<Input> {
    if is_stdin(path) {
        return Ok(Input { bytes: Box::new(io::stdin()), length: None });
    }
    let file = File::open(path)?;
    let length = file.metadata().ok().filter(|details| details.is_file()).map(|details| details.len());
    Ok(Input { bytes: Box::new(file), length })
}

/// UTF-16 with a byte-order mark becomes UTF-8. Anything else passes unchecked, less its mark.
pub(crate) fn text(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}
