//! The sample configurations.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use mq_broker::{Broker, Config};

#[tokio::test]
async fn every_sample_parses_and_starts_a_broker() {
    let samples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap();
    let mut samples: Vec<_> = samples.map(|entry| entry.unwrap().path()).collect();
    samples.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    assert!(!samples.is_empty());
    for sample in samples {
        // A sample's channels must reach no broker that happens to run on this machine.
        let centre = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let text = fs::read_to_string(&sample).unwrap();
        let text = text.replace("mq://127.0.0.1:7511", &format!("mq://{}", centre.local_addr().unwrap()));
        let config = Config::from_toml(&text).unwrap_or_else(|error| panic!("{}: {error}", sample.display()));
        assert!(config.has_listener(), "{} names no listener", sample.display());
        let data_dir = tempfile::tempdir().unwrap();
        let config = config.with_data_dir(data_dir.path()).with_native((Ipv4Addr::LOCALHOST, 0));
        let broker =
            Broker::start(config).await.unwrap_or_else(|error| panic!("{}: {error}", sample.display()));
        broker.stop().await.unwrap();
    }
}
