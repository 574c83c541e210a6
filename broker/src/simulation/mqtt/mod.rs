//! MQTT clients that publish to one another through the real conversations, and a broker that crashes.

mod device;
mod model;

use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio_util::sync::CancellationToken;

use self::device::Device;
use self::model::{Model, PUBLISHERS};
use super::node::{Sabotage, WORKERS};
use super::scenario::pick;
use super::site::Site;
use super::tally::Tally;
use super::wires::Wires;
use crate::Config;
use crate::listener::mqtt::Door;
use crate::listener::mqtt::stand_in::StandIn;
use crate::manager::io::{CatchUp, ConnectionId};
use crate::time::Time;

const STEPS: usize = 120_000;
/// More steps than a healthy broker needs to finish all that is under way.
const PATIENCE: usize = 3_000_000;
/// The publishers, and a visitor with a clean session.
const DEVICES: usize = PUBLISHERS + 1;

struct Connection<'a> {
    stand_in: StandIn<'a>,
    /// A page of retained messages that it waits for. It asks the manager for nothing else meanwhile.
    catch_up: Option<CatchUp>,
}

/// What ends with a life of the broker.
struct Life<'a> {
    door: &'a Door,
    connections: [Option<Connection<'a>>; DEVICES],
    /// The wire of the connection whose page the manager is reading.
    catching_up: Option<ConnectionId>,
}

pub(super) struct Fleet {
    random: Rng,
    config: Config,
    site: Site,
    wires: Wires,
    devices: [(Device, ConnectionId); DEVICES],
    model: Model,
    /// Only differences from this matter.
    origin: Instant,
    now: Time,
    steps: usize,
}

impl Fleet {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let text = format!(
            "mqtt.in_flight = {}\n[managers.m.sessions]\nidle_after = '{}'\nmax_ready = {}",
            pick(&mut random, [1, 4, 256]),
            pick(&mut random, ["5ms", "200ms", "1h"]),
            pick(&mut random, [2, 100]),
        );
        let mut config = Config::from_toml(&text).unwrap();
        let settings = &mut config.managers[0];
        settings.memory = pick(&mut random, [1 << 20, 16 << 20]);
        settings.sessions.memory = pick(&mut random, [64 << 10, 256 << 10]);
        settings.segment_bytes = pick(&mut random, [32 << 10, 64 << 10]);
        Self {
            site: Site::new(settings.clone(), sabotage, &mut random),
            wires: Wires::new(pick(&mut random, [300, 30_000])),
            devices: std::array::from_fn(|place| (Device::new(place, &mut random), 0)),
            model: Model::default(),
            origin: Instant::now(),
            now: Time::default(),
            steps: 0,
            config,
            random,
        }
    }

    pub(super) fn run(mut self) -> Tally {
        loop {
            let door = Door::new(&self.config, CancellationToken::new());
            let mut life = Life { door: &door, connections: Default::default(), catching_up: None };
            self.site.start(self.now, &mut self.random);
            while !self.site.has_ended() {
                self.step(&mut life);
                if self.is_done() {
                    return self.model.tally;
                }
            }
            self.wires.sever(0);
            let is_crash = self.site.end(false, &mut self.random).is_crash;
            for event in ["crashes", "crashes under MQTT"] {
                self.model.tally.note_many(event, is_crash.into());
            }
        }
    }

    fn is_done(&mut self) -> bool {
        let is_idle =
            self.model.is_calm && self.devices.iter().all(|(device, _)| device.is_idle(&self.model));
        assert!(
            self.steps < STEPS + PATIENCE,
            "messages are lost on their way, or stuck: {:#?} {:#?} {:#?}",
            self.model,
            self.devices,
            self.site.status()
        );
        is_idle && self.model.is_complete() && self.site.depth() == 0
    }

    /// Lets a little time pass, and one thing happen.
    fn step(&mut self, life: &mut Life<'_>) {
        let Self { random, site, wires, .. } = self;
        let pause = if random.u16(..400) == 0 { random.u64(..300_000) } else { random.u64(..200) };
        (self.now, self.steps) = (self.now + Duration::from_micros(pause), self.steps + 1);
        site.set_time(self.now);
        if self.steps == STEPS {
            (self.model.is_calm, wires.is_calm) = (true, true);
            site.calm_down();
        }
        let (place, worker) = (random.usize(..DEVICES), random.usize(..WORKERS));
        match random.u32(..10_000) {
            0..2 if !self.model.is_calm => site.doom(random),
            2 if !self.model.is_calm && random.bool() => site.stop(),
            3..8 if !self.model.is_calm => {
                life.connections[place].iter_mut().for_each(|own| own.stand_in.end())
            }
            8..6000 => self.serve(place, life),
            6000..8000 => wires.carry(std::slice::from_mut(site), self.now, random),
            8000..9000 => site.report(worker),
            _ => site.work(worker),
        }
        self.wires.post(self.site.advance());
        if let Some(stride) = self.site.take_stride() {
            let asker = life.catching_up.take();
            let place = self.devices.iter().position(|(_, wire)| Some(*wire) == asker);
            if let Some(connection) = place.and_then(|place| life.connections[place].as_mut()) {
                connection.catch_up = None;
                connection.stand_in.caught_up(stride);
            }
        }
    }

    /// One turn of a device, or of its connection.
    fn serve<'a>(&mut self, place: usize, life: &mut Life<'a>) {
        let Self { random, wires, model, now, .. } = self;
        let ((device, wire), instant) = (&mut self.devices[place], self.origin + now.since(Time::default()));
        if life.connections[place].take_if(|own| own.stand_in.is_over() || !wires.is_up(*wire)).is_some() {
            wires.hang_up(*wire);
        }
        let Some(Connection { stand_in, catch_up }) = &mut life.connections[place] else {
            if wires.is_gone(*wire) && (model.is_calm || random.u8(..50) == 0) {
                *wire = wires.connect(0);
                life.connections[place] =
                    Some(Connection { stand_in: StandIn::new(device.connect(), life.door), catch_up: None });
            }
            return;
        };
        match random.u8(..6) {
            0 => stand_in.from_client.extend(device.act(model, random)),
            1 => stand_in.from_client.extend(
                stand_in.to_client.pop_front().into_iter().flat_map(|packet| device.take(packet, model)),
            ),
            2 => (0..random.u8(1..4)).for_each(|_| stand_in.read(instant)),
            3 => stand_in.write(instant),
            4 => wires.receive(*wire, *now).into_iter().for_each(|frame| stand_in.hear(frame, instant)),
            _ if catch_up.is_none() => {
                let frames;
                (frames, *catch_up) = stand_in.take_work();
                frames.into_iter().for_each(|frame| wires.send(*wire, frame));
            }
            _ => {
                if let Some((request, manager)) =
                    catch_up.clone().filter(|_| life.catching_up.is_none()).zip(self.site.manager())
                {
                    life.catching_up = Some(*wire);
                    manager.catch_up(request);
                }
            }
        }
    }
}
