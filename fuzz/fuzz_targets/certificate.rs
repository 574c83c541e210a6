//! The user's name in a certificate.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_tls::fuzzing::certificate(data));
