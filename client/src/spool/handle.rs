//! The application's end of a spool.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mq_log::disk;

use super::engine::Offer;
use super::shell::{Shell, wall_clock};
use super::store::{self, Lock};
use super::{PendingSpoolReceipt, SpoolBuilder, SpoolError, SpoolReceipt, SpoolStatus};
use crate::connection::{CloseOnDrop, Hub, Slot};
use crate::publish::Finisher;
use crate::state::{Machine, Window};
use crate::{Message, Result};

/// Keeps messages for one queue on disk until a broker has them, and has each stored there once and in order.
///
/// It has a connection and a thread of its own, which clones share. Dropping the last one closes it.
///
/// Every method is cancel-safe: a cancelled call leaves its whole message in the spool, or none of it.
#[derive(Clone)]
pub struct Spool(Arc<Shared>);

struct Shared {
    hub: Arc<Hub>,
    shell: CloseOnDrop<Shell>,
    window: Arc<Window>,
    finisher: Finisher,
}

impl Spool {
    /// Sets up the spool in this directory, which is made if it is missing.
    pub fn builder(directory: impl Into<PathBuf>) -> SpoolBuilder {
        SpoolBuilder::new(directory.into())
    }

    /// The status of the spool in this directory, whether or not a program has it open. Nothing is changed.
    ///
    /// This waits for the disk. If the spool is closed, it reads every message, as opening would.
    pub fn inspect(directory: impl AsRef<Path>) -> Result<SpoolStatus> {
        let path = directory.as_ref();
        if !path.try_exists().map_err(SpoolError::io("open", path))? {
            return Err(SpoolError::Missing { path: path.into() }.into());
        }
        let directory = disk::open_read_only(path).map_err(SpoolError::io("open", path))?;
        let checkpoint =
            if Lock::is_taken(path)? { store::peek(&*directory) } else { store::rehearse(directory) };
        Ok(checkpoint?.status(wall_clock()))
    }

    pub(super) fn new(hub: Arc<Hub>, shell: Arc<Slot<Shell>>, window: Arc<Window>) -> Self {
        Self(Arc::new(Shared { hub, shell: CloseOnDrop(shell), window, finisher: Finisher::new() }))
    }

    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.0.hub
    }

    fn shell(&self) -> &Slot<Shell> {
        &self.0.shell.0
    }

    /// Waits until a message is synced to the spool. Its `id` and `created` are filled in if they are unset.
    pub async fn publish(&self, message: impl Into<Message>) -> Result<SpoolReceipt> {
        self.send(message).await?.await
    }

    /// Offers a message, waiting only for room in the window, so that many can share one sync.
    pub async fn send(&self, message: impl Into<Message>) -> Result<PendingSpoolReceipt> {
        let Shared { window, finisher, .. } = &*self.0;
        let offer = Offer::of(&finisher.finish(message.into()))?;
        let cost = window.cost([offer.encoded.len()]);
        match window.take(cost).await {
            true => self.shell().with(|shell| shell.offer(offer, cost)),
            false => Err(self.shell().with(|shell| shell.why_closed())),
        }
    }

    /// Waits until the spool holds nothing, however long the broker is away.
    pub async fn drained(&self) -> Result<()> {
        let outcome = |shell: &mut Shell| match shell.engine.is_drained() {
            true => Some(Ok(())),
            false => shell.is_finished().then(|| Err(shell.why_closed())),
        };
        self.shell().wait(outcome).await
    }

    /// Its accounts, its limits, and how forwarding is going.
    pub fn status(&self) -> SpoolStatus {
        self.shell().with(|shell| shell.engine.status(wall_clock()))
    }

    /// Answers every message that was offered, waits up to two seconds for those in flight, and lets go of the
    /// directory. What it still holds is forwarded when it is next opened.
    pub async fn close(&self) -> Result<()> {
        self.shell().tell(Shell::close);
        self.shell().wait(|shell| shell.engine.outcome().filter(|_| shell.is_released)).await
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spool").field(&self.status()).finish()
    }
}
