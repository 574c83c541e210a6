//! A link that can be cut, made to lose one direction, or pointed at a restarted broker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

#[derive(Clone, Copy)]
struct Route {
    target: SocketAddr,
    /// A connection ends when this changes.
    generation: u64,
    swallow_replies: bool,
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
        let (route, routes) = watch::channel(Route { target, generation: 0, swallow_replies: false });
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

    /// The bytes that clients have sent.
    pub fn sent_bytes(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// Loses all that the broker says, until the next cut.
    pub fn swallow_replies(&self) {
        self.route.send_modify(|route| route.swallow_replies = true);
    }

    /// Cuts every connection. New ones go to this target.
    pub fn cut(&self, target: SocketAddr) {
        self.route.send_modify(|route| {
            *route = Route { target, generation: route.generation + 1, swallow_replies: false }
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
    let Route { target, generation, .. } = *routes.borrow();
    let mut broker = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let current = routes.clone();
    let replies = async {
        let mut buffer = vec![0; 64 << 10];
        while let read @ 1.. = from_broker.read(&mut buffer).await? {
            if !current.borrow().swallow_replies {
                to_client.write_all(&buffer[..read]).await?;
            }
        }
        Ok(())
    };
    let requests = async {
        let mut buffer = vec![0; 64 << 10];
        while let read @ 1.. = from_client.read(&mut buffer).await? {
            sent.fetch_add(read as u64, Ordering::Relaxed);
            to_broker.write_all(&buffer[..read]).await?;
        }
        Ok(())
    };
    tokio::select! {
        requested = requests => requested,
        replied = replies => replied,
        _ = routes.wait_for(|route| route.generation != generation) => Ok(()),
    }
}
