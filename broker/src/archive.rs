//! The format of a backup: a tar of `MANAGER/FILE`, each manager's label first, and last a manifest that vouches for each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

use mq_protocol::check_name;
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, EntryType, Header};

use crate::storage::label;

const MANIFEST: &str = "manifest.json";
const VERSION: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 256 << 20;
const COPY_BYTES: usize = 256 << 10;

pub(crate) struct Member {
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) content: Box<dyn Read + Send>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    weirmq_backup: u32,
    #[serde(default)]
    files: BTreeMap<String, Sum>,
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
    // The library's errors repeat the file's bytes.
    let unreadable =
        |_| "it is not a whole backup; give the file that `mq backup` wrote, uncompressed".to_owned();
    let (mut archive, mut found, mut manifest) = (Archive::new(backup), BTreeMap::new(), None);
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_plain =
            |part: &str| check_name(part).is_ok() && !part.contains('/') && !matches!(part, "." | "..");
        match path.split_once('/') {
            None if path == MANIFEST => {
                manifest = serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES)).ok()
            }
            Some((manager, name))
                if is_plain(manager)
                    && is_plain(name)
                    && entry.header().entry_type() == EntryType::Regular =>
            {
                let sum = copy(entry, &folder.join(manager), name)
                    .map_err(|error| format!("cannot unpack {path}: {error}"))?;
                if name == label::FILE_NAME {
                    label::check(&folder.join(manager))?;
                }
                found.insert(path, sum);
            }
            _ => {
                return Err(format!(
                    "it holds {}, which no backup does; check the file's name",
                    crate::hub::quoted(&path)
                ));
            }
        }
    }
    let Manifest { weirmq_backup, files } =
        manifest.ok_or("it has no manifest, so it is cut short or no backup; use another")?;
    if weirmq_backup != VERSION {
        return Err(format!(
            "it is of version {weirmq_backup}, and this broker reads {VERSION}; upgrade the broker"
        ));
    }
    let differing = found.keys().chain(files.keys()).find(|&path| found.get(path) != files.get(path));
    differing.map_or(Ok(()), |path| {
        Err(format!("{} is damaged or missing; use another", crate::hub::quoted(path)))
    })
}

fn copy(content: impl Read, folder: &Path, name: &str) -> io::Result<Sum> {
    fs::create_dir_all(folder)?;
    let mut file = File::options().write(true).create_new(true).mode(0o640).open(folder.join(name))?;
    let mut content = Summing(content, Sum::default());
    io::copy(&mut io::BufReader::with_capacity(COPY_BYTES, &mut content), &mut file)?;
    file.sync_all()?;
    File::open(folder)?.sync_all()?;
    Ok(content.1)
}
