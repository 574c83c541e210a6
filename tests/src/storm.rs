//! A restart under a fleet whose every client has a password of its own to be checked.

use std::fs;
use std::time::{Duration, Instant};

use mq_client::{Client, ClientBuilder, Receipt};

use crate::{Site, password_of, soon};

const CONFIG: &str =
    "password_file = 'passwords'\nusers.admin.role = 'admin'\nusers.'bus-*'.put = ['reports']";
/// The early client's. The broker hangs up after three of them in silence, and so does the client.
const HEARTBEAT: Duration = Duration::from_secs(1);
const SAMPLING: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(900);

/// What happened after the restart.
#[derive(Debug, Default)]
pub struct Storm {
    /// When the broker had how many of the fleet, at each look.
    pub counts: Vec<(Duration, u64)>,
    /// How often a count was below the one before.
    pub falls: usize,
    /// How many of the fleet were connected a while after the last had come.
    pub staying: usize,
    /// How often the early client had to connect again.
    pub early_reconnects: u64,
    /// Its messages.
    pub receipts: u64,
    /// The longest that it waited for a receipt.
    pub slowest_receipt: Duration,
}

impl Storm {
    /// Has so many clients, with the library's usual settings, wait for a broker and come all at once.
    pub async fn run(clients: usize) -> Self {
        let mut site = Site::new(CONFIG);
        site.add_users(&["bus-0", "admin"]).await;
        // One hash will do for all, since the broker checks it anew for each user.
        let file = fs::read_to_string(site.path("passwords")).expect("the passwords");
        let hash = file.lines().find_map(|line| line.strip_prefix("bus-0:")).expect("a hash");
        let others: String = (1..clients).map(|number| format!("bus-{number}:{hash}\n")).collect();
        fs::write(site.path("passwords"), format!("{file}{others}")).expect("the folder is writable");
        site.restart().await;
        let address = site.keep_address();

        let bus =
            |number| ClientBuilder::default().credentials(format!("bus-{number}"), password_of("bus-0"));
        let eager = site
            .builder()
            .heartbeat(HEARTBEAT)
            .reconnect_backoff(Duration::from_millis(1), Duration::from_millis(2));
        site.kill().await;
        let fleet: Vec<Client> =
            (0..clients).map(|number| bus(number).connect_lazy(address).expect("settings")).collect();
        let early = eager.connect_lazy(address).expect("settings");
        site.restart().await;
        soon(early.connected()).await.expect("it gets in");

        let (mut storm, started, publisher) =
            (Self::default(), Instant::now(), early.publisher("reports").expect("a name"));
        let (mut connected_for, mut whole_since) = (Duration::ZERO, None);
        while whole_since.is_none_or(|then: Instant| then.elapsed() < HEARTBEAT)
            && started.elapsed() < PATIENCE
        {
            let sent = Instant::now();
            assert_eq!(soon(publisher.publish("passage")).await.expect("a receipt"), Receipt::Stored);
            (storm.receipts, storm.slowest_receipt) =
                (storm.receipts + 1, storm.slowest_receipt.max(sent.elapsed()));
            let count = soon(early.status()).await.expect("a status").connections - 1;
            storm.falls += usize::from(storm.counts.last().is_some_and(|&(_, last)| count < last));
            storm.counts.push((started.elapsed(), count));
            let before = std::mem::replace(&mut connected_for, early.connected_for().unwrap_or_default());
            storm.early_reconnects += u64::from(connected_for < before);
            whole_since = whole_since.or((count == clients as u64).then(Instant::now));
            tokio::time::sleep(SAMPLING).await;
        }
        Self { staying: fleet.iter().filter(|bus| bus.is_connected()).count(), ..storm }
    }
}
