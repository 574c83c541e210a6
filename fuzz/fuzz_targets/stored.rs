//! A manager's log records and stored values, and a cluster's records.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::stored(data));
