//! The real file system.

use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::map::OsMap;
use super::{Directory, File, Map};

/// Opens a directory, first making it and its parents, durably, if they are missing.
pub fn open(path: &Path) -> io::Result<Arc<dyn Directory>> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    for parent in path.ancestors().skip(1).take(missing) {
        fs::File::open(parent)?.sync_all()?;
    }
    Ok(Arc::new(OsDirectory { handle: fs::File::open(&path)?, path, writable: true }))
}

/// Opens a directory that exists, whose files are only to be read, as under an `overlay`.
pub fn open_read_only(path: &Path) -> io::Result<Arc<dyn Directory>> {
    let path = std::path::absolute(path)?;
    Ok(Arc::new(OsDirectory { handle: fs::File::open(&path)?, path, writable: false }))
}

#[derive(Debug)]
struct OsDirectory {
    path: PathBuf,
    /// Kept open, so that a sync cannot fail for want of a descriptor.
    handle: fs::File,
    writable: bool,
}

impl Directory for OsDirectory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OsFile(fs::File::options().read(true).write(self.writable).open(self.path.join(name))?)))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        // Truncating the old file would pull the pages from under its maps, and empty its other names.
        match self.remove(name) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut options = fs::File::options();
        options.read(true).write(true).create_new(true).mode(0o640);
        Ok(Arc::new(OsFile(options.open(self.path.join(name))?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.path.join(from), self.path.join(to));
        match fs::hard_link(&from, &to) {
            // Some file systems, such as FAT, have no links.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                fs::copy(from, &to)?;
                fs::File::open(to)?.sync_all()
            }
            linked => linked,
        }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

#[derive(Debug)]
struct OsFile(fs::File);

impl OsFile {
    fn write_zeros(&self, from: u64, to: u64) -> io::Result<()> {
        let zeros = vec![0; 64 << 10];
        (from..to)
            .step_by(zeros.len())
            .try_for_each(|at| self.write_at(at, &zeros[..(to - at).min(zeros.len() as u64) as usize]))
    }
}

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.0.set_len(bytes)
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        let old = self.size()?;
        if bytes <= old {
            return Ok(());
        }
        // A hole would find the disk full only when it is written, or, on tmpfs, read through a map.
        let claimed = match fallocate(&self.0, FallocateFlags::empty(), old, bytes - old) {
            Err(Errno::OPNOTSUPP) => self.write_zeros(old, bytes),
            claimed => claimed.map_err(io::Error::from),
        };
        claimed.inspect_err(|_| drop(self.0.set_len(old)))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn map(&self) -> io::Result<Box<dyn Map>> {
        Ok(Box::new(OsMap::new(&self.0)?))
    }
}
