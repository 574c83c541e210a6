//! The text of a network's file, and errors that point into it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_BYTES: usize = 256 * 1024;

/// Why a network's file cannot be used, and where.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub(crate) struct FileError {
    place: String,
    cause: String,
    is_bad_input: bool,
}

impl FileError {
    /// Whether the file is at fault, and not the device.
    pub(crate) fn is_bad_input(&self) -> bool {
        self.is_bad_input
    }
}

/// Something wrong in the text.
pub(super) struct Mistake {
    /// `None` if no one place is to blame.
    pub(super) offset: Option<usize>,
    pub(super) cause: String,
}

impl Mistake {
    pub(super) fn at(span: Range<usize>, cause: impl Display) -> Self {
        Self { offset: Some(span.start), cause: cause.to_string() }
    }

    pub(super) fn anywhere(cause: impl Display) -> Self {
        Self { offset: None, cause: cause.to_string() }
    }
}

pub(super) struct Source {
    name: String,
    pub(super) text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self, FileError> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let fail = |cause, is_bad_input| FileError { place: name.clone(), cause, is_bad_input };
        let file: Box<dyn Read> = match is_stdin {
            true => Box::new(io::stdin()),
            false => Box::new(
                File::open(path)
                    .map_err(|error| fail(format!("cannot open it: {error}; check the path"), true))?,
            ),
        };
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut bytes = Vec::new();
        decoded.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            fail(format!("cannot read it: {error}"), error.kind() == io::ErrorKind::IsADirectory)
        })?;
        if bytes.len() > MAX_BYTES {
            return Err(fail(
                format!("it is larger than {} KiB; describe a smaller network", MAX_BYTES / 1024),
                true,
            ));
        }
        let source = Self { name, text: String::from_utf8_lossy(&bytes).into() };
        match str::from_utf8(&bytes) {
            Ok(_) => Ok(source),
            Err(error) => {
                let cause = "this is not UTF-8 text; save the file as UTF-8".into();
                Err(source.locate(Mistake { offset: Some(error.valid_up_to()), cause }))
            }
        }
    }

    pub(super) fn locate(&self, Mistake { offset, cause }: Mistake) -> FileError {
        let place = offset.and_then(|offset| self.text.get(..offset)).map_or(self.name.clone(), |before| {
            let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
            format!("{}:{}:{column}", self.name, before.matches('\n').count() + 1)
        });
        FileError { place, cause, is_bad_input: true }
    }
}
