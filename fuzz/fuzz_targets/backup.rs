//! A backup.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::backup(data));
