//! Where the server listens, and how it authenticates callers. `crate::caller` authorises them.
//!
//! With no callers configured, a TCP address beyond loopback is refused unless
//! `--mesh-authenticates` is given.

mod certificate;
mod config;
mod connection;
mod directory;
mod issuer;
mod listener;
mod mesh;
mod reload;
mod socket;
mod tls;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use tokio::signal::unix::Signal;
use tokio::sync::watch;

pub use self::config::Config;
pub use self::connection::Peer;
pub use self::directory::{Directory, Proof};
pub use self::listener::{Address, Listeners};
pub use self::reload::{Reloader, Source};
use self::tls::Tls;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";
const FORGEABLE_IDENTITIES: &str = "DANGER: access.mesh is set together with the server's own TLS. A \
    sidecar passes that TLS through without reading it, so ANY WORKLOAD IN THE MESH CAN CLAIM ANY \
    IDENTITY. Unless your proxy itself ends each caller's TLS, remove one of the two";

#[derive(clap::Args)]
#[group(id = "access")]
pub struct Flags {
    /// Where to listen; may be repeated, and port 0 picks a free one
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "IP:PORT|unix:PATH")]
    listen: Vec<Address>,
    /// The certificate chain for TLS on every TCP listener; it is read again when it changes
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The CAs that sign callers' certificates, for mutual TLS
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback with no callers configured, because a mesh admits only admins
    #[arg(long)]
    mesh_authenticates: bool,
}

pub struct Settings {
    pub flags: Flags,
    /// The configuration file's `access` section.
    pub config: Config,
    pub source: Option<Source>,
    /// Each asks for the callers to be read again. With none, they never are.
    pub hangups: Option<Signal>,
}

/// Settings that have been found safe, with their files read.
pub struct Access {
    pub directory: watch::Receiver<Arc<Directory>>,
    /// Warnings for the operator, to be logged at start-up.
    pub warnings: Vec<String>,
    reloader: Reloader,
    tls: Option<Tls>,
}

impl Access {
    pub async fn load(settings: Settings) -> anyhow::Result<Self> {
        let access = tokio::task::spawn_blocking(|| Self::read(settings)).await??;
        let directory = access.directory.borrow().clone();
        reload::fetch_keys(&directory, true).await;
        Ok(access)
    }

    pub async fn listen(self) -> anyhow::Result<(Listeners, Reloader)> {
        Ok((Listeners::bind(&self.reloader.flags.listen, self.tls).await?, self.reloader))
    }

    fn read(settings: Settings) -> anyhow::Result<Self> {
        let Settings { flags, mut config, source, hangups } = settings;
        let warnings = flags.judge(&config)?;
        let tls = match (
            flags.tls_certificate.clone(),
            flags.tls_key.clone(),
            flags.tls_client_ca.clone(),
        ) {
            (Some(certificate), Some(key), client_ca) => {
                Some(Tls::load(tls::Files { certificate, key, client_ca })?)
            }
            (None, None, None) => None,
            _ => bail!("TLS needs both --tls-certificate and --tls-key"),
        };
        let own = source.iter().map(|source| source.path.clone());
        let files = Vec::from_iter(own.chain(config.paths().map(|path| path.clone())));
        let read = reload::stamps(&files);
        let (sender, directory) = watch::channel(Arc::new(Directory::new(config)?));
        let reloader = Reloader { flags, source, files, read, hangups, directory: sender };
        Ok(Self { directory, warnings, reloader, tls })
    }
}

impl Flags {
    /// Refuses what would leave the server more open than it looks, and warns of the rest.
    fn judge(&self, config: &Config) -> anyhow::Result<Vec<String>> {
        let public = self.listen.iter().find(|address| address.is_public());
        let reads_identities = self.tls_client_ca.is_some() || config.mesh.is_some();
        if config.callers.is_empty() {
            ensure!(
                !reads_identities,
                "--tls-client-ca and access.mesh need callers to recognise; list them under \
                 access.callers in --config"
            );
            let open = "there is no authentication: every local process is an admin";
            return match public {
                None => Ok(vec![open.to_owned()]),
                Some(address) if self.mesh_authenticates => {
                    Ok(vec![format!("{open}, and so is whoever the mesh lets reach {address}")])
                }
                Some(address) => bail!(
                    "{address} is not a loopback address, and the server has no authentication; \
                     list access.callers in --config, or give --mesh-authenticates if a mesh \
                     admits only admins"
                ),
            };
        }
        if let Some(caller) = config.callers.iter().find(|caller| caller.identity.is_some()) {
            ensure!(
                reads_identities,
                "caller {} has an identity, which nothing can prove; give --tls-client-ca or \
                 access.mesh",
                caller.name
            );
        }
        let encrypted =
            self.tls_certificate.is_some() || self.mesh_authenticates || config.mesh.is_some();
        let exposed = public.filter(|_| !encrypted);
        let warning =
            |address| format!("{address} has no TLS: tokens and secrets cross the network as text");
        let mut warnings = Vec::from_iter(exposed.map(warning));
        if config.mesh.is_some() && self.tls_certificate.is_some() {
            warnings.push(FORGEABLE_IDENTITIES.to_owned());
        }
        let half_limited =
            config.callers.iter().filter(|it| it.models.is_some() != it.namespaces.is_some());
        warnings.extend(half_limited.map(|caller| {
            format!(
                "caller {} has only one of `models` and `namespaces`, so the other allows all",
                caller.name
            )
        }));
        Ok(warnings)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use formats::yaml;

    use super::*;

    const TOKEN: &str = "callers: [{name: a, role: admin, token: t}]";

    /// The warnings, or the refusal.
    fn verdict(flags: &str, config: &str) -> Result<String, String> {
        #[derive(Parser)]
        struct Command {
            #[command(flatten)]
            flags: Flags,
        }
        let flags = Command::parse_from(format!("serve {flags}").split_whitespace()).flags;
        let config = yaml::parse_operator_file(config).map_err(|error| error.to_string())?;
        let access = Access::read(Settings { flags, config, source: None, hangups: None });
        access.map(|access| access.warnings.concat()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_public_address_needs_callers_or_the_word_that_a_mesh_checks_them() {
        let public = "--listen unix:s --listen [::]:1";
        assert!(verdict(public, "{}").unwrap_err().contains("[::]:1 is not a loopback address"));
        assert!(verdict(public, TOKEN).unwrap().contains("has no TLS"));
        let meshed = format!("{public} --mesh-authenticates");
        assert!(verdict(&meshed, "{}").unwrap().contains("whoever the mesh lets"));
        assert!(verdict("", "{}").unwrap().contains("every local process is an admin"));
        assert_eq!(verdict("", TOKEN).unwrap(), "");
    }

    #[test]
    fn a_tenant_that_is_limited_by_half_is_warned_of() {
        let tenant = |limits| format!("callers: [{{name: a, role: viewer, token: t, {limits}}}]");
        assert!(verdict("", &tenant("models: [a-*]")).unwrap().contains("the other allows all"));
        assert_eq!(verdict("", &tenant("models: [a-*], namespaces: ")).unwrap(), "");
    }

    #[test]
    fn settings_that_cannot_mean_what_they_say_are_refused() {
        let caller = |rest| format!("callers: [{{name: a, role: admin, {rest}}}]");
        let mesh = |rest| format!("{TOKEN}\nmesh: {{header: {rest}}}");
        for (flags, config, complaint) in [
            ("--tls-client-ca ca", "{}".to_owned(), "need callers"),
            ("--tls-key key", TOKEN.to_owned(), "needs both"),
            (
                "--tls-key nowhere --tls-certificate nowhere",
                TOKEN.to_owned(),
                "cannot read nowhere",
            ),
            ("", caller("identity: a"), "nothing can prove"),
            ("", caller(""), "exactly one of"),
            ("", caller("token: t, models: [a]"), "give the role operator"),
            ("", caller("token: t, models: [admin/a]"), "can match no name"),
            ("", caller("issuer: x, subject: y"), "access.issuers has no"),
            (
                "",
                format!(
                    "{TOKEN}\nissuers: [{{name: x, issuer: y, audience: z, keys_url: 'http://a/k'}}]"
                ),
                "https://",
            ),
            ("", caller("token: t, token_file: f"), "exactly one of"),
            ("", caller("token: ''"), "visible ASCII"),
            ("", caller("token_file: nowhere"), "cannot read nowhere"),
            ("", caller("token: t, controller: [a]"), "unknown key `controller`"),
            ("", caller("token: t}, {name: b, role: viewer, token: t"), "the same token"),
            ("", caller("token: t}, {name: b c, role: viewer, token: u"), "no spaces"),
            ("", mesh("x-user, trusted_peers: [unix]"), "l5d-client-id"),
            ("", mesh("l5d-client-id, trusted_peers: []"), "trusted_peers is empty"),
            ("", mesh("l5d-client-id, trusted_peers: [envoy]"), "not an IP address"),
        ] {
            let refusal = verdict(flags, &config).unwrap_err();
            assert!(refusal.contains(complaint), "{config}: {refusal}");
        }
    }
}
