use mq_protocol::Message;
use mq_routing::{Filter, Route, TopicError, check_topic};

use crate::with_descriptor;

#[test]
fn filters_match_as_in_the_mqtt_specification() {
    let table: [(&str, &[&str], &[&str]); 14] = [
        (
            "sport/tennis/player1/#",
            &["sport/tennis/player1", "sport/tennis/player1/ranking", "sport/tennis/player1/score/wimbledon"],
            &["sport/tennis", "sport/tennis/player12"],
        ),
        ("sport/#", &["sport", "sport/"], &["sports"]),
        ("#", &["sport", "/", "a/$b"], &["$SYS", "$SYS/monitor"]),
        (
            "sport/tennis/+",
            &["sport/tennis/player1", "sport/tennis/player2"],
            &["sport/tennis/player1/ranking"],
        ),
        ("sport/+", &["sport/"], &["sport"]),
        ("+/+", &["/finance", "/"], &["finance"]),
        ("/+", &["/finance"], &["a/finance"]),
        ("+", &["finance"], &["/finance", "$SYS"]),
        ("+/monitor/Clients", &["SYS/monitor/Clients"], &["$SYS/monitor/Clients"]),
        ("$SYS/#", &["$SYS/", "$SYS/monitor"], &["SYS/monitor"]),
        ("$SYS/monitor/+", &["$SYS/monitor/Clients"], &["$SYS/monitor"]),
        ("ACCOUNTS", &["ACCOUNTS"], &["Accounts", "/ACCOUNTS", "ACCOUNTS/"]),
        ("Accounts payable", &["Accounts payable"], &["Accounts"]),
        ("a//b", &["a//b"], &["a/b", "a/x/b"]),
    ];
    for (text, matching, others) in table {
        let filter = Filter::parse(text).unwrap();
        assert_eq!(filter.as_str(), text);
        for topic in matching.iter().chain(others) {
            assert_eq!(check_topic(topic), Ok(()));
            assert_eq!(filter.matches(topic), matching.contains(topic), "{text} on {topic}");
        }
    }
}

#[test]
fn wildcards_stand_alone_and_only_in_filters() {
    for (text, error) in [
        ("sport/tennis#", TopicError::MisplacedHash),
        ("sport/tennis/#/ranking", TopicError::MisplacedHash),
        ("#/", TopicError::MisplacedHash),
        ("sport+", TopicError::MisplacedPlus),
        ("++", TopicError::MisplacedPlus),
    ] {
        assert_eq!(Filter::parse(text), Err(error));
        assert_eq!(check_topic(text), Err(TopicError::Wildcard));
    }
}

#[test]
fn topics_and_filters_have_the_same_bounds() {
    for (text, verdict) in [
        (String::new(), Err(TopicError::Empty)),
        ("a\0".into(), Err(TopicError::Nul)),
        ("x".repeat(1024), Ok(())),
        ("x".repeat(1025), Err(TopicError::TooLong(1025))),
        ("/".repeat(63), Ok(())),
        ("/".repeat(64), Err(TopicError::TooManyLevels(65))),
    ] {
        assert_eq!(check_topic(&text), verdict);
        assert_eq!(Filter::parse(&text).map(drop), verdict);
    }
}

#[test]
fn a_route_needs_both_its_topic_and_its_selector() {
    let route = Route::parse("toll/#", "lane = 1").unwrap();
    let matches = |message: Message| with_descriptor(&message, |descriptor| route.matches(descriptor));
    assert!(matches(Message::new("").with_topic("toll").with_attribute("lane", 1)));
    assert!(!matches(Message::new("").with_topic("toll").with_attribute("lane", 2)));
    assert!(!matches(Message::new("").with_topic("road").with_attribute("lane", 1)));
    assert!(!matches(Message::new("").with_attribute("lane", 1)));
    assert!(Route::parse("#", " ").unwrap().selector().is_none());
}

#[test]
fn a_typical_route_is_small() {
    assert!(size_of::<Route>() <= 112, "{}", size_of::<Route>());
    assert_eq!(Route::parse("toll/+/passage", "plate = 'AB-12345'").unwrap().heap_bytes(), 0);
    let long = format!("plate LIKE '{}'", "x".repeat(1000));
    assert!(Route::parse("#", &long).unwrap().heap_bytes() > 2000);
}

#[test]
fn filters_overlap_just_when_some_topic_matches_both() {
    let paths = |words: &[&str]| {
        let mut all: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
        for _ in 0..2 {
            all.extend(
                all.clone().iter().flat_map(|path| words.iter().map(move |word| format!("{path}/{word}"))),
            );
        }
        all
    };
    let topics = paths(&["a", "$b"]);
    let filters: Vec<_> =
        paths(&["a", "$b", "+", "#"]).iter().filter_map(|text| Filter::parse(text).ok()).collect();
    for one in &filters {
        for other in &filters {
            let is_shared = topics.iter().any(|topic| one.matches(topic) && other.matches(topic));
            assert_eq!(one.overlaps(other), is_shared, "{one:?} and {other:?}");
        }
    }
}
