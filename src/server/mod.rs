//! Puts the service together, listens, and stops it in order.

mod catch_up;
mod config;
mod controller_health;
mod observation;
mod probes;
mod slow_readers;
mod upkeep;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use futures::future::join3;
pub use juju::Timing;
use juju::client_store;
use store::Store;
pub use store::{Options as StoreOptions, back_up};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::{Routes, RoutesBuilder};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tools::helm::Helm;
use tools::juju_cli::JujuCli;
use tower::util::MapResponseLayer;

use self::catch_up::CatchUp;
pub use self::config::{Declared, Folder, read_access, read_text};
use self::probes::Probes;
use crate::access::{Access, Address};
use crate::api::{Api, Gate};
use crate::engine::Engine;
pub use crate::engine::Settings as EngineSettings;
use crate::inventory::artifacts::Artifacts;
pub use crate::inventory::artifacts::MAX_SOURCE_BYTES;
pub use crate::inventory::clusters::ClusterFiles;
use crate::inventory::clusters::Clusters;
use crate::inventory::controllers::Controllers;
pub use crate::inventory::repositories::DownloadLimits;
use crate::inventory::repositories::Repositories;
use crate::topologies::Translator;
use crate::workflows::OPERATIONS;
use crate::{access, proto, workflows};

/// How long shutdown waits for calls in flight. Some, such as a health watch, never end.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);
/// Keepalive pings detect callers that vanished without closing their connections.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Settings {
    pub access: access::Settings,
    pub state_dir: PathBuf,
    /// A Juju client store to take controllers from.
    pub juju_data: Option<PathBuf>,
    pub declared: Declared,
    /// The `juju` command: a path, or a name to look for on `PATH`.
    pub juju_cli: PathBuf,
    /// The `helm` command, likewise.
    pub helm: PathBuf,
    pub helm_memory_mib: u64,
    pub ssh_port: u16,
    pub cluster_files: ClusterFiles,
    pub engine: EngineSettings,
    pub store: StoreOptions,
    /// How long an operation is kept after it ends.
    pub retention: Duration,
    pub controller_check_interval: Duration,
    pub instance_check_interval: Duration,
    pub juju: Timing,
    pub downloads: DownloadLimits,
    pub max_artifact_bytes: u64,
    /// How long an artifact that nothing needs is kept after its last use.
    pub artifact_grace: Duration,
    /// Where to serve probes and metrics.
    pub probe_listen: Option<SocketAddr>,
}

pub struct Server {
    addresses: Vec<Address>,
    /// Warnings for the operator about who can reach the server.
    pub warnings: Vec<String>,
    store: Store,
    engine: Arc<Engine>,
    health: HealthReporter,
    probes: Probes,
    services: Vec<&'static str>,
    controller_checks: AbortOnDropHandle<()>,
    upkeep: AbortOnDropHandle<()>,
    stop_listening: CancellationToken,
    listener: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Server {
    /// Once this returns, unfinished operations are running again and calls are being served.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let Settings {
            access,
            state_dir,
            juju_data,
            declared,
            juju_cli,
            helm,
            helm_memory_mib,
            ssh_port,
            cluster_files,
            engine,
            store,
            retention,
            controller_check_interval,
            instance_check_interval,
            juju,
            downloads,
            max_artifact_bytes,
            artifact_grace,
            probe_listen,
        } = settings;
        let access = Access::load(access).await?;
        let (gate, warnings) = (Gate(access.directory.clone()), access.warnings.clone());
        let engine = EngineSettings {
            has_many_callers: access.directory.borrow().has_many_callers(),
            ..engine
        };
        let read = move || juju_data.as_deref().map(client_store::read).transpose();
        let given = tokio::task::spawn_blocking(read).await??.unwrap_or_default();
        let given = declared.controllers.added_to(given)?;
        let store = Store::open(&state_dir, store).await?;
        // This empties folders, so it must follow the store's lock, which excludes other servers.
        let prepare = move || {
            let juju_cli = JujuCli::new(juju_cli, &state_dir.join("juju-cli"));
            let juju_cli = juju_cli.context("cannot empty the state folder's juju-cli")?;
            let helm = Helm::new(helm, &state_dir.join("helm"), helm_memory_mib);
            let helm = helm.context("cannot empty the state folder's helm")?;
            anyhow::Ok(workflows::Programs { juju_cli, helm, ssh_port })
        };
        let programs = tokio::task::spawn_blocking(prepare).await??;
        let controllers = Controllers::load(store.clone(), given, juju).await?;
        let probes = Probes::start(probe_listen, store.clone(), controllers.health()).await?;
        let clusters = Clusters::new(store.clone(), cluster_files).await?;
        let repositories = Repositories::new(store.clone(), downloads);
        let mut clusters = clusters.declaring(declared.clusters).await?;
        clusters.health_rules = Arc::new(declared.health_checks);
        let repositories = repositories.declaring(declared.repositories).await?;
        let translator =
            tokio::task::spawn_blocking(|| Translator::new(declared.topologies)).await?;
        let translator = translator.map_err(|problem| anyhow!("topologies: {problem}"))?;
        let (listeners, reloader) = access.listen().await?;
        let addresses = listeners.addresses.clone();

        let context = workflows::Context::new(
            store.clone(),
            Artifacts::new(store.clone(), max_artifact_bytes),
            controllers,
            clusters,
            repositories,
            translator,
            programs,
        );
        let context = Arc::new(context);
        let controllers = context.controllers.clone();
        let engine = Engine::new(store.clone(), engine, OPERATIONS, context.clone());
        engine.adopt().await?;
        engine.keep_ownership(catch_up::reloader(&controllers));
        let shared_controllers = store.is_shared().then(|| controllers.clone());
        let sharing = engine.clone();
        let upkeep = join3(
            upkeep::run(store.clone(), artifact_grace, retention),
            reloader.run(move |directory| sharing.set_many_callers(directory.has_many_callers())),
            workflows::instances::keep_surveying(context.clone(), instance_check_interval),
        );

        let mut routes = Routes::builder();
        let mut services = Api { engine: engine.clone(), context }.route(&mut routes);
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
            .layer(MapResponseLayer::new(slow_readers::guard))
            .layer(observation::Observe)
            .layer(gate)
            .layer(tower::layer::layer_fn(move |inner| CatchUp {
                inner,
                controllers: shared_controllers.clone(),
            }))
            .add_routes(routes.routes())
            .serve_with_incoming_shutdown(
                listeners.incoming(),
                stop_listening.clone().cancelled_owned(),
            );
        report(&health, &services, ServingStatus::Serving).await;
        probes.report_serving(true);
        Ok(Self {
            addresses,
            warnings,
            store,
            engine,
            health,
            probes,
            services,
            controller_checks: AbortOnDropHandle::new(tokio::spawn(checks)),
            upkeep: AbortOnDropHandle::new(tokio::spawn(upkeep.map(drop))),
            stop_listening,
            listener: tokio::spawn(listener),
        })
    }

    /// The bound addresses, in the order of `--listen`.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Ends streams with UNAVAILABLE, and leaves unfinished operations for the next start.
    pub async fn stop(mut self) {
        self.probes.report_serving(false);
        report(&self.health, &self.services, ServingStatus::NotServing).await;
        self.controller_checks.abort();
        self.upkeep.abort();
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
            .register_encoded_file_descriptor_set(proto::COMMENTED_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Lets grpcurl print an error's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    Ok(())
}
