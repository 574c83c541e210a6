//! Payloads that say whose they are, which, and when they were due, and the check that all of them arrive.

use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use hdrhistogram::Histogram;

const STAMP_BYTES: usize = 16;

fn filler(bytes: usize) -> Vec<u8> {
    let mut filler = vec![0; bytes - STAMP_BYTES];
    fastrand::Rng::with_seed(0).fill(&mut filler);
    filler
}

/// One publisher's payloads.
pub(super) struct Source {
    publisher: u32,
    filler: Vec<u8>,
    pub(super) sent: u64,
    /// When the next is due, from the start of the run, and how long after that the one after it.
    pub(super) due: Duration,
    period: Duration,
}

impl Source {
    pub(super) fn new(publisher: usize, bytes: usize, period: Duration) -> Self {
        Self { publisher: publisher as u32, filler: filler(bytes), sent: 0, due: period, period }
    }

    pub(super) fn bytes(&self) -> usize {
        STAMP_BYTES + self.filler.len()
    }

    pub(super) fn put_next(&mut self, out: &mut BytesMut) {
        let stamp = u128::from(self.publisher) << 96 | u128::from(self.sent as u32) << 64;
        out.put_u128(stamp | self.due.as_nanos());
        out.put_slice(&self.filler);
        (self.sent, self.due) = (self.sent + 1, self.due + self.period);
    }
}

/// One subscriber's check that each publisher's payloads come whole, once each and in order.
pub(super) struct Check {
    filler: Vec<u8>,
    next: Vec<u32>,
    pub(super) received: u64,
    pub(super) fault: Option<String>,
    /// In microseconds.
    pub(super) latencies: Histogram<u64>,
}

impl Check {
    pub(super) fn new(publishers: usize, bytes: usize) -> Self {
        let latencies = Histogram::new_with_max(1 << 30, 2).expect("the bounds are valid");
        Self { filler: filler(bytes), next: vec![0; publishers], received: 0, fault: None, latencies }
    }

    pub(super) fn take(&mut self, mut payload: &[u8], now: Duration) {
        if payload.get(STAMP_BYTES..) != Some(&self.filler) {
            self.fault.get_or_insert_with(|| "a payload is damaged".to_owned());
            return;
        }
        let (publisher, number, due) = (payload.get_u32(), payload.get_u32(), payload.get_u64());
        match self.next.get_mut(publisher as usize) {
            Some(next) if *next == number => *next += 1,
            Some(next) => {
                let fault = || format!("message {number} of publisher {publisher} came when {next} was due");
                self.fault.get_or_insert_with(fault);
            }
            None => _ = self.fault.get_or_insert_with(|| format!("there is no publisher {publisher}")),
        }
        self.latencies.saturating_record((now.as_nanos() as u64).saturating_sub(due) / 1000);
        self.received += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault_of(order: &[usize], spoil: impl Fn(&mut BytesMut)) -> Option<String> {
        let (mut source, mut check) = (Source::new(0, 32, Duration::ZERO), Check::new(1, 32));
        let mut out = BytesMut::new();
        (0..3).for_each(|_| source.put_next(&mut out));
        spoil(&mut out);
        order.iter().for_each(|place| check.take(&out[32 * place..][..32], Duration::ZERO));
        check.fault
    }

    #[test]
    fn the_check_finds_loss_doubling_disorder_and_damage() {
        assert_eq!(fault_of(&[0, 1, 2], |_| {}), None);
        for order in [&[0, 2][..], &[0, 1, 1, 2], &[1, 0, 2]] {
            assert!(fault_of(order, |_| {}).is_some(), "{order:?}");
        }
        assert!(fault_of(&[0, 1, 2], |bytes| bytes[63] ^= 1).is_some());
    }
}
