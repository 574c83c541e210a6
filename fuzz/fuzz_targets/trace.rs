//! A trace, in any format that `mq-size` reads.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_sizing::fuzzing::trace(data));
