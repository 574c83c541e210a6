//! The file of users' passwords: a line `NAME:HASH` for each, with the hash in Argon2's usual form.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::sync::Arc;

use super::{ANONYMOUS, check_user_name, hashing};
use crate::ConfigError;
use crate::config::text;

/// Longer ones do not fit in a handshake.
const MAX_PASSWORD_BYTES: usize = 1024;

/// Gives a user this password, and makes the file if need be. A running broker takes it up when it reloads.
pub fn set(path: &Path, user: &str, password: &str) -> Result<(), ConfigError> {
    check_name(user).map_err(|cause| ConfigError::at("", cause))?;
    if !(1..=MAX_PASSWORD_BYTES).contains(&password.len()) {
        return Err(ConfigError::at("", format!("a password has 1 to {MAX_PASSWORD_BYTES} bytes")));
    }
    let hash = hashing::hash(password.as_bytes()).map_err(|cause| ConfigError::at("", cause))?;
    rewrite(path, user, Some(&hash)).map_err(|error| error.in_file(path))
}

/// Takes a user's password away. It fails if there is none.
pub fn remove(path: &Path, user: &str) -> Result<(), ConfigError> {
    rewrite(path, user, None).map_err(|error| error.in_file(path))
}

/// Each user's hash.
pub(super) fn load(path: &Path) -> Result<HashMap<String, Arc<str>>, ConfigError> {
    text::read(path).and_then(|text| parse(&text)).map_err(|error| error.in_file(path))
}

fn check_name(user: &str) -> Result<(), String> {
    if user == ANONYMOUS {
        return Err(format!("{ANONYMOUS} is every client with no name, and has no password"));
    }
    check_user_name(user)
}

/// A line's name and hash, unless it is blank or a comment.
fn fields(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    (!line.is_empty() && !line.starts_with('#')).then(|| line.split_once(':').unwrap_or((line, "")))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// A line that is wrong may be a password, so no error repeats it.
pub(crate) fn parse(text: &str) -> Result<HashMap<String, Arc<str>>, ConfigError> {
    let mut hashes = HashMap::new();
    for (number, line) in (1..).zip(lines(text)) {
        let Some((user, hash)) = fields(line) else { continue };
        let at_line = |cause| ConfigError::at("", cause).on_line(Some(number));
        hashing::check(hash).and_then(|()| check_name(user)).map_err(at_line)?;
        if hashes.insert(user.to_owned(), hash.into()).is_some() {
            return Err(at_line(format!("user {user} has an earlier line; remove one")));
        }
    }
    Ok(hashes)
}

fn rewrite(path: &Path, user: &str, hash: Option<&str>) -> Result<(), ConfigError> {
    let failed = |error: io::Error| ConfigError::at("", format!("cannot write the file: {error}"));
    // A link is to stay one.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = File::open(folder).and_then(|folder| folder.lock().map(|()| folder)).map_err(failed)?;

    let old = if path.exists() { text::read(path)? } else { String::new() };
    replace(path, &edited(&old, user, hash)?).and_then(|()| folder.sync_all()).map_err(failed)
}

/// The file's text with a user's line set or removed.
pub(crate) fn edited(old: &str, user: &str, hash: Option<&str>) -> Result<String, ConfigError> {
    if !parse(old)?.contains_key(user) && hash.is_none() {
        return Err(ConfigError::at("", format!("there is no user {user:?}; check the name")));
    }
    let others = lines(old).filter(|line| fields(line).is_none_or(|(name, _)| name != user));
    let new: String =
        others.map(|line| format!("{line}\n")).chain(hash.map(|hash| format!("{user}:{hash}\n"))).collect();
    match new.len() as u64 > text::MAX_FILE_BYTES {
        true => {
            Err(ConfigError::at("", "the file would be over 16 MiB; remove some users, or use certificates"))
        }
        false => Ok(new),
    }
}

/// In one step, and with the owner and the permissions that it had. A new one is its maker's alone.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    drop(fs::remove_file(&partial));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial)?;
    if let Ok(old) = fs::metadata(path) {
        fchown(&file, Some(old.uid()), Some(old.gid()))?;
        file.set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(partial, path)
}
