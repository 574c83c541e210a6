//! A directory whose changes stay in RAM, so that recovery can be tried without touching a file.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Directory, File, Map};

const PAGE: u64 = 4096;
const SECTOR: usize = 512;

/// Shows `base`, and never writes to it. Nothing else may change `base` meanwhile.
pub fn overlay(base: Arc<dyn Directory>) -> Arc<dyn Directory> {
    Arc::new(Overlay { base, names: Mutex::default() })
}

#[derive(Debug)]
struct Overlay {
    base: Arc<dyn Directory>,
    /// The names that have been used. `None` hides the base's file.
    names: Mutex<BTreeMap<String, Option<Arc<Shadow>>>>,
}

/// What was done to one file.
#[derive(Debug)]
struct Shadow {
    /// Its name in the base, if it is there.
    origin: Option<String>,
    changes: Mutex<Changes>,
}

#[derive(Debug, Default)]
struct Changes {
    size: u64,
    /// How much of the base's file still shows.
    visible: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    fn shadow(&self, name: &str) -> io::Result<Arc<Shadow>> {
        let mut names = self.names.lock();
        if let Some(known) = names.get(name) {
            return known.clone().ok_or_else(|| io::ErrorKind::NotFound.into());
        }
        let size = self.base.open(name)?.size()?;
        let changes = Mutex::new(Changes { size, visible: size, ..Changes::default() });
        let shadow = Arc::new(Shadow { origin: Some(name.to_owned()), changes });
        names.insert(name.to_owned(), Some(shadow.clone()));
        Ok(shadow)
    }

    fn name(&self, name: &str, shadow: Option<Arc<Shadow>>) {
        self.names.lock().insert(name.to_owned(), shadow);
    }
}

impl Directory for Overlay {
    fn path(&self) -> &Path {
        self.base.path()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let (mut listed, names) = (self.base.list()?, self.names.lock());
        listed.retain(|name| !names.contains_key(name));
        listed.extend(names.iter().filter(|(_, shadow)| shadow.is_some()).map(|(name, _)| name.clone()));
        Ok(listed)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let shadow = self.shadow(name)?;
        let base = shadow.origin.as_ref().map(|origin| self.base.open(origin)).transpose()?;
        Ok(Arc::new(Handle { shadow, base }))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.name(name, Some(Arc::new(Shadow { origin: None, changes: Mutex::default() })));
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.name(to, Some(self.shadow(from)?));
        self.name(from, None);
        Ok(())
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        if self.shadow(to).is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.name(to, Some(self.shadow(from)?));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.shadow(name).map(|_| self.name(name, None))
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Handle {
    shadow: Arc<Shadow>,
    base: Option<Arc<dyn File>>,
}

impl Handle {
    fn read_base(&self, visible: u64, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let shown = visible.saturating_sub(offset).min(buffer.len() as u64);
        let (shown, beyond) = buffer.split_at_mut(shown as usize);
        beyond.fill(0);
        self.base.as_ref().filter(|_| !shown.is_empty()).map_or(Ok(()), |base| base.read_at(offset, shown))
    }
}

/// The part of a page that a stretch of the file covers: within the page, and within the stretch.
fn overlap(page: u64, offset: u64, bytes: usize) -> [std::ops::Range<usize>; 2] {
    let (start, end) = (offset.max(page * PAGE), (offset + bytes as u64).min((page + 1) * PAGE));
    [page * PAGE, offset].map(|origin| (start - origin) as usize..(end - origin) as usize)
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.shadow.changes.lock().size)
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        let mut changes = self.shadow.changes.lock();
        (changes.size, changes.visible) = (bytes, changes.visible.min(bytes));
        changes.pages.split_off(&bytes.div_ceil(PAGE));
        if let Some(last) = changes.pages.get_mut(&(bytes / PAGE)) {
            last[(bytes % PAGE) as usize..].fill(0);
        }
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.resize(bytes.max(self.size()?))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let changes = self.shadow.changes.lock();
        let end = offset.checked_add(buffer.len() as u64).filter(|&end| end <= changes.size);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        self.read_base(changes.visible, offset, buffer)?;
        for (&page, bytes) in changes.pages.range(offset / PAGE..end.div_ceil(PAGE)) {
            let [in_page, in_buffer] = overlap(page, offset, buffer.len());
            buffer[in_buffer].copy_from_slice(&bytes[in_page]);
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut changes = self.shadow.changes.lock();
        let end = offset + bytes.len() as u64;
        for page in offset / PAGE..end.div_ceil(PAGE) {
            let mut content = changes.pages.get(&page).cloned().unwrap_or_default();
            if content.is_empty() {
                content.resize(PAGE as usize, 0);
                // A sector that cannot be read must not keep its neighbours from being written. It becomes zeros.
                for (sector, at) in content.chunks_mut(SECTOR).zip((page * PAGE..).step_by(SECTOR)) {
                    self.read_base(changes.visible, at, sector).unwrap_or_else(|_| sector.fill(0));
                }
            }
            let [in_page, in_bytes] = overlap(page, offset, bytes.len());
            content[in_page].copy_from_slice(&bytes[in_bytes]);
            changes.pages.insert(page, content);
        }
        changes.size = changes.size.max(end);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Box<dyn Map>> {
        let base = self.base.as_ref().map(|base| base.map()).transpose()?;
        Ok(Box::new(View { file: self.clone(), base, size: self.size()? as usize }))
    }
}

#[derive(Debug)]
struct View {
    file: Handle,
    base: Option<Box<dyn Map>>,
    size: usize,
}

impl Map for View {
    fn size(&self) -> usize {
        self.size
    }

    fn copy(&self, offset: usize, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let end =
            offset.checked_add(bytes).filter(|&end| end <= self.size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let changes = self.file.shadow.changes.lock();
        if let Some(base) =
            self.base.as_ref().filter(|_| changes.pages.is_empty() && end as u64 <= changes.visible)
        {
            return base.copy(offset, bytes, out);
        }
        drop(changes);
        let start = out.len();
        out.resize(start + bytes, 0);
        self.file.read_at(offset as u64, &mut out[start..]).inspect_err(|_| out.truncate(start))
    }
}
