//! A link that can be cut, slowed, made to lose what it carries, or pointed at a restarted broker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

/// How many reads may be on the way in each direction.
const PIECES_IN_FLIGHT: usize = 4096;

#[derive(Clone, Copy)]
struct Route {
    /// With none, connections end at once.
    target: Option<SocketAddr>,
    /// A connection ends when this changes.
    generation: u64,
    swallow_requests: bool,
    swallow_replies: bool,
    /// In each direction.
    delay: Duration,
    /// The bytes a second that each connection carries in each direction.
    bandwidth: Option<u64>,
}

/// Passes connections on to a broker.
pub struct Relay {
    address: SocketAddr,
    route: watch::Sender<Route>,
    accepting: JoinHandle<()>,
    sent: Arc<AtomicU64>,
}

impl Relay {
    /// Listens on a free port.
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address");
        let (route, routes) = watch::channel(Route {
            target: Some(target),
            generation: 0,
            swallow_requests: false,
            swallow_replies: false,
            delay: Duration::ZERO,
            bandwidth: None,
        });
        let sent = Arc::new(AtomicU64::new(0));
        let counter = sent.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, routes.clone(), counter.clone()));
            }
        });
        Self { address, route, accepting, sent }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The bytes that it has passed from clients to the broker.
    pub fn sent_bytes(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// Loses all that the broker says, until the next cut.
    pub fn swallow_replies(&self) {
        self.route.send_modify(|route| route.swallow_replies = true);
    }

    /// Loses all that either side says, and even that it hangs up, until the next cut.
    pub fn swallow(&self) {
        self.route.send_modify(|route| (route.swallow_requests, route.swallow_replies) = (true, true));
    }

    /// Delays each direction by half of this.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.route.send_modify(|route| route.delay = round_trip / 2);
    }

    /// Carries at most so many bytes a second, for each connection and direction.
    pub fn throttle(&self, bandwidth: u64) {
        self.route.send_modify(|route| route.bandwidth = Some(bandwidth));
    }

    /// Cuts every connection. New ones go to this target.
    pub fn cut(&self, target: SocketAddr) {
        self.reroute(Some(target));
    }

    /// Cuts every connection, and lets none through until the next cut.
    pub fn sever(&self) {
        self.reroute(None);
    }

    fn reroute(&self, target: Option<SocketAddr>) {
        self.route.send_modify(|route| {
            (route.target, route.generation) = (target, route.generation + 1);
            (route.swallow_requests, route.swallow_replies) = (false, false);
        });
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn carry(
    mut client: TcpStream,
    mut routes: watch::Receiver<Route>,
    sent: Arc<AtomicU64>,
) -> std::io::Result<()> {
    let Route { target: Some(target), generation, .. } = *routes.borrow() else { return Ok(()) };
    let mut broker = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
    let (current, replied) = (routes.clone(), AtomicU64::new(0));
    tokio::select! {
        ended = pass(from_client, to_broker, &current, |route| route.swallow_requests, &sent) => ended,
        ended = pass(from_broker, to_client, &current, |route| route.swallow_replies, &replied) => ended,
        _ = routes.wait_for(|route| route.generation != generation) => Ok(()),
    }
}

/// Carries one direction, until its sender hangs up.
async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    routes: &watch::Receiver<Route>,
    swallows: fn(&Route) -> bool,
    count: &AtomicU64,
) -> std::io::Result<()> {
    let (line, mut arriving) = mpsc::channel(PIECES_IN_FLIGHT);
    let reading = async move {
        let (mut buffer, mut free_at) = (vec![0; 64 << 10], Instant::now());
        loop {
            let piece = routes.borrow().bandwidth.map_or(buffer.len(), |rate| (rate as usize / 100).max(1));
            let piece = piece.min(buffer.len());
            let Ok(read @ 1..) = from.read(&mut buffer[..piece]).await else { break };
            let route = *routes.borrow();
            let crossing = route.bandwidth.map_or(0.0, |rate| read as f64 / rate as f64);
            free_at = free_at.max(Instant::now()) + Duration::from_secs_f64(crossing);
            if !swallows(&route) && line.send((free_at + route.delay, buffer[..read].to_vec())).await.is_err()
            {
                break;
            }
        }
        if routes.borrow().swallow_requests {
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    let writing = async {
        while let Some((due, bytes)) = arriving.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&bytes).await?;
            count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        Ok(())
    };
    tokio::try_join!(reading, writing).map(drop)
}
