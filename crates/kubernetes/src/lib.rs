//! A client for Kubernetes API servers.
//!
//! Every request has a timeout. The caller retries failed requests, except that a [`Follower`]
//! retries by itself.

mod account;
mod applying;
mod credentials;
mod diagnosis;
mod differences;
mod discovery;
mod error;
mod exec;
mod follow;
mod footprint;
pub mod gate;
pub mod health;
mod inbox;
mod inspection;
pub mod local;
mod logs;
mod objects;
mod port_forward;
pub mod releases;
mod selector;
mod services;
mod transport;
mod turns;
mod watches;

use std::time::Duration;

pub use self::account::{JujuAccount, Part};
pub use self::applying::Apply;
pub use self::credentials::{Credentials, Server};
pub use self::diagnosis::{Crash, Culprit, Inquiry, Warning};
pub use self::differences::{FieldChange, changed_fields};
use self::discovery::Discovery;
pub use self::discovery::{Kind, Resolution};
pub use self::error::Error;
pub use self::exec::PodProcess;
pub use self::follow::{Follower, News};
pub use self::footprint::{Footprint, Presence};
pub use self::inspection::{Distribution, HostedController, Identity, StorageClass};
pub use self::objects::{Collection, Digest, Filter, Object, name_of};
pub use self::port_forward::{PortForward, ServicePort};
pub use self::selector::Selector;
use self::turns::Turns;
use self::watches::Watches;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A client for one API server and one account. It connects when it is first used.
pub struct Cluster {
    client: kube::Client,
    discovery: Discovery,
    watches: Watches,
    turns: Turns,
}

impl Cluster {
    fn new(config: kube::Config) -> Result<Self, Error> {
        Ok(Self {
            client: transport::client(config)?,
            discovery: Discovery::default(),
            watches: Watches::default(),
            turns: Turns::default(),
        })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

/// Runs work that reads files or runs a credential plugin on a blocking thread, with a timeout.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let ended = tokio::time::timeout(CALL_TIMEOUT, tokio::task::spawn_blocking(work)).await;
    ended.ok().and_then(Result::ok).unwrap_or_else(|| {
        Err(Error::Unusable(format!("the credentials were not loaded within {CALL_TIMEOUT:?}")))
    })
}

/// Puts a timeout on a whole call, which `kube` does not.
async fn with_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Error::Unreachable(format!("no answer in {CALL_TIMEOUT:?}"))),
    }
}
