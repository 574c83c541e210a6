//! Lanes, stations and a centre as real processes, which are killed and cut off while records pass through them.

mod lane;
mod post;

use std::fmt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;

use self::lane::Lane;
use self::post::Post;
use crate::{Site, soon};

const LANES_PER_STATION: u64 = 2;

/// The size of a run.
#[derive(Clone, Copy, Debug)]
pub struct Road {
    /// How many stations there are, with two lanes each.
    pub stations: u64,
    /// The records of all the lanes together.
    pub records: u64,
    /// The time over which the lanes make them.
    pub span: Duration,
    /// Chooses the faults. Where in a program's work each one falls is up to the machine.
    pub seed: u64,
}

/// What a run has done to the road.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// SIGKILLs of lanes.
    pub lanes: u64,
    /// SIGKILLs of stations.
    pub stations: u64,
    /// SIGKILLs of the centre.
    pub centre: u64,
    /// Links that were cut or fell silent.
    pub links: u64,
}

impl Road {
    /// Panics unless every record reaches the centre once, in the order of its lane, and the accounts agree.
    pub async fn run(self) -> Faults {
        let (count, mut random) = (self.stations * LANES_PER_STATION, Rng::with_seed(self.seed));
        let mut centre = Post::start("[managers.centre]".to_owned()).await;
        let mut stations = Vec::new();
        for number in 0..self.stations {
            stations.push(Post::start(station_config(number, &centre)).await);
        }
        let share = |lane| (self.records + lane) / count;
        let lanes: Vec<_> = (0..count)
            .map(|lane| {
                Lane::start(
                    lane,
                    share(lane),
                    self.span,
                    stations[(lane / LANES_PER_STATION) as usize].door(),
                )
            })
            .collect();

        let (mut faults, started) = (Faults::default(), Instant::now());
        while started.elapsed() < self.span {
            tokio::time::sleep(Duration::from_millis(random.u64(20..200))).await;
            let (station, outage) =
                (random.usize(..stations.len()), Duration::from_millis(random.u64(..1500)));
            match random.u8(..20) {
                0 => faults.centre += centre.kill(outage).await,
                1..3 => faults.links += centre.cut_off(outage, &mut random),
                3..7 => faults.links += stations[station].cut_off(outage, &mut random),
                7..13 => faults.stations += stations[station].kill(outage).await,
                _ => faults.lanes += lanes[random.usize(..lanes.len())].kill(),
            }
            join_all(stations.iter_mut().chain([&mut centre]).map(|post| post.recover(Instant::now()))).await;
        }

        let later = Instant::now() + Duration::from_secs(60);
        join_all(stations.iter_mut().chain([&mut centre]).map(|post| post.recover(later))).await;
        join_all(lanes.into_iter().map(Lane::finish)).await;
        for (number, station) in (0..).zip(&stations) {
            station.site.forwarded("up").await;
            let own = number * LANES_PER_STATION..(number + 1) * LANES_PER_STATION;
            check_accounts(&station.site, LANES_PER_STATION, own.map(share).sum()).await;
        }
        check_accounts(&centre.site, self.stations, self.records).await;
        check_order(&centre.site, self.records, (0..count).map(share).collect()).await;
        faults
    }
}

fn station_config(number: u64, centre: &Post) -> String {
    format!(
        "heartbeat = '500ms'
         [managers.station-{number}]
         memory = '32MiB'
         segment_size = '1MiB'
         channels.up = {{ from = 'tolls', to = 'mq://{}/tolls', compress = {} }}",
        centre.door(),
        number.is_multiple_of(2)
    )
}

async fn check_accounts(site: &Site, senders: u64, records: u64) {
    assert_eq!(site.queue("tolls").await.books.accepted, records, "records are lost or doubled");
    let origins = site.origins_when(|_| true).await;
    assert_eq!(origins.len() as u64, senders, "{origins:#?}");
    assert_eq!(origins.iter().map(|origin| origin.received).sum::<u64>(), records, "{origins:#?}");
    assert!(origins.iter().all(|origin| origin.gaps.is_empty()), "{origins:#?}");
}

async fn check_order(centre: &Site, records: u64, expected: Vec<u64>) {
    let mut consumer = centre.client().await.consumer("tolls").prefetch(4096).await.expect("a consumer");
    let mut next = vec![0; expected.len()];
    for _ in 0..records {
        let delivery = soon(consumer.recv()).await.expect("no failure").expect("a record");
        let (lane, number) = lane::read(delivery.payload());
        assert_eq!(number, next[lane], "lane {lane} is out of order");
        next[lane] += 1;
        delivery.ack();
    }
    assert_eq!(next, expected);
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lanes, stations, centre, links } = self;
        write!(
            f,
            "{lanes} kills of lanes, {stations} of stations, {centre} of the centre, and {links} broken links"
        )
    }
}
