//! WaitForCluster: the steps by which Flux, with Crossplane or KubeVirt, makes a cluster that GitOps asked for.

use std::str::FromStr;
use std::time::Duration;

use kubernetes::Filter;
use kubernetes::health::WantedCondition;

use super::steps::Plan;
use super::{Wait, WaitStep};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::Outcome;
use crate::readiness::{ObjectTarget, Target, Until};
use crate::workflows::Context;

const KUSTOMIZATIONS: &str = "kustomizations.kustomize.toolkit.fluxcd.io";
const NODE_POOLS: &str = "nodepools.container.gcp";

pub struct WaitForCluster;

pub struct NewCluster {
    /// The management cluster.
    pub cluster: String,
    pub name: Filter,
    pub maker: Maker,
    pub namespace: String,
    /// The Kustomization that installs Flux on the new cluster, if there is one.
    pub bootstrap: Option<Filter>,
    pub step_timeout: Duration,
}

pub enum Maker {
    Crossplane {
        cloud: Cloud,
        cluster: Filter,
        node_pool: Option<Filter>,
    },
    /// Further Kustomizations install the network, and then the rest.
    KubeVirt {
        network: Filter,
        add_ons: Filter,
    },
}

/// The plural and the start of the API group of a provider's cluster.
pub struct Cloud(&'static str);

impl FromStr for Cloud {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "aws" => Ok(Self("clusters.eks.aws")),
            "azure" => Ok(Self("kubernetesclusters.containerservice.azure")),
            "gcp" => Ok(Self("clusters.container.gcp")),
            _ => Err(format!("{name:?} is not one of aws, azure, gcp and kubevirt")),
        }
    }
}

impl NewCluster {
    fn steps(&self) -> Vec<WaitStep> {
        let step = |name: &str, kinds: &[String], filter: &Filter, until| {
            let target = ObjectTarget {
                cluster: self.cluster.clone(),
                kinds: kinds.to_vec(),
                namespace: Some(self.namespace.clone()),
                filter: filter.clone(),
                until,
                wait_while_failed: false,
                wait_while_suspended: false,
                is_confined: false,
            };
            WaitStep {
                name: name.to_owned(),
                targets: vec![Target::Kubernetes(target)],
                timeout: Some(self.step_timeout),
            }
        };
        let flux = [KUSTOMIZATIONS.to_owned()];
        // Crossplane 2 has a namespaced twin of each kind, in a group with `.m.`.
        let twins = |kind| ["upbound.io", "m.upbound.io"].map(|domain| format!("{kind}.{domain}"));
        let synced = WantedCondition { kind: "Synced".to_owned(), status: "True".to_owned() };

        let mut steps = vec![step("Kustomization ready", &flux, &self.name, Until::Ready)];
        match &self.maker {
            Maker::Crossplane { cloud: Cloud(kind), cluster, node_pool } => {
                steps.push(step(
                    "cluster synced",
                    &twins(*kind),
                    cluster,
                    Until::Conditions(vec![synced]),
                ));
                steps.push(step("cluster ready", &twins(kind), cluster, Until::Ready));
                let pools = twins(NODE_POOLS);
                steps.extend(
                    node_pool
                        .iter()
                        .map(|name| step("node pool ready", &pools, name, Until::Ready)),
                );
            }
            Maker::KubeVirt { network, add_ons } => {
                steps.push(step("network ready", &flux, network, Until::Ready));
                steps.push(step("add-ons ready", &flux, add_ons, Until::Ready));
            }
        }
        steps.extend(
            self.bootstrap.iter().map(|name| step("bootstrap ready", &flux, name, Until::Ready)),
        );
        steps
    }
}

impl Workflow<Context> for WaitForCluster {
    const KIND: &'static str = "WaitForCluster";
    type Request = NewCluster;
    type Plan = Plan;

    fn claim(_: &Context, request: &NewCluster) -> Result<Claim, Failure> {
        Ok(Claim::on(format!("cluster{}", request.name)))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: NewCluster,
    ) -> Result<Planned<Plan>, Failure> {
        Wait::plan(context, id, request.steps()).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Wait::run(context, operation, plan).await
    }
}
