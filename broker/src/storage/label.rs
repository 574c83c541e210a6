//! The file that states a folder's format. It is read before any other is opened, since opening a store writes to it.
//!
//! Its name and its form never change.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use mq_log::disk::Directory;

use super::replace_file;
use crate::format::VERSION;

pub(crate) const FILE_NAME: &str = "FORMAT";
const MAX_BYTES: u64 = 64;

pub(crate) fn text() -> String {
    format!("weirmq {VERSION}\n")
}

/// Says why this release must leave a folder alone, if it must. One without the file is taken for its own.
pub(crate) fn check(folder: &Path) -> Result<(), String> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let mut bytes = Vec::new();
    match File::open(folder.join(FILE_NAME)).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
        // Such as `lost+found`. A manager's own folder fails when it is opened.
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(()),
        Err(error) => Err(format!("cannot read its {FILE_NAME}: {error}")),
        Ok(_) => match parse(&bytes) {
            Some(1..=VERSION) => Ok(()),
            Some(later @ 1..) => Err(format!(
                "it is in format {later}, and this release reads up to {VERSION}; run a later one"
            )),
            _ => Err(format!("its {FILE_NAME} is damaged; remove that if no later release has used it")),
        },
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes).ok()?.strip_prefix("weirmq ")?.trim_end().parse().ok()
}

/// Gives a folder the file, if it has none.
pub(crate) fn write(folder: &dyn Directory) -> io::Result<()> {
    if folder.list()?.iter().any(|name| name == FILE_NAME) {
        return Ok(());
    }
    replace_file(folder, FILE_NAME, text().as_bytes())
}
