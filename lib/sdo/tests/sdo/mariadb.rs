use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mq_sdo::store::{self, MySqlStore, Store, StoreError};
use mq_sdo::{Container, Error, State};
use mysql_async::prelude::Queryable;

use crate::suite::{pair, store_suite};
use crate::support::server::MariaDb;
use crate::support::{until, value};

fn fixture() -> (MariaDb, String) {
    let server = MariaDb::start(&["--max-allowed-packet=1M"]);
    let url = server.url.clone();
    (server, url)
}

async fn connected(url: &str) -> MySqlStore {
    let store = MySqlStore::new(url).unwrap();
    store.connect().await.unwrap();
    store
}

async fn sql(url: &str, statement: &str) {
    let options = mysql_async::OptsBuilder::from_opts(url).prefer_socket(false);
    mysql_async::Conn::new(options).await.unwrap().query_drop(statement).await.unwrap();
}

store_suite!(
    #[ignore = "needs MariaDB, which tests/run installs"]
    fixture
);

/// Adds one to its own objects at random until told to stop, and gives how often each took it.
async fn count(container: Container<u64>, worker: u64, stop: Arc<AtomicBool>) -> (Vec<u64>, u64) {
    let (mut random, mut counts, mut refusals) = (fastrand::Rng::with_seed(worker), vec![0; 200], 0);
    while !stop.load(Ordering::Relaxed) {
        let index = random.usize(..counts.len());
        match container.get_or_create(&format!("{worker}/{index}"), || 0).await {
            Ok(mut object) => {
                assert_eq!(*object, counts[index], "{worker}/{index}");
                *object += 1;
                counts[index] += 1;
            }
            Err(Error::Store(_) | Error::Full(_)) => refusals += 1,
            Err(error) => panic!("{error}"),
        }
        tokio::task::yield_now().await;
    }
    (counts, refusals)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB, which tests/run installs"]
async fn killed_mid_run_it_loses_no_object_the_caller_is_told_and_eviction_resumes() {
    let (mut server, url) = fixture();
    let builder = Container::<u64>::builder().max_objects(100).idle_after(Duration::from_millis(500));
    let container = builder.open(store::at(&url).unwrap()).await.unwrap();
    let stop = Arc::new(AtomicBool::new(false));
    let workers: Vec<_> =
        (0..4).map(|worker| tokio::spawn(count(container.clone(), worker, stop.clone()))).collect();

    for outage in 0..2 {
        let evictions = container.stats().evictions;
        until(&container, |stats| stats.evictions > evictions + 1000 && stats.is_healthy).await;
        let mut witness = container.get_or_create("witness", || 0).await.unwrap();
        server.order("kill");
        *witness += 1;
        drop(witness);

        let error = container.flush().await.unwrap_err();
        assert!(matches!(error, Error::Store(StoreError::Unavailable { .. })), "{error}");
        assert!(matches!(container.deactivate("witness").await, Err(Error::Store(_))));
        assert!(container.get_or_create("stranger", || 0).await.is_err());
        assert_eq!(value(&container, "witness").await, Some(outage + 1));
        let stats = until(&container, |stats| !stats.is_healthy).await;
        assert!(stats.last_store_error.is_some() && stats.ready <= 140, "{stats:?}");
        server.order("start");
    }

    let evictions = container.stats().evictions;
    until(&container, |stats| stats.evictions > evictions + 1000).await;
    stop.store(true, Ordering::Relaxed);
    let tallies = futures_util::future::try_join_all(workers).await.unwrap();
    assert!(tallies.iter().any(|(_, refusals)| *refusals > 0));
    // With no flush and no close, only eviction can have saved what is checked below.
    until(&container, |stats| stats.ready == 0 && stats.is_healthy).await;
    drop(container);
    server.order("kill");
    server.order("start");

    let container = Container::<u64>::builder().open(store::at(&url).unwrap()).await.unwrap();
    assert_eq!(value(&container, "witness").await, Some(2));
    assert_eq!(container.state("stranger").await, Ok(State::Absent));
    for (worker, (counts, _)) in tallies.iter().enumerate() {
        for (index, &count) in counts.iter().enumerate() {
            assert_eq!(value(&container, &format!("{worker}/{index}")).await, (count > 0).then_some(count));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB, which tests/run installs"]
async fn a_restart_between_calls_goes_unnoticed() {
    let (mut server, url) = fixture();
    let store = connected(&url).await;
    store.store(vec![pair("a", b"1")]).await.unwrap();
    server.order("kill");
    server.order("start");
    assert_eq!(store.load("a").await, Ok(Some(b"1".to_vec())));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB, which tests/run installs"]
async fn a_write_that_timed_out_does_not_arrive_later() {
    let (mut server, url) = fixture();
    let store = connected(&url).await.with_timeout(Duration::from_millis(300));
    drop(store.load("a").await);
    server.order("freeze");
    for error in
        [store.store(vec![pair("a", b"late")]).await.unwrap_err(), store.load("a").await.unwrap_err()]
    {
        assert!(error.to_string().ends_with("no answer within 300ms"), "{error}");
    }
    server.order("thaw");
    let store = store.with_timeout(MySqlStore::DEFAULT_TIMEOUT);
    store.remove(vec!["a".into()]).await.unwrap();
    assert_eq!(store.load("a").await, Ok(None));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB, which tests/run installs"]
async fn a_batch_of_many_statements_is_one_transaction_within_the_packet_limit() {
    let (_server, url) = fixture();
    let store = connected(&url).await;
    let largest = vec![0xFF; store.max_value_bytes()];
    assert!((1_000_000..1 << 20).contains(&largest.len()));
    let key = "k".repeat(store::MAX_KEY_BYTES);
    store.store(vec![pair(&key, &largest), pair("b", &largest)]).await.unwrap();
    assert!(store.load(&key).await.unwrap().as_ref() == Some(&largest));
    let error = store.store(vec![pair("a", &vec![0; largest.len() + 1])]).await;
    assert!(matches!(error, Err(StoreError::TooLarge { what: "value", .. })), "{error:?}");

    sql(&url, "ALTER TABLE sdo_objects ADD CHECK (object_key <> 'refused')").await;
    store.store(vec![pair("a", &largest), pair("refused", &largest)]).await.unwrap_err();
    store.store(vec![pair("c", b"")]).await.unwrap();
    assert!(store.load("a").await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB, which tests/run installs"]
async fn a_wrong_password_or_table_is_an_error() {
    let (_server, url) = fixture();
    let error = MySqlStore::new(&url.replace("//mq:", "//mq:secret")).unwrap().connect().await.unwrap_err();
    assert!(
        error.to_string().contains("Access denied") && !format!("{error:?}").contains("secret"),
        "{error}"
    );

    sql(&url, "CREATE TABLE folded (object_key VARCHAR(512) PRIMARY KEY, object LONGBLOB)").await;
    let error = MySqlStore::new(&format!("{url}?table=folded")).unwrap().connect().await;
    assert!(matches!(error, Err(StoreError::Invalid(_))), "{error:?}");

    let (first, second) = (connected(&url).await, connected(&format!("{url}?table=second")).await);
    first.store(vec![pair("a", b"1")]).await.unwrap();
    assert_eq!(second.load("a").await, Ok(None));
    sql(&url, "ALTER TABLE second COMMENT = 'mq-sdo format 2'").await;
    let error = MySqlStore::new(&format!("{url}?table=second")).unwrap().connect().await;
    assert!(matches!(error, Err(StoreError::LaterFormat { format: 2, .. })), "{error:?}");
    sql(&url, "DROP TABLE sdo_objects").await;
    first.connect().await.unwrap_err();
    first.load("a").await.unwrap_err();
}
