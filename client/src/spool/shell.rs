//! Joins the engine to a clock, a disk thread, a connection and the publishers who wait for it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use mq_log::Position;
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use tokio::sync::oneshot;

use super::engine::{Engine, Offer};
use super::store::{Lock, Store};
use super::work::{Notice, Work};
use super::{PendingSpoolReceipt, SpoolReceipt};
use crate::connection::{Hub, Slot};
use crate::state::{Break, Link, Machine, Window};
use crate::{Error, ErrorCode, Fault, Receipt, Result};

/// How often the engine is shown the time when nothing else happens.
const TICK: Duration = Duration::from_millis(100);
/// Receipts that were dropped are not looked for among fewer than this.
const MIN_SWEEP: usize = 1024;

pub(super) struct Shell {
    pub(super) engine: Engine,
    /// The spool's clock at one instant.
    started: (Duration, Instant),
    /// Taken away to end the disk thread.
    jobs: Option<mpsc::Sender<Work>>,
    window: Arc<Window>,
    /// The offers that have no receipt, oldest first, each with its cost in the window.
    offers: VecDeque<(oneshot::Sender<Result<SpoolReceipt>>, u32)>,
    /// Those who may want the broker's answer.
    followers: HashMap<Position, oneshot::Sender<Result<Receipt>>>,
    sweep_at: usize,
    /// Whether the disk thread has let go of the directory.
    pub(super) is_released: bool,
}

impl Shell {
    /// Puts the engine on the connection, and the store on a thread of its own.
    pub(super) fn start(
        hub: &Arc<Hub>,
        (engine, clock): (Engine, Duration),
        (store, lock): (Store, Lock),
        window: Arc<Window>,
    ) -> Result<Arc<Slot<Self>>> {
        let (jobs, inbox) = mpsc::channel();
        let slot = hub.attach(Self {
            engine,
            started: (clock, Instant::now()),
            jobs: Some(jobs),
            window,
            offers: VecDeque::new(),
            followers: HashMap::new(),
            sweep_at: MIN_SWEEP,
            is_released: false,
        })?;
        let (hub, shell) = (Arc::clone(hub), Arc::clone(&slot));
        let spawned = std::thread::Builder::new().name("mq-spool".into()).spawn(move || {
            serve(store, &inbox, &shell, &hub);
            drop(lock);
            shell.tell(|shell| shell.is_released = true);
        });
        // With no thread, the machine is finished, and the connection ends with it.
        slot.tell(|shell| if spawned.is_ok() { shell.pump() } else { shell.jobs = None });
        spawned.map(|_| slot).map_err(|error| Error::Runtime(error.into()))
    }

    /// Takes a message whose cost has been taken from the window.
    pub(super) fn offer(&mut self, offer: Offer, cost: u32) -> Result<PendingSpoolReceipt> {
        if !self.engine.is_running() {
            return Err(self.why_closed());
        }
        self.engine.offer(offer, self.now()).inspect_err(|_| self.window.give_back(cost as usize))?;
        let (sender, receiver) = oneshot::channel();
        self.offers.push_back((sender, cost));
        self.pump();
        Ok(PendingSpoolReceipt(receiver))
    }

    pub(super) fn why_closed(&self) -> Error {
        self.engine.outcome().and_then(Result::err).unwrap_or(Error::Closed)
    }

    fn now(&self) -> Duration {
        self.started.0 + self.started.1.elapsed()
    }

    /// Passes on all that the engine has for the disk and for publishers.
    fn pump(&mut self) {
        if let Some((work, jobs)) = self.engine.poll_work(self.now()).zip(self.jobs.as_ref()) {
            // The thread outlives the sender.
            let _ = jobs.send(work);
        }
        while let Some(notice) = self.engine.poll_notice() {
            self.announce(notice);
        }
        if self.engine.outcome().is_some() && self.jobs.take().is_some() {
            self.window.close();
            self.followers.clear();
            let text = format!("the spool stopped, and may have the message: {}", self.why_closed());
            let unknown = Error::Unknown(Fault::new(ErrorCode::Unknown, text));
            self.offers.drain(..).for_each(|(publisher, _)| drop(publisher.send(Err(unknown.clone()))));
        }
    }

    fn announce(&mut self, notice: Notice) {
        match notice {
            Notice::Spooled(position) => {
                let (follower, answer) = oneshot::channel();
                self.answer_offer(Ok(SpoolReceipt(Some(answer))));
                self.follow(position, follower);
            }
            Notice::Declined(answer) => {
                self.answer_offer(answer.map(|_| SpoolReceipt(None)).map_err(Error::from))
            }
            Notice::Left(position, answer) => {
                if let Some(follower) = self.followers.remove(&position) {
                    let _ = follower.send(answer.map_err(Error::from));
                }
            }
        }
    }

    fn answer_offer(&mut self, answer: Result<SpoolReceipt>) {
        let (publisher, cost) = self.offers.pop_front().expect("the engine answers each offer once");
        self.window.give_back(cost as usize);
        let _ = publisher.send(answer);
    }

    /// Sweeps out dropped receipts whenever the table has doubled, so that a backlog does not pay for them.
    fn follow(&mut self, position: Position, follower: oneshot::Sender<Result<Receipt>>) {
        if self.followers.len() >= self.sweep_at {
            self.followers.retain(|_, follower| !follower.is_closed());
            self.sweep_at = MIN_SWEEP.max(2 * self.followers.len());
        }
        self.followers.insert(position, follower);
    }
}

/// The disk thread.
fn serve(mut store: Store, inbox: &mpsc::Receiver<Work>, slot: &Slot<Shell>, hub: &Hub) {
    loop {
        let done = match inbox.recv_timeout(TICK) {
            Ok(work) => Some(store.perform(work, wall_clock())),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let stall = slot.tell(|shell| {
            let now = shell.now();
            if let Some(done) = done {
                shell.engine.handle_done(done, now);
            }
            shell.pump();
            shell.engine.poll_stall(now)
        });
        if let Some(stall) = stall {
            hub.abandon(stall);
        }
    }
}

pub(super) fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Machine for Shell {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        self.engine.poll_frame(link, self.now())
    }

    fn handle_frame(&mut self, frame: BrokerFrame, link: Link) -> Result<(), Break> {
        self.engine.handle_frame(frame, link, self.now()).map(|()| self.pump())
    }

    fn handle_disconnect(&mut self) {
        self.engine.handle_disconnect();
        self.pump();
    }

    /// A spool never gives up. It only shows why it has no broker.
    fn give_up(&mut self, error: &Error) {
        self.engine.handle_unreachable(error);
        self.pump();
    }

    fn close(&mut self) {
        self.window.close();
        self.engine.close();
        self.pump();
    }

    fn is_finished(&self) -> bool {
        self.jobs.is_none()
    }
}
