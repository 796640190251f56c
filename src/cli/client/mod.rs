//! The command line's gRPC client.

mod connection;
mod dynamic;
mod features;
mod follow;
mod ignore;
mod pack;
mod secure;
mod source;

use std::time::Duration;

use anyhow::Context;
use tonic::{Response, Status};
use tonic_types::StatusExt;

pub use self::connection::ConnectionFlags;
use self::features::Checked;
pub use self::pack::{open_file, read_file};
pub use self::source::{Gathered, SourceArgs};
use super::flags::ClientFlags;
use super::output::Format;
use super::refusal::Refusal;
use crate::proto::action_service_client::ActionServiceClient;
use crate::proto::application_service_client::ApplicationServiceClient;
use crate::proto::artifact_service_client::ArtifactServiceClient;
use crate::proto::cluster_service_client::ClusterServiceClient;
use crate::proto::connector_service_client::ConnectorServiceClient;
use crate::proto::controller_service_client::ControllerServiceClient;
use crate::proto::machine_service_client::MachineServiceClient;
use crate::proto::model_service_client::ModelServiceClient;
use crate::proto::operation_service_client::OperationServiceClient;
use crate::proto::readiness_service_client::ReadinessServiceClient;
use crate::proto::relation_service_client::RelationServiceClient;
use crate::proto::repository_service_client::RepositoryServiceClient;
use crate::proto::secret_service_client::SecretServiceClient;
use crate::proto::server_service_client::ServerServiceClient;
use crate::proto::topology_service_client::TopologyServiceClient;
use crate::proto::unit_service_client::UnitServiceClient;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    channel: Checked,
    pub timeout: Option<Duration>,
    pub format: Format,
}

macro_rules! services {
    ($($name:ident: $client:ident),+ $(,)?) => {$(
        pub fn $name(&self) -> $client<Checked> {
            // An action's output can be of any size, and the server is trusted.
            $client::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
        }
    )+};
}

impl Client {
    pub async fn connect(flags: ClientFlags) -> anyhow::Result<Self> {
        let ClientFlags { connection, timeout, output } = flags;
        let channel = Checked(connection.connect().await?);
        Ok(Self { channel, timeout, format: output })
    }

    services! {
        actions: ActionServiceClient,
        applications: ApplicationServiceClient,
        artifacts: ArtifactServiceClient,
        clusters: ClusterServiceClient,
        connector: ConnectorServiceClient,
        controllers: ControllerServiceClient,
        machines: MachineServiceClient,
        models: ModelServiceClient,
        operations: OperationServiceClient,
        readiness: ReadinessServiceClient,
        relations: RelationServiceClient,
        repositories: RepositoryServiceClient,
        secrets: SecretServiceClient,
        server: ServerServiceClient,
        topologies: TopologyServiceClient,
        units: UnitServiceClient,
    }

    /// Awaits a call that has one reply.
    pub async fn query<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        let limit = self.timeout.unwrap_or(QUERY_TIMEOUT);
        let reply = tokio::time::timeout(limit, call)
            .await
            .ok()
            .with_context(|| format!("the server gave no answer in {limit:?}"))?;
        reply.map(Response::into_inner).map_err(explain)
    }
}

/// The status as people read it: its message, then the reason that programs branch on.
pub fn explain(status: Status) -> anyhow::Error {
    let reason =
        status.get_details_error_info().map_or(format!("{:?}", status.code()), |info| info.reason);
    let fields = status.get_details_bad_request().into_iter().flat_map(|it| it.field_violations);
    Refusal {
        message: status.message().to_owned(),
        reason,
        field: fields.map(|it| it.field).next(),
    }
    .into()
}
