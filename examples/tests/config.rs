//! The sample configurations.

use std::fs;
use std::net::Ipv4Addr;

use mq_broker::{Broker, Config};

#[tokio::test]
async fn every_sample_parses_and_starts_a_broker() {
    let samples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap();
    let mut samples: Vec<_> = samples.map(|entry| entry.unwrap().path()).collect();
    samples.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    assert!(!samples.is_empty());
    for sample in samples {
        let config = Config::from_file(&sample).unwrap_or_else(|error| panic!("{error}"));
        assert!(config.has_listener(), "{} names no listener", sample.display());
        let data_dir = tempfile::tempdir().unwrap();
        let config = config.with_data_dir(data_dir.path()).with_native((Ipv4Addr::LOCALHOST, 0));
        let broker =
            Broker::start(config).await.unwrap_or_else(|error| panic!("{}: {error}", sample.display()));
        broker.stop().await.unwrap();
    }
}
