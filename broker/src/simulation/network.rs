//! The clients and their connections, which delay frames, stall and break.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use mq_protocol::{DEAD_LETTER, TOPICS};

use super::consumer::Consumer;
use super::model::Model;
use super::node::Node;
use super::scenario::{MIXED, QUEUES, VAULT, Weather, pick};
use super::sender::Sender;
use super::topics::{HOLDERS, Mood, Reader};
use crate::manager::io::{ConnectionId, Input, Peer, delivery_cost};
use crate::time::Time;

/// Every connection has one handle.
pub(super) const HANDLE: u32 = 0;

#[derive(Debug, Default)]
struct Link {
    to_broker: VecDeque<ClientFrame>,
    to_client: VecDeque<BrokerFrame>,
    stalled_until: Time,
    /// The client that has it. Once that has let go, the broker reads what is left and then learns of the end.
    owner: Option<usize>,
}

/// What a client wants after a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Stay,
    HangUp,
}

enum Role {
    Sender(Sender),
    Consumer(Consumer),
    Reader(Reader),
}

struct Client {
    role: Role,
    link: Option<ConnectionId>,
    last_link: ConnectionId,
}

pub(super) struct Network {
    clients: Vec<Client>,
    links: BTreeMap<ConnectionId, Link>,
    next_link: ConnectionId,
    link_odds: u32,
    /// In the last life, nothing goes wrong and no new messages are made.
    pub(super) calm: bool,
}

impl Network {
    pub(super) fn new(Weather { link_odds, topics, .. }: Weather, random: &mut Rng) -> Self {
        let publishers = [TOPICS; 4].into_iter().filter(|_| topics);
        let senders = QUEUES
            .into_iter()
            .chain([VAULT])
            .chain(publishers)
            .map(|queue| Role::Sender(Sender::new(queue, random)));
        let readers = (0..HOLDERS.len()).filter(|_| topics).map(|holder| Role::Reader(Reader::new(holder)));
        let consumers =
            QUEUES.into_iter().chain([MIXED, DEAD_LETTER]).map(|queue| Role::Consumer(Consumer::new(queue)));
        let clients = senders
            .chain(consumers)
            .chain(readers)
            .map(|role| Client { role, link: None, last_link: 0 })
            .collect();
        Self { clients, links: BTreeMap::new(), next_link: 1, link_odds, calm: false }
    }

    pub(super) fn consumers(&mut self) -> impl Iterator<Item = &mut Consumer> {
        self.clients.iter_mut().filter_map(|client| match &mut client.role {
            Role::Consumer(consumer) => Some(consumer),
            _ => None,
        })
    }

    pub(super) fn set_moods(&mut self, mut mood: impl FnMut() -> Mood) {
        for client in &mut self.clients {
            if let Role::Reader(reader) = &mut client.role {
                reader.mood = mood();
            }
        }
    }

    /// Whether every message has its answer.
    pub(super) fn is_sent(&self) -> bool {
        self.clients
            .iter()
            .all(|client| !matches!(&client.role, Role::Sender(sender) if !sender.is_finished()))
    }

    pub(super) fn post(&mut self, frames: Vec<(ConnectionId, BrokerFrame)>) {
        for (connection, frame) in frames {
            self.links.entry(connection).and_modify(|link| link.to_client.push_back(frame));
        }
    }

    pub(super) fn cut_all(&mut self, model: &mut Model) {
        self.links.clear();
        (0..self.clients.len()).for_each(|client| self.hang_up(client, model));
    }

    /// Lets one client do something. The manager hears nothing of it yet.
    pub(super) fn act(&mut self, model: &mut Model, random: &mut Rng) -> bool {
        let index = random.usize(..self.clients.len());
        let Client { role, link, last_link } = &mut self.clients[index];
        let lingers = self.links.contains_key(last_link);
        match (role, link.and_then(|id| self.links.get_mut(&id))) {
            (Role::Sender(sender), Some(link)) if !self.calm => {
                sender.act(&mut link.to_broker, model, random)
            }
            (Role::Consumer(consumer), Some(link)) => consumer.act(&mut link.to_broker, model, random),
            (Role::Reader(reader), Some(link)) => reader.act(&mut link.to_broker, model, random),
            (Role::Reader(reader), None) if !reader.would_connect(lingers) => {}
            (Role::Sender(_), Some(_)) => {}
            (Role::Consumer(consumer), None) if consumer.away || (consumer.queue == VAULT && lingers) => {}
            (role, None) => {
                let open = match role {
                    Role::Sender(sender) => sender.connect(random),
                    Role::Consumer(consumer) => consumer.connect(random),
                    Role::Reader(reader) => reader.connect(model, random),
                };
                self.links.insert(
                    self.next_link,
                    Link { to_broker: [open].into(), owner: Some(index), ..Link::default() },
                );
                (*link, *last_link) = (Some(self.next_link), self.next_link);
                self.next_link += 1;
            }
        }
        false
    }

    /// Moves a link's frames, or breaks it. Says whether the manager heard anything.
    pub(super) fn carry(&mut self, node: &mut Node, model: &mut Model, random: &mut Rng) -> bool {
        let now = model.now;
        let busy = |link: &Link| {
            link.stalled_until <= now
                && (link.owner.is_none() || !link.to_broker.is_empty() || !link.to_client.is_empty())
        };
        let busy: Vec<_> = self.links.iter().filter(|(_, link)| busy(link)).map(|(&id, _)| id).collect();
        let Some((id, link)) = random.choice(busy).and_then(|id| Some((id, self.links.get_mut(&id)?))) else {
            return false;
        };
        if let Some(owner) = link.owner.filter(|_| !self.calm && random.u32(..self.link_odds) == 0) {
            link.stalled_until = now + Duration::from_millis(pick(random, [0, 20, 3000]));
            if random.bool() {
                link.to_broker.truncate(random.usize(..=link.to_broker.len()));
                model.tally.note("links cut");
                self.hang_up(owner, model);
            }
            return false;
        }
        if link.owner.is_some() && random.bool() {
            return self.hear(id, node, model);
        }
        if node.manager.is_congested() {
            return false;
        }
        let frames = random.usize(1..4).min(link.to_broker.len());
        link.to_broker.drain(..frames).for_each(|frame| node.manager.handle(Input::Frame(id, frame)));
        if link.owner.is_none() && frames == 0 {
            self.links.remove(&id);
            node.manager.handle(Input::Disconnected(id));
            return true;
        }
        frames > 0
    }

    /// Gives a client its frames. Says whether the manager heard that deliveries have left.
    fn hear(&mut self, connection: ConnectionId, node: &mut Node, model: &mut Model) -> bool {
        let mut flushed = false;
        while let Some(Link { to_broker, to_client, owner: Some(owner), .. }) =
            self.links.get_mut(&connection)
            && let Some(frame) = to_client.pop_front()
        {
            if let BrokerFrame::Deliver(deliver) = &frame {
                let cost = deliver
                    .deliveries
                    .iter()
                    .map(|delivery| delivery_cost(delivery.envelope.message.len()))
                    .sum();
                node.manager.handle(Input::Flushed(Peer { connection, handle: HANDLE }, cost));
                flushed = true;
            }
            let owner = *owner;
            let next = match &mut self.clients[owner].role {
                Role::Sender(sender) => sender.receive(frame, to_broker, model),
                Role::Consumer(consumer) => consumer.receive(frame, model),
                Role::Reader(reader) => reader.receive(frame, model),
            };
            if next == Next::HangUp {
                self.hang_up(owner, model);
            }
        }
        flushed
    }

    fn hang_up(&mut self, client: usize, model: &mut Model) {
        let client = &mut self.clients[client];
        if let Some(link) = client.link.take().and_then(|id| self.links.get_mut(&id)) {
            link.owner = None;
        }
        match &mut client.role {
            Role::Sender(sender) => sender.disconnected(),
            Role::Reader(reader) => reader.disconnected(model),
            Role::Consumer(_) => {}
        }
    }
}
