//! Every kind of operation, with the role that may start it.
//!
//! The engine runs an operation by this list, and a handler can start only what is [`Listed`].

use super::model_change::InModel;
use super::{
    Context, actions, applications, back_ends, clouds, clusters, controllers, machines, models,
    relations, repositories, secrets, spaces, storage, topologies, waits,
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
        back_ends::Install,
        back_ends::Upgrade,
        back_ends::Rollback,
        back_ends::Adopt,
        back_ends::SetInstanceLabels,
        actions::RunAction,
        actions::Exec,
        applications::DeployApplication,
        applications::RefreshApplication,
        applications::SetApplicationConfig,
        applications::ScaleApplication,
        applications::AddUnits,
        applications::ExposeApplication,
        applications::UnexposeApplication,
        applications::ResolveUnits,
        applications::AttachResources,
        applications::BindEndpoints,
        applications::SetApplicationConstraints,
        models::CreateModel,
        models::SetModelConfig,
        InModel<models::SetModelConstraints>,
        InModel<models::AddSshKeys>,
        InModel<storage::AddStorage>,
        InModel<storage::AttachStorage>,
        InModel<storage::CreateStoragePool>,
        InModel<spaces::CreateSpace>,
        InModel<spaces::MoveSubnets>,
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
        back_ends::Uninstall,
        applications::RemoveUnits,
        applications::DestroyApplication,
        models::DestroyModel,
        machines::RemoveMachines,
        relations::RemoveRelation,
        relations::RemoveOffer,
        relations::StopConsuming,
        secrets::RemoveSecret,
        secrets::RevokeSecret,
        secrets::RemoveSecretRevision,
        InModel<models::RemoveSshKeys>,
        InModel<storage::DetachStorage>,
        InModel<storage::RemoveStorage>,
        InModel<storage::RemoveStoragePool>,
        InModel<spaces::RemoveSpace>,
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
