//! Topics, and a session's life across connections.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use mq_client::status::SessionsQuery;
use mq_client::{Error, ErrorCode, Fault, Receipt, Session, SessionBuilder, SessionWhenFull, Subscription};
use mq_protocol::frame::{Closed, Continuity, OpenSession, SessionOpened, Subscribed, Terms};
use mq_protocol::{MAX_BATCH, MAX_UNANSWERED_SUBSCRIBES};

use crate::mock::{Broker, MAX_FRAME_BYTES, Peer, receive, soon};
use crate::{eager, scripted};

async fn attach(builder: SessionBuilder, peer: &mut Peer) -> (Session, OpenSession) {
    let (session, open) = tokio::join!(soon(builder), peer.open_session(false));
    (session.unwrap(), open)
}

fn fault(code: ErrorCode) -> Option<Fault> {
    Some(Fault::new(code, String::new()))
}

#[tokio::test]
async fn a_named_session_gathers_messages_between_its_consumers() {
    let client = eager().connect(Broker::start().address()).await.unwrap();
    let topics = client.topics().unwrap();
    assert_eq!(topics.publish_to("toll/1", "early").await.unwrap(), Receipt::Shed);
    let session = client.session("van").subscribe("toll/#").await.unwrap();
    assert!(!session.resumed());
    session.close().await.unwrap();
    assert_eq!(topics.publish_to("toll/1", "a").await.unwrap(), Receipt::Stored);

    let mut session = client.session("van").await.unwrap();
    assert_eq!((session.resumed(), session.subscriptions()), (true, vec!["toll/#".into()]));
    let delivery = soon(session.next()).await.unwrap().unwrap();
    assert_eq!((delivery.message().topic.as_deref(), &delivery.payload()[..]), (Some("toll/1"), &b"a"[..]));
    delivery.ack();
    session.close().await.unwrap();
    client.end_session("van").await.unwrap();
    assert_eq!(client.end_session("van").await.unwrap_err().code(), Some(ErrorCode::NoSuchSession));
}

#[tokio::test]
async fn the_options_reach_the_broker() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let fast = Subscription::from("toll/#").with_selector("speed > 120");
    let builder = client.subscribe(fast.clone()).manager("centre").prefetch(7).expiry(Duration::MAX);
    let (_session, open) =
        attach(builder.max_bytes(9).when_full(SessionWhenFull::DropNewest), &mut peer).await;
    assert!(open.session.starts_with('~') && open.session.ends_with("@centre"), "{open:?}");
    assert_eq!(open.terms, Terms::new(Some(u64::MAX), None, Some(9), Some(SessionWhenFull::DropNewest)));
    assert_eq!((open.credit, open.fresh, open.subscriptions), (7, false, vec![fast]));
    client.topics_on("centre").unwrap().send("m").await.unwrap();
    assert_eq!(peer.open_stream(Continuity::New).await.destination, "$topics@centre");
}

#[tokio::test]
async fn fresh_holds_only_until_an_opening_is_confirmed() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let opening = tokio::spawn(client.session("van").fresh(true).subscribe("a").into_future());
    assert!(receive!(peer, OpenSession).fresh);
    drop(peer);
    let mut peer = listener.accept().await;
    assert!(peer.open_session(false).await.fresh);
    let mut session = soon(opening).await.unwrap().unwrap();

    for (resumed, restarts) in [(true, 0), (false, 1)] {
        drop(peer);
        peer = listener.accept().await;
        let open = peer.open_session(resumed).await;
        assert_eq!((open.fresh, open.subscriptions), (false, vec!["a".into()]));
        peer.deliver(open.handle, 0, &["m"]).await;
        soon(session.recv()).await.unwrap().unwrap().ack();
        assert_eq!((session.resumed(), session.restarts()), (false, restarts));
    }
}

#[tokio::test]
async fn unanswered_changes_are_repeated_on_the_next_connection() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let (session, open) = attach(client.session("van").subscribe("a").subscribe("b"), &mut peer).await;
    let broker = async {
        let asked = [receive!(peer, Subscribe), receive!(peer, Subscribe), receive!(peer, Subscribe)];
        peer.send(Subscribed::new(open.handle, None)).await;
        drop(peer);
        let mut peer = listener.accept().await;
        assert_eq!(peer.open_session(true).await.subscriptions, ["b".into(), "c".into()]);
        assert_eq!([receive!(peer, Subscribe), receive!(peer, Subscribe)], asked[1..]);
        peer.send(Subscribed::new(open.handle, None)).await;
        peer.send(Subscribed::new(open.handle, fault(ErrorCode::BadSelector))).await;
        peer
    };
    let bad = Subscription::from("b").with_selector("(");
    let calls =
        async { tokio::join!(session.subscribe("c"), session.unsubscribe("a"), session.subscribe(bad)) };
    let ((added, removed, refused), _peer) = tokio::join!(soon(calls), broker);
    added.and(removed).unwrap();
    assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::BadSelector));
    assert_eq!(session.subscriptions(), ["b".into(), "c".into()]);
}

#[tokio::test]
async fn only_so_many_changes_are_unanswered() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let (session, open) = attach(client.session("van"), &mut peer).await;
    for filter in 0..=MAX_UNANSWERED_SUBSCRIBES {
        assert!(session.subscribe(filter.to_string()).now_or_never().is_none());
    }
    for _ in 0..MAX_UNANSWERED_SUBSCRIBES {
        receive!(peer, Subscribe);
    }
    let mut status = Box::pin(client.status());
    assert!((&mut status).now_or_never().is_none());
    receive!(peer, Query);
    peer.send(Subscribed::new(open.handle, None)).await;
    assert_eq!(receive!(peer, Subscribe).add, [MAX_UNANSWERED_SUBSCRIBES.to_string().into()]);
}

#[tokio::test]
async fn a_takeover_or_an_end_is_final_and_spares_the_connection() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    for code in [ErrorCode::TakenOver, ErrorCode::SessionEnded] {
        let (mut session, open) = attach(client.session("van"), &mut peer).await;
        let broker = async {
            receive!(peer, Subscribe);
            receive!(peer, Subscribe);
            peer.send(Subscribed::new(open.handle, fault(code))).await;
            peer.send(Closed::new(open.handle, fault(code))).await;
        };
        let (answers, ()) =
            tokio::join!(soon(join_all(["a", "b"].map(|new| session.subscribe(new)))), broker);
        assert!(answers.into_iter().all(|answer| answer.unwrap_err().code() == Some(code)));
        assert_eq!(soon(session.recv()).await.unwrap_err().code(), Some(code));
        assert_eq!(session.unsubscribe("a").await.unwrap_err().code(), Some(code));
    }
    soon(client.close()).await.unwrap();
    assert!(peer.next().await.is_none());
}

#[tokio::test]
async fn what_no_broker_takes_is_refused_here() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    for builder in [client.session("$topics"), client.session("a b"), client.session("van").max_messages(0)] {
        assert!(matches!(builder.await, Err(Error::Invalid(_))));
    }
    assert!(matches!(client.consumer("$topics").await, Err(Error::Invalid(_))));
    let huge = "x".repeat(MAX_FRAME_BYTES as usize);
    assert!(matches!(
        client.sessions(&SessionsQuery::default().with_after(&huge)).await,
        Err(Error::Invalid(_))
    ));
    let many = (0..=MAX_BATCH).map(|n| n.to_string()).fold(client.session("van"), SessionBuilder::subscribe);
    assert_eq!(soon(many).await.unwrap_err().code(), Some(ErrorCode::TooLarge));
    let (session, _) = attach(client.session("van"), &mut peer).await;
    assert_eq!(soon(session.subscribe(huge)).await.unwrap_err().code(), Some(ErrorCode::TooLarge));
}

#[tokio::test]
async fn an_end_whose_answer_was_lost_still_succeeds() {
    let (client, mut peer, listener) = scripted(eager()).await;
    let broker = async {
        receive!(peer, EndSession);
        drop(peer);
        let mut peer = listener.accept().await;
        let end = receive!(peer, EndSession);
        peer.send(Closed::new(end.handle, fault(ErrorCode::NoSuchSession))).await;
        peer
    };
    tokio::join!(soon(client.end_session("van")), broker).0.unwrap();
}

#[tokio::test]
async fn openings_do_not_wait_for_one_another() {
    let (client, mut peer, _listener) = scripted(eager()).await;
    let openings = (0..500).map(|n| client.session(&format!("van-{n}")).limit(0).into_future());
    let broker = async {
        let mut handles = Vec::new();
        while handles.len() < 500 {
            handles.push(receive!(peer, OpenSession).handle);
        }
        for handle in handles {
            peer.send(SessionOpened::new(handle, false, Vec::new())).await;
        }
    };
    assert_eq!(tokio::join!(soon(try_join_all(openings)), broker).0.unwrap().len(), 500);
}

#[tokio::test]
async fn many_sessions_are_made_on_one_connection() {
    let client = eager().connect(Broker::start().address()).await.unwrap();
    let plates = (0..5000).map(|n| format!("van-{n:04}"));
    let making = stream::iter(plates).map(Ok).try_for_each_concurrent(500, async |plate| {
        client.session(&plate).subscribe(format!("fence/{plate}")).limit(0).await?.close().await
    });
    soon(making).await.unwrap();
    let page = client.sessions(&SessionsQuery::default().with_after("van-4998")).await.unwrap();
    assert_eq!((page.sessions.len(), page.next), (1, None));
}
