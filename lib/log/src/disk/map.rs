//! A real memory map, and the project's only `unsafe`.

use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io, ptr};

use memmap2::{MmapOptions, MmapRaw};

use super::Map;

/// Pages are brought in this many bytes at a time.
const STRIDE: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct OsMap {
    raw: MmapRaw,
    file: fs::File,
    /// Per stride, whether it was brought in.
    present: Box<[AtomicBool]>,
}

impl OsMap {
    pub(super) fn new(file: &fs::File) -> io::Result<Self> {
        let raw = MmapOptions::new().map_raw_read_only(file)?;
        let present = (0..raw.len().div_ceil(STRIDE)).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { raw, file: file.try_clone()?, present })
    }

    /// Asks for the pages by system call, which reports a bad sector or a shortened file as an error
    /// where touching them would raise `SIGBUS`. That holds for the first read of each stride.
    fn bring_in(&self, stride: usize) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            let start = stride * STRIDE;
            let bytes = STRIDE.min(self.raw.len() - start);
            match self.raw.advise_range(memmap2::Advice::PopulateRead, start, bytes) {
                // Kernels before 5.14 do not know this advice.
                Err(error) if error.kind() != io::ErrorKind::InvalidInput => return Err(error),
                _ => {}
            }
        }
        self.present[stride].store(true, Relaxed);
        Ok(())
    }
}

impl Map for OsMap {
    fn size(&self) -> usize {
        self.raw.len()
    }

    #[allow(unsafe_code)]
    fn copy(&self, offset: usize, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let end = offset.checked_add(bytes).filter(|&end| end <= self.raw.len());
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        for stride in offset / STRIDE..end.div_ceil(STRIDE) {
            if !self.present[stride].load(Relaxed) && self.bring_in(stride).is_err() {
                // The fault may lie elsewhere in the stride, or be a hole that a full tmpfs cannot map.
                let start = out.len();
                out.resize(start + bytes, 0);
                return self
                    .file
                    .read_exact_at(&mut out[start..], offset as u64)
                    .inspect_err(|_| out.truncate(start));
            }
        }
        out.reserve(bytes);
        // SAFETY: the source lies inside the map, which lives as long as `self`, and `out` has room for
        // the copy, which initialises all that `set_len` exposes. No reference into the map is made, so a
        // write to the file meanwhile can only spoil the copy, whose checksum the caller then rejects.
        unsafe {
            ptr::copy_nonoverlapping(self.raw.as_ptr().add(offset), out.as_mut_ptr().add(out.len()), bytes);
            out.set_len(out.len() + bytes);
        }
        Ok(())
    }
}
