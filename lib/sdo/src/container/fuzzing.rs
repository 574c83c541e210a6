//! Entry points for a fuzzer.

use serde::de::IgnoredAny;

use super::codec::{Saved, checksum};

/// Reads a stored object, first as it is and then with the checksum that a fuzzer cannot guess.
///
/// Whatever passes the check of its depth must be read within a small stack.
pub fn object(data: &[u8]) {
    for bytes in [data, &[data, &checksum("key", data)].concat()] {
        if let Ok(saved) = Saved::unseal("key", bytes) {
            drop(saved.decode::<IgnoredAny>());
            drop(saved.decode::<Vec<(String, Option<u64>)>>());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;
    use crate::container::codec::seal;

    fn value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth == 0 { 5 } else { 7 }) {
            0 => json!(rng.bool().then_some(true)),
            1 => json!(rng.i64(..) >> rng.u8(..64)),
            2 => json!(rng.u64(..) >> rng.u8(..64)),
            3 => json!(rng.f64()),
            4 => json!("é".repeat(rng.usize(..200))),
            5 => (0..rng.u8(..20)).map(|_| value(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..20)).map(|key| (key.to_string(), value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn an_object_comes_back_equal_and_a_mutated_one_never_panics() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..2000 {
            let (value, version) = (value(&mut rng, 2), rng.u32(..));
            let last_used = rng.bool().then(|| Duration::from_micros(rng.u64(1..)));
            let mut bytes = seal("key", version, last_used, &value).unwrap();
            let saved = Saved::unseal("key", &bytes).unwrap();
            assert_eq!((saved.version(), saved.last_used), (version, last_used));
            assert_eq!(saved.decode::<Value>().unwrap(), value);

            bytes.truncate(bytes.len() - 4);
            for _ in 0..4 {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
                object(&bytes);
            }
            object(&bytes[..rng.usize(..bytes.len())]);
        }
    }
}
