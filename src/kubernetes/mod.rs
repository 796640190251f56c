//! A client for Kubernetes API servers.

mod error;
pub mod health;

use std::time::Duration;

pub use self::error::Error;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// One API server, as one account. It connects when it is first used.
pub struct Cluster {
    client: kube::Client,
}

impl Cluster {
    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        // Callers decide whether to try again, and say so meanwhile.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client =
            kube::Client::try_from(config).map_err(|error| Error::Unusable(error.to_string()))?;
        Ok(Self { client })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

/// Gives a call its deadline. `kube` sets none.
async fn limited<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Error::Unreachable(format!("no answer in {CALL_TIMEOUT:?}"))),
    }
}
