//! What each released format version has left in `tests/fixtures`, which every later build must read.
//!
//! A fixture never changes. With `MQ_FIXTURES=DIR`, these tests leave this build's own in that folder, for a release
//! that has a new version to add.

mod conversation;
mod data;
mod names;

use std::fs;
use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Where to leave a new fixture, if that is asked for.
fn new_fixture(name: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("MQ_FIXTURES")?);
    fs::create_dir_all(&folder).unwrap();
    Some(folder.join(name))
}

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::read_dir(from)
            .unwrap()
            .flatten()
            .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    }
}
