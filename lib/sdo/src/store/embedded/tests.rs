use std::io;
use std::sync::atomic::{AtomicI64, Ordering};

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use super::*;

/// A file whose writes and syncs fail once so many have been done.
#[derive(Debug)]
struct Failing(FileBackend, Arc<AtomicI64>);

impl Failing {
    fn file(&self) -> io::Result<&FileBackend> {
        if self.1.fetch_sub(1, Ordering::Relaxed) > 0 {
            Ok(&self.0)
        } else {
            Err(io::ErrorKind::StorageFull.into())
        }
    }
}

impl StorageBackend for Failing {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.file()?.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.file()?.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.file()?.write(offset, data)
    }
}

fn batch(value: u8) -> Vec<(String, Vec<u8>)> {
    ["a", "b"].map(|key| (key.to_owned(), vec![value; 9000])).into()
}

async fn failing_after(operations: i64, path: &Path) -> EmbeddedStore {
    let store = EmbeddedStore::new(path);
    store.connect().await.unwrap();
    store.store(batch(1)).await.unwrap();
    store.close().await.unwrap();
    let left = Arc::new(AtomicI64::new(i64::MAX));
    let file = FileBackend::new(File::options().read(true).write(true).open(path).unwrap());
    *store.0.link.write() =
        Link::Open(store.0.builder().create_with_backend(Failing(file, left.clone())).unwrap());
    left.store(operations, Ordering::Relaxed);
    store
}

#[tokio::test]
async fn an_error_at_any_point_of_a_write_leaves_it_whole_or_undone_and_the_store_usable() {
    for operations in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let store = failing_after(operations, &folder.path().join("objects")).await;
        let Err(error) = store.store(batch(2)).await else {
            return assert!(operations > 2);
        };
        assert!(matches!(error, StoreError::Unavailable { .. }), "{error}");
        let (a, b) = (store.load("a").await.unwrap(), store.load("b").await.unwrap());
        assert!(a.is_some() && a == b);
        store.store(batch(3)).await.unwrap();
        assert_eq!(store.load("a").await.unwrap(), Some(vec![3; 9000]));
    }
}

#[tokio::test]
async fn a_file_that_went_missing_is_not_an_empty_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("objects");
    let store = failing_after(0, &path).await;
    store.store(batch(2)).await.unwrap_err();
    std::fs::remove_file(&path).unwrap();
    store.connect().await.unwrap_err();
    store.load("a").await.unwrap_err();
}
