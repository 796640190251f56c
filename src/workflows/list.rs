//! Every kind of operation, with the role that may start it.
//!
//! The engine runs an operation by this list, and a handler can start only what is [`Listed`].

use super::{
    Context, actions, applications, clouds, clusters, controllers, instances, machines, models,
    relations, repositories, secrets, topologies, waits,
};
use crate::caller::{Effect, Permission, Role};
use crate::engine::{Kind, Workflow};

#[diagnostic::on_unimplemented(note = "add `{Self}` to the list in src/workflows/list.rs")]
pub trait Listed: Workflow<Context> {}

macro_rules! operations {
    ($($role:ident $effect:ident { $($workflow:ty),+ $(,)? })+) => {
        $($(impl Listed for $workflow {})+)+

        pub static OPERATIONS: &[Kind<Context>] = &[$($(
            Kind::of::<$workflow>(Permission { role: Role::$role, effect: Effect::$effect })
        ),+),+];
    };
}

operations! {
    Viewer Reads {
        waits::Wait,
        waits::WaitForCluster,
    }
    // Syncing needs an operator, because it uses the repositories' credentials.
    Operator Reads {
        repositories::SyncRepositories,
    }
    Operator Changes {
        instances::Install,
        instances::Upgrade,
        instances::Rollback,
        instances::Adopt,
        instances::Uninstall,
        actions::RunAction,
        applications::DeployApplication,
        applications::RefreshApplication,
        applications::SetApplicationConfig,
        applications::ScaleApplication,
        applications::AddUnits,
        applications::RemoveUnits,
        applications::ExposeApplication,
        applications::UnexposeApplication,
        applications::ResolveUnits,
        applications::DestroyApplication,
        models::CreateModel,
        models::SetModelConfig,
        models::DestroyModel,
        machines::CreateMachine,
        machines::RemoveMachines,
        relations::AddRelation,
        relations::RemoveRelation,
        relations::CreateOffer,
        relations::RemoveOffer,
        relations::ConsumeOffer,
        relations::StopConsuming,
        secrets::CreateSecret,
        secrets::UpdateSecret,
        secrets::GrantSecret,
        secrets::RemoveSecret,
        topologies::DeployTopology,
        topologies::UpdateTopology,
        topologies::UndeployTopology,
    }
    Admin Changes {
        controllers::RegisterController,
        controllers::RemoveController,
        controllers::BootstrapController,
        controllers::DestroyController,
        clusters::AddCluster,
        clusters::RemoveCluster,
        clouds::AddCloud,
        clouds::RemoveCloud,
        clouds::AddCredential,
        clouds::RemoveCredential,
        repositories::AddRepository,
        repositories::RemoveRepository,
        machines::EnrolMachine,
    }
}
