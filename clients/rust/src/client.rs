//! The client. Its method for each RPC is generated.

use crate::call::{Call, OperationRequest};
use crate::error::Result;
use crate::operation::Operation;
use crate::proto::outcome;
use crate::settings::Settings;
use crate::transport::Transport;

/// Connects to the server that the environment names. [`Settings`] has the other ways.
pub async fn connect() -> Result<Client> {
    Settings::new().connect().await
}

/// A connection to a server. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport,
}

impl Client {
    pub(crate) fn new(transport: Transport) -> Self {
        Self { transport }
    }

    pub(crate) fn transport(&self) -> Transport {
        self.transport.clone()
    }

    /// Starts any operation. The request's type selects the RPC and the type of its result.
    pub fn follow<R: OperationRequest>(&self, request: R) -> Call<R> {
        Call::new(self.clone(), Ok(request))
    }

    /// Follows an operation from the event after the one numbered `after`. Zero gives them all.
    pub async fn watch(&self, id: &str, after: u64) -> Result<Operation<outcome::Result>> {
        Operation::watch(self.clone(), id, after).await
    }
}
