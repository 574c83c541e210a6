//! One run: a new broker, a new checker, the fleet's traffic and two subscribers.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::time::Duration;

use indicatif::ProgressBar;
use mq_broker::{Broker, Config};
use mq_client::{Client, Publisher, Session, Subscription};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::{Instant, sleep_until};

use crate::checker::{Eviction, Job};
use crate::crossing::{Collected, Crossing, DONE, READY};
use crate::event::{ENROLLED, Event, FINISHED};
use crate::failure::{Failure, patiently};
use crate::fleet::{self, Journey};
use crate::meter::Measured;
use crate::scenario::Scenario;

const CONFIG: &str = include_str!("../config/fleet.toml");
const CROSSINGS: &str = "vehicle/+/crossing";
/// The fleet publishes what is due this often, in real time.
const TICK: Duration = Duration::from_millis(5);

pub(crate) struct Run<'a> {
    pub(crate) scenario: Scenario,
    pub(crate) store: Option<&'a str>,
    pub(crate) eviction: Eviction,
    /// It counts simulated milliseconds.
    pub(crate) bar: ProgressBar,
}

impl Run<'_> {
    /// Leaves nothing behind, even if `stop` ends it early.
    pub(crate) async fn play(&self, stop: impl Future) -> Result<(Collected, Measured), Failure> {
        let folder = tempfile::Builder::new().prefix("geofence-").tempdir().map_err(Failure::DataDir)?;
        let config = Config::from_toml(CONFIG)?.with_data_dir(folder.path().join("broker"));
        let broker = Broker::start(config.with_native((Ipv4Addr::LOCALHOST, 0))).await?;
        let server = broker.native_addr().expect("the configuration names a listener");
        let temporary_store = || folder.path().join("vehicles.redb").display().to_string();
        let store = self.store.map_or_else(temporary_store, str::to_owned);

        let checker = start_checker(Job { server, store, eviction: self.eviction });
        let outcome = tokio::select! {
            outcome = async { tokio::try_join!(self.publish_and_collect(server), checker) } => outcome,
            _ = stop => Err(Failure::Interrupted),
        };
        broker.stop().await?;
        folder.close()?;
        outcome
    }

    async fn publish_and_collect(&self, server: SocketAddr) -> Result<Collected, Failure> {
        let client = Client::builder().name("fleet").connect(server).await?;
        let mut control_room =
            client.session("control-room").subscribe(CROSSINGS).subscribe("checker/+").await?;
        let exits = Subscription::from(CROSSINGS).with_selector("direction = 'out'");
        client.session("patrol").subscribe(exits).subscribe(DONE).await?.close().await?;

        let topics = client.topics()?;
        let journeys = self.enrol(&topics).await?;
        patiently("the enrolments", collect_until(READY, &mut control_room)).await?;
        // A task of its own, so that it collects while the fleet drives.
        let collector = tokio::spawn(async move { collect_until(DONE, &mut control_room).await });
        self.drive(&topics, journeys).await?;
        let all =
            patiently("the last crossing", async { collector.await.expect("it does not panic") }).await?;

        let mut patrol = client.session("patrol").await?;
        let exits = patiently("the patrol's backlog", collect_until(DONE, &mut patrol)).await?;
        patrol.close().await?;
        client.close().await?;
        Ok(Collected { all, exits })
    }

    async fn enrol(&self, topics: &Publisher) -> Result<Vec<Journey>, Failure> {
        self.bar.set_message("enrolling");
        let mut journeys = Vec::new();
        for vehicle in 0..self.scenario.vehicles {
            let mut journey = Journey::new(&self.scenario, vehicle);
            topics.send(Event::Enrolment(journey.draw_fence()).to_message(vehicle)).await?;
            journeys.push(journey);
        }
        topics.flush().await?;
        topics.publish_to(ENROLLED, "").await?;
        Ok(journeys)
    }

    /// The container goes by the real clock, so each event waits for its time.
    async fn drive(&self, topics: &Publisher, journeys: Vec<Journey>) -> Result<(), Failure> {
        self.bar.set_message("driving");
        let (started, mut sent_until) = (Instant::now(), Duration::ZERO);
        for (at, vehicle, event) in fleet::traffic(journeys, self.scenario.end()) {
            let due = self.scenario.real(at);
            if due > sent_until {
                sent_until = due + TICK;
                sleep_until(started + sent_until).await;
                self.bar.set_position(at as u64);
            }
            topics.send(event.to_message(vehicle)).await?;
        }
        topics.flush().await?;
        topics.publish_to(FINISHED, "").await?;
        Ok(())
    }
}

async fn collect_until(last_topic: &str, session: &mut Session) -> Result<Vec<Crossing>, Failure> {
    let mut crossings = Vec::new();
    loop {
        let delivery = session.recv().await?.ok_or(mq_client::Error::Closed)?;
        if delivery.message().topic.as_deref() == Some(last_topic) {
            delivery.ack();
            return Ok(crossings);
        }
        crossings.push(serde_json::from_slice(delivery.payload())?);
        delivery.ack();
    }
}

/// Runs this program again as the checker. The job goes by a pipe, since a store's URL may hold a password.
async fn start_checker(job: Job) -> Result<Measured, Failure> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--checker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own it misses Ctrl-C, and is killed when the run is dropped.
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
    child.stdin.take().expect("it is piped").write_all(json!(job).to_string().as_bytes()).await?;
    let output = child.wait_with_output().await?;
    match (output.status.success(), String::from_utf8_lossy(&output.stderr).trim()) {
        (true, _) => Ok(serde_json::from_slice(&output.stdout)?),
        (false, "") => Err(Failure::Checker(output.status.to_string())),
        (false, complaint) => Err(Failure::Checker(complaint.to_owned())),
    }
}
