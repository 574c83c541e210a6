//! A station that reaches its centre through a relay.

use mq_protocol::status::{ChannelStatus, OriginStatus, OriginsQuery};

use crate::{Relay, Site, soon};

/// Two brokers, and the link between them.
pub struct Uplink {
    /// The one that dials.
    pub station: Site,
    /// What it dials.
    pub relay: Relay,
    /// The one that is dialled.
    pub centre: Site,
}

impl Uplink {
    /// Starts both. In the station's configuration, `CENTRE` stands for the relay's address.
    pub async fn start(station: &str, centre: &str) -> Self {
        let uplink = Self::severed(station, centre).await;
        uplink.mend();
        uplink
    }

    /// The same with the link down.
    pub async fn severed(station: &str, centre: &str) -> Self {
        let centre = Site::start(centre).await;
        let relay = Relay::to(centre.address()).await;
        relay.sever();
        let station = Site::start(&station.replace("CENTRE", &relay.address().to_string())).await;
        Self { station, relay, centre }
    }

    /// Cuts the connection, and lets new ones through to the centre as it now runs.
    pub fn mend(&self) {
        self.relay.cut(self.centre.address());
    }
}

impl Site {
    /// A channel's status, once it passes a check.
    pub async fn channel_when(&self, name: &str, check: impl Fn(&ChannelStatus) -> bool) -> ChannelStatus {
        let status = self.status_when(|status| status.channel(name).is_some_and(&check)).await;
        status.channel(name).cloned().expect("the check saw it")
    }

    /// The same, once it is up and has nothing left to send.
    pub async fn forwarded(&self, channel: &str) -> ChannelStatus {
        self.channel_when(channel, |channel| channel.state == "idle").await
    }

    /// The first manager's origins, once they pass a check.
    pub async fn origins_when(&self, check: impl Fn(&[OriginStatus]) -> bool) -> Vec<OriginStatus> {
        let client = self.client().await;
        let asking = async {
            loop {
                let origins = client.origins(&OriginsQuery::default()).await.expect("a page").origins;
                if check(&origins) {
                    return origins;
                }
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        soon(asking).await
    }
}
