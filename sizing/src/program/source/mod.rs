//! The text of a TOML file that describes a network, and errors that point into it.

pub(crate) mod values;

use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::program::input;

const MAX_BYTES: usize = 256 * 1024;
/// The format that this build reads, and that of a file which states none.
const VERSION: i64 = 1;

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
pub(crate) struct Mistake {
    /// `None` if no one place is to blame.
    pub(crate) offset: Option<usize>,
    pub(crate) cause: String,
}

impl Mistake {
    pub(crate) fn at(span: Range<usize>, cause: impl Display) -> Self {
        Self { offset: Some(span.start), cause: cause.to_string() }
    }

    pub(crate) fn anywhere(cause: impl Display) -> Self {
        Self { offset: None, cause: cause.to_string() }
    }
}

#[derive(serde::Deserialize)]
struct Versioned {
    version: Option<Spanned<i64>>,
}

/// Reads TOML into `T`. The version goes first, as a newer file would be blamed for its new keys.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    match from_toml::<Versioned>(text)?.version.filter(|version| *version.get_ref() != VERSION) {
        Some(other) => Err(Mistake::at(
            other.span(),
            format!(
                "this mq-size reads version {VERSION} of the format; use a newer one, or correct the version"
            ),
        )),
        None => from_toml(text),
    }
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map(|span| span.start);
        // The message may quote a key, which can hold any character.
        let message = error.message().replace(char::is_control, " ");
        let cause = offset.and_then(|offset| slip(text, offset)).map_or(message, Into::into);
        offset.and_then(|offset| odd_space(text, offset)).unwrap_or(Mistake { offset, cause })
    })
}

/// Plain words for slips that the parser describes in its own terms.
fn slip(text: &str, offset: usize) -> Option<&'static str> {
    let (before, after) = text.split_at_checked(offset)?;
    let is_digit = |character: char| character.is_ascii_digit();
    if before.ends_with(is_digit) && after.strip_prefix(',').is_some_and(|rest| rest.starts_with(is_digit)) {
        return Some("this number has a comma; write a point for decimals and no thousands separator");
    }
    after.starts_with(['“', '”', '„', '‘', '’']).then_some("this is a curly quote; type a straight one, \"")
}

/// A space pasted from a web page, outside quotes and comments on the line of `offset`. Nobody can see it,
/// and the parser blames its neighbours.
fn odd_space(text: &str, offset: usize) -> Option<Mistake> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |end| end + 1);
    let bare = text[start..].split(['\n', '#', '"', '\'']).next()?;
    let (at, space) = bare.char_indices().find(|(_, space)| space.is_whitespace() && !space.is_ascii())?;
    let cause = format!("this is a special space, U+{:04X}; type an ordinary one", u32::from(space));
    Some(Mistake { offset: Some(start + at), cause })
}

pub(crate) struct Source {
    name: String,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self, FileError> {
        let name = input::name(path);
        match input::open(path) {
            Ok(file) => Self::new(name, file.bytes),
            Err(error) => {
                let cause = format!("cannot open it: {error}; check the path");
                Err(FileError { place: name, cause, is_bad_input: true })
            }
        }
    }

    pub(crate) fn new(name: String, file: impl Read) -> Result<Self, FileError> {
        let fail = |cause, is_bad_input| FileError { place: name.clone(), cause, is_bad_input };
        let mut bytes = Vec::new();
        input::text(file).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            fail(format!("cannot read it: {error}"), error.kind() == io::ErrorKind::IsADirectory)
        })?;
        if bytes.len() > MAX_BYTES {
            return Err(fail(
                format!("it is larger than {} KiB; describe a smaller network", MAX_BYTES / 1024),
                true,
            ));
        }
        let source = Self { name, text: String::from_utf8_lossy(&bytes).into() };
        // UTF-16 without a byte order mark passes for UTF-8 that is full of zeros.
        let invalid = str::from_utf8(&bytes).err().map(|error| error.valid_up_to());
        match invalid.or(source.text.find('\0')) {
            None => Ok(source),
            offset => {
                let cause = "this is not UTF-8 text; save the file as UTF-8".into();
                Err(source.locate(Mistake { offset, cause }))
            }
        }
    }

    pub(crate) fn locate(&self, Mistake { offset, cause }: Mistake) -> FileError {
        let place = offset.and_then(|offset| self.text.get(..offset)).map_or(self.name.clone(), |before| {
            let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
            format!("{}:{}:{column}", self.name, before.matches('\n').count() + 1)
        });
        FileError { place, cause, is_bad_input: true }
    }
}
