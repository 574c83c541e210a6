mod memory;
#[cfg(feature = "mysql")]
pub(crate) mod server;

use std::sync::Arc;
use std::time::Duration;

use mq_sdo::{Builder, Container, Object, Stats};

pub(crate) use self::memory::{Fault, Memory};

pub(crate) async fn open<T: Object>(builder: Builder<T>) -> (Container<T>, Arc<Memory>) {
    let store = Arc::new(Memory::default());
    (builder.open(store.clone()).await.unwrap(), store)
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it never happened")
}

pub(crate) async fn until<T: Object>(container: &Container<T>, condition: impl Fn(&Stats) -> bool) -> Stats {
    soon(container.wait_until(condition)).await
}

/// With the clock paused, a sleep ends only when every other task is waiting.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(crate) async fn value(container: &Container<u64>, key: &str) -> Option<u64> {
    container.read(key, |value| *value).await.unwrap()
}
