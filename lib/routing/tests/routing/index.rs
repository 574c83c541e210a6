use fastrand::Rng;
use mq_protocol::{Descriptor, Message};
use mq_routing::{Filing, Index, Key, MAX_SIGNATURES, Route, Signatures};

use crate::{random, with_descriptor};

fn probes(signatures: &Signatures, descriptor: &Descriptor<'_>) -> Vec<Key> {
    let mut probes = Vec::new();
    signatures.probes(descriptor, &mut probes);
    probes
}

fn is_candidate(filings: &[Filing], probes: &[Key]) -> bool {
    let finds = |key: Key| probes.iter().any(|probe| key.group == probe.group && key.order <= probe.order);
    filings.iter().any(|filing| finds(filing.key))
}

fn keys(filter: &str, selector: &str) -> Vec<Key> {
    let filings = Signatures::default().enter(&Route::parse(filter, selector).unwrap());
    filings.iter().map(|filing| filing.key).collect()
}

#[test]
fn the_index_agrees_with_trying_every_route() {
    let mut hits = 0;
    for seed in 0..20 {
        // Ten levels give more shapes than there is room for.
        let (rng, max_levels) = (&mut Rng::with_seed(seed), [1, 2, 4, 10][seed as usize % 4]);
        let routes: Vec<_> = (0..1000).map(|_| random::route(rng, max_levels)).collect();
        let mut index = Index::default();
        routes.iter().enumerate().for_each(|(at, route)| index.insert(route.clone(), at / 2));
        let mut found = Vec::new();
        for _ in 0..200 {
            with_descriptor(&random::message(rng, max_levels), |descriptor| {
                let matching = (0..routes.len()).filter(|&at| routes[at].matches(descriptor));
                let mut wanted: Vec<_> = matching.map(|at| at / 2).collect();
                wanted.dedup();
                index.matches(descriptor, &mut found);
                assert_eq!(found, wanted, "seed {seed}");
                hits += found.len();
            });
        }
    }
    assert!(hits > 100_000, "only {hits} hits, which proves little");
}

#[test]
fn no_match_is_missed_as_routes_come_and_go_across_saves() {
    for seed in 0..6 {
        let (rng, max_levels) = (&mut Rng::with_seed(seed), [2, 5, 12][seed as usize % 3]);
        let (mut signatures, mut entered) = (Signatures::default(), Vec::new());
        for _ in 0..40 {
            for _ in 0..rng.usize(..200) {
                let route = random::route(rng, max_levels);
                let filings = signatures.enter(&route);
                assert!(!filings.is_empty() && filings.is_sorted_by(|a, b| a.key.group < b.key.group));
                entered.push((route, filings));
            }
            for _ in 0..rng.usize(..150).min(entered.len()) {
                signatures.leave(&entered.swap_remove(rng.usize(..entered.len())).1);
            }
            signatures = postcard::from_bytes(&postcard::to_stdvec(&signatures).unwrap()).unwrap();
            for _ in 0..20 {
                with_descriptor(&random::message(rng, max_levels), |descriptor| {
                    let probes = probes(&signatures, descriptor);
                    for (route, filings) in entered.iter().filter(|(route, _)| route.matches(descriptor)) {
                        assert!(is_candidate(filings, &probes), "seed {seed}: {route:?}");
                    }
                });
            }
        }
        entered.iter().for_each(|(_, filings)| signatures.leave(filings));
        assert!(signatures.is_empty());
    }
}

#[test]
fn past_the_cap_routes_fall_back_and_exact_topics_stay_apart() {
    let mut signatures = Signatures::default();
    let mut enter = |filter: &str, selector: &str| signatures.enter(&Route::parse(filter, selector).unwrap());
    let mut message = Message::new("").with_topic(["a"; 64].join("/"));
    let mut matching = Vec::new();
    for n in 0..300 {
        matching.push(enter("#", &format!("field{n} = 1")));
        message.attributes.append(format!("field{n}"), 1);
    }
    for wildcards in 0..1024 {
        let levels = (0..10).map(|at| if wildcards >> at & 1 == 1 { "+/" } else { "a/" });
        matching.push(enter(&(levels.collect::<String>() + "#"), ""));
    }
    matching.push(enter(&["+"; 64].join("/"), ""));
    let other = enter("a/b", "");
    let probes = with_descriptor(&message, |descriptor| probes(&signatures, descriptor));
    // The place kept for the catch-all is spare, because plain `#` came earlier.
    assert_eq!(probes.len(), MAX_SIGNATURES - 1);
    assert!(matching.iter().all(|filings| is_candidate(filings, &probes)));
    assert!(!is_candidate(&other, &probes));
}

#[test]
fn a_family_of_routes_costs_one_probe_and_has_no_false_candidates() {
    let mut message = Message::new("").with_topic("toll/7/passage").with_kind("passage");
    message = message.with_attribute("plate", "P7").with_attribute("n", 7).with_attribute("text", "7");
    for (filter, selector, matching) in [
        ("toll/@/passage", "", 1),
        ("+/@/#", "", 1),
        ("toll/+/passage", "plate = 'P@'", 1),
        ("#", "type = 'passage' AND n > 0 AND persistent AND plate = 'P@'", 1),
        ("#", "n IN (@, @.5) OR n = -@", 1),
        ("#", "text = @.0", 1),
        ("#", "n > @", 7),
        ("#", "@ <= text", 8),
        ("#", "n < @", 992),
        ("#", "n <= @", 993),
    ] {
        let mut signatures = Signatures::default();
        let route = |n: String| Route::parse(&filter.replace('@', &n), &selector.replace('@', &n)).unwrap();
        let filed: Vec<_> = (0..1000).map(|n| signatures.enter(&route(n.to_string()))).collect();
        let probes = with_descriptor(&message, |descriptor| probes(&signatures, descriptor));
        let candidates = filed.iter().filter(|filings| is_candidate(filings, &probes)).count();
        assert_eq!((probes.len(), candidates), (1, matching), "{filter} {selector}");
    }
}

#[test]
fn a_selector_is_filed_under_its_narrowest_terms() {
    for (selector, filed_as) in [
        ("120 < speed", "speed > 120"),
        ("a > 1 AND b IN (1, 2) AND c = 3 AND d = 'x' AND e = 'y'", "d = 'x'"),
        ("a > 1 AND b IN (1, 2) AND c = 3", "c = 3"),
        ("a > 1 AND b IN (1, 2, 3) AND c IN (1, 2)", "c = 1 OR c = 2"),
        ("paid AND a BETWEEN 1 AND 2", "a >= 1"),
        ("a IN (1, 1.0, '1')", "a = 1"),
        ("a > 5 OR a > 1", "a > 1"),
        ("(a = 1 AND b LIKE 'x%') OR c < 2", "c < 2 OR a = 1"),
        ("a = 1 OR b <> 2", ""),
    ] {
        assert_eq!(keys("t", selector), keys("t", filed_as), "{selector}");
    }
}

/// The values come from the documented derivation, by a separate implementation of SipHash.
#[test]
fn stored_keys_never_change() {
    for (filter, selector, group, order) in [
        ("#", "", 0x9f1e_20a1_7a86_869d, 0),
        ("a/b", "", 0xfdbf_73d2_d67c_fd2c, 0),
        ("a/+/#", "", 0x9bb2_3773_b3e6_21ea, 0),
        ("toll/+/passage", "plate = 'X'", 0x6b1b_1aee_8d9c_11dd, 0),
        ("#", "lane = 2", 0x038b_9d90_31ec_c0f2, 0),
        ("#", "lane = 2.5", 0x8e4c_2f0b_36d3_a0b7, 0),
        ("#", "transient", 0xeb7b_8df9_d996_e001, 0),
        ("#", "speed > 120", 0x7816_245b_55be_95e8, 0xc05e_0000_0000_0001),
        ("#", "priority <= 5", 0x8203_d019_9a65_5ad4, 0x3feb_ffff_ffff_ffff),
    ] {
        assert_eq!(keys(filter, selector), [Key { group, order }], "{filter} {selector}");
    }
}

#[test]
fn stored_signatures_never_change() {
    let mut signatures = Signatures::default();
    for (filter, selector) in [("a/+/#", "x < 1"), ("a", "type = 'b'"), ("a", "")] {
        signatures.enter(&Route::parse(filter, selector).unwrap());
    }
    let stored = b"\x03\x01\x02\x01\x02\x01\x02\x01\x01x\x01\x01\x01\0\0\x01\0\0\x02\x01\x01\x01\0\0\0\x01";
    assert_eq!(postcard::to_stdvec(&signatures).unwrap(), stored);
}
