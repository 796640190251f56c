//! Kinds that keep a number of pods running.

use super::Verdict::{Degraded, Failed, Progressing, Ready};
use super::{Health, Object, unobserved};

pub fn deployment(deployment: Object) -> Health {
    let progress = deployment.condition("Progressing");
    if let Some(late) =
        progress.filter(|condition| condition.reason() == "ProgressDeadlineExceeded")
    {
        return late.means(Failed);
    }
    let refused = deployment.true_condition("ReplicaFailure");
    if let Some(trouble) = refused.or(progress.filter(|condition| condition.is_false())) {
        return trouble.means(Degraded);
    }
    let pods = Pods::replicas_of(deployment);
    pods.short_of("/status/updatedReplicas", "updated")
        .or_else(|| pods.surplus("/status/replicas"))
        .or_else(|| pods.short_of("/status/availableReplicas", "available"))
        .or_else(|| Some(deployment.false_condition("Available")?.means(Progressing)))
        .unwrap_or_else(|| pods.all_ready())
}

pub fn stateful_set(set: Object) -> Health {
    let pods = Pods::replicas_of(set);
    // Pods below the partition keep the old revision on purpose.
    let partition = set.count("/spec/updateStrategy/rollingUpdate/partition");
    let to_update = Pods { wanted: pods.wanted.saturating_sub(partition), ..pods };
    let revising = set.text("/status/currentRevision") != set.text("/status/updateRevision");
    let rolling = updates_itself(set) && (revising || set.is_set("/status/updatedReplicas"));
    to_update
        .short_of("/status/updatedReplicas", "updated")
        .filter(|_| rolling)
        .or_else(|| pods.surplus("/status/replicas"))
        .or_else(|| pods.short_of("/status/readyReplicas", "ready"))
        .or_else(|| pods.warming_up())
        .unwrap_or_else(|| pods.all_ready())
}

pub fn daemon_set(set: Object) -> Health {
    let pods = Pods { owner: set, wanted: set.count("/status/desiredNumberScheduled") };
    pods.short_of("/status/updatedNumberScheduled", "updated")
        .filter(|_| updates_itself(set))
        .or_else(|| pods.short_of("/status/numberAvailable", "available"))
        .unwrap_or_else(|| pods.all_ready())
}

pub fn replica_set(set: Object) -> Health {
    if let Some(refused) = set.true_condition("ReplicaFailure") {
        return refused.means(Degraded);
    }
    let pods = Pods::replicas_of(set);
    pods.surplus("/status/replicas")
        .or_else(|| pods.short_of("/status/availableReplicas", "available"))
        .unwrap_or_else(|| pods.all_ready())
}

/// Under `OnDelete` old pods stay until somebody deletes them, so there is no rollout to wait for.
fn updates_itself(set: Object) -> bool {
    set.text("/spec/updateStrategy/type") != "OnDelete"
}

/// The pods that a workload should have, to compare with the counts in its status.
#[derive(Clone, Copy)]
struct Pods<'a> {
    owner: Object<'a>,
    wanted: i64,
}

impl<'a> Pods<'a> {
    fn replicas_of(owner: Object<'a>) -> Self {
        Self { owner, wanted: owner.number("/spec/replicas").unwrap_or(1) }
    }

    fn short_of(self, field: &str, state: &str) -> Option<Health> {
        let (count, wanted) = (self.owner.count(field), self.wanted);
        (count < wanted).then(|| {
            Progressing.because("RollingOut", format!("{count} of {wanted} pods are {state}"))
        })
    }

    fn surplus(self, field: &str) -> Option<Health> {
        let (count, wanted) = (self.owner.count(field), self.wanted);
        (count > wanted).then(|| {
            Progressing.because("ScalingDown", format!("{count} pods remain, for {wanted} wanted"))
        })
    }

    /// With `minReadySeconds`, a pod is ready for some time before it is available.
    fn warming_up(self) -> Option<Health> {
        self.short_of("/status/availableReplicas", "available")
            .filter(|_| self.owner.count("/spec/minReadySeconds") > 0)
    }

    fn all_ready(self) -> Health {
        // A new object's status is all zeros, which is no evidence that zero is right.
        if self.wanted <= 0 && self.owner.observed_generation().is_none() {
            return unobserved();
        }
        Ready.because("Available", format!("{0} of {0} pods are ready", self.wanted))
    }
}
