//! The task that feeds a gateway, and has the cluster do its jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::admin::Effect;
use mq_protocol::frame::BrokerFrame;
use mq_protocol::{ErrorCode, Fault};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::clock::Clock;
use super::inlet::{Connections, inlet};
use super::{Ending, Inlet, has_stopped};
use crate::cluster::engine::{Nats, News};
use crate::cluster::jobs::{Done, Part};
use crate::cluster::{Gateway, Order, OrderId};
use crate::config::ClusterSettings;
use crate::manager::io::ConnectionId;
use crate::security::Gate;
use crate::time::{Time, WallTime};

/// The most inputs that the gateway takes in before it acts on them.
const MAX_INPUTS: usize = 256;
const MAX_NEWS: usize = 16;
/// What it has not handed back after this long, the other brokers take back.
const PARTING_TIME: Duration = Duration::from_secs(3);
/// Longer than an election.
const ORDER_TIME: Duration = Duration::from_secs(15);

enum Control {
    Call(Box<dyn FnOnce(&mut Gateway) + Send>),
    Order(usize, Order, oneshot::Sender<Effect>),
}

/// The way to a running gateway.
#[derive(Debug)]
pub(crate) struct GatewayHandle {
    pub(crate) settings: Arc<ClusterSettings>,
    pub(crate) inlet: Inlet,
    pub(crate) engine: Arc<Nats>,
    /// Operators read the cluster one at a time, so that they cannot crowd out its traffic.
    pub(crate) reading: Semaphore,
    control: mpsc::UnboundedSender<Control>,
}

impl GatewayHandle {
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Gateway) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, answer) = oneshot::channel();
        drop(self.control.send(Control::Call(Box::new(|gateway| drop(reply.send(act(gateway)))))));
        answer.await.map_err(has_stopped)
    }

    /// Says why the cluster does not serve a queue, if it does not.
    pub(crate) async fn serves(&self, queue: usize) -> Result<(), Fault> {
        let trouble = self.call(move |gateway| gateway.trouble(queue)).await?;
        trouble.map_or(Ok(()), |why| Err(Fault::new(ErrorCode::Unavailable, why)))
    }

    /// An order is not left waiting for a cluster that is away, to be carried out when nobody expects it any more.
    pub(crate) async fn order(&self, queue: usize, order: Order) -> Result<Effect, Fault> {
        self.serves(queue).await?;
        let (reply, answer) = oneshot::channel();
        drop(self.control.send(Control::Order(queue, order, reply)));
        let late = |_| {
            Fault::new(ErrorCode::Unknown, "the cluster has gone away, and may yet carry this out".to_owned())
        };
        timeout(ORDER_TIME, answer).await.map_err(late)?.map_err(has_stopped)
    }
}

/// Runs a gateway until `stop` is cancelled. It connects in the background, so a broker starts without its cluster.
pub(crate) fn start(
    settings: Arc<ClusterSettings>,
    (manager, room_bytes): (Inlet, usize),
    gate: Arc<Gate>,
    stop: CancellationToken,
) -> (GatewayHandle, Ending) {
    let span = tracing::info_span!("cluster", manager = settings.manager);
    let (gateway, engine) =
        (Gateway::new(settings.clone(), fastrand::Rng::new()), Arc::new(Nats::new(&settings)));
    let ((inlet, connections), (control, controls)) = (inlet(room_bytes), mpsc::unbounded_channel());
    let ((announce, news), (backdoor, from_manager)) = (mpsc::channel(MAX_NEWS), mpsc::unbounded_channel());
    manager.open_backdoor(backdoor);

    let (dialler, name, registers) = (engine.clone(), settings.manager.clone(), gateway.registers());
    let dialling =
        async move { dialler.stay_connected(|| gate.policy().cluster(&name), &registers, announce).await };
    let dialling = AbortOnDropHandle::new(tokio::spawn(dialling.instrument(span.clone())));
    let task = Task {
        gateway,
        engine: engine.clone(),
        clock: Clock::starting_at(Time::default()),
        connections,
        controls,
        news,
        manager,
        from_manager,
        jobs: JoinSet::new(),
        orders: HashMap::new(),
        last_order: 0,
    };
    let (tell_ended, ending) = Ending::new(settings.manager.clone());
    let life = async move {
        let (_stop_the_others, _dialling) = (stop.clone().drop_guard(), dialling);
        task.run(&stop).await.map(|()| tell_ended.send(Ok(())))
    };
    tokio::spawn(life.instrument(span));
    (GatewayHandle { settings, inlet, engine, reading: Semaphore::new(1), control }, ending)
}

struct Task {
    gateway: Gateway,
    engine: Arc<Nats>,
    clock: Clock,
    connections: Connections,
    controls: mpsc::UnboundedReceiver<Control>,
    news: mpsc::Receiver<News>,
    manager: Inlet,
    from_manager: mpsc::UnboundedReceiver<(ConnectionId, BrokerFrame)>,
    jobs: JoinSet<(Part, Done)>,
    orders: HashMap<OrderId, oneshot::Sender<Effect>>,
    last_order: OrderId,
}

impl Task {
    /// Gives `None` if a job has panicked.
    async fn run(mut self, stop: &CancellationToken) -> Option<()> {
        let mut deadline: Option<Instant> = None;
        self.set_time();
        loop {
            self.act();
            if self.gateway.has_stopped() || deadline.is_some_and(|time| time <= Instant::now()) {
                return Some(());
            }
            let wake = self.clock.alarm(Some(self.gateway.wake_at()), self.clock.now());
            let (mut traffic, mut done, mut news, mut frame, mut control) = (None, None, None, None, None);
            tokio::select! {
                Some(first) = self.connections.traffic.recv() => traffic = Some(first),
                Some(first) = self.jobs.join_next() => done = Some(first),
                Some(first) = self.news.recv() => news = Some(first),
                Some(first) = self.from_manager.recv() => frame = Some(first),
                Some(first) = self.controls.recv() => control = Some(first),
                () = stop.cancelled(), if deadline.is_none() => {
                    deadline = Some(Instant::now() + PARTING_TIME);
                    self.gateway.stop();
                }
                () = sleep_until(deadline.map_or(wake, |time| time.min(wake))) => {}
            }
            self.set_time();
            while let Some(done) = done.take().or_else(|| self.jobs.try_join_next()) {
                let (part, done) = done.ok()?;
                self.gateway.complete(part, done);
            }
            while let Some(news) = news.take().or_else(|| self.news.try_recv().ok()) {
                self.gateway.hear_cluster(&news);
            }
            while let Some((connection, frame)) = frame.take().or_else(|| self.from_manager.try_recv().ok()) {
                self.gateway.hear_manager(connection, frame);
            }
            for _ in 0..MAX_INPUTS {
                let Some(traffic) = traffic.take().or_else(|| self.connections.traffic.try_recv().ok())
                else {
                    break;
                };
                self.connections.unwrap(traffic).into_iter().for_each(|input| self.gateway.handle(input));
            }
            control.into_iter().for_each(|control| self.obey(control));
        }
    }

    fn set_time(&mut self) {
        self.gateway.set_time(self.clock.now(), Time(WallTime::now().0.unsigned_abs()));
    }

    fn obey(&mut self, control: Control) {
        match control {
            Control::Call(act) => act(&mut self.gateway),
            Control::Order(queue, order, reply) => {
                self.last_order += 1;
                self.orders.insert(self.last_order, reply);
                self.gateway.order(queue, self.last_order, order);
            }
        }
    }

    fn act(&mut self) {
        let effects = self.gateway.advance();
        for job in effects.jobs {
            let engine = self.engine.clone();
            self.jobs.spawn(async move { job.run(&*engine).await });
        }
        effects.inward.into_iter().for_each(|input| self.manager.tell(input));
        self.connections.answer(effects.frames);
        for (order, effect) in effects.orders {
            drop(self.orders.remove(&order).map(|reply| reply.send(effect)));
        }
    }
}
