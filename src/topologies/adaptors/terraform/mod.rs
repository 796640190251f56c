//! Machines on ec2, nova, azure, gce and oci, through `tofu` or `terraform`.

mod command;
mod credentials;
mod providers;
mod recovery;
mod settings;
mod unrecorded;
mod workspace;

use tonic::async_trait;
use tools::terraform::Command;
use tosca::terraform::{COUNTS, Counts, FOLDER, MAIN};
use tosca::{Findings, Input, Part, terraform};

use self::command::Tool;
use self::providers::Providers;
pub use self::settings::Settings;
use self::workspace::{Snapshot, Workspace};
use super::{Adaptor, Report, Run, Subject, configured};
use crate::failure::{Failure, Reason};
use crate::proto::TopologyNode;

const NAME: &str = "terraform";

pub struct Terraform(pub Option<Settings>);

#[async_trait]
impl Adaptor for Terraform {
    fn name(&self) -> &'static str {
        NAME
    }

    fn translate(&self, input: Input<'_>, findings: &mut Findings) -> Option<Part> {
        terraform::translate(input, findings)
    }

    fn permit(&self, part: &Part) -> Result<(), Failure> {
        let (settings, main) = (configured(NAME, &self.0)?, file(part, MAIN)?);
        settings.permit_providers(&Providers::of(&main))?;
        settings.permit_resources(&main)
    }

    async fn check(&self, subject: &Subject<'_>, part: &Part) -> Result<(), Failure> {
        let settings = configured(NAME, &self.0)?;
        let snapshot = Snapshot::latest(settings, subject).await?;
        let providers = snapshot.providers_for(Providers::of(&file(part, MAIN)?))?;
        Tool::new(settings, &providers, part).await.map(drop)
    }

    async fn update(&self, run: &Run<'_>, _before: &[Part], part: &Part) -> Result<(), Failure> {
        let (settings, main) = (configured(NAME, &self.0)?, file(part, MAIN)?);
        let least: Counts = file(part, COUNTS)?;
        let mut workspace = Workspace::open(settings, run).await?;
        recovery::recover(settings, &mut workspace).await?;
        let providers = workspace.snapshot().providers_for(Providers::of(&main))?;
        let tool = Tool::new(settings, &providers, part).await?;
        workspace.write_node_files(part).await?;
        workspace.raise_counts(&least).await?;
        workspace.configure(main, providers, settings).await?;
        tool.run(Command::Init, &mut workspace).await?;
        tool.run(Command::Apply, &mut workspace).await
    }

    async fn undeploy(&self, run: &Run<'_>, _before: &[Part]) -> Result<(), Failure> {
        // State is stored before the first run. Without it, nothing in the folder is ours.
        if run.subject.state(NAME).await?.is_none() {
            return Ok(());
        }
        let settings = configured(NAME, &self.0)?;
        let mut workspace = Workspace::open(settings, run).await?;
        recovery::recover(settings, &mut workspace).await?;
        if !workspace.snapshot().state().is_empty() {
            let providers = workspace.snapshot().providers_for(Providers::default())?;
            let tool = Tool::new(settings, &providers, &Part::default()).await?;
            // Destroy from the state alone, so that an invalid template cannot block the teardown.
            let main = workspace.snapshot().bare_configuration();
            workspace.configure(main, providers, settings).await?;
            tool.run(Command::Init, &mut workspace).await?;
            tool.run(Command::Destroy, &mut workspace).await?;
        }
        workspace.remove().await
    }

    async fn settle(&self, run: &Run<'_>) -> Result<(), Failure> {
        if run.subject.state(NAME).await?.is_some() {
            Workspace::open(configured(NAME, &self.0)?, run).await?.save().await?;
        }
        Ok(())
    }

    async fn query(&self, subject: &Subject<'_>, _part: &Part) -> Result<Report, Failure> {
        let state = Snapshot::latest(configured(NAME, &self.0)?, subject).await?.state();
        let machines = state.machines().map(|(node, machine)| TopologyNode {
            id: machine.id(),
            node: node.to_owned(),
            adaptor: NAME.to_owned(),
            raw_state: machine.status(),
            addresses: machine.addresses(),
        });
        let nodes = machines.collect();
        Ok(Report { nodes, attributes: state.outputs(), ..Report::default() })
    }
}

fn file<T: serde::de::DeserializeOwned>(part: &Part, name: &str) -> Result<T, Failure> {
    let text = part.files.get(&format!("{FOLDER}{name}"));
    text.and_then(|text| serde_json::from_str(text).ok())
        .ok_or_else(|| Reason::Internal.because(format!("the translation has no sound {name}")))
}
