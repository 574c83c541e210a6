//! The client for programs without a runtime.

use mq_client::blocking::Client;
use mq_client::{Error, Receipt};
use mq_protocol::frame::Continuity;
use tokio::task::spawn_blocking;

use crate::mock::{Broker, Listener, STORED, Vacancy, soon};
use crate::{eager, ms};

/// Runs `program` on a thread that has no runtime, while the test's own serves the broker.
async fn on_plain_thread(program: impl FnOnce() -> mq_client::Result<()> + Send + 'static) {
    let thread = std::thread::spawn(program);
    soon(spawn_blocking(|| thread.join())).await.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn messages_go_round_without_a_runtime() {
    let address = Broker::start().address();
    on_plain_thread(move || {
        let client = Client::connect(address)?;
        let publisher = client.publisher("q")?;
        assert_eq!(publisher.publish("a")?, Receipt::Stored);
        assert_eq!(publisher.send("b")?.wait()?, Receipt::Stored);
        publisher.publish_atomic(["c", "d"])?;
        publisher.flush()?;
        let mut consumer = client.consumer("q").prefetch(2).limit(3).open()?;
        let mut payloads = Vec::new();
        for delivery in &mut consumer {
            let delivery = delivery?;
            payloads.push(delivery.payload().clone());
            delivery.ack();
        }
        consumer.close()?;
        assert_eq!(payloads, ["a", "b", "c"]);
        assert_eq!(client.status()?.queue("q").unwrap().books.depth, 1);
        assert!(client.consumer("empty").open()?.recv_timeout(ms(1))?.is_none());
        assert!(matches!(client.requester("empty")?.request("a", ms(1)), Err(Error::NoReply(_))));
        client.close()?;
        assert!(matches!(publisher.publish("late"), Err(Error::Closed)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_thread_outlives_a_dropped_client_until_its_messages_are_answered() {
    let listener = Listener::new();
    let address = listener.address();
    on_plain_thread(move || Client::connect_lazy(eager(), address)?.publisher("q")?.send("a").map(drop))
        .await;
    let mut peer = listener.accept().await;
    let handle = peer.open_stream(Continuity::New).await.handle;
    peer.expect_payloads(0, &["a"]).await;
    peer.answer(handle, 0, &[STORED]).await;
    peer.confirm_close().await;
    assert_eq!(peer.next().await, None);
}

#[test]
fn an_absent_broker_is_an_error() {
    let vacancy = Vacancy::new();
    assert!(matches!(Client::connect(vacancy.address()), Err(Error::Unreachable { .. })));
}

#[tokio::test]
async fn a_session_works_without_a_runtime() {
    let address = Broker::start().address();
    on_plain_thread(move || {
        let client = Client::connect(address)?;
        let mut session = client.session("van").subscribe("a").open()?;
        session.subscribe("b")?;
        session.unsubscribe("a")?;
        assert_eq!((session.resumed(), session.subscriptions()), (false, vec!["b".into()]));
        assert!(session.recv_timeout(ms(1))?.is_none());
        assert_eq!(client.topics()?.publish_to("b", "m")?, Receipt::Stored);
        session.next().unwrap()?.ack();
        session.close()?;
        assert_eq!(client.sessions(&Default::default())?.sessions[0].name, "van");
        client.end_session("van")?;
        client.close()
    })
    .await;
}
