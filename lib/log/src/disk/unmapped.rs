//! A file that stands in for its map, where too little is read to pay for one.

use std::io;
use std::sync::Arc;

use super::{File, Map};

#[derive(Debug)]
struct Unmapped {
    file: Arc<dyn File>,
    size: usize,
}

pub(crate) fn unmapped(file: Arc<dyn File>) -> io::Result<Box<dyn Map>> {
    let size = file.size()?.try_into().unwrap_or(usize::MAX);
    Ok(Box::new(Unmapped { file, size }))
}

impl Map for Unmapped {
    fn size(&self) -> usize {
        self.size
    }

    fn copy(&self, offset: usize, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        offset.checked_add(bytes).filter(|&end| end <= self.size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let start = out.len();
        out.resize(start + bytes, 0);
        self.file.read_at(offset as u64, &mut out[start..]).inspect_err(|_| out.truncate(start))
    }
}
