//! An MQTT client's whole connection.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::mqtt_conversation(data));
