//! One connection at a time for each of a user's client identifiers.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::manager::io::ConnectionId;

/// A newer connection, which waits until this is dropped.
#[derive(Debug)]
pub(super) struct Successor {
    /// Whether it takes the session up, rather than end it.
    pub(super) resumes: bool,
    _waiting: oneshot::Sender<()>,
}

/// The user, who cannot send away another's clients, and the client identifier.
pub(super) type Name = (Option<Arc<str>>, Arc<str>);

type Tenant = (ConnectionId, oneshot::Sender<Successor>);

#[derive(Debug, Default)]
pub(super) struct Tenants(Mutex<HashMap<Name, Tenant>>);

/// A connection's hold on its client identifier.
pub(super) struct Tenancy<'a> {
    tenants: &'a Tenants,
    name: Name,
    connection: ConnectionId,
    notice: Option<oneshot::Receiver<Successor>>,
    successor: Option<Successor>,
}

impl Tenants {
    /// Sends away whoever has the identifier, and waits until that one has put its affairs in order.
    pub(super) async fn move_in(&self, name: Name, connection: ConnectionId, resumes: bool) -> Tenancy<'_> {
        let (give_notice, notice) = oneshot::channel();
        let former = self.0.lock().insert(name.clone(), (connection, give_notice));
        let tenancy = Tenancy { tenants: self, name, connection, notice: Some(notice), successor: None };
        if let Some((_, give_notice)) = former {
            let (waiting, vacated) = oneshot::channel();
            drop(give_notice.send(Successor { resumes, _waiting: waiting }));
            drop(vacated.await);
        }
        tenancy
    }
}

impl Tenancy<'_> {
    /// Waits until there is one, and says whether it resumes the session.
    pub(super) async fn succeeded(&mut self) -> bool {
        if let Some(notice) = &mut self.notice {
            self.successor = notice.await.ok();
            self.notice = None;
        }
        self.successor.as_ref().is_some_and(|successor| successor.resumes)
    }

    /// Lets a successor in.
    pub(super) fn vacate(&mut self) {
        let mut tenants = self.tenants.0.lock();
        if tenants.get(&self.name).is_some_and(|(connection, _)| *connection == self.connection) {
            tenants.remove(&self.name);
        }
        (self.notice, self.successor) = (None, None);
    }
}

impl Drop for Tenancy<'_> {
    fn drop(&mut self) {
        self.vacate();
    }
}
