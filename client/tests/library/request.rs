//! Request and reply.

use futures_util::future::join_all;
use mq_client::{Error, ErrorCode, Message};

use crate::mock::{Broker, soon};
use crate::{eager, ms};

#[tokio::test]
async fn replies_find_their_requests_in_any_order() {
    let broker = Broker::start();
    let client = eager().connect(broker.address()).await.unwrap();
    let requester = soon(client.requester("q@centre")).await.unwrap();
    let asking = join_all(["a", "b"].map(|text| requester.request(text, ms(60_000))));
    let (replies, ()) = tokio::join!(asking, async {
        let mut requests = soon(client.consumer("q@centre")).await.unwrap();
        let (first, second) = (soon(requests.recv()).await, soon(requests.recv()).await);
        for request in [second, first].map(|request| request.unwrap().unwrap()) {
            let queue = request.message().reply_to.as_ref().unwrap();
            assert!(queue.starts_with('~') && queue.ends_with("@centre"), "{queue}");
            soon(client.reply(request.message(), request.payload().to_ascii_uppercase())).await.unwrap();
            request.ack();
        }
    });
    assert_eq!(replies.into_iter().map(|reply| reply.unwrap().payload).collect::<Vec<_>>(), ["A", "B"]);
}

#[tokio::test]
async fn a_late_reply_answers_no_later_request() {
    let broker = Broker::start();
    let client = eager().connect(broker.address()).await.unwrap();
    let requester = soon(client.requester("q")).await.unwrap();
    assert!(matches!(requester.request("slow", ms(1)).await, Err(Error::NoReply(_))));
    let (reply, ()) = tokio::join!(requester.request("quick", ms(60_000)), async {
        let mut requests = soon(client.consumer("q").limit(2)).await.unwrap();
        while let Some(request) = soon(requests.recv()).await.unwrap() {
            soon(client.reply(request.message(), request.payload().clone())).await.unwrap();
            request.ack();
        }
    });
    assert_eq!(reply.unwrap().payload, "quick");
}

#[tokio::test]
async fn a_request_that_cannot_be_answered_does_not_wait_out_its_time() {
    let broker = Broker::start();
    let client = eager().connect(broker.address()).await.unwrap();
    let (requester, long) = (soon(client.requester("q")).await.unwrap(), ms(600_000));
    assert_eq!(soon(requester.request("refuse", long)).await.unwrap_err().code(), Some(ErrorCode::QueueFull));
    assert!(matches!(client.reply(&Message::new("no request"), "").await, Err(Error::Invalid(_))));
    let (reply, closed) = tokio::join!(biased; soon(requester.request("a", long)), soon(client.close()));
    assert!(reply.unwrap_err().may_be_stored() && closed.is_ok());
}
