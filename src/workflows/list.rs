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
        actions::RunAction,
        applications::DeployApplication,
        applications::RefreshApplication,
        applications::SetApplicationConfig,
        applications::ScaleApplication,
        applications::AddUnits,
        applications::ExposeApplication,
        applications::UnexposeApplication,
        applications::ResolveUnits,
        models::CreateModel,
        models::SetModelConfig,
        machines::CreateMachine,
        relations::AddRelation,
        relations::CreateOffer,
        relations::ConsumeOffer,
        secrets::CreateSecret,
        secrets::UpdateSecret,
        secrets::GrantSecret,
        topologies::DeployTopology,
        topologies::UpdateTopology,
    }
    Operator Removes {
        instances::Uninstall,
        applications::RemoveUnits,
        applications::DestroyApplication,
        models::DestroyModel,
        machines::RemoveMachines,
        relations::RemoveRelation,
        relations::RemoveOffer,
        relations::StopConsuming,
        secrets::RemoveSecret,
        topologies::UndeployTopology,
    }
    Admin Changes {
        controllers::RegisterController,
        controllers::BootstrapController,
        clusters::AddCluster,
        clouds::AddCloud,
        clouds::AddCredential,
        repositories::AddRepository,
        machines::EnrolMachine,
    }
    Admin Removes {
        controllers::RemoveController,
        controllers::DestroyController,
        clusters::RemoveCluster,
        clouds::RemoveCloud,
        clouds::RemoveCredential,
        repositories::RemoveRepository,
    }
}
