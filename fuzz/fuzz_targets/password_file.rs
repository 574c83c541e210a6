//! A password file.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::password_file(data));
