//! A spool's state, and its records.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mq_client::fuzzing::spool_state(data);
    mq_client::fuzzing::spool_record(data);
});
