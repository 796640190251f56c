//! How a manual machine's agent starts. In place of installing one, the provisioning script writes
//! to a file that the sandbox watches. Any local user can do so who has been given its name.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::Host;
use crate::model::{MachineId, Model, Provisioning};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const WRITABLE_BY_ALL: u32 = 0o622;

/// Blocks while it creates the file. As in Juju, a wrong nonce still gets a script, whose agent is
/// then not let in.
pub fn provisioning_script(
    host: &Host,
    model: &Arc<Model>,
    machine: MachineId,
    nonce: &str,
) -> io::Result<String> {
    let name = digest(&format!("{} {} {machine}", host.salt, model.uuid));
    let mailbox = host.public_folder().join(name);
    match File::create_new(&mailbox) {
        Ok(file) => {
            file.set_permissions(Permissions::from_mode(WRITABLE_BY_ALL))?;
            host.spawn(await_agent(model.clone(), machine, mailbox.clone()));
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    let mailbox = mailbox.to_string_lossy().replace('\'', r"'\''");
    Ok(format!(
        "#!/bin/bash\n\
         set -e\n\
         echo 'Running machine configuration script'\n\
         echo 'Fetching Juju agent version {version} (the sandbox installs nothing)'\n\
         echo 'Starting Juju machine agent (service jujud-machine-{machine})'\n\
         printf %s {proof} >'{mailbox}'\n",
        version = model.series.version(),
        proof = digest(nonce),
    ))
}

async fn await_agent(model: Arc<Model>, id: MachineId, mailbox: PathBuf) {
    let expected = || {
        let state = model.read();
        Some(digest(&state.machines.get(&id)?.manual.as_ref()?.nonce))
    };
    while let Some(proof) = expected() {
        if holds(&mailbox, &proof).await.unwrap_or(false) {
            return model.update(|state| {
                state
                    .machines
                    .entry(id)
                    .and_modify(|machine| machine.advance(Provisioning::Started));
            });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn holds(mailbox: &Path, proof: &str) -> io::Result<bool> {
    let mut start = vec![0; proof.len()];
    tokio::fs::File::open(mailbox).await?.read_exact(&mut start).await?;
    Ok(start == proof.as_bytes())
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
