//! Stands for the engine in a build without the `cluster` feature, whose configuration never asks for one.

use bytes::Bytes;
use tokio::sync::mpsc;

use super::{Engine, Extent, Guard, News, Shelf, Trouble, Which};
use crate::config::ClusterSettings;
use crate::security::ClusterAccess;

#[derive(Debug)]
pub(crate) struct Nats;

fn absent<T>() -> Result<T, Trouble> {
    Err(Trouble::new("this build lacks the `cluster` feature"))
}

impl Nats {
    pub(crate) fn new(_: &ClusterSettings) -> Self {
        Self
    }

    pub(crate) async fn stay_connected(
        &self,
        _: impl Fn() -> ClusterAccess,
        _: &[String],
        _: mpsc::Sender<News>,
    ) {
    }
}

impl Engine for Nats {
    async fn establish(&self, _: &Shelf) -> Result<(), Trouble> {
        absent()
    }

    async fn append(&self, _: &Shelf, _: &str, _: Guard, _: Bytes) -> Result<Option<u64>, Trouble> {
        absent()
    }

    async fn read(&self, _: &Shelf, _: Which<'_>) -> Result<Option<(u64, Bytes)>, Trouble> {
        absent()
    }

    async fn delete(&self, _: &Shelf, _: u64) -> Result<(), Trouble> {
        absent()
    }

    async fn extent(&self, _: &Shelf) -> Result<Extent, Trouble> {
        absent()
    }

    async fn depose(&self, _: &Shelf) -> Result<(), Trouble> {
        absent()
    }

    async fn announce(&self, _: &Shelf, _: u64, _: Bytes) {}

    fn max_record_bytes(&self) -> usize {
        0
    }
}
