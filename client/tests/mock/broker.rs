//! Just enough of a broker to carry messages: queues in RAM, credit, and resends stored once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use mq_protocol::frame::*;
use mq_protocol::status::SESSIONS_QUERY;
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, Message, TOPICS, VERSION};
use serde_json::json;
use tokio::sync::mpsc;

use super::sessions::Sessions;
use super::{FULL, Listener, MAX_FRAME_BYTES, Peer, SHED, STORED};

/// A connection's number and a handle on it.
type Key = (u64, Handle);
type Sender = mpsc::UnboundedSender<BrokerFrame>;

/// Refuses every message whose payload ends in `refuse`. Runs until the test's runtime ends.
pub(crate) struct Broker {
    address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    queues: BTreeMap<String, VecDeque<Delivery>>,
    /// Each stream's queue and epoch.
    streams: HashMap<Key, (String, u64)>,
    /// By epoch, the first message that is not yet decided.
    positions: HashMap<u64, u64>,
    consumers: HashMap<Key, Consumer>,
    sessions: Sessions,
    publishes: u64,
    cut_every: Option<u64>,
}

struct Consumer {
    queue: String,
    sender: Sender,
    credit: usize,
    next_tag: u64,
    unsettled: BTreeMap<u64, Delivery>,
}

impl Broker {
    pub(crate) fn start() -> Self {
        Self::on(Listener::new())
    }

    pub(crate) fn on(listener: Listener) -> Self {
        let (address, state) = (listener.address(), Arc::<Mutex<State>>::default());
        let shared = Arc::clone(&state);
        tokio::spawn(async move {
            for number in 0.. {
                let (stream, _) = listener.0.accept().await.unwrap();
                tokio::spawn(serve(Peer::new(stream), number, Arc::clone(&shared)));
            }
        });
        Self { address, state }
    }

    pub(crate) fn address(&self) -> String {
        self.address.clone()
    }

    /// Hangs up after storing every so many `Publish` frames, before their receipts are sent.
    pub(crate) fn cut_every(&self, publishes: u64) {
        self.state.lock().unwrap().cut_every = Some(publishes);
    }

    /// How many `Publish` frames have come.
    pub(crate) fn publishes(&self) -> u64 {
        self.state.lock().unwrap().publishes
    }

    pub(crate) fn fill(&self, queue: &str, messages: impl IntoIterator<Item: Into<Message>>) {
        let first = |message: Message| Delivery::new(1, Envelope::new(message.encode().unwrap()));
        let mut state = self.state.lock().unwrap();
        state.queues.entry(queue.into()).or_default().extend(messages.into_iter().map(Into::into).map(first));
        state.deliver();
    }

    pub(crate) fn add_sessions(&self, names: impl IntoIterator<Item = String>) {
        self.state.lock().unwrap().sessions.0.extend(names.into_iter().map(|name| (name, Vec::new())));
    }

    /// What waits in a queue.
    pub(crate) fn messages(&self, queue: &str) -> Vec<Message> {
        let state = self.state.lock().unwrap();
        let waiting = state.queues.get(queue).into_iter().flatten();
        waiting.map(|delivery| Message::decode(delivery.envelope.message.clone()).unwrap()).collect()
    }

    pub(crate) fn payloads(&self, queue: &str) -> Vec<Bytes> {
        self.messages(queue).into_iter().map(|message| message.payload).collect()
    }
}

async fn serve(Peer(mut socket): Peer, connection: u64, state: Arc<Mutex<State>>) {
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    loop {
        let goes_on = tokio::select! {
            biased;
            Some(frame) = outgoing.recv() => socket.send(frame).await.is_ok(),
            frame = socket.next() => match frame {
                Some(Ok(frame)) => state.lock().unwrap().handle(connection, frame, &sender),
                _ => false,
            },
        };
        if !goes_on {
            break;
        }
    }
    let mut state = state.lock().unwrap();
    let keys: Vec<_> = state.consumers.keys().filter(|key| key.0 == connection).copied().collect();
    keys.into_iter().for_each(|key| state.detach(key));
    state.deliver();
}

impl State {
    /// Returns whether the connection goes on.
    fn handle(&mut self, connection: u64, frame: ClientFrame, sender: &Sender) -> bool {
        let reply: Option<BrokerFrame> = match frame {
            ClientFrame::Hello(_) => Some(Welcome::new(VERSION, 600_000, MAX_FRAME_BYTES).into()),
            ClientFrame::OpenStream(open) => {
                let known = self.positions.contains_key(&open.epoch);
                let continuity = if known { Continuity::Known } else { Continuity::New };
                self.streams.insert((connection, open.handle), (open.destination, open.epoch));
                Some(StreamOpened::new(open.handle, Ticket::new(1, 1), continuity).into())
            }
            ClientFrame::Publish(publish) => {
                let receipts = self.store(connection, publish);
                self.publishes += 1;
                if self.cut_every.is_some_and(|every| self.publishes.is_multiple_of(every)) {
                    return false;
                }
                Some(receipts.into())
            }
            ClientFrame::OpenConsumer(OpenConsumer { handle, queue, credit, .. }) => {
                self.attach((connection, handle), queue, credit, sender);
                Some(ConsumerOpened::new(handle).into())
            }
            ClientFrame::OpenSession(open) => Some(self.open_session(connection, open, sender)),
            ClientFrame::Subscribe(Subscribe { handle, add, remove, .. }) => {
                let fault = self.sessions.change(&self.consumers[&(connection, handle)].queue, add, &remove);
                Some(Subscribed::new(handle, fault).into())
            }
            ClientFrame::EndSession(end) => {
                let missing = Fault::new(ErrorCode::NoSuchSession, end.session.clone());
                Some(Closed::new(end.handle, (!self.end_session(&end.session)).then_some(missing)).into())
            }
            ClientFrame::Settle(settle) => {
                let key = (connection, settle.handle);
                self.consumers.get_mut(&key).unwrap().credit += settle.credit as usize;
                settle.runs.iter().for_each(|run| self.settle(key, run));
                None
            }
            ClientFrame::Close(close) => {
                self.detach((connection, close.handle));
                Some(Closed::new(close.handle, None).into())
            }
            ClientFrame::Query(query) if query.name == SESSIONS_QUERY => {
                Some(Answer::new(query.handle, false, self.sessions.page(&query.arguments)).into())
            }
            ClientFrame::Query(query) => Some(Answer::new(query.handle, false, self.status()).into()),
            _ => None,
        };
        reply.into_iter().for_each(|reply| sender.send(reply).unwrap());
        self.deliver();
        true
    }

    fn attach(&mut self, key: Key, queue: String, credit: u32, sender: &Sender) {
        let (sender, credit) = (sender.clone(), credit as usize);
        self.consumers
            .insert(key, Consumer { queue, sender, credit, next_tag: 0, unsettled: BTreeMap::new() });
    }

    fn open_session(&mut self, connection: u64, open: OpenSession, sender: &Sender) -> BrokerFrame {
        let OpenSession { handle, session, credit, fresh, subscriptions, .. } = open;
        if fresh {
            self.end_session(&session);
        }
        let resumed = self.sessions.0.contains_key(&session);
        if let Some(fault) = self.sessions.change(&session, subscriptions, &[]) {
            return Closed::new(handle, Some(fault)).into();
        }
        let opened = SessionOpened::new(handle, resumed, self.sessions.0[&session].clone());
        self.attach((connection, handle), session, credit, sender);
        opened.into()
    }

    /// Returns whether there was one.
    fn end_session(&mut self, name: &str) -> bool {
        self.queues.remove(name);
        self.sessions.0.remove(name).is_some()
    }

    fn store(&mut self, connection: u64, publish: Publish) -> Receipts {
        let (queue, epoch) = &self.streams[&(connection, publish.handle)];
        let next = self.positions.entry(*epoch).or_default();
        assert!(publish.first <= *next, "the client skipped a message");
        let is_bad = |sent: &Envelope| sent.message.ends_with(b"refuse");
        let all_bad = publish.atomic && publish.messages.iter().any(is_bad);
        let mut runs = Vec::new();
        for (number, sent) in (publish.first..).zip(publish.messages) {
            let refused = all_bad || is_bad(&sent);
            let targets =
                if queue == TOPICS { self.sessions.route(&sent.message) } else { vec![queue.clone()] };
            let accepted = if targets.is_empty() { SHED } else { STORED };
            runs.push(OutcomeRun::new(1, if refused { FULL } else { accepted }));
            if number == *next {
                *next += 1;
                for target in targets {
                    self.queues
                        .entry(target)
                        .or_default()
                        .extend((!refused).then(|| Delivery::new(1, sent.clone())));
                }
            }
        }
        Receipts::new(publish.handle, publish.first, runs, "no room".into(), None)
    }

    fn settle(&mut self, key: Key, run: &SettleRun) {
        let consumer = self.consumers.get_mut(&key).unwrap();
        let tags = run.first..run.first + u64::from(run.count);
        if tags.end > consumer.next_tag {
            consumer.credit = 0;
        }
        let settled: Vec<_> = consumer.unsettled.extract_if(tags, |_, _| true).collect();
        if matches!(run.verdict, Verdict::Retry(_) | Verdict::Release) {
            let queue = self.queues.entry(consumer.queue.clone()).or_default();
            for (_, mut delivery) in settled.into_iter().rev() {
                delivery.attempt += u32::from(run.verdict != Verdict::Release);
                queue.push_front(delivery);
            }
        }
    }

    fn detach(&mut self, key: Key) {
        if self.consumers.contains_key(&key) {
            self.settle(key, &SettleRun::new(0, u32::MAX, Verdict::Retry(None)));
            self.consumers.remove(&key);
        }
    }

    fn deliver(&mut self) {
        for (&(_, handle), consumer) in &mut self.consumers {
            let Some(queue) = self.queues.get_mut(&consumer.queue) else { continue };
            while let count @ 1.. = consumer.credit.min(queue.len()).min(MAX_BATCH) {
                let deliveries: Vec<_> = queue.drain(..count).collect();
                consumer.unsettled.extend((consumer.next_tag..).zip(deliveries.iter().cloned()));
                consumer.sender.send(Deliver::new(handle, consumer.next_tag, deliveries).into()).unwrap();
                consumer.next_tag += count as u64;
                consumer.credit -= count;
            }
        }
    }

    fn status(&self) -> Bytes {
        let queues = self.queues.iter().map(|(name, queue)| {
            let depth = queue.len();
            json!({"manager": "main", "name": name, "storage": "hybrid", "accepted": depth, "depth": depth})
        });
        let queues: Vec<_> = queues.collect();
        json!({"version": "0.0.0", "managers": [{"name": "main"}], "queues": queues}).to_string().into()
    }
}
