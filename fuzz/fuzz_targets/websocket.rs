//! A client's WebSocket frames.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mq_broker::fuzzing::websocket_frames(data));
