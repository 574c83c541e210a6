//! A filter, a topic and a selector, a line each. The index finds a route just when the route itself matches.

#![no_main]

use mq_protocol::{Descriptor, Message};
use mq_routing::{Index, Route, check_topic};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let [filter, topic, selector] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let (Ok(route), Ok(())) = (Route::parse(filter, selector), check_topic(topic)) else { return };
    let message = Message::new("").with_topic(topic).with_attribute("s", topic).with_attribute("b", true);
    let encoded = message
        .with_attribute("n", 3)
        .with_attribute("m", i64::MIN)
        .with_attribute("f", 2.5)
        .encode()
        .unwrap();
    let descriptor = Descriptor::of(&encoded).unwrap();
    let (matches, mut index, mut found) = (route.matches(&descriptor), Index::default(), Vec::new());
    index.insert(route, ());
    index.matches(&descriptor, &mut found);
    assert_eq!(found.len(), usize::from(matches));
});
