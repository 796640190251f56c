//! The client, and the operations that it has a short form for.

use serde_json::Value;

use crate::call::{Call, OperationRequest};
use crate::error::Result;
use crate::operation::Operation;
use crate::proto::{
    InstallRequest, RollbackRequest, RunActionRequest, Source, UninstallRequest, UpgradeRequest,
    outcome,
};
use crate::settings::Settings;
use crate::transport::Transport;
use crate::values;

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

    /// Deploys a source as a new instance, and waits until it is ready.
    pub fn install(&self, name: impl Into<String>, source: Source) -> Call<InstallRequest> {
        let (name, source) = (name.into(), Some(source));
        self.follow(InstallRequest { name, source, ..Default::default() })
    }

    /// Brings an instance to a source. With `None`, only the request's `parameters` are applied.
    pub fn upgrade(
        &self,
        name: impl Into<String>,
        source: impl Into<Option<Source>>,
    ) -> Call<UpgradeRequest> {
        let (name, source) = (name.into(), source.into());
        self.follow(UpgradeRequest { name, source, ..Default::default() })
    }

    /// Brings an instance back to a revision. Zero means the one before the current one.
    pub fn rollback(&self, name: impl Into<String>, revision: u32) -> Call<RollbackRequest> {
        self.follow(RollbackRequest { name: name.into(), revision, ..Default::default() })
    }

    /// Destroys an instance's model, and waits until it is gone.
    pub fn uninstall(&self, name: impl Into<String>) -> Call<UninstallRequest> {
        self.follow(UninstallRequest { name: name.into(), ..Default::default() })
    }

    /// Runs an action on an application's leader. `parameters` is a JSON object.
    pub fn run_action(
        &self,
        model: impl Into<String>,
        application: impl Into<String>,
        action: impl Into<String>,
        parameters: Value,
    ) -> Call<RunActionRequest> {
        let request = values::to_struct(parameters).map(|parameters| RunActionRequest {
            model: model.into(),
            application: application.into(),
            action: action.into(),
            parameters: Some(parameters),
            ..Default::default()
        });
        Call::new(self.clone(), request)
    }
}
