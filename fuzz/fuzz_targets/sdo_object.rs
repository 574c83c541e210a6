//! An object as `mq-sdo` stores it.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_sdo::fuzzing::object(data));
