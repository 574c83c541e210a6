//! The directory's names, and the faults that are due.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::Lie;
use super::content::Content;

pub(super) type Inode = Arc<Mutex<Content>>;
type Names = BTreeMap<String, Inode>;

/// Reaches the disk whole or not at all.
#[derive(Debug)]
pub(super) struct NameChange {
    pub remove: Option<String>,
    pub add: Option<(String, Inode)>,
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.remove {
            names.remove(name);
        }
        names.extend(self.add.clone());
    }
}

#[derive(Debug)]
pub(super) struct State {
    pub names: Names,
    pub life: u64,
    pub changes_left: Option<u32>,
    pub fail_sync: bool,
    pub capacity: Option<u64>,
    pub lie: Option<Lie>,
    durable_names: Names,
    unsynced: Vec<NameChange>,
    rng: Rng,
}

impl State {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            names: Names::new(),
            life: 0,
            changes_left: None,
            fail_sync: false,
            capacity: None,
            lie: None,
            durable_names: Names::new(),
            unsynced: Vec::new(),
            rng: Rng::with_seed(seed),
        }
    }

    pub(super) fn inode(&self, name: &str) -> io::Result<Inode> {
        self.names.get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub(super) fn used(&self) -> u64 {
        self.inodes().iter().map(|inode| inode.lock().bytes().len() as u64).sum()
    }

    pub(super) fn count_change(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the machine has halted"))?;
        }
        Ok(())
    }

    pub(super) fn change_names(&mut self, change: NameChange) -> io::Result<()> {
        self.count_change()?;
        change.apply(&mut self.names);
        self.unsynced.push(change);
        Ok(())
    }

    pub(super) fn sync_names(&mut self) -> io::Result<()> {
        self.count_change()?;
        if self.lie != Some(Lie::NameSyncs) {
            self.unsynced.clear();
            self.durable_names.clone_from(&self.names);
        }
        Ok(())
    }

    pub(super) fn restart(&mut self) {
        self.life += 1;
        self.changes_left = None;
        self.fail_sync = false;
    }

    pub(super) fn cut_power(&mut self) {
        self.restart();
        for change in self.unsynced.drain(..) {
            // A file cannot be renamed away from a name that it never had.
            let possible = change.remove.as_ref().is_none_or(|name| self.durable_names.contains_key(name));
            if possible && self.rng.bool() {
                change.apply(&mut self.durable_names);
            }
        }
        self.names.clone_from(&self.durable_names);
        for inode in self.inodes() {
            inode.lock().cut_power(&mut self.rng);
        }
    }

    /// Each file once, however many names it has.
    fn inodes(&self) -> Vec<Inode> {
        let mut inodes: Vec<Inode> = Vec::new();
        for inode in self.names.values() {
            if !inodes.iter().any(|seen| Arc::ptr_eq(seen, inode)) {
                inodes.push(inode.clone());
            }
        }
        inodes
    }
}
