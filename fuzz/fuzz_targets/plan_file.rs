//! The files of `mq-size shed` and `mq-size network`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mq_sizing::fuzzing::shed_file(data);
    mq_sizing::fuzzing::network_file(data);
});
