//! A configuration, and a manager's `queues.toml`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mq_broker::fuzzing::configuration(data);
    mq_broker::fuzzing::queues_file(data);
});
