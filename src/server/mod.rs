//! Puts the service together, listens, and stops it in order.

mod controller_health;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::{Routes, RoutesBuilder};
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::api::Api;
pub use crate::juju::Timing;
use crate::juju::client_store;
use crate::operations::Engine;
use crate::proto;
use crate::store::Store;
use crate::tools::juju_cli::JujuCli;
use crate::workflows::Workflows;
pub use crate::workflows::artifacts::MAX_ARTIFACT_BYTES;
pub use crate::workflows::clusters::ClusterFiles;
use crate::workflows::clusters::Clusters;
use crate::workflows::controllers::Controllers;
pub use crate::workflows::repositories::DownloadLimits;
use crate::workflows::repositories::Repositories;

/// How long calls in flight get to end. A health watch, for one, never ends by itself.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);
/// Finds callers that vanished without closing their connections.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Settings {
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    /// A Juju client store to take controllers from.
    pub juju_data: Option<PathBuf>,
    /// The `juju` command: a path, or a name to look for on `PATH`.
    pub juju_cli: PathBuf,
    pub cluster_files: ClusterFiles,
    pub heartbeat_interval: Duration,
    pub controller_check_interval: Duration,
    pub juju: Timing,
    pub downloads: DownloadLimits,
    /// How long an artifact that nothing needs is kept after its last use.
    pub artifact_grace: Duration,
}

pub struct Server {
    address: SocketAddr,
    store: Store,
    engine: Arc<Engine>,
    health: HealthReporter,
    services: Vec<&'static str>,
    controller_checks: AbortOnDropHandle<()>,
    collector: AbortOnDropHandle<()>,
    stop_listening: CancellationToken,
    listener: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Server {
    /// Once this returns, unfinished operations are running again and calls are being served.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let Settings {
            listen,
            state_dir,
            juju_data,
            juju_cli,
            cluster_files,
            heartbeat_interval,
            controller_check_interval,
            juju,
            downloads,
            artifact_grace,
        } = settings;
        ensure!(
            listen.ip().is_loopback(),
            "{listen} is not a loopback address, and the server has no authentication; listen on \
             127.0.0.1 or [::1]"
        );
        let read = move || juju_data.as_deref().map(client_store::read).transpose();
        let given = tokio::task::spawn_blocking(read).await??.unwrap_or_default();
        let store = Store::open(&state_dir).await?;
        // After the store, whose lock shows that no other server is using the folder.
        let prepare = move || JujuCli::new(juju_cli, &state_dir.join("juju-cli"));
        let cli = tokio::task::spawn_blocking(prepare).await?;
        let cli = cli.context("cannot empty the state folder's juju-cli")?;
        let controllers = Controllers::load(store.clone(), given, juju, cli).await?;
        let clusters = Clusters::new(store.clone(), cluster_files).await?;
        let repositories = Repositories::new(store.clone(), downloads);
        let incoming = TcpIncoming::bind(listen)
            .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
        let address = incoming.local_addr()?;

        let engine = Engine::new(store.clone(), heartbeat_interval);
        let workflows =
            Workflows::new(store.clone(), engine.clone(), controllers, clusters, repositories);
        engine.resume(&workflows.resumable()).await?;

        let controllers = workflows.controllers.known.clone();
        let collector = workflows.artifacts.clone().collect_periodically(artifact_grace);
        let mut routes = Routes::builder();
        let mut services = Api { engine: engine.clone(), workflows }.route(&mut routes);
        // The empty name stands for the server as a whole.
        services.push("");
        let (health, health_service) = tonic_health::server::health_reporter();
        routes.add_service(health_service);
        add_reflection(&mut routes)?;
        let checks = controller_health::watch(
            controllers,
            controller_check_interval,
            health.clone(),
            services.clone(),
        );

        let stop_listening = CancellationToken::new();
        let listener = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            .add_routes(routes.routes())
            .serve_with_incoming_shutdown(
                incoming.with_nodelay(Some(true)),
                stop_listening.clone().cancelled_owned(),
            );
        report(&health, &services, ServingStatus::Serving).await;
        Ok(Self {
            address,
            store,
            engine,
            health,
            services,
            controller_checks: AbortOnDropHandle::new(tokio::spawn(checks)),
            collector: AbortOnDropHandle::new(tokio::spawn(collector)),
            stop_listening,
            listener: tokio::spawn(listener),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends streams with UNAVAILABLE, and leaves unfinished operations for the next start.
    pub async fn stop(mut self) {
        report(&self.health, &self.services, ServingStatus::NotServing).await;
        self.controller_checks.abort();
        self.collector.abort();
        self.stop_listening.cancel();
        self.engine.shut_down().await;
        if tokio::time::timeout(DRAIN_LIMIT, &mut self.listener).await.is_err() {
            self.listener.abort();
        }
        self.store.close().await;
    }
}

async fn report(health: &HealthReporter, services: &[&str], status: ServingStatus) {
    for service in services {
        health.set_service_status(service, status).await;
    }
}

/// Clients differ in which version of reflection they speak.
fn add_reflection(routes: &mut RoutesBuilder) -> Result<(), tonic_reflection::server::Error> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Lets grpcurl print an error's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    Ok(())
}
