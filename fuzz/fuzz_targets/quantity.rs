//! Durations, sizes and the like, alone and in a file of service times.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mq_sizing::fuzzing::quantity(data);
    mq_sizing::fuzzing::service_times(data);
});
