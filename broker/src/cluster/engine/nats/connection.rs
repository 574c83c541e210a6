//! Keeps a connection to one of the servers.
//!
//! The client could reconnect by itself, but would then send what was asked of it meanwhile, however long ago. A
//! bundle that came so late could be stored twice. So each connection has a client of its own, and takes that along.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, HeaderMap, Message, Request, RequestErrorKind};
use bytes::Bytes;
use futures_util::stream::{StreamExt, select_all};
use mq_protocol::frame::Credentials;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Nats;
use crate::cluster::engine::{News, Trouble};
use crate::config::ClusterSettings;
use crate::security::ClusterAccess;

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// A server that has missed three of these is left.
const PING_EVERY: Duration = Duration::from_millis(500);
const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// So is one that has brought no answer for this long, since it may be the one that is cut off.
const FRUITLESS: Duration = Duration::from_secs(3);
/// The client remembers each request that got no answer.
const MAX_UNANSWERED: u32 = 1 << 16;
/// A later announcement makes up for one that is dropped.
const MAX_NEWS: usize = 16;
const NEWS_SUBJECT: &str = "weir.news";

#[derive(Debug)]
pub(super) struct Connection {
    name: String,
    servers: Vec<String>,
    /// Or why there is none.
    line: Mutex<Result<Arc<Line>, String>>,
    max_payload: AtomicUsize,
}

#[derive(Debug)]
struct Line {
    client: Client,
    broken: Arc<Notify>,
    /// The server's latest complaint, such as a subject that is not permitted.
    complaint: Arc<Mutex<Option<String>>>,
    asked: AtomicU64,
    /// Which request had the latest answer, and when.
    answered: Mutex<(u64, Instant)>,
    unanswered: AtomicU32,
}

impl Nats {
    /// Connects, again and again, and passes on what is announced of these shelves.
    pub(crate) async fn stay_connected(
        &self,
        access: impl Fn() -> ClusterAccess,
        shelves: &[String],
        news: mpsc::Sender<News>,
    ) {
        let Connection { servers, line: slot, max_payload, name } = &self.connection;
        let mut causes = vec![None; servers.len()];
        for (index, server) in servers.iter().enumerate().cycle().skip(fastrand::usize(..servers.len())) {
            let cause = match Line::dial(server, name, access()).await {
                Ok(line) => {
                    tracing::debug!(server, "connected to the cluster");
                    max_payload.store(line.client.max_payload(), Relaxed);
                    *slot.lock() = Ok(line.clone());
                    causes.fill(None);
                    line.listen(shelves, &news).await;
                    if line.is_fruitless() && line.client.connection_state() == State::Connected {
                        // It stays in use until the next is there, so that the reason for the silence stands.
                        continue;
                    }
                    "the connection was lost".to_owned()
                }
                Err(cause) => cause,
            };
            causes[index] = Some(format!("{server}: {}", cause.escape_debug()));
            let all: Vec<_> = causes.iter().flatten().map(String::as_str).collect();
            let is_usable = |line: &Arc<Line>| line.client.connection_state() == State::Connected;
            if !slot.lock().as_ref().is_ok_and(is_usable) {
                *slot.lock() =
                    Err(format!("no server of the cluster takes a connection: {}", all.join("; ")));
            }
            sleep(REDIAL_AFTER).await;
        }
    }
}

impl Connection {
    pub(super) fn new(settings: &ClusterSettings) -> Self {
        Self {
            name: format!("WeirMQ {}", settings.manager),
            servers: settings.servers.clone(),
            line: Mutex::new(Err("the broker is still connecting to the cluster".to_owned())),
            max_payload: AtomicUsize::new(0),
        }
    }

    fn line(&self) -> Result<Arc<Line>, Trouble> {
        self.line.lock().clone().map_err(Trouble::new)
    }

    pub(super) fn max_payload(&self) -> usize {
        self.max_payload.load(Relaxed)
    }

    /// `read` gives `None` for an answer that only says that there is no leader.
    pub(super) async fn request<T>(
        &self,
        shelf: &str,
        (subject, headers, body): (String, HeaderMap, Bytes),
        patience: Duration,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, Trouble> {
        let line = self.line()?;
        let request = Request::new().headers(headers).payload(body).timeout(None);
        let number = line.asked.fetch_add(1, Relaxed);
        let error = match line.in_turn(number, patience, line.client.send_request(subject, request)).await {
            Some(Ok(answer)) => {
                if let Some(answer) = read(&answer.payload) {
                    *line.answered.lock() = (number, Instant::now());
                    return Ok(answer);
                }
                None
            }
            Some(Err(error)) => Some(error).filter(|error| error.kind() != RequestErrorKind::NoResponders),
            None => None,
        };
        line.unanswered.fetch_add(1, Relaxed);
        if line.is_fruitless() {
            line.broken.notify_one();
        }
        let complaint = line.complaint.lock().clone();
        Err(Trouble::new(match complaint.or(error.map(|error| error.to_string())) {
            Some(cause) => format!("a request for {shelf} has failed: {}", cause.escape_debug()),
            None => format!(
                "the cluster has no quorum for {shelf}, or is electing a leader; most of its servers must run \
                 JetStream and reach each other"
            ),
        }))
    }

    pub(super) async fn announce(&self, shelf: &str, number: u64, record: Bytes) {
        if let Ok(line) = self.line() {
            drop(
                timeout(PING_EVERY, line.client.publish(format!("{NEWS_SUBJECT}.{shelf}.{number}"), record))
                    .await,
            );
        }
    }
}

impl Line {
    async fn dial(server: &str, name: &str, access: ClusterAccess) -> Result<Arc<Self>, String> {
        let (broken, complaint) = (Arc::new(Notify::new()), Arc::new(Mutex::new(None)));
        let heard = (broken.clone(), complaint.clone());
        let mut options = ConnectOptions::new()
            .name(name)
            .no_echo()
            .ignore_discovered_servers()
            .max_reconnects(1)
            .connection_timeout(CONNECT_TIME)
            .ping_interval(PING_EVERY)
            .subscription_capacity(MAX_NEWS)
            .event_callback(move |event| {
                match event {
                    Event::ServerError(error) => *heard.1.lock() = Some(error.to_string()),
                    Event::Disconnected | Event::Closed | Event::LameDuckMode => heard.0.notify_one(),
                    _ => {}
                }
                async {}
            });
        if let Some(tls) = access.peer.tls {
            options = options.require_tls(true).tls_client_config(tls.into_config());
        }
        if let Some(Credentials { user, password, .. }) = access.peer.credentials {
            options = options.user_and_password(user, String::from_utf8_lossy(&password).into_owned());
        }
        if let Some(credentials) = access.credentials {
            options =
                options.credentials(&credentials).map_err(|_| "credentials_file has no JWT and seed")?;
        }
        let client =
            timeout(CONNECT_TIME, options.connect(server)).await.map_err(|_| "it does not answer")?;
        let client = client.map_err(|error| error.to_string())?;
        let answered = Mutex::new((u64::MAX, Instant::now()));
        Ok(Arc::new(Self { client, broken, complaint, asked: 0.into(), answered, unanswered: 0.into() }))
    }

    /// A server that cannot reach another slows its clients to some ten requests a second. So the time does not run
    /// while earlier requests are being answered.
    async fn in_turn<T>(
        &self,
        number: u64,
        patience: Duration,
        answer: impl Future<Output = T>,
    ) -> Option<T> {
        let (mut answer, mut deadline) = (std::pin::pin!(answer), Instant::now() + patience);
        loop {
            if let Ok(answer) = timeout_at(deadline, &mut answer).await {
                return Some(answer);
            }
            let (latest, at) = *self.answered.lock();
            deadline = Some(at + patience).filter(|&later| latest < number && later > deadline)?;
        }
    }

    fn is_fruitless(&self) -> bool {
        self.unanswered.load(Relaxed) > MAX_UNANSWERED || self.answered.lock().1.elapsed() > FRUITLESS
    }

    /// Goes on until the line is broken.
    async fn listen(&self, shelves: &[String], news: &mpsc::Sender<News>) {
        let hear = async {
            let mut subscriptions = Vec::new();
            for shelf in shelves {
                subscriptions.push(self.client.subscribe(format!("{NEWS_SUBJECT}.{shelf}.*")).await.ok()?);
            }
            let mut heard = select_all(subscriptions).filter_map(|message| std::future::ready(read(message)));
            while news.send(heard.next().await?).await.is_ok() {}
            Some(())
        };
        tokio::select! {
            _ = hear => {}
            () = self.broken.notified() => {}
        }
    }
}

fn read(message: Message) -> Option<News> {
    let mut words = message.subject.rsplit('.');
    let (number, shelf) = (words.next()?.parse().ok()?, words.next()?.to_owned());
    Some(News { shelf, number, record: message.payload })
}
