//! Takes a backup while the managers run, and hands it out in pieces as fast as they are taken.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mq_protocol::{ErrorCode, Fault};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Operator, interrupted};
use crate::archive::{self, Member};
use crate::config::DEFINITIONS_FILE;
use crate::hub::Hub;
use crate::manager::Manager;
use crate::security::Role;
use crate::storage::label;

const PIECE_BYTES: usize = 1 << 20;
/// A backup keeps dead segments on the disk, so one that nobody reads for this long is given up.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long it waits for an earlier one to end, and for the links to be still.
const WAITING_TIME: Duration = Duration::from_secs(3);

/// `None` follows the last piece.
type Piece = Result<Option<Bytes>, Fault>;

pub(crate) struct Backup(mpsc::Receiver<Piece>);

impl Backup {
    pub(crate) async fn next(&mut self) -> Piece {
        let text = "the backup was given up, since nobody read it for a minute; begin again";
        self.0.recv().await.unwrap_or_else(|| Err(Fault::new(ErrorCode::Conflict, text.to_owned())))
    }
}

impl Operator {
    /// It has every message that was stored before this was called.
    pub(crate) async fn backup(&self) -> Result<Backup, Fault> {
        let hub = self.acting_as(Role::Admin)?.clone();
        let turn =
            timeout(WAITING_TIME, hub.desk.backups.clone().acquire_owned()).await.ok().and_then(Result::ok);
        let hold = Hold { hub, _turn: turn.ok_or_else(|| busy("another backup is under way"))? };
        // A snapshot that has been asked for must be waited for, or it would be taken for the next one's.
        let freezing = tokio::spawn(async move { freeze(&hold.hub).await.map(|members| (members, hold)) });
        let (members, hold) = freezing.await.map_err(interrupted)??;
        tracing::info!(user = self.name(), "an operator's order: backup");
        let (sender, pieces) = mpsc::channel(1);
        let mut out = Pieces { buffer: Vec::new(), sender, runtime: Handle::current() };
        spawn_blocking(move || {
            let outcome = archive::write(members, &mut out).and_then(|()| out.flush());
            drop(hold);
            let failed =
                |error| Fault::new(ErrorCode::StorageFailed, format!("the backup has failed: {error}"));
            if !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                drop(out.send(outcome.map(|()| None).map_err(failed)));
            }
        });
        Ok(Backup(pieces))
    }
}

/// Keeps the managers' snapshots as they are.
struct Hold {
    hub: Arc<Hub>,
    _turn: OwnedSemaphorePermit,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.hub.managers.iter().for_each(|manager| drop(manager.call(Manager::end_snapshot)));
    }
}

async fn freeze(hub: &Hub) -> Result<Vec<Member>, Fault> {
    let declared = hub.desk.declared.lock().await;
    let _still = timeout(WAITING_TIME, hub.desk.stillness.write())
        .await
        .map_err(|_| busy("a manager is congested"))?;
    let mut members = Vec::new();
    for manager in &hub.managers {
        let name = &manager.name;
        let failed =
            |fault| Fault::new(ErrorCode::StorageFailed, format!("manager {name}: no snapshot: {fault}"));
        let small = |file: &str, text: String| Member {
            path: format!("{name}/{file}"),
            bytes: text.len() as u64,
            content: Box::new(io::Cursor::new(text)),
        };
        members.push(small(label::FILE_NAME, label::text()));
        for file in manager.snapshot().await?.map_err(failed)? {
            members.push(Member {
                path: format!("{name}/{}", file.name()),
                bytes: file.bytes(),
                content: Box::new(file),
            });
        }
        members.extend(declared.definitions.text(name).map(|text| small(DEFINITIONS_FILE, text)));
    }
    Ok(members)
}

fn busy(cause: &str) -> Fault {
    Fault::new(ErrorCode::Busy, format!("{cause}; try again shortly"))
}

/// The blocking end of the way to the reader.
struct Pieces {
    buffer: Vec<u8>,
    sender: mpsc::Sender<Piece>,
    runtime: Handle,
}

impl Pieces {
    fn send(&self, piece: Piece) -> io::Result<()> {
        self.runtime
            .block_on(self.sender.send_timeout(piece, PATIENCE))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= PIECE_BYTES {
            self.flush()?;
        }
        self.buffer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let piece = std::mem::take(&mut self.buffer);
        if piece.is_empty() { Ok(()) } else { self.send(Ok(Some(piece.into()))) }
    }
}
