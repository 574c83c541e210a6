//! Damaged files, at a start and under `verify`, `dump` and `repair`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use mq_client::Message;
use mq_tests::{Site, drain, fill};
use serde_json::{Value, json};

use crate::{assert_numbers, passage, small};

const CONFIG: &str = "[managers.m]\nmemory = '4MiB'\nsegment_size = '64KiB'";

fn files(site: &Site) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(site.data_dir().join("m")).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

async fn findings(site: &Site, command: &str) -> (i32, Value) {
    let (code, printed) = site.offline(&[command]).await;
    (code, serde_json::from_str::<Value>(&printed).unwrap()["managers"][0].clone())
}

#[tokio::test]
async fn one_damaged_record_costs_one_message_wherever_it_is_hit_and_whenever_it_is_found() {
    // The record's length, and its payload; in the log that a start replays, and before that.
    for (in_header, crash) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut site = Site::start("[managers.m]").await;
        let client = site.client().await;
        fill(&client, "q", 1000..1100, passage).await;
        fill(&client, "other", 0..1, small).await;
        if crash {
            site.kill().await
        } else {
            site.stop().await
        }
        let path = site.data_dir().join("m/0000000001.log");
        edit(&path, |log| {
            let payload = log.windows(512).position(|bytes| bytes == passage(1050).payload).unwrap();
            let header = log[..payload].windows(4).rposition(|word| word == &log[12..16]).unwrap();
            log[if in_header { header + 9 } else { payload + 100 }] ^= 4;
        });
        let damaged = fs::read(&path).unwrap();
        site.restart().await;
        assert_numbers(&drain(&site.client().await, "q", 99).await, (1000..1050).chain(1051..1100));
        assert_eq!(site.queue("q").await.books.lost, 1);
        assert_eq!(site.status_when(|_| true).await.managers[0].alarms[0].kind, "damage");
        site.stop().await;
        assert!(site.log().contains("of q@m"), "{}", site.log());
        assert_eq!(fs::read(path.with_extension("damaged")).unwrap()[..50_000], damaged[..50_000]);
    }
}

#[tokio::test]
async fn no_file_that_is_zeroed_emptied_cut_or_missing_keeps_a_broker_from_starting() {
    let mut original = Site::start(CONFIG).await;
    let client = original.client().await;
    for round in 0..4 {
        fill(&client, "sparse", round..round + 1, passage).await;
        fill(&client, "gone", 0..100, passage).await;
    }
    fill(&client, "dense", 0..400, passage).await;
    drain(&client, "gone", 400).await;
    let is_packed = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "packed");
    original.status_when(|_| original.data_dir().join("m/0000000001.packed").exists()).await;
    fill(&client, "healthy", 0..5, passage).await;
    fill(&client, "last", 0..150, passage).await;
    original.stop().await;
    let copy = files(&original);
    let holds = |number| {
        copy.iter().filter(move |(path, bytes)| {
            !is_packed(path) && bytes.windows(512).any(|found| found == passage(number).payload)
        })
    };
    let name = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    let (dense, last) = (name(holds(200).next().unwrap().0), name(holds(149).next_back().unwrap().0));

    for victim in ["store.redb", "0000000001.packed", &dense, &last] {
        for harm in ["zero", "empty", "cut", "remove"] {
            let mut site = Site::new(&format!("strict = true\n{CONFIG}"));
            let folder = site.data_dir().join("m");
            fs::create_dir_all(&folder).unwrap();
            copy.iter().for_each(|(path, bytes)| fs::write(folder.join(name(path)), bytes).unwrap());
            match harm {
                "zero" => edit(&folder.join(victim), |bytes| bytes.fill(0)),
                "empty" => edit(&folder.join(victim), Vec::clear),
                "cut" => edit(&folder.join(victim), |bytes| bytes.truncate(bytes.len() / 8)),
                _ => fs::remove_file(folder.join(victim)).unwrap(),
            }
            let (case, before) = (format!("{harm} {victim}"), files(&site));
            let (code, error) = site.offline(&[]).await;
            assert!(code == 1 && error.contains("`strict` is set"), "{case}: {error}");
            assert!(files(&site) == before, "{case}: a strict start changed a file");

            site.configure(CONFIG);
            site.restart().await;
            let client = site.client().await;
            assert_eq!(site.status_when(|_| true).await.managers[0].alarms[0].kind, "damage", "{case}");
            if victim != last {
                assert_numbers(&drain(&client, "healthy", 5).await, 0..5);
            }
            fill(&client, "new", 0..300, passage).await;
            assert_numbers(&drain(&client, "new", 300).await, 0..300);
            site.stop().await;
            if matches!(harm, "zero" | "cut") {
                let harmed = &before[&folder.join(victim)];
                assert!(
                    files(&site).values().any(|bytes| bytes == harmed),
                    "{case}: the damaged file was not kept"
                );
            }
        }
    }
}

#[tokio::test]
async fn verify_finds_damage_and_changes_nothing_and_repair_clears_it() {
    let mut site = Site::start(CONFIG).await;
    fill(&site.client().await, "q", 0..500, passage).await;
    assert!(site.offline(&["verify"]).await.1.contains("another broker is using"));
    site.kill().await;
    assert_eq!(findings(&site, "verify").await.0, 0);

    edit(&site.data_dir().join("m/0000000002.log"), |log| log[30_000..31_500].fill(0));
    let before = files(&site);
    let (code, found) = findings(&site, "verify").await;
    let lost = found["queues"][1]["lost"].as_u64().unwrap();
    assert!(code == 1 && (3..=4).contains(&lost) && found["queues"][1]["intact"] == 500 - lost, "{found}");
    assert_eq!(site.offline(&["dump", "q"]).await.1.lines().count() as u64, 500 - lost);
    assert!(files(&site) == before);

    let (code, repaired) = findings(&site, "repair").await;
    assert_eq!(
        (code, &repaired["queues"], &repaired["set_aside"]),
        (0, &found["queues"], &json!(["0000000002.damaged"]))
    );
    assert_eq!(findings(&site, "verify").await.0, 0);
    site.configure(&format!("strict = true\n{CONFIG}"));
    site.restart().await;
    assert!(drain(&site.client().await, "q", 500 - lost).await.is_sorted());
    assert_eq!(site.queue("q").await.books.lost, lost);
    assert!(site.status_when(|_| true).await.managers[0].alarms[0].text.contains("0000000002.damaged"));
}

#[tokio::test]
async fn with_the_store_gone_repair_salvages_every_message_and_names_what_it_lost() {
    let mut site = Site::start(CONFIG).await;
    let client = site.client().await;
    fill(&client, "q", 0..30_000, small).await;
    drain(&client, "q", 10_000).await;
    site.stop().await;
    fs::remove_file(site.data_dir().join("m/store.redb")).unwrap();
    let (code, repaired) = findings(&site, "repair").await;
    assert!(code == 0 && repaired["lost_state"].to_string().contains("stream positions"), "{repaired}");
    site.restart().await;
    let depth = site.queue("q").await.books.depth;
    let salvaged = drain(&site.client().await, "q", depth).await;
    assert_numbers(&salvaged[salvaged.len() - 20_000..], 10_000..30_000);
}

#[tokio::test]
async fn dump_writes_each_queue_in_the_order_of_delivery_as_lines_that_put_reads() {
    let mut site = Site::start("[managers.m]\n[managers.n]").await;
    let client = site.client().await;
    let urgent =
        Message::new(vec![0xff, 0]).with_priority(mq_client::Priority::HIGHEST).with_attribute("lane", 3);
    for (queue, message) in
        [("q", Message::from("first")), ("q", urgent.clone()), ("q@n", "elsewhere".into())]
    {
        client.publisher(queue).unwrap().publish(message).await.unwrap();
    }
    site.kill().await;
    assert_eq!(site.offline(&["dump"]).await.1.lines().count(), 3);
    assert!(site.offline(&["dump", "q@n"]).await.1.contains(r#""queue":"q@n""#));
    assert_eq!(site.offline(&["dump", "absent"]).await.0, 2);
    let (_, lines) = site.offline(&["dump", "q"]).await;
    let read = |line: &str| mq_protocol::json::read(line.as_bytes(), &Message::default()).unwrap();
    let messages: Vec<_> = lines.lines().map(read).collect();
    assert_eq!((&messages[0].payload, &messages[0].attributes), (&urgent.payload, &urgent.attributes));
    assert_eq!((messages.len(), &messages[1].payload[..]), (2, &b"first"[..]));
}

#[tokio::test]
async fn a_later_format_is_refused_and_nothing_is_touched() {
    let mut site = Site::start(&format!("{CONFIG}\n[managers.other]")).await;
    fill(&site.client().await, "q", 0..100, passage).await;
    site.kill().await;
    let (before, label) = (files(&site), site.data_dir().join("other/FORMAT"));
    assert_eq!(fs::read_to_string(&label).unwrap(), "weirmq 1\n");
    for (text, cause) in [("weirmq 2\n", "other: it is in format 2"), ("weir\0\0", "FORMAT is damaged")] {
        fs::write(&label, text).unwrap();
        for command in [&[][..], &["verify"], &["dump"], &["repair"]] {
            let (code, printed) = site.offline(command).await;
            assert!(code == 1 && printed.contains(cause), "{command:?}: {code} {printed}");
        }
    }
    assert!(files(&site) == before);
    fs::remove_file(&label).unwrap();
    site.restart().await;
    assert_numbers(&drain(&site.client().await, "q", 100).await, 0..100);
}
