use std::time::{Duration, SystemTime};

use mq_protocol::{Message, Priority};
use mq_routing::{MAX_SELECTOR_BYTES, Selector};

use crate::with_descriptor;

fn passage() -> Message {
    let mut message = Message::new("")
        .with_topic("toll/17/passage")
        .with_source("station-17")
        .with_kind("passage")
        .with_priority(Priority::new(7).unwrap())
        .with_correlation_id("c-1")
        .with_reply_to("answers")
        .with_expiry(Duration::from_secs(2))
        .with_attribute("speed", 131.5)
        .with_attribute("lane", 2)
        .with_attribute("plate", "京A_1%'x")
        .with_attribute("paid", true)
        .with_attribute("type", "lorry")
        .with_attribute("axle count", 5)
        .with_attribute("weight", "7500")
        .with_attribute("padded", "007")
        .with_attribute("towed", "false")
        .with_attribute("big", (1i64 << 53) + 1)
        .with_attribute("most", i64::MAX)
        .with_attribute("least", i64::MIN)
        .with_attribute("nan", f64::NAN)
        .with_attribute("photo", vec![0xff]);
    message.attributes.append("lane", 9);
    message.id = Some(0xab);
    message.created = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(5));
    message
}

fn matches(text: &str, message: &Message) -> bool {
    let selector = Selector::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    with_descriptor(message, |descriptor| selector.matches(descriptor))
}

/// Unknown is told from false by its negation not matching either.
fn assert_all(truth: Option<bool>, selectors: &[&str]) {
    for text in selectors {
        let found = (matches(text, &passage()), matches(&format!("NOT ({text})"), &passage()));
        assert_eq!(found, (truth == Some(true), truth == Some(false)), "{text}");
    }
}

#[test]
fn conditions_that_are_true() {
    assert_all(
        Some(true),
        &[
            "speed > 120 AND lane IN (1, 2)",
            "120 < speed aNd not lane != 2",
            "lane <> 3 AND lane <= 2 AND lane >= 2.0 AND speed < 1.4e+2 AND lane > .5",
            "lane BETWEEN 2 AND 3 AND lane NOT BETWEEN -1 AND 1 AND lane NOT IN (-2, 9)",
            "TRUE OR FALSE AND FALSE",
            "1 + lane * 3 = 7 AND (1 + lane) * 3 = 9 AND 10 - lane - 1 = 7 AND - -lane = +2 AND 7 / lane = 3.5",
            "plate = '京A_1%''x' AND plate > 'Z'",
            "plate LIKE '_A%' AND plate LIKE '%1%x' AND plate LIKE '%A_1!%%' ESCAPE '!' AND plate NOT LIKE 'A%'",
            "paid AND paid = TRUE AND paid <> false AND (lane = 2) = paid",
            "absent IS NULL AND photo IS NOT NULL AND nan IS NOT NULL AND lane / 0 IS NULL",
            "absent = 1 OR lane = 2",
            "lane IN ('x', 2)",
            "\"axle count\" = 5 AND \"type\" = 'lorry' AND \"axle count\" > lane AND \"type\" <> type",
            "priority > 5 AND type = 'passage' AND source = 'station-17' AND topic LIKE 'toll/%'",
            "persistent AND NOT transient AND correlation_id = 'c-1' AND reply_to = 'answers'",
            "created = 5000000 AND created_us = created AND expiry = 2e6 AND JMSPriority = 7",
            "id = '000000000000000000000000000000ab'",
            "weight > 900 AND weight = 7500.0 AND weight / 1000 = 7.5 AND weight < '900'",
            "lane = '2' AND lane LIKE '2%' AND NOT towed AND towed = FALSE AND paid = 'true' AND padded = '007'",
            "big > 9007199254740992.0 AND big = 9007199254740993 AND most < 9223372036854775808.0",
            "least = -9223372036854775808 AND most + 1 > most AND least / -1 > 0 AND -least > 0",
        ],
    );
}

#[test]
fn conditions_that_are_false() {
    assert_all(
        Some(false),
        &[
            "lane = 9",
            "absent = 1 AND lane = 3",
            "lane BETWEEN 3 AND absent",
            "lane BETWEEN 3 AND 1",
            "plate LIKE '_a%'",
            "weight = '7500.0'",
            "big = 9007199254740992.0",
            "Lane IS NOT NULL",
        ],
    );
}

#[test]
fn conditions_that_are_unknown() {
    assert_all(
        None,
        &[
            "absent",
            "lane",
            "absent <> 1",
            "absent NOT IN (1)",
            "absent NOT LIKE 'x'",
            "absent = 1 OR lane = 3",
            "absent = 1 AND lane = 2",
            "lane IN ('x', 3)",
            "plate > 5",
            "padded = 7",
            "paid = 1",
            "paid > towed",
            "speed LIKE '1%'",
            "photo = photo",
            "nan = nan",
            "nan <> 1",
            "lane / 0 > 1",
            "speed / 0.0 > 1",
            "1e308 * speed > 1",
        ],
    );
}

#[test]
fn like_agrees_with_trying_every_way() {
    fn every_way(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|skip| every_way(rest, &text[skip..])),
            [first, rest @ ..] => {
                text.first().is_some_and(|char| ['_', *char].contains(first)) && every_way(rest, &text[1..])
            }
        }
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw =
        |from: &[char]| (0..rng.usize(..7)).map(|_| from[rng.usize(..from.len())]).collect::<Vec<_>>();
    for _ in 0..20_000 {
        let (pattern, text) = (draw(&['a', 'é', 'è', '%', '%', '_']), draw(&['a', 'é', 'è']));
        let selector = format!("x LIKE '{}'", String::from_iter(&pattern));
        let message = Message::new("").with_attribute("x", String::from_iter(&text));
        assert_eq!(matches(&selector, &message), every_way(&pattern, &text), "{selector} on {text:?}");
    }
}

#[test]
fn many_wildcards_do_not_make_like_slow() {
    let message = Message::new("").with_attribute("x", "a".repeat(60_000));
    assert!(!matches(&format!("x LIKE '{}%b%'", "%a_".repeat(2000)), &message));
}

#[test]
fn the_longest_chains_and_the_deepest_nesting_fit_a_small_stack() {
    let run = || {
        for (link, end) in [("paid AND ", "paid"), ("x OR ", "paid"), ("1+", "1 > 0"), ("1*", "1 = 1")] {
            let chain = link.repeat((MAX_SELECTOR_BYTES - end.len()) / link.len()) + end;
            assert!(matches(&chain, &passage()));
        }
        assert!(matches(
            &format!("{}paid{}", "x OR paid AND paid = (".repeat(32), ")".repeat(32)),
            &passage()
        ));
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(run).unwrap().join().unwrap();
}
