//! Numbers that no other client draws.

use std::hash::{BuildHasher, RandomState};

/// 64 bits keyed by the system's entropy. A generator seeded from the clock would give the same epoch to
/// stations that boot from one image.
pub(crate) fn unique_u64() -> u64 {
    RandomState::new().hash_one(0u8)
}

pub(crate) fn unique_u128() -> u128 {
    u128::from(unique_u64()) << 64 | u128::from(unique_u64())
}
