//! The whole way from lane to centre. `mq-measure road` is the same with a million records.

use std::time::Duration;

use mq_tests::Road;

#[tokio::test]
async fn every_record_arrives_once_and_in_order_through_kills_and_cuts() {
    let faults = Road { stations: 10, records: 40_000, span: Duration::from_secs(12), seed: 7 }.run().await;
    assert!(faults.lanes > 0 && faults.stations > 0 && faults.links > 0, "{faults}");
}
