//! A topic's last word, which is kept for those who subscribe later.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Extensions;
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Retained {
    pub(crate) accepted: Time,
    #[serde(with = "super::entry::expiry")]
    pub(crate) expires: Time,
    pub(crate) message: Bytes,
    pub(crate) extensions: Extensions,
}
