//! The format of a backup: a tar of `MANAGER/FILE`, each manager's label first, and last a manifest that vouches for each.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

use mq_protocol::check_name;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, EntryType, Header};

use crate::hub::quoted;
use crate::storage::label;

const MANIFEST: &str = "manifest.json";
const VERSION: u32 = 1;
/// A manifest may be this long, and so much longer for each file before it.
const MANIFEST_BYTES: (u64, u64) = (1 << 20, 512);
/// The most that may come between two files. The library holds a name in RAM, however long.
const HEADER_BYTES: u64 = 64 << 10;
const COPY_BYTES: usize = 256 << 10;

pub(crate) struct Member {
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) content: Box<dyn Read + Send>,
}

/// Every version has `weirmq_backup`.
#[derive(Serialize, Deserialize)]
struct Manifest<Files> {
    weirmq_backup: u32,
    #[serde(default)]
    files: Files,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Sum {
    bytes: u64,
    crc32: u32,
}

/// Sums up what is read through it.
struct Summing<R>(R, Sum);

impl<R: Read> Read for Summing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut hasher) = (self.0.read(buffer)?, crc32fast::Hasher::new_with_initial(self.1.crc32));
        hasher.update(&buffer[..count]);
        self.1 = Sum { bytes: self.1.bytes + count as u64, crc32: hasher.finalize() };
        Ok(count)
    }
}

/// Ends when its ration is used up.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.by_ref().take(self.1.get()).read(buffer)?;
        self.1.update(|left| left - count as u64);
        Ok(count)
    }
}

pub(crate) fn write(members: Vec<Member>, out: impl Write) -> io::Result<()> {
    let (mut tar, mut files) = (Builder::new(out), BTreeMap::new());
    for Member { path, bytes, content } in members {
        let mut content = Summing(io::BufReader::with_capacity(COPY_BYTES, content), Sum::default());
        tar.append_data(&mut header(bytes), &path, &mut content)?;
        files.insert(path, content.1);
    }
    let manifest = serde_json::to_vec_pretty(&Manifest { weirmq_backup: VERSION, files })?;
    tar.append_data(&mut header(manifest.len() as u64), MANIFEST, &*manifest)?;
    tar.finish()
}

fn header(bytes: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_size(bytes);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_secs()));
    header
}

/// Unpacks a backup into an empty folder, durably, and checks it. An error says what is wrong with it.
pub(crate) fn unpack(backup: impl Read, folder: &Path) -> Result<(), String> {
    read(backup, |manager, name, content| {
        let folder = folder.join(manager);
        copy(content, &folder, name).map_err(|error| format!("cannot unpack {manager}/{name}: {error}"))?;
        if name == label::FILE_NAME { label::check(&folder) } else { Ok(()) }
    })
}

/// Has `keep` read each file, with its manager's name and its own, and then checks them all.
pub(crate) fn read(
    backup: impl Read,
    mut keep: impl FnMut(&str, &str, &mut dyn Read) -> Result<(), String>,
) -> Result<(), String> {
    // The library's errors repeat the file's bytes.
    let unreadable =
        |_| "it is not a whole backup; give the file that `mq backup` wrote, uncompressed".to_owned();
    let is_plain =
        |part: &str| check_name(part).is_ok() && !part.contains('/') && !matches!(part, "." | "..");
    let (ration, mut found, mut manifest) = (Cell::new(HEADER_BYTES), BTreeMap::new(), Vec::new());
    for entry in Archive::new(Rationed(backup, &ration)).entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_file = entry.header().entry_type() == EntryType::Regular;
        match path.split_once('/') {
            None if is_file && path == MANIFEST => {
                ration.set(MANIFEST_BYTES.0 + MANIFEST_BYTES.1 * found.len() as u64);
                manifest.clear();
                entry.read_to_end(&mut manifest).map_err(unreadable)?;
            }
            Some((manager, name)) if is_file && is_plain(manager) && is_plain(name) => {
                ration.set(u64::MAX);
                let mut content = Summing(entry, Sum::default());
                keep(manager, name, &mut content)?;
                found.insert(path, content.1);
            }
            _ => {
                let fix = "check the file's name, or run a later release";
                return Err(format!(
                    "it holds {}, which no backup of version {VERSION} does; {fix}",
                    quoted(&path)
                ));
            }
        }
        ration.set(HEADER_BYTES);
    }
    check(&manifest, &found)
}

fn check(manifest: &[u8], found: &BTreeMap<String, Sum>) -> Result<(), String> {
    let missing = |_| "it has no manifest, so it is cut short or no backup; use another";
    let version = serde_json::from_slice::<Manifest<IgnoredAny>>(manifest).map_err(missing)?.weirmq_backup;
    if version != VERSION {
        return Err(format!("it is of version {version}, and this release reads {VERSION}; run a later one"));
    }
    let files = serde_json::from_slice::<Manifest<BTreeMap<String, Sum>>>(manifest).map_err(missing)?.files;
    let differing = found.keys().chain(files.keys()).find(|&path| found.get(path) != files.get(path));
    differing.map_or(Ok(()), |path| Err(format!("{} is damaged or missing; use another", quoted(path))))
}

fn copy(content: &mut dyn Read, folder: &Path, name: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = File::options().write(true).create_new(true).mode(0o640).open(folder.join(name))?;
    io::copy(&mut io::BufReader::with_capacity(COPY_BYTES, content), &mut file)?;
    file.sync_all()?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tar_of(path: &str, content: &str) -> Vec<u8> {
        let mut tar = Builder::new(Vec::new());
        tar.append_data(&mut header(content.len() as u64), path, content.as_bytes()).unwrap();
        tar.into_inner().unwrap()
    }

    #[test]
    fn a_later_version_is_named_whatever_else_it_holds() {
        let folder = tempfile::tempdir().unwrap();
        for (path, content, cause) in [
            (MANIFEST, r#"{"weirmq_backup": 2, "files": [1]}"#, "version 2"),
            ("m/FORMAT", "weirmq 2\n", "format 2"),
        ] {
            let error = unpack(&tar_of(path, content)[..], folder.path()).unwrap_err();
            assert!(error.contains(cause) && error.contains("run a later one"), "{error}");
        }
    }

    #[test]
    fn an_endless_name_or_manifest_is_refused_unread() {
        for (kind, path) in
            [(EntryType::GNULongName, "long"), (EntryType::XHeader, "pax"), (EntryType::Regular, MANIFEST)]
        {
            let (mut header, mut rest) = (header(1 << 40), io::repeat(b' ').take(64 << 20));
            header.set_entry_type(kind);
            header.set_path(path).unwrap();
            header.set_cksum();
            assert!(read(header.as_bytes().chain(&mut rest), |_, _, _| Ok(())).is_err());
            assert!(rest.limit() > 62 << 20, "{path}");
        }
    }
}
