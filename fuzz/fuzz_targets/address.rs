//! The addresses of queues, brokers and stores, and a request's `Host` and `Origin`.

#![no_main]

use mq_protocol::Address;
use mq_protocol::dialling::host_and_port;
use mq_sdo::store::MySqlStore;

const PASSWORD: &str = "hunter2";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mq_broker::fuzzing::host_and_origin(data);
    let Ok(text) = str::from_utf8(data) else { return };
    if let Ok(address) = Address::parse(text) {
        assert_eq!(address.to_string(), text);
    }
    if let Some(whole) = host_and_port(text, Some("7411")) {
        assert_eq!(host_and_port(&whole, None).as_ref(), Some(&whole));
    }
    if let Err(error) = MySqlStore::new(&format!("mysql://weir:{PASSWORD}{text}")) {
        assert!(!error.to_string().contains(PASSWORD));
    }
});
