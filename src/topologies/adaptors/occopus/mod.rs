//! The Occopus adaptor. It imports and builds with Occopus's commands, and attaches, queries and
//! deletes over REST. It refuses an infrastructure id that this application did not create.

mod command;
mod service;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use formats::location::Location;
use serde::Deserialize;
use tokio::time::Instant;
use tonic::async_trait;
use tosca::{Findings, Input, Part, occopus};

use self::command::{CommandLine, Workspace};
use self::service::Infrastructure;
use super::ownership::{Ledger, Ownership};
use super::{Adaptor, Report, Run, Subject, configured, peer};
use crate::engine::Update;
use crate::failure::{Failure, Reason};

const NAME: &str = "occopus";
const DEFAULT_WORK_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Occopus(pub Option<Settings>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: Location,
    /// The command that imports node definitions. The node file's path is appended.
    import_command: CommandLine,
    /// The command that builds. The infrastructure file's path, `-i` and its id are appended.
    build_command: CommandLine,
    /// The clouds that a template may name, and that Occopus then sends its credentials to.
    #[serde(default)]
    allowed_endpoints: Vec<String>,
    /// Environment variables for the commands. They override the server's own `PATH` and `HOME`.
    #[serde(default)]
    environment: BTreeMap<String, String>,
    /// Where the commands' files are put while they run.
    pub folder: Option<PathBuf>,
    timeout_seconds: Option<NonZeroU32>,
    /// The timeout for each command, and for a deletion, which waits for the machines to go.
    work_timeout_seconds: Option<NonZeroU32>,
}

#[async_trait]
impl Adaptor for Occopus {
    fn name(&self) -> &'static str {
        NAME
    }

    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part> {
        occopus::translate(input, findings)
    }

    fn permit(&self, part: &Part) -> Result<(), Failure> {
        let settings = configured(NAME, &self.0)?;
        match part.private.iter().find(|(_, endpoint)| !settings.allows(endpoint)) {
            None => Ok(()),
            Some((node, _)) => Err(Reason::TemplateNotAllowed.because(format!(
                "node {node}: its endpoint is not among \
                 `topologies.adaptors.occopus.allowed_endpoints` in the server's configuration"
            ))),
        }
    }

    async fn check(&self, subject: &Subject<'_>, _part: &Part) -> Result<(), Failure> {
        let infrastructure = Infrastructure::of(configured(NAME, &self.0)?, subject);
        exists_as_ours(&infrastructure, &Ledger::read(subject, NAME).await?).await.map(drop)
    }

    async fn update(&self, run: &Run<'_>, _before: &[Part], part: &Part) -> Result<(), Failure> {
        let (settings, operation) = (configured(NAME, &self.0)?, run.operation);
        let infrastructure = Infrastructure::of(settings, &run.subject);
        let (id, mut ledger) = (&infrastructure.id, Ledger::read(&run.subject, NAME).await?);
        let exists = exists_as_ours(&infrastructure, &ledger).await?;
        let workspace = Workspace::with(settings, part).await?;

        operation.commit(Update::new().headline("importing node definitions into Occopus")).await;
        operation.shield(workspace.import(run)).await?;
        if exists {
            // Detach first, or the service and the build command would both create machines.
            operation.shield(infrastructure.detach()).await?;
        }
        operation.commit(Update::new().headline(format!("building the infrastructure {id}"))).await;
        ledger.record(run, id, Some(Ownership::InDoubt)).await;
        operation.shield(workspace.build(run, id)).await?;
        ledger.record(run, id, Some(Ownership::Ours)).await;
        operation.shield(infrastructure.attach()).await
    }

    /// The node definitions stay: Occopus has no way to remove only some.
    async fn undeploy(&self, run: &Run<'_>, _before: &[Part]) -> Result<(), Failure> {
        let (settings, operation) = (configured(NAME, &self.0)?, run.operation);
        let infrastructure = Infrastructure::of(settings, &run.subject);
        let (id, mut ledger) = (&infrastructure.id, Ledger::read(&run.subject, NAME).await?);
        let Some(hold) = ledger.hold(id) else { return Ok(()) };
        if infrastructure.exists().await? {
            let headline = format!("deleting the infrastructure {id}");
            operation.commit(Update::new().headline(headline)).await;
            operation.expect_silence_until(Instant::now() + settings.work_limit());
            let deleted = operation.shield(infrastructure.delete(settings.work_limit())).await;
            operation.note_activity();
            deleted?;
        } else if hold == Ownership::InDoubt {
            let warning = format!(
                "the build of {id} did not finish, and Occopus does not list it; check the cloud \
                 for machines that it left"
            );
            operation.commit(Update::new().warn(warning)).await;
        }
        ledger.record(run, id, None).await;
        Ok(())
    }

    async fn query(&self, subject: &Subject<'_>, _part: &Part) -> Result<Report, Failure> {
        let infrastructure = Infrastructure::of(configured(NAME, &self.0)?, subject);
        let mut report = Report::default();
        // Occopus does not list an infrastructure until its first build has ended.
        let hold = Ledger::read(subject, NAME).await?.hold(&infrastructure.id);
        if hold == Some(Ownership::Ours) || hold.is_some() && infrastructure.exists().await? {
            report.nodes = infrastructure.machines().await?;
        }
        Ok(report)
    }
}

impl Settings {
    /// Compares endpoints as text, since Occopus's libraries may parse a URL differently.
    fn allows(&self, endpoint: &str) -> bool {
        let endpoint = endpoint.trim_end_matches('/');
        self.allowed_endpoints.iter().any(|allowed| allowed.trim_end_matches('/') == endpoint)
    }

    fn work_limit(&self) -> Duration {
        self.work_timeout_seconds.map_or(DEFAULT_WORK_LIMIT, peer::seconds)
    }
}

/// Whether the infrastructure exists. Fails if somebody else created one with the same id.
async fn exists_as_ours(
    infrastructure: &Infrastructure<'_>,
    ledger: &Ledger,
) -> Result<bool, Failure> {
    let (id, exists) = (&infrastructure.id, infrastructure.exists().await?);
    if exists && ledger.hold(id).is_none() {
        return Err(Reason::TopologyConflict.because(format!(
            "the Occopus infrastructure {id} exists already, and is not this application's; give \
             the application another name"
        )));
    }
    Ok(exists)
}
