//! Entry points for a fuzzer. They use no real file.

use std::sync::Arc;

use crate::disk::{Directory, SimulatedDisk};
use crate::format::{FIRST_OFFSET, FileKind, RecordHeader, RecordKind, SegmentHeader, VERSION, seal};
use crate::{Found, Log, LogError, Options, Position};

const SEGMENT_BYTES: u32 = 4 << 10;
const TAG: u32 = 0x5eed_7a65;

/// Opens a log of one file. What a scan finds must be readable, and so must what is appended.
///
/// Bit 0 of the first byte makes the file a packed one. With bit 1 the rest is the file. Without it the rest is
/// records, each as `kind, length, body`, and they are given the checksums that a fuzzer cannot guess.
pub fn segment(data: &[u8]) {
    let Some((mode, rest)) = data.split_first() else { return };
    let kind = if mode & 1 == 0 { FileKind::Plain } else { FileKind::Packed };
    let bytes = if mode & 2 == 0 { forge(rest) } else { rest.to_vec() };
    let disk = Arc::new(SimulatedDisk::new(0));
    disk.create(&kind.of(1).to_string()).unwrap().write_at(0, &bytes).unwrap();
    let open = || Log::open(disk.clone(), &Options::new(SEGMENT_BYTES, TAG), Position::ZERO);
    let mut log = match open() {
        Err(LogError::Version { .. }) => return,
        opened => opened.unwrap(),
    };

    let mut scan = log.reader.scan(Position::ZERO, log.appender.end()).unwrap();
    while let Some(found) = scan.advance().unwrap() {
        if let Found::Record(position, body) = found {
            assert_eq!(read(&log, position), body);
        }
    }
    let position = log.appender.append(&[b"next"]);
    while log.appender.pending_bytes() > 0 {
        match log.appender.take(log.writer.last_segment()) {
            Some(mut batch) => log.writer.write(&mut batch).unwrap(),
            None => log.writer.extend().unwrap(),
        }
    }
    assert_eq!(read(&log, position), b"next");
    // A forged commit can name a start inside a record, so the next opening need not find that one.
    open().unwrap();
}

fn read(log: &Log, position: Position) -> Vec<u8> {
    let mut body = Vec::new();
    log.reader.read(position, &mut body).unwrap();
    body
}

fn forge(mut data: &[u8]) -> Vec<u8> {
    let mut records = Vec::new();
    while let Some(&[kind, length]) = data.split_off(..2).and_then(<[u8]>::first_chunk) {
        let kind = [RecordKind::Data, RecordKind::Commit, RecordKind::End][usize::from(kind % 3)];
        let Some(body) = data.split_off(..usize::from(length)) else { break };
        records.extend(RecordHeader::draft(kind, length.into()));
        records.extend(body);
    }
    seal(TAG, 1, FIRST_OFFSET, &mut records);
    let size = SEGMENT_BYTES.max(FIRST_OFFSET + records.len() as u32 + 64);
    let header =
        SegmentHeader { version: VERSION, tag: TAG, segment: 1, records_end: size, file_bytes: size };
    let mut file = [header.encode(), records].concat();
    file.resize(size as usize, 0);
    file
}
