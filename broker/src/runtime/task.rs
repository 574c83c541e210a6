//! The task that feeds a manager and carries out what it decides.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use futures_util::FutureExt;
use mq_protocol::Fault;
use mq_protocol::status::{OriginPage, SessionPage};
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::clock::Clock;
use super::inlet::{Connections, Traffic, inlet};
use super::threads::Threads;
use super::{Control, DataDir, MAX_CHORES, ManagerHandle};
use crate::Error;
use crate::config::ManagerSettings;
use crate::manager::Manager;
use crate::manager::chores::{ChoreId, Finding};
use crate::manager::io::{Snapshot, Stride};
use crate::offline::insist_on_sound;
use crate::storage::recover;
use crate::time::WallTime;

/// The most inputs that the manager takes in before it acts on them.
const MAX_INPUTS: usize = 256;

/// After a turn this long it lets the runtime look at the sockets, or a busy queue would keep the others waiting.
const LONG_TURN: Duration = Duration::from_micros(20);

/// Recovers a manager and runs it until `stop` is cancelled. If it ends by itself, it cancels `stop`.
pub(crate) async fn start(
    settings: ManagerSettings,
    data_dir: Arc<DataDir>,
    stop: CancellationToken,
) -> Result<(ManagerHandle, Ending), Error> {
    let (name, intake_bytes) = (settings.name.clone(), settings.shares().intake as usize);
    let span = tracing::info_span!("manager", manager = name);
    let (control, controls) = mpsc::unbounded_channel();
    let (inlet, connections) = inlet(intake_bytes);
    let ((tell_opened, opened), (tell_ended, ending)) = (oneshot::channel(), Ending::new(name.clone()));

    let (manager, reports) = (name.clone(), control.clone());
    let life = async move {
        let opening = off_thread(move || open(settings, data_dir, &reports)).await;
        let (logic, threads, folder) =
            opening.ok_or_else(|| storage_error(&manager, &"its recovery has panicked"))??;
        let _ = tell_opened.send(());
        let outcome = Task::new(logic, threads, folder, controls, connections).run(stop).await;
        outcome.map_err(|cause| Error::Storage { manager, cause })
    };
    let life = life.instrument(span).map(|outcome| drop(tell_ended.send(outcome)));
    launch(life).map_err(|error| storage_error(&name, &error))?;

    if opened.await.is_err() {
        return Err(ending.wait().await.err().unwrap_or_else(|| storage_error(&name, &"it did not start")));
    }
    let [listing, chores] = [1, MAX_CHORES].map(Semaphore::new).map(Arc::new);
    Ok((ManagerHandle { name, inlet, control, listing, chores }, ending))
}

/// Where one thread serves all sockets, a manager shares it, and a message never waits for another core to wake.
/// Beside a pool it has a thread of its own, so that its state stays in one core's cache.
fn launch(life: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
        tokio::spawn(life);
        return Ok(());
    }
    let run = || Builder::new_current_thread().enable_time().build().map(|runtime| runtime.block_on(life));
    thread::Builder::new().name("mq-manager".to_owned()).spawn(run).map(drop)
}

/// Does work that blocks, and gives its result unless it panics.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.ok()
}

/// Tells how a manager ended, once it has let go of its files.
#[derive(Debug)]
pub(crate) struct Ending {
    name: String,
    ended: oneshot::Receiver<Result<(), Error>>,
}

impl Ending {
    pub(super) fn new(name: String) -> (oneshot::Sender<Result<(), Error>>, Self) {
        let (tell, ended) = oneshot::channel();
        (tell, Self { name, ended })
    }

    pub(crate) async fn wait(self) -> Result<(), Error> {
        self.ended.await.unwrap_or_else(|_| Err(storage_error(&self.name, &"it has panicked")))
    }
}

fn open(
    settings: ManagerSettings,
    data_dir: Arc<DataDir>,
    control: &mpsc::UnboundedSender<Control>,
) -> Result<(Manager, Threads, PathBuf), Error> {
    let settings = Arc::new(settings);
    let directory = data_dir.manager(&settings.name)?;
    let failed = |fault| storage_error(&settings.name, &fault);
    if settings.strict {
        insist_on_sound(directory.clone(), &settings).map_err(failed)?;
    }
    let (manager, workers) =
        recover(&directory, &settings, WallTime::now(), &mut fastrand::Rng::new()).map_err(failed)?.start();
    let threads =
        Threads::spawn(workers, control, &data_dir).map_err(|error| storage_error(&settings.name, &error))?;
    let queues = manager.status().1;
    let messages: u64 = queues.iter().map(|queue| queue.books.depth).sum();
    tracing::info!(queues = queues.len(), messages, "opened {}", directory.path().display());
    Ok((manager, threads, directory.path().to_owned()))
}

fn storage_error(manager: &str, cause: &impl ToString) -> Error {
    Error::Storage { manager: manager.to_owned(), cause: cause.to_string() }
}

/// Who waits for an answer, with their turn.
type Asker<Answer> = Option<(oneshot::Sender<Answer>, OwnedSemaphorePermit)>;

fn answer<Answer>(asker: &mut Asker<Answer>, answer: Option<Answer>) {
    if let Some(answer) = answer
        && let Some((reply, _turn)) = asker.take()
    {
        drop(reply.send(answer));
    }
}

struct Task {
    manager: Manager,
    threads: Threads,
    folder: PathBuf,
    clock: Clock,
    controls: mpsc::UnboundedReceiver<Control>,
    connections: Connections,
    listing: Asker<Result<SessionPage, Fault>>,
    origins: Asker<Result<OriginPage, Fault>>,
    catching_up: Asker<Stride>,
    chores: HashMap<ChoreId, Asker<Result<Finding, Fault>>>,
    last_chore: ChoreId,
    snapshot: Option<oneshot::Sender<Snapshot>>,
}

impl Task {
    fn new(
        manager: Manager,
        threads: Threads,
        folder: PathBuf,
        controls: mpsc::UnboundedReceiver<Control>,
        connections: Connections,
    ) -> Self {
        let clock = Clock::starting_at(manager.now());
        Self {
            manager,
            threads,
            folder,
            clock,
            controls,
            connections,
            listing: None,
            origins: None,
            catching_up: None,
            chores: HashMap::new(),
            last_chore: 0,
            snapshot: None,
        }
    }

    async fn run(mut self, stop: CancellationToken) -> Result<(), String> {
        let _stop_the_others = stop.clone().drop_guard();
        let outcome = self.serve(&stop).await;
        off_thread(|| self.threads.join()).await;
        outcome
    }

    async fn serve(&mut self, stop: &CancellationToken) -> Result<(), String> {
        let alarm = tokio::time::sleep_until(self.clock.alarm(None, self.manager.now()));
        let stopped = stop.cancelled();
        tokio::pin!(alarm, stopped);
        let mut stopping = false;
        loop {
            self.act();
            if let Some(outcome) = self.manager.stopped() {
                return outcome;
            }
            if self.clock.now().since(self.manager.now()) >= LONG_TURN {
                tokio::task::yield_now().await;
            }
            let wake = self.clock.alarm(self.manager.wake_at(), self.manager.now());
            if wake < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake);
            }
            let (mut control, mut traffic) = (None, None);
            tokio::select! {
                Some(first) = self.controls.recv() => control = Some(first),
                Some(first) = self.connections.traffic.recv(), if !self.manager.is_congested() => traffic = Some(first),
                () = &mut stopped, if !stopping => stopping = true,
                () = &mut alarm => {}
            }
            self.take_in(control, traffic)?;
            if stopping {
                self.manager.stop();
            }
        }
    }

    /// Passes on what woke the task, and whatever else has come, so that one turn serves it all.
    fn take_in(&mut self, mut control: Option<Control>, mut traffic: Option<Traffic>) -> Result<(), String> {
        self.manager.set_time(self.clock.now(), WallTime::now());
        while let Some(control) = control.take().or_else(|| self.controls.try_recv().ok()) {
            match control {
                Control::Done(done) => self.manager.complete(done),
                Control::Status(reply) => {
                    let disk = rustix::fs::statvfs(&self.folder).ok();
                    self.manager.set_free_disk(disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)));
                    drop(reply.send(self.manager.status()));
                }
                Control::Call(act) => act(&mut self.manager),
                Control::Chore(queue, task, reply, turn) => {
                    self.last_chore += 1;
                    self.chores.insert(self.last_chore, Some((reply, turn)));
                    self.manager.begin_chore(self.last_chore, &queue, task);
                }
                Control::Snapshot(reply) => {
                    self.snapshot = Some(reply);
                    self.manager.begin_snapshot();
                }
                Control::Sessions(query, reply, turn) => {
                    self.listing = Some((reply, turn));
                    self.manager.list_sessions(&query);
                }
                Control::Origins(after, reply, turn) => {
                    self.origins = Some((reply, turn));
                    self.manager.list_origins(after);
                }
                Control::CatchUp(request, reply, turn) => {
                    self.catching_up = Some((reply, turn));
                    self.manager.catch_up(request);
                }
                Control::WorkerLost => {
                    return Err("a disk thread has panicked; restart the broker".to_owned());
                }
            }
        }
        for _ in 0..MAX_INPUTS {
            let more =
                || (!self.manager.is_congested()).then(|| self.connections.traffic.try_recv().ok()).flatten();
            let Some(traffic) = traffic.take().or_else(more) else { break };
            self.connections.unwrap(traffic).into_iter().for_each(|input| self.manager.handle(input));
        }
        Ok(())
    }

    fn act(&mut self) {
        let effects = self.manager.advance();
        effects.jobs.into_iter().for_each(|job| self.threads.submit(job));
        self.connections.answer(effects.frames);
        effects.listings.into_iter().for_each(|page| answer(&mut self.listing, Some(page)));
        answer(&mut self.origins, effects.origins);
        answer(&mut self.catching_up, effects.stride);
        for (chore, finding) in effects.findings {
            answer(&mut self.chores.remove(&chore).flatten(), Some(finding));
        }
        if let Some(files) = effects.snapshot
            && let Some(reply) = self.snapshot.take()
        {
            drop(reply.send(files));
        }
    }
}
