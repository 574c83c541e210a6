//! A segment of the log.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_log::fuzzing::segment(data));
