//! The stations: a connection each, and Poisson traffic in every lane.

use std::net::SocketAddr;

use mq_client::{Client, Error, Publisher};

use crate::failure::Failure;
use crate::ledger::Ledger;
use crate::scenario::{self, LANES_PER_STATION, QUEUE};

pub(crate) struct Stations {
    server: SocketAddr,
    open: Vec<(Client, Publisher)>,
    random: fastrand::Rng,
    /// When the next vehicle passes, in whichever lane.
    next_passage: f64,
}

impl Stations {
    pub(crate) fn new(server: SocketAddr, random: fastrand::Rng) -> Self {
        Self { server, open: Vec::new(), random, next_passage: 0.0 }
    }

    /// Connects more stations, until there are so many.
    pub(crate) async fn open(&mut self, stations: usize) -> Result<(), Failure> {
        for station in self.open.len()..stations {
            let client = Client::builder().name(format!("station-{station}")).connect(self.server).await?;
            let publisher = client.publisher(QUEUE)?;
            self.open.push((client, publisher));
        }
        Ok(())
    }

    /// Publishes the passages up to `until`, waits for their receipts, and gives the times of those accepted.
    pub(crate) async fn publish(&mut self, until: f64, ledger: &mut Ledger) -> Result<Vec<f64>, Failure> {
        let mut passages = self.draw(until);
        // Brings each station's passages together, so that its publisher can batch them.
        passages.sort_by_key(|&(_, lane)| lane);
        let mut pending = Vec::with_capacity(passages.len());
        for (time, lane) in passages {
            let passage = ledger.issue(lane);
            let (_, publisher) = &self.open[lane / LANES_PER_STATION];
            pending.push((time, passage, publisher.send(passage.encode()).await?));
        }
        let mut accepted = Vec::with_capacity(pending.len());
        for (time, passage, receipt) in pending {
            match receipt.await {
                Ok(_) => accepted.push(time),
                Err(Error::Refused(_)) => ledger.refuse(passage),
                Err(error) => return Err(error.into()),
            }
        }
        accepted.sort_by(f64::total_cmp);
        Ok(accepted)
    }

    pub(crate) async fn close(self) -> Result<(), Failure> {
        futures_util::future::try_join_all(self.open.iter().map(|(client, _)| client.close())).await?;
        Ok(())
    }

    /// Equal Poisson lanes add up to one Poisson stream, in which each passage picks a lane at random.
    fn draw(&mut self, until: f64) -> Vec<(f64, usize)> {
        let (lanes, mean_gap) =
            (self.open.len() * LANES_PER_STATION, scenario::rate(self.open.len()).recip());
        let mut passages = Vec::new();
        while self.next_passage < until {
            passages.push((self.next_passage, self.random.usize(..lanes)));
            self.next_passage += scenario::exponential(&mut self.random, mean_gap);
        }
        passages
    }
}
