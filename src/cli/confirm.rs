//! Asks a person before an upgrade or a rollback removes anything. A script is never asked.

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};
use tonic::{Response, Status, Streaming};

use super::client::Client;
use super::flags::OperationFlags;
use super::output::{complain, diff};
use crate::proto::{ChangeAspect, OperationEvent, OperationOptions, outcome};

#[derive(clap::Args)]
pub struct ConfirmFlag {
    /// Do not ask before removing units, applications or storage. It asks only on a terminal
    #[arg(short, long)]
    yes: bool,
}

impl ConfirmFlag {
    /// Makes a dry run of the request, and asks if that removes anything. Returns the revision that
    /// the dry run saw, for the real request to expect.
    pub async fn ask<F>(
        &self,
        client: &Client,
        destroys_storage: bool,
        dry_run: impl Fn(OperationOptions) -> F,
    ) -> anyhow::Result<Option<u32>>
    where
        F: Future<Output = Result<Response<Streaming<OperationEvent>>, Status>>,
    {
        if self.yes || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Ok(None);
        }
        let options = OperationFlags::default().options(client.timeout);
        let (warnings, result) = client.follow_silently(|| dry_run(options.clone())).await?;
        let Some(outcome::Result::Upgrade(plan) | outcome::Result::Rollback(plan)) = result else {
            bail!("the server gave no plan; pass --yes to go on without one");
        };
        if plan.changes.iter().any(|change| change.destructive) {
            warnings.iter().for_each(|warning| complain(format_args!("warning: {warning}")));
            complain(diff(&plan.changes));
            let is_chart =
                plan.changes.iter().any(|change| change.aspect() == ChangeAspect::Object);
            let what = if is_chart { "objects that may hold data" } else { "units" };
            let storage = if destroys_storage { ", and deletes their storage" } else { "" };
            write!(io::stderr(), "This removes {what}{storage}. Go on? [y/N] ")?;
            let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
            let answer = answer.transpose()?.unwrap_or_default().trim().to_lowercase();
            ensure!(matches!(&*answer, "y" | "yes"), "nothing was changed");
        }
        Ok(Some(plan.instance.map_or(0, |instance| instance.revision)))
    }
}
