//! Starting a command on a machine or in a pod, past Juju, so that its streams are recorded nowhere.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use formats::{listing, names};
use futures::FutureExt;
use futures::future::select_ok;
use juju::{Controller, Model};
use kubernetes::{Credentials, PodProcess};
use sha2::{Digest, Sha256};
use store::{Record, RecordKey, Store};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use tools::ssh::{self, HostKey, KeyPair, Login, Session};

use crate::failure::{Failure, Reason};
use crate::inventory::models::{find_unit, require_container, require_machine};

const USER: &str = "ubuntu";
const CHARM_CONTAINER: &str = "charm";
/// How long a machine's agent may take to install a key that the model has just been given.
const KEY_DELAY: Duration = Duration::from_secs(30);
const LOGIN_INTERVAL: Duration = Duration::from_millis(500);

pub struct Shells {
    store: Store,
    ssh_port: u16,
    /// What each model's key is derived from. It is made at its first use.
    key: OnceCell<KeyPair>,
}

pub enum Process {
    Machine(Box<ssh::Process>),
    Pod(Box<PodProcess>),
}

impl Shells {
    pub fn new(store: Store, ssh_port: u16) -> Self {
        Self { store, ssh_port, key: OnceCell::new() }
    }

    /// Runs a command as root on a unit or a machine.
    pub async fn spawn(
        &self,
        controller: &Controller,
        model: &Arc<Model>,
        target: &str,
        container: Option<&str>,
        command: &[&str],
    ) -> Result<Process, Failure> {
        let status = model.status().await?;
        if let Some(container) = container {
            require_container(model, &status, names::unit_order(target).0, container).await?;
        }
        let place = if names::is_machine(target) {
            require_machine(&status, target).map(|()| target)
        } else {
            find_unit(&status, target).map(|(name, unit)| {
                let host = status.principal_of(name).map_or(unit, |(_, principal)| principal);
                if status.model.is_kubernetes() { &*host.provider_id } else { &*host.machine }
            })
        };
        let place = place.map_err(|failure| failure.in_field("target"))?;
        if place.is_empty() {
            return Err(Reason::CopyFailed.because(format!("{target} has no machine or pod yet")));
        }
        if !status.model.is_kubernetes() {
            let process = self.log_in(model, place).await?.spawn_as_root(command).await;
            return Ok(Process::Machine(process.map_err(|error| refusal(place, error))?.into()));
        }
        let foreign = "a pod is reached with its model's cloud credential, which is another user's";
        let access = controller
            .cluster_access(model.uuid())
            .await?
            .ok_or(Reason::CopyFailed.because(foreign))?;
        let credentials = Credentials::try_from(access).map_err(|problem| {
            Reason::ControllerUnsupported
                .because(format!("the model's cloud credential is unusable: {problem}"))
        })?;
        let (cluster, container) =
            (credentials.open().await?, container.unwrap_or(CHARM_CONTAINER));
        Ok(Process::Pod(cluster.exec(&status.model.name, place, container, command).await?.into()))
    }

    async fn log_in(&self, model: &Model, machine: &str) -> Result<Session, Failure> {
        let (host, key) = (model.ssh_host(machine).await?, self.key_for(model).await?);
        let host_keys = Vec::from_iter(host.public_keys.into_iter().flat_map(HostKey::try_from));
        if host.addresses.is_empty() || host_keys.is_empty() {
            let message = format!("machine {machine} has yet to report its address and host keys");
            return Err(Reason::CopyFailed.because(message));
        }
        if model.ssh_keys().await?.iter().all(|line| line.trim() != key.public) {
            model.add_ssh_key(&key.public).await?;
        }
        let login = |address: &String| Login {
            host: address.clone(),
            port: self.ssh_port,
            user: USER.to_owned(),
            private_key: key.private.clone(),
            passphrase: None,
            host_key: None,
        };
        let logins = Vec::from_iter(host.addresses.iter().map(login));
        let give_up = Instant::now() + KEY_DELAY;
        loop {
            // Of the failures, that of an address which answered says the most.
            let answered = parking_lot::Mutex::new(None);
            let attempt = |login| {
                Login::connect_to_one_of(login, &host_keys)
                    .map(|attempt| match attempt {
                        Err(ssh::Error::Unreachable(cause)) => Err(cause),
                        Err(error) => {
                            let mut answered = answered.lock();
                            if !matches!(*answered, Some(ssh::Error::Denied(_))) {
                                *answered = Some(error);
                            }
                            Err(String::new())
                        }
                        Ok(session) => Ok(session),
                    })
                    .boxed()
            };
            let cause = match select_ok(logins.iter().map(attempt)).await {
                Ok((session, _)) => return Ok(session),
                Err(cause) => format!("{cause} (its addresses: {})", listing(&host.addresses)),
            };
            match answered.into_inner().unwrap_or(ssh::Error::Unreachable(cause)) {
                ssh::Error::Denied(_) if Instant::now() < give_up => sleep(LOGIN_INTERVAL).await,
                error => return Err(refusal(machine, error)),
            }
        }
    }

    /// A machine reports its own address and host keys, and may report another model's. A key of
    /// the model's own opens nothing there.
    async fn key_for(&self, model: &Model) -> Result<KeyPair, Failure> {
        let root = self.key.get_or_try_init(|| self.load_key()).await?;
        let seed = Sha256::new().chain_update(model.uuid()).chain_update(&root.private).finalize();
        KeyPair::from_seed(&seed.into(), "charmline")
            .ok_or(Reason::Internal.because("cannot make an SSH key"))
    }

    /// Replicas that race may each make a key. Both work, and one is kept.
    async fn load_key(&self) -> Result<KeyPair, Failure> {
        let name = RecordKey { collection: "keys".to_owned(), name: "ssh".to_owned() };
        if let Some(stored) = self.store.record(&name).await? {
            return Ok(Record::decode("key", &stored)?);
        }
        let key = KeyPair::generate("charmline")
            .ok_or(Reason::Internal.because("cannot make an SSH key"))?;
        self.store.put_record(&Record::json(name, &key)?).await?;
        Ok(key)
    }
}

fn refusal(machine: &str, error: ssh::Error) -> Failure {
    let reason = match error {
        ssh::Error::Unreachable(_) => Reason::HostUnreachable,
        ssh::Error::WrongHostKey(_) | ssh::Error::WrongKindOfHostKey => Reason::HostKeyMismatch,
        ssh::Error::Denied(_) | ssh::Error::PrivateKey => Reason::HostLoginFailed,
    };
    reason.because(format!("cannot log in to machine {machine}: {error}"))
}

impl Process {
    pub async fn write(&mut self, chunk: Bytes) -> bool {
        match self {
            Self::Machine(process) => process.write(chunk).await,
            Self::Pod(process) => process.write(chunk).await,
        }
    }

    pub async fn read(&mut self) -> Option<Bytes> {
        match self {
            Self::Machine(process) => process.read().await,
            Self::Pod(process) => process.read().await,
        }
    }

    pub async fn finish(self) -> Result<(), String> {
        match self {
            Self::Machine(process) => process.finish().await,
            Self::Pod(process) => process.finish().await,
        }
    }
}
