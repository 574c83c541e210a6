//! Three brokers with channels between them, each of which crashes by itself.
//!
//! ```text
//! tolls  -> station --dials--> region --dials--> centre -> tolls
//! orders <-         <---------        <- orders
//! ```

mod clients;
mod model;
mod settings;

use std::time::Duration;

use fastrand::Rng;

use self::clients::{Carrier, Sink, Source};
use self::model::Model;
use self::settings::settings;
use super::node::{Sabotage, WORKERS};
use super::scenario::pick;
use super::site::Site;
use super::tally::Tally;
use super::wires::Wires;

const NAMES: [&str; 3] = ["station", "region", "centre"];
const STATION: usize = 0;
const REGION: usize = 1;
const CENTRE: usize = 2;
const STEPS: usize = 40_000;
/// More steps than healthy brokers go without progress.
const PATIENCE: usize = 400_000;

pub(super) struct Chain {
    random: Rng,
    sites: [Site; 3],
    wires: Wires,
    carriers: [Carrier; 2],
    sources: [Source; 2],
    sinks: [Sink; 5],
    model: Model,
    /// Whether stores are wiped and put back in time.
    loses_stores: bool,
    is_calm: bool,
}

impl Chain {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let sites = [STATION, REGION, CENTRE]
            .map(|place| Site::new(settings(place, &mut random), sabotage, &mut random));
        let sinks = [(CENTRE, "tolls"), (STATION, "orders")];
        let [first, second] = sinks.map(|(site, queue)| Sink::new(site, queue));
        let [third, fourth, fifth] = [STATION, REGION, CENTRE].map(|site| Sink::new(site, "dead-letter"));
        Self {
            carriers: [STATION, REGION].map(|place| Carrier::new(place, &sites[place])),
            sources: [Source::new(STATION, "tolls"), Source::new(REGION, "orders")],
            sinks: [first, second, third, fourth, fifth],
            wires: Wires::new(pick(&mut random, [100, 1000, 30_000])),
            model: Model::new(pick(&mut random, [0, 0, 30])),
            loses_stores: random.u8(..4) == 0,
            is_calm: false,
            sites,
            random,
        }
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..STEPS {
            self.step();
            let site = &mut self.sites[self.random.usize(..NAMES.len())];
            match self.random.u32(..6000) {
                0..3 => site.doom(&mut self.random),
                3 => site.stop(),
                4 => site.toggle_full_disk(&mut self.random),
                5..9 => self.sinks[self.random.usize(..2)].is_away ^= true,
                _ => {}
            }
        }
        (self.is_calm, self.wires.is_calm) = (true, true);
        self.sinks.iter_mut().for_each(|sink| sink.is_away = false);
        self.sites.iter_mut().for_each(Site::calm_down);
        let (mut steps, mut last_depth) = (0, u64::MAX);
        while last_depth > 0
            || !self.sites.iter().all(Site::is_serving)
            || !self.sources.iter().all(Source::is_done)
        {
            self.step();
            let depth = self.sites.iter().map(Site::depth).sum();
            steps = if depth < std::mem::replace(&mut last_depth, depth) { 0 } else { steps + 1 };
            assert!(steps < PATIENCE, "forwarding is stuck: {:#?}", self.sites.each_ref().map(Site::status));
        }
        self.sites.iter().for_each(|site| self.model.look_at(site.status()));
        self.model.conclude()
    }

    /// Lets a little time pass, and one thing happen.
    fn step(&mut self) {
        let Self { random, sites, wires, model, .. } = self;
        let pause = if random.u16(..400) == 0 { random.u64(..600_000) } else { random.u64(..500) };
        model.now = model.now + Duration::from_micros(pause);
        let (place, worker) = (random.usize(..NAMES.len()), random.usize(..WORKERS));
        sites.iter_mut().for_each(|site| site.set_time(model.now));
        match random.u8(..20) {
            0 => self.sources[random.usize(..2)].act(wires, model, self.is_calm, random),
            1..3 => self.sinks[random.usize(..self.sinks.len())].act(wires, model),
            3..7 => self.carriers[random.usize(..2)].act(wires, model, random),
            7..12 => wires.carry(sites, model.now, random),
            12..16 => sites[place].report(worker),
            _ => sites[place].work(worker),
        }
        for (place, site) in sites.iter_mut().enumerate() {
            wires.post(site.advance());
            if site.has_ended() {
                model.look_at(site.status());
                wires.sever(place);
                let end = site.end(self.loses_stores && !self.is_calm, random);
                for event in ["crashes", "crashes among channels"] {
                    model.tally.note_many(event, end.is_crash.into());
                }
                if end.is_store_lost {
                    model.store_lost();
                }
            } else if random.u8(..100) == 0 {
                site.start(model.now, random);
            }
        }
    }
}
