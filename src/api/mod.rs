//! The gRPC handlers. Each validates and converts a request, and calls one workflow.

mod actions;
mod applications;
mod artifacts;
mod audit;
mod clouds;
mod clusters;
mod codec;
mod connector;
mod controllers;
mod fields;
mod gate;
mod machines;
mod models;
mod operations;
mod paging;
mod readiness;
mod relations;
mod repositories;
mod revocation;
mod roles;
mod secrets;
mod server;
mod sources;
mod spaces;
mod status;
mod storage;
mod streaming;
mod topologies;
mod units;

use std::sync::Arc;

use tonic::codec::CompressionEncoding;
use tonic::service::RoutesBuilder;

pub use self::codec::Codec;
pub use self::gate::Gate;
use crate::engine::Engine;
use crate::proto::MAX_MESSAGE_BYTES;
use crate::proto::action_service_server::ActionServiceServer;
use crate::proto::application_service_server::ApplicationServiceServer;
use crate::proto::artifact_service_server::ArtifactServiceServer;
use crate::proto::cloud_service_server::CloudServiceServer;
use crate::proto::cluster_service_server::ClusterServiceServer;
use crate::proto::connector_service_server::ConnectorServiceServer;
use crate::proto::controller_service_server::ControllerServiceServer;
use crate::proto::machine_service_server::MachineServiceServer;
use crate::proto::model_service_server::ModelServiceServer;
use crate::proto::operation_service_server::OperationServiceServer;
use crate::proto::readiness_service_server::ReadinessServiceServer;
use crate::proto::relation_service_server::RelationServiceServer;
use crate::proto::repository_service_server::RepositoryServiceServer;
use crate::proto::secret_service_server::SecretServiceServer;
use crate::proto::server_service_server::ServerServiceServer;
use crate::proto::space_service_server::SpaceServiceServer;
use crate::proto::storage_service_server::StorageServiceServer;
use crate::proto::topology_service_server::TopologyServiceServer;
use crate::proto::unit_service_server::UnitServiceServer;
use crate::workflows::Context;

pub struct Api {
    pub engine: Arc<Engine>,
    pub context: Arc<Context>,
}

impl Api {
    /// Adds every `charmline.v1` service, and gives their names.
    pub fn route(self, routes: &mut RoutesBuilder) -> Vec<&'static str> {
        let api = Arc::new(self);
        macro_rules! serve {
            ($($server:ident),+) => {
                vec![$({
                    let server = $server::from_arc(api.clone());
                    let server = server.max_decoding_message_size(MAX_MESSAGE_BYTES);
                    routes.add_service(server.accept_compressed(CompressionEncoding::Gzip));
                    <$server<Self> as tonic::server::NamedService>::NAME
                }),+]
            };
        }
        serve!(
            ActionServiceServer,
            ApplicationServiceServer,
            ArtifactServiceServer,
            CloudServiceServer,
            ClusterServiceServer,
            ConnectorServiceServer,
            ControllerServiceServer,
            MachineServiceServer,
            ModelServiceServer,
            OperationServiceServer,
            ReadinessServiceServer,
            RelationServiceServer,
            RepositoryServiceServer,
            SecretServiceServer,
            ServerServiceServer,
            SpaceServiceServer,
            StorageServiceServer,
            TopologyServiceServer,
            UnitServiceServer
        )
    }
}
