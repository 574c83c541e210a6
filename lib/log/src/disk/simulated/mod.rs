//! A disk in RAM that keeps only the promises that a real one makes.

mod content;
mod state;

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use self::content::Content;
use self::state::{Inode, NameChange, State};
use super::{Directory, File, Map};

/// Harm done to a file's bytes, durable ones included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Injury {
    /// Flips the bit with this index.
    FlipBit(u64),
    /// Zeroes the bytes from the first offset up to the second.
    Zero(u64, u64),
    /// Makes the sector that holds this offset fail every read, until it is written.
    BadSector(u64),
    /// Cuts the file to this size.
    Truncate(u64),
}

/// A sync that reports success and does nothing. It shows whether a test would notice that sync missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lie {
    /// About files that were opened under a name with this ending.
    FileSyncs(&'static str),
    /// About the directory.
    NameSyncs,
}

/// One directory on a simulated disk. Clones share it, and the same seed and calls give the same faults.
#[derive(Clone, Debug)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

impl SimulatedDisk {
    /// An empty disk of no set size.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State::new(seed))))
    }

    /// Lets so many more changes through, and fails all later ones until a restart or a power cut.
    pub fn halt_after(&self, changes: u32) {
        self.0.lock().changes_left = Some(changes);
    }

    /// Whether it has come to the halt.
    pub fn is_halted(&self) -> bool {
        self.0.lock().changes_left == Some(0)
    }

    /// The process died, and the page cache lives on.
    pub fn restart(&self) {
        self.0.lock().restart();
    }

    /// Keeps a random part of what was not synced: sector by sector, and name by name.
    pub fn cut_power(&self) {
        self.0.lock().cut_power();
    }

    /// Fails the next sync of a file. As on Linux, its unsynced bytes stay readable and are never written.
    pub fn fail_next_sync(&self) {
        self.0.lock().fail_sync = true;
    }

    /// Tells this lie from now on.
    pub fn lie(&self, lie: Lie) {
        self.0.lock().lie = Some(lie);
    }

    /// Sets the size past which files cannot grow.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// The bytes that the files take.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// Harms a file.
    pub fn injure(&self, name: &str, injury: Injury) -> io::Result<()> {
        self.0.lock().inode(name)?.lock().injure(injury);
        Ok(())
    }

    fn handle(&self, name: &str, inode: Inode) -> Arc<dyn File> {
        let state = self.0.lock();
        let lies = matches!(state.lie, Some(Lie::FileSyncs(ending)) if name.ends_with(ending));
        Arc::new(Handle { disk: self.clone(), life: state.life, inode, lies })
    }
}

impl Directory for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let inode = self.0.lock().inode(name)?;
        Ok(self.handle(name, inode))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let inode = Arc::new(Mutex::new(Content::default()));
        self.0.lock().change_names(NameChange { remove: None, add: Some((name.into(), inode.clone())) })?;
        Ok(self.handle(name, inode))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        let add = Some((to.into(), state.inode(from)?));
        state.change_names(NameChange { remove: Some(from.into()), add })
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        if state.names.contains_key(to) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let add = Some((to.into(), state.inode(from)?));
        state.change_names(NameChange { remove: None, add })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.inode(name)?;
        state.change_names(NameChange { remove: Some(name.into()), add: None })
    }

    fn sync(&self) -> io::Result<()> {
        self.0.lock().sync_names()
    }
}

#[derive(Debug)]
struct Handle {
    disk: SimulatedDisk,
    /// A handle dies with the process that opened it, so that its owner's `Drop` can tidy nothing.
    life: u64,
    inode: Inode,
    lies: bool,
}

impl Handle {
    /// Counts a change that leaves the file at least this long.
    fn admit(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        if state.life != self.life {
            return Err(io::Error::other("the process is gone"));
        }
        state.count_change()?;
        let growth = size.saturating_sub(self.size()?);
        match state.capacity {
            Some(capacity) if growth > 0 && state.used() + growth > capacity => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        }
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().bytes().len() as u64)
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.admit(bytes)?;
        self.inode.lock().resize(bytes as usize);
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.resize(bytes.max(self.size()?))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(self.inode.lock().slice(offset as usize, buffer.len())?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.admit(offset + bytes.len() as u64)?;
        self.inode.lock().write(offset as usize, bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.admit(0)?;
        if std::mem::take(&mut self.disk.0.lock().fail_sync) {
            self.inode.lock().forget_unsynced();
            return Err(io::Error::other("the disk failed"));
        }
        if !self.lies {
            self.inode.lock().sync();
        }
        Ok(())
    }

    fn map(&self) -> io::Result<Box<dyn Map>> {
        Ok(Box::new(View { inode: self.inode.clone(), size: self.size()? as usize }))
    }
}

#[derive(Debug)]
struct View {
    inode: Inode,
    size: usize,
}

impl Map for View {
    fn size(&self) -> usize {
        self.size
    }

    fn copy(&self, offset: usize, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend_from_slice(self.inode.lock().slice(offset, bytes)?);
        Ok(())
    }
}
