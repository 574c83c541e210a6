//! The search for a field of a JSON payload, by which a queue sheds.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::payload_field(data));
