//! A store in a table of MySQL or MariaDB.

mod address;
mod statements;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mysql_async::Conn;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::address::Address;
use self::statements::Request;
use super::{Reply, Store, StoreError, check_batch, check_format};

const MAX_CONNECTIONS: usize = 8;

/// A store in a table of MySQL or MariaDB. It keeps up to eight connections, and replaces those that break.
pub struct MySqlStore {
    address: Address,
    timeout: Duration,
    /// `None` while it is not connected. The driver's pool is not used, since there a connection to a server that
    /// stopped answering can hold up the others.
    idle: Mutex<Option<Vec<Conn>>>,
    turns: Semaphore,
    /// The server's `max_allowed_packet`, as the newest connection found it.
    packet_bytes: AtomicUsize,
}

impl MySqlStore {
    /// How long a call may take, unless [`Self::with_timeout`] sets another time.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

    /// The store at `mysql://USER:PASSWORD@HOST:PORT/DATABASE?table=NAME`, or the same with `mariadb://`.
    ///
    /// The table is `sdo_objects` unless one is named, and connecting creates it if it is missing. Other
    /// parameters are those of `mysql_async`, such as `require_ssl=true`.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        Ok(Self {
            address: Address::parse(url)?,
            timeout: Self::DEFAULT_TIMEOUT,
            idle: Mutex::new(None),
            turns: Semaphore::new(MAX_CONNECTIONS),
            packet_bytes: AtomicUsize::new(usize::MAX),
        })
    }

    /// Sets how long a call may take, with waiting for a connection and making one.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    async fn call(&self, request: Request<'_>) -> Result<Option<Vec<u8>>, StoreError> {
        if self.idle.lock().is_none() && !matches!(request, Request::Inspect { .. }) {
            return Err(StoreError::NotConnected);
        }
        let cause = match tokio::time::timeout(self.timeout, self.on_any_connection(request)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(mysql_async::Error::Server(error))) => error.to_string(),
            Ok(Err(mysql_async::Error::Io(mysql_async::IoError::Io(error)))) => error.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {:?}", self.timeout),
        };
        // Whatever ended this connection has probably ended the others.
        self.idle.lock().iter_mut().for_each(Vec::clear);
        Err(StoreError::Unavailable { place: self.address.place.clone(), cause })
    }

    async fn on_any_connection(&self, request: Request<'_>) -> mysql_async::Result<Option<Vec<u8>>> {
        let _turn = self.turns.acquire().await;
        let idle = self.idle.lock().as_mut().and_then(Vec::pop);
        if let Some(conn) = idle {
            match self.on(conn, request).await {
                // The server may have closed it long ago. Every request is safe to repeat.
                Err(error) if is_disconnection(&error) => {}
                answer => return answer,
            }
        }
        let mut conn = Conn::new(self.address.options.clone()).await?;
        self.packet_bytes.store(statements::packet_bytes(&mut conn).await?, Ordering::Relaxed);
        self.on(conn, request).await
    }

    /// A connection that fails or is given up on is dropped, which rolls its transaction back.
    async fn on(&self, mut conn: Conn, request: Request<'_>) -> mysql_async::Result<Option<Vec<u8>>> {
        let packet_bytes = self.packet_bytes.load(Ordering::Relaxed);
        let answer = statements::run(&mut conn, &self.address.table, packet_bytes, request).await?;
        if let Some(idle) = &mut *self.idle.lock() {
            idle.push(conn);
        }
        Ok(answer)
    }
}

fn is_disconnection(error: &mysql_async::Error) -> bool {
    /// A server shutting down, a killed connection, and MySQL's farewell to an idle one.
    const CODES: [u16; 3] = [1053, 1927, 4031];
    !matches!(error, mysql_async::Error::Server(error) if !CODES.contains(&error.code))
}

impl Store for MySqlStore {
    fn connect(&self) -> Reply<'_, ()> {
        Box::pin(async move {
            // Never created anew: a table that went missing must not pass for an empty store.
            let may_create = self.idle.lock().is_none();
            let format = self.call(Request::Inspect { may_create }).await?;
            let format = format.and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
            check_format(self.address.place.clone(), format)?;
            self.idle.lock().get_or_insert_default();
            Ok(())
        })
    }

    fn close(&self) -> Reply<'_, ()> {
        Box::pin(async move {
            let idle = self.idle.lock().take().unwrap_or_default();
            // Everything is committed, so nothing depends on the farewells.
            let farewells = futures_util::future::join_all(idle.into_iter().map(Conn::disconnect));
            drop(tokio::time::timeout(self.timeout, farewells).await);
            Ok(())
        })
    }

    fn store(&self, batch: Vec<(String, Vec<u8>)>) -> Reply<'_, ()> {
        Box::pin(async move {
            check_batch(&batch, self.max_value_bytes())?;
            let rows: Vec<_> = batch.iter().map(|(key, value)| (&key[..], Some(&value[..]))).collect();
            self.call(Request::Store(&rows)).await.map(drop)
        })
    }

    fn load<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        Box::pin(self.call(Request::Load(key)))
    }

    fn remove(&self, keys: Vec<String>) -> Reply<'_, ()> {
        Box::pin(async move {
            let rows: Vec<_> = keys.iter().map(|key| (&key[..], None)).collect();
            self.call(Request::Remove(&rows)).await.map(drop)
        })
    }

    fn max_value_bytes(&self) -> usize {
        statements::max_value_bytes(self.packet_bytes.load(Ordering::Relaxed))
    }
}

impl fmt::Debug for MySqlStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("MySqlStore").field("place", &self.address.place).finish_non_exhaustive()
    }
}
