//! A local controller that speaks Juju's protocol, for the demo, the tests and users' own CI.
//!
//! It shares no code with the Juju client, so that each end checks the other. Calls come in
//! through [`server`], are answered by [`facades`], and change a [`model`]. Each unit's [`agent`]
//! sees the change and runs the charm, whose hook tools change the model in turn.

mod agent;
mod client_store;
mod clouds;
mod control;
mod controller;
mod error;
mod facades;
mod faults;
mod line_socket;
mod model;
mod series;
mod server;
mod ssh;
mod users;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::task::spawn_blocking;
use tokio_util::sync::DropGuard;

use self::agent::Host;
pub use self::agent::run_as_hook_tool;
use self::client_store::ClientStore;
use self::controller::Controller;
pub use self::series::Series;
use self::server::{Certificates, Recorder, Server};

pub struct Options {
    /// Where to write Juju's client store.
    pub juju_data: PathBuf,
    pub series: Series,
    /// A file that gets one JSON line for each call.
    pub record: Option<PathBuf>,
}

/// A running controller. Dropping it stops it too, but only [`Self::shutdown`] waits for the end.
pub struct Sandbox {
    host: Arc<Host>,
    store: Arc<ClientStore>,
    address: SocketAddr,
    ssh_port: u16,
    _stop_on_drop: DropGuard,
}

impl Sandbox {
    /// Returns once the controller listens and the client store is complete.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let Options { juju_data, series, record } = options;
        let (store, host, certificates, recorder) = spawn_blocking(move || {
            let store = Arc::new(ClientStore::claim(juju_data)?);
            let host = Host::prepare().context("cannot prepare the sandbox's temporary folder")?;
            let recorder = record.as_deref().map(Recorder::open).transpose()?;
            anyhow::Ok((store, Arc::new(host), Certificates::generate()?, recorder))
        })
        .await??;
        let stop_on_drop = host.stopping.clone().drop_guard();

        let port = server::reserve(0).context("cannot listen on loopback")?;
        let address = port.local_addr()?;
        let controller = Controller::new(series, address, certificates.authority, host.clone());
        let server = Server::new(controller.clone(), certificates.acceptor, recorder, port);
        server.start().await.context("cannot listen on loopback")?;
        let ssh_port = ssh::serve(&controller).await.context("cannot serve SSH on loopback")?;
        agent::serve_hook_tools(&host).context("cannot open the hook tools' socket")?;
        let control_socket = control::serve(server, Arc::downgrade(&store))
            .context("cannot open the control socket")?;

        let store =
            spawn_blocking(move || store.write(&controller, &control_socket).map(|()| store))
                .await??;
        Ok(Self { host, store, address, ssh_port, _stop_on_drop: stop_on_drop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port on which all its machines serve SSH. A real machine's would be 22.
    pub fn ssh_port(&self) -> u16 {
        self.ssh_port
    }

    /// Ends every charm process, and removes the client store and the temporary folder.
    pub async fn shutdown(self) {
        let Self { host, store, .. } = self;
        host.stopping.cancel();
        host.tasks.close();
        host.tasks.wait().await;
        let cleaning = spawn_blocking(move || {
            drop(store);
            host.clean_up()
        });
        if let Ok(Err(error)) = cleaning.await {
            tracing::warn!(%error, "cannot remove the sandbox's temporary folder");
        }
    }
}
