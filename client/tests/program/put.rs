//! `mq put`.

use mq_client::{ErrorCode, Value};
use mq_protocol::Outcome;
use mq_protocol::frame::Continuity;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::mock::{Broker, FULL, Listener, STORED, Vacancy, soon};
use crate::run::{finish, mq, start};

#[tokio::test]
async fn each_line_is_a_message_whatever_its_ending() {
    let broker = Broker::start();
    let ended = mq(&broker.address(), "put q", b"\xef\xbb\xbfa\r\n\n\xffb\nlast").await.with(0, &[]);
    assert_eq!(ended.out, "q: 4 stored\n");
    assert_eq!(broker.payloads("q"), [&b"a"[..], b"", b"\xffb", b"last"]);
    assert_eq!(mq(&broker.address(), "put q --json", "").await.with(0, &[]).json()["accepted"], 0);
}

#[tokio::test]
async fn flags_fill_in_what_a_json_line_leaves_out() {
    let broker = Broker::start();
    let input =
        "{\"payload\": \"a\"}\n\n{\"payload\": \"b\", \"priority\": 1, \"attributes\": {\"lane\": \"x\"}}";
    mq(&broker.address(), "put q --jsonl --transient --priority 7 --attr lane=3", input).await.with(0, &[]);
    let [a, b] = &broker.messages("q")[..] else { panic!("expected two messages") };
    assert_eq!((a.priority.level(), a.attributes.get("lane"), a.transient), (7, Some(&Value::Int(3)), true));
    assert_eq!((b.priority.level(), b.attributes.get("lane"), b.transient), (1, Some(&"x".into()), true));
}

#[tokio::test]
async fn a_bad_line_is_named_and_those_before_it_are_kept() {
    let wordy = format!(r#"{{"payload": "", "source": "{}"}}"#, "x".repeat(70_000));
    let cases = [
        ("{\"payload\": ", "column"),
        ("[]", "write one object per line"),
        (r#"{"paylod": "b"}"#, "unknown field `paylod`"),
        (r#"{"payload": "b", "priority": 10}"#, "priority 10"),
        (r#"{"payload": "b", "attributes": {"n": null}}"#, "attribute \"n\""),
        (r#"{"payload": {"base64": "!"}}"#, "base64"),
        (&wordy, "move large values to the payload"),
    ];
    for (line, cause) in cases {
        let (broker, good) = (Broker::start(), r#"{"payload": "a"}"#);
        let ended = mq(&broker.address(), "put q --jsonl", format!("{good}\n{line}\n{good}\n")).await;
        ended.with(2, &["error: line 2: ", cause, "accepted: line 1"]);
        assert_eq!(broker.payloads("q"), ["a"]);
    }
}

#[tokio::test]
async fn utf16_and_oversized_lines_are_bad_input() {
    let broker = Broker::start();
    mq(&broker.address(), "put q", b"\xff\xfea\0\n\0").await.with(2, &["line 1", "iconv"]);
    mq(&broker.address(), "put q", vec![b'x'; 3 << 20]).await.with(2, &["line 1", "max_message_size"]);
    mq(&broker.address(), "put q", vec![b'x'; 17 << 20]).await.with(2, &["line 1", "16 MiB"]);
    assert!(broker.messages("q").is_empty());
}

#[tokio::test]
async fn a_refusal_accounts_for_every_line_that_was_sent() {
    let listener = Listener::new();
    let address = listener.address();
    let (ended, ()) = tokio::join!(mq(&address, "put q --json", "a\nb\nc\nd\ne\n"), async {
        let mut peer = listener.accept().await;
        let handle = peer.open_stream(Continuity::New).await.handle;
        peer.expect_payloads(0, &["a", "b", "c", "d", "e"]).await;
        peer.answer(handle, 0, &[STORED, STORED, FULL, STORED, Outcome::Refused(ErrorCode::Unknown)]).await;
        peer.confirm_close().await;
    });
    let report = ended.with(1, &["line 3: queue-full"]).json();
    assert_eq!(report["accepted_lines"], json!([[1, 2], [4, 4]]));
    assert_eq!((&report["refused_lines"], &report["unknown_lines"]), (&json!([[3, 3]]), &json!([[5, 5]])));
}

#[tokio::test]
async fn a_window_of_one_sends_nothing_after_a_refusal() {
    let broker = Broker::start();
    let ended = mq(&broker.address(), "put q --window 1", "a\nrefuse\nb\n").await;
    ended.with(1, &["accepted: line 1\nnot accepted: line 2\nnothing after line 2 was sent"]);
    assert_eq!(broker.payloads("q"), ["a"]);
}

#[tokio::test]
async fn a_refusal_ends_it_while_its_input_stays_open() {
    let mut child = start(&Broker::start().address(), "put q");
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"refuse\nunfinished").await.unwrap();
    finish(child).await.with(1, &["line 1: queue-full"]);
}

#[tokio::test]
async fn atomic_input_goes_whole_or_not_at_all() {
    let broker = Broker::start();
    mq(&broker.address(), "put q --atomic", "a\nrefuse\n").await.with(1, &["not accepted: lines 1-2"]);
    mq(&broker.address(), "put q --atomic", "a\n".repeat(1025)).await.with(2, &["line 1025"]);
    mq(&broker.address(), "put q --atomic", "b\nc\n").await.with(0, &[]);
    assert_eq!(broker.payloads("q"), ["b", "c"]);
}

#[tokio::test]
async fn lost_connections_lose_and_double_no_line() {
    let broker = Broker::start();
    broker.cut_every(7);
    let lines: Vec<_> = (0..5000).map(|number| number.to_string()).collect();
    mq(&broker.address(), "put q --window 256", lines.join("\n")).await.with(0, &[]);
    assert_eq!(broker.payloads("q"), lines);
}

#[tokio::test]
async fn it_waits_for_a_broker_that_is_still_to_start() {
    let vacancy = Vacancy::new();
    let mut child = start(&vacancy.address(), "put q");
    child.stdin.take().unwrap().write_all(b"a\n").await.unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(soon(notes.next_line()).await.unwrap().unwrap().ends_with("trying for 10s"));
    let broker = Broker::on(vacancy.listen());
    finish(child).await.with(0, &[]);
    assert_eq!(broker.payloads("q"), ["a"]);
}

#[tokio::test]
async fn it_gives_up_on_a_broker_that_stays_away() {
    let vacancy = Vacancy::new();
    let address = vacancy.address();
    mq(&address, "put q --give-up-after 50ms", "a\n").await.with(1, &["cannot reach a broker", &address]);
    let listener = vacancy.listen();
    let (ended, ()) = tokio::join!(mq(&address, "put q --give-up-after 1s", "a\n"), async {
        let mut peer = listener.accept().await;
        peer.open_stream(Continuity::New).await;
        peer.expect_payloads(0, &["a"]).await;
    });
    ended.with(1, &["may or may not be stored: line 1"]);
}
