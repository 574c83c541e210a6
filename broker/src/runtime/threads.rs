//! The threads on which a manager's disk work blocks.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::mpsc::UnboundedSender;

use super::{Control, DataDir};
use crate::manager::io::{Done, Job, ReadJob, StoreJob, WriteJob};
use crate::storage::Workers;

/// The manager bounds how many jobs it has out, so the channels need not.
#[derive(Debug)]
pub(super) struct Threads {
    write: mpsc::Sender<WriteJob>,
    read: mpsc::Sender<ReadJob>,
    store: mpsc::Sender<StoreJob>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(super) fn spawn(
        workers: Workers,
        control: &UnboundedSender<Control>,
        lock: &Arc<DataDir>,
    ) -> io::Result<Self> {
        let Workers { mut write, mut read, mut store } = workers;
        let line = || Line { control: control.clone(), _lock: lock.clone() };
        let (write, first) = line().spawn("mq-write", move |job| write.run(job))?;
        let (read, second) = line().spawn("mq-read", move |job| read.run(job))?;
        let (store, third) = line().spawn("mq-store", move |job| store.run(job))?;
        Ok(Self { write, read, store, handles: vec![first, second, third] })
    }

    /// A thread that is gone has said so with [`Control::WorkerLost`].
    pub(super) fn submit(&self, job: Job) {
        match job {
            Job::Write(job) => drop(self.write.send(job)),
            Job::Read(job) => drop(self.read.send(job)),
            Job::Store(job) => drop(self.store.send(job)),
        }
    }

    /// Lets the threads finish their jobs, and waits until they have closed their files.
    pub(super) fn join(self) {
        let Self { write, read, store, handles } = self;
        drop((write, read, store));
        handles.into_iter().for_each(|handle| drop(handle.join()));
    }
}

/// A thread's way back to its manager. It keeps the data directory locked while the thread may write.
struct Line {
    control: UnboundedSender<Control>,
    _lock: Arc<DataDir>,
}

impl Line {
    fn spawn<J: Send + 'static>(
        self,
        name: &str,
        work: impl FnMut(J) -> Done + Send + 'static,
    ) -> io::Result<(mpsc::Sender<J>, JoinHandle<()>)> {
        let (sender, jobs) = mpsc::channel();
        let span = tracing::Span::current();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _entered = span.enter();
            jobs.into_iter().map(work).for_each(|done| self.report(Control::Done(done)));
        });
        Ok((sender, thread?))
    }

    fn report(&self, news: Control) {
        drop(self.control.send(news));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if thread::panicking() {
            self.report(Control::WorkerLost);
        }
    }
}
