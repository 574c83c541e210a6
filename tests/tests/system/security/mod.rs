//! Who gets in, and what they may do there.

mod browsers;
mod revocation;
mod rights;
mod signing_in;
mod tls;

use mq_client::{Client, Error};
use mq_mqtt::Connect;
use mq_tests::{MQTT, Site, hello, password_of};

const USERS: &str = "
listen.http = '127.0.0.1:0'
password_file = 'passwords'
users.admin.role = 'admin'
users.watcher.role = 'read-only'
[users.'bus-*']
publish = ['fleet/%u/#']
subscribe = ['orders/%u/#']
put = ['in.%u']
get = ['out.%u']
groups = ['%u-*']
";

async fn guarded(more: &str) -> Site {
    let mut site = Site::new(&format!("{MQTT}{USERS}{more}"));
    site.add_users(&["admin", "watcher", "bus-1", "bus-2"]).await;
    site.restart().await;
    site
}

async fn sign_in(site: &Site, user: Option<&str>) -> Result<Client, Error> {
    let builder = user
        .into_iter()
        .fold(Client::builder(), |builder, user| builder.credentials(user, password_of(user)));
    builder.connect(site.address()).await
}

fn hello_as(user: Option<&str>, client_id: &str) -> Connect {
    Connect {
        username: user.map(Into::into),
        password: user.map(|user| password_of(user).into()),
        ..hello(client_id)
    }
}
