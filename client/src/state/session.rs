//! What a session's feed has beyond a queue's: its terms, its subscriptions, and changes to them.

use std::collections::VecDeque;

use mq_protocol::frame::{
    ClientFrame, OpenSession, SessionOpened, Subscribe, Subscribed, Subscription, Terms,
};
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, MAX_UNANSWERED_SUBSCRIBES};
use tokio::sync::oneshot;

use super::{Break, Link};
use crate::{Error, Result};

/// Upper bounds on what a frame and each of its subscriptions take, their text aside.
const FRAME_OVERHEAD: usize = 512;
const ITEM_OVERHEAD: usize = 8;

/// A change of subscriptions. Making it twice is the same as making it once.
pub(crate) struct Change {
    pub(crate) add: Vec<Subscription>,
    pub(crate) remove: Vec<String>,
    pub(crate) caller: oneshot::Sender<Result<()>>,
}

impl Change {
    pub(super) fn answer(self, outcome: Result<()>) {
        // The caller may have stopped waiting.
        let _ = self.caller.send(outcome);
    }
}

#[derive(Default)]
pub(crate) struct SessionState {
    /// Holds until an opening is confirmed: one that was cut off may never have arrived.
    fresh: bool,
    terms: Terms,
    /// Those asked for, and from the first opening on those that the broker has confirmed.
    subscriptions: Vec<Subscription>,
    /// What the first opening found.
    resumed: Option<bool>,
    restarts: u64,
    /// Unanswered, the oldest first.
    changes: VecDeque<Change>,
    /// How many of them went out on the present connection.
    sent: usize,
}

impl SessionState {
    pub(crate) fn new(fresh: bool, terms: Terms, subscriptions: Vec<Subscription>) -> Self {
        Self { fresh, terms, subscriptions, ..Self::default() }
    }

    pub(crate) fn resumed(&self) -> bool {
        self.resumed == Some(true)
    }

    pub(crate) fn restarts(&self) -> u64 {
        self.restarts
    }

    pub(crate) fn subscriptions(&self) -> &[Subscription] {
        &self.subscriptions
    }

    pub(super) fn push(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The opening frame. It names the known subscriptions, in case the broker no longer has the session.
    pub(super) fn open(&mut self, name: &str, credit: u32, link: Link) -> Result<ClientFrame> {
        self.sent = 0;
        // The broker may have removed one already, and must not route to it again.
        let is_going = |filter| self.changes.iter().any(|change| change.remove.contains(filter));
        let kept: Vec<_> =
            self.subscriptions.iter().filter(|kept| !is_going(&kept.filter)).cloned().collect();
        check_fits(&kept, &[], link)?;
        Ok(OpenSession::new(link.handle, name.into(), credit, self.fresh, self.terms, kept).into())
    }

    pub(super) fn handle_opened(&mut self, name: &str, opened: SessionOpened) {
        if self.resumed.is_some() && !opened.resumed {
            tracing::warn!(session = name, "the broker no longer had the session; messages may be missing");
            self.restarts += 1;
        }
        self.resumed.get_or_insert(opened.resumed);
        self.fresh = false;
        self.subscriptions = opened.subscriptions;
    }

    pub(super) fn poll_change(&mut self, link: Link) -> Option<ClientFrame> {
        while self.sent < MAX_UNANSWERED_SUBSCRIBES {
            let Change { add, remove, .. } = self.changes.get(self.sent)?;
            match check_fits(add, remove, link) {
                Ok(()) => {
                    self.sent += 1;
                    return Some(Subscribe::new(link.handle, add.clone(), remove.clone()).into());
                }
                Err(error) => self.changes.remove(self.sent)?.answer(Err(error)),
            }
        }
        None
    }

    pub(super) fn handle_subscribed(&mut self, subscribed: Subscribed) -> Result<(), Break> {
        let unasked = || Break::out_of_place("session");
        self.sent = self.sent.checked_sub(1).ok_or_else(unasked)?;
        // A change that a new connection may cure stays, to be repeated there.
        let fault = subscribed.fault.map(Break::unless_final_for_session).transpose()?;
        let mut change = self.changes.pop_front().ok_or_else(unasked)?;
        if fault.is_none() {
            self.subscriptions.retain(|known| !change.remove.contains(&known.filter));
            for new in change.add.drain(..) {
                match self.subscriptions.iter_mut().find(|known| known.filter == new.filter) {
                    Some(known) => *known = new,
                    None => self.subscriptions.push(new),
                }
            }
        }
        change.answer(fault.map_or(Ok(()), |fault| Err(fault.into())));
        Ok(())
    }

    pub(super) fn fail_changes(&mut self, error: &Error) {
        self.changes.drain(..).for_each(|change| change.answer(Err(error.clone())));
    }
}

/// Refuses what no frame can carry, since that would end the connection. All else is for the broker to judge.
fn check_fits(add: &[Subscription], remove: &[String], link: Link) -> Result<()> {
    let count = add.len() + remove.len();
    let text: usize = add.iter().map(Subscription::text_bytes).chain(remove.iter().map(String::len)).sum();
    if count <= MAX_BATCH && FRAME_OVERHEAD + count * ITEM_OVERHEAD + text <= link.max_frame_bytes as usize {
        return Ok(());
    }
    let text = format!(
        "{count} subscriptions with {text} bytes of text are more than a session holds; use fewer or shorter ones"
    );
    Err(Error::Refused(Fault::new(ErrorCode::TooLarge, text)))
}
