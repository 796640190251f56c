//! Why a request was refused or an operation failed, as data that can be stored and sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::proto;

/// The `google.rpc.Code` values that the service uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Aborted = 10,
    OutOfRange = 11,
    Internal = 13,
    Unavailable = 14,
    Unauthenticated = 16,
}

macro_rules! reasons {
    ($($code:ident { $($reason:ident = $word:literal),+ $(,)? })+) => {
        /// The stable cause that callers branch on. `docs/using/errors.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Reason { $($(#[serde(rename = $word)] $reason),+),+ }

        impl Reason {
            const ALL: &[Self] = &[$($(Self::$reason),+),+];

            pub fn code(self) -> Code {
                match self { $($(Self::$reason)|+ => Code::$code),+ }
            }

            pub fn as_str(self) -> &'static str {
                match self { $($(Self::$reason => $word),+),+ }
            }
        }
    };
}

reasons! {
    InvalidArgument {
        InvalidField = "INVALID_FIELD",
        InvalidSource = "INVALID_SOURCE",
        InvalidTemplate = "INVALID_TEMPLATE",
        InvalidParameters = "INVALID_PARAMETERS",
        KindAmbiguous = "KIND_AMBIGUOUS",
        DigestMismatch = "DIGEST_MISMATCH",
        RequestIdReused = "REQUEST_ID_REUSED",
    }
    NotFound {
        ControllerNotFound = "CONTROLLER_NOT_FOUND",
        ClusterNotFound = "CLUSTER_NOT_FOUND",
        NamespaceNotFound = "NAMESPACE_NOT_FOUND",
        CloudNotFound = "CLOUD_NOT_FOUND",
        CredentialNotFound = "CREDENTIAL_NOT_FOUND",
        ModelNotFound = "MODEL_NOT_FOUND",
        MachineNotFound = "MACHINE_NOT_FOUND",
        ApplicationNotFound = "APPLICATION_NOT_FOUND",
        UnitNotFound = "UNIT_NOT_FOUND",
        ActionNotFound = "ACTION_NOT_FOUND",
        RelationNotFound = "RELATION_NOT_FOUND",
        OfferNotFound = "OFFER_NOT_FOUND",
        SecretNotFound = "SECRET_NOT_FOUND",
        StorageNotFound = "STORAGE_NOT_FOUND",
        PoolNotFound = "POOL_NOT_FOUND",
        SpaceNotFound = "SPACE_NOT_FOUND",
        SshKeyNotFound = "SSH_KEY_NOT_FOUND",
        InstanceNotFound = "INSTANCE_NOT_FOUND",
        RevisionNotFound = "REVISION_NOT_FOUND",
        ReleaseNotFound = "RELEASE_NOT_FOUND",
        ChartNotFound = "CHART_NOT_FOUND",
        TopologyNotFound = "TOPOLOGY_NOT_FOUND",
        KindNotServed = "KIND_NOT_SERVED",
        RepositoryNotFound = "REPOSITORY_NOT_FOUND",
        FileNotFound = "FILE_NOT_FOUND",
        ArtifactNotFound = "ARTIFACT_NOT_FOUND",
        OperationNotFound = "OPERATION_NOT_FOUND",
    }
    AlreadyExists {
        InstanceExists = "INSTANCE_EXISTS",
        ReleaseExists = "RELEASE_EXISTS",
        ObjectExists = "OBJECT_EXISTS",
        TopologyExists = "TOPOLOGY_EXISTS",
        ModelExists = "MODEL_EXISTS",
        MachineExists = "MACHINE_EXISTS",
        ControllerExists = "CONTROLLER_EXISTS",
        ApplicationExists = "APPLICATION_EXISTS",
        OfferExists = "OFFER_EXISTS",
        SecretExists = "SECRET_EXISTS",
        PoolExists = "POOL_EXISTS",
        SpaceExists = "SPACE_EXISTS",
        ClusterExists = "CLUSTER_EXISTS",
        RepositoryExists = "REPOSITORY_EXISTS",
        CloudExists = "CLOUD_EXISTS",
    }
    FailedPrecondition {
        ControllerLoginFailed = "CONTROLLER_LOGIN_FAILED",
        ControllerUnsupported = "CONTROLLER_UNSUPPORTED",
        ControllerRefused = "CONTROLLER_REFUSED",
        ChangeIgnored = "CHANGE_IGNORED",
        ControllerInUse = "CONTROLLER_IN_USE",
        ControllerReadOnly = "CONTROLLER_READ_ONLY",
        ControllerNotBootstrapped = "CONTROLLER_NOT_BOOTSTRAPPED",
        ToolUnusable = "TOOL_UNUSABLE",
        ToolFailed = "TOOL_FAILED",
        CloudInUse = "CLOUD_IN_USE",
        ClusterReadOnly = "CLUSTER_READ_ONLY",
        RepositoryReadOnly = "REPOSITORY_READ_ONLY",
        ClusterLoginFailed = "CLUSTER_LOGIN_FAILED",
        ClusterRefused = "CLUSTER_REFUSED",
        ClusterInUse = "CLUSTER_IN_USE",
        ModelInUse = "MODEL_IN_USE",
        OfferInUse = "OFFER_IN_USE",
        MachineInUse = "MACHINE_IN_USE",
        MachineFailed = "MACHINE_FAILED",
        HostKeyMismatch = "HOST_KEY_MISMATCH",
        HostLoginFailed = "HOST_LOGIN_FAILED",
        HostUnsuitable = "HOST_UNSUITABLE",
        RepositoryRequired = "REPOSITORY_REQUIRED",
        RepositoryLoginFailed = "REPOSITORY_LOGIN_FAILED",
        RepositoryRefused = "REPOSITORY_REFUSED",
        RepositoryUnhealthy = "REPOSITORY_UNHEALTHY",
        LocalClusterDisabled = "LOCAL_CLUSTER_DISABLED",
        AdaptorNotConfigured = "ADAPTOR_NOT_CONFIGURED",
        AdaptorFailed = "ADAPTOR_FAILED",
        TemplateNotAllowed = "TEMPLATE_NOT_ALLOWED",
        TopologyConflict = "TOPOLOGY_CONFLICT",
        CloudUnsuitable = "CLOUD_UNSUITABLE",
        TrustRequired = "TRUST_REQUIRED",
        StorageDecisionRequired = "STORAGE_DECISION_REQUIRED",
        ModelDecisionRequired = "MODEL_DECISION_REQUIRED",
        ChangeNotPossible = "CHANGE_NOT_POSSIBLE",
        WorkloadFailed = "WORKLOAD_FAILED",
        ReleasePending = "RELEASE_PENDING",
        HookFailed = "HOOK_FAILED",
        ObjectFailed = "OBJECT_FAILED",
        ObjectSuspended = "OBJECT_SUSPENDED",
        ActionFailed = "ACTION_FAILED",
        CommandFailed = "COMMAND_FAILED",
        CopyFailed = "COPY_FAILED",
    }
    Aborted {
        OperationConflict = "OPERATION_CONFLICT",
        Superseded = "SUPERSEDED",
        RevisionMismatch = "REVISION_MISMATCH",
    }
    DeadlineExceeded {
        Timeout = "TIMEOUT",
        NoProgress = "NO_PROGRESS",
    }
    Unavailable {
        ControllerUnreachable = "CONTROLLER_UNREACHABLE",
        ClusterUnreachable = "CLUSTER_UNREACHABLE",
        HostUnreachable = "HOST_UNREACHABLE",
        RepositoryUnreachable = "REPOSITORY_UNREACHABLE",
        StoreUnavailable = "STORE_UNAVAILABLE",
        AdmissionUnknown = "ADMISSION_UNKNOWN",
        ShuttingDown = "SHUTTING_DOWN",
    }
    Unauthenticated { Unauthenticated = "UNAUTHENTICATED" }
    PermissionDenied {
        RoleTooLow = "ROLE_TOO_LOW",
        OutsideLimits = "OUTSIDE_LIMITS",
        ClusterForbidden = "CLUSTER_FORBIDDEN",
    }
    Cancelled { Cancelled = "CANCELLED" }
    Unknown { OutcomeUnknown = "OUTCOME_UNKNOWN" }
    OutOfRange { SequenceOutOfRange = "SEQUENCE_OUT_OF_RANGE", CursorExpired = "CURSOR_EXPIRED" }
    ResourceExhausted { LimitExceeded = "LIMIT_EXCEEDED" }
    Internal { Internal = "INTERNAL" }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    /// Names the cause and the remedy, and never a secret.
    pub message: String,
    /// The request's field that is at fault.
    #[serde(skip)]
    pub field: Option<&'static str>,
    pub metadata: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "encoded")]
    pub diagnosis: Option<Box<proto::Diagnosis>>,
}

impl Reason {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure {
            reason: self,
            message: message.to_string(),
            field: None,
            metadata: BTreeMap::new(),
            diagnosis: None,
        }
    }
}

impl Failure {
    pub fn invalid_field(field: &'static str, problem: impl std::fmt::Display) -> Self {
        Reason::InvalidField.because(format!("{field}: {problem}")).in_field(field)
    }

    pub fn in_field(self, field: &'static str) -> Self {
        Self { field: Some(field), ..self }
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.metadata.insert(key.to_owned(), value.to_string());
        self
    }

    /// Prefixes the message with where the failure happened, such as `cannot deploy db: `.
    pub fn within(mut self, context: &str) -> Self {
        self.message.insert_str(0, context);
        self
    }

    /// Adds a sentence, such as what was left behind.
    pub fn noting(mut self, note: impl std::fmt::Display) -> Self {
        self.message = format!("{}. {note}", self.message.trim_end_matches('.'));
        self
    }

    /// Keeps this failure when the bookkeeping that follows it fails too.
    pub fn noting_unrecorded(self, bookkeeping: Self) -> Self {
        self.noting(format!("The failure could not be recorded: {bookkeeping}"))
    }
}

impl From<Failure> for proto::OperationError {
    fn from(failure: Failure) -> Self {
        Self {
            code: failure.reason.code() as i32,
            reason: failure.reason.as_str().to_owned(),
            message: failure.message,
            metadata: failure.metadata,
            diagnosis: failure.diagnosis,
        }
    }
}

impl From<proto::OperationError> for Failure {
    fn from(error: proto::OperationError) -> Self {
        let reason = Reason::ALL.iter().copied().find(|reason| reason.as_str() == error.reason);
        Self {
            metadata: error.metadata,
            diagnosis: error.diagnosis,
            ..reason.unwrap_or(Reason::Internal).because(error.message)
        }
    }
}

impl From<Failure> for proto::Outcome {
    fn from(failure: Failure) -> Self {
        Self { error: Some(failure.into()), result: None }
    }
}

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Self {
        tracing::error!(%error, "the store failed");
        match error {
            _ if error.is_transient() => Reason::StoreUnavailable
                .because(format!("the server cannot use its store: {error}; try again later")),
            store::Error::Unstorable => Reason::InvalidField.because(error),
            _ => Reason::Internal.because(error),
        }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Self {
        Reason::Internal.because("a background task ended unexpectedly; see the server's log")
    }
}

/// A diagnosis in the journal: protobuf in Base64, which later versions can always read.
mod encoded {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use prost::Message;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    type Diagnosis = Option<Box<crate::proto::Diagnosis>>;

    pub fn serialize<S: Serializer>(diagnosis: &Diagnosis, out: S) -> Result<S::Ok, S::Error> {
        diagnosis.as_ref().map(|it| BASE64_STANDARD.encode(it.encode_to_vec())).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<Diagnosis, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(source)?).ok();
        Ok(bytes.and_then(|bytes| Message::decode(&*bytes).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_explains_every_reason() {
        let manual = std::fs::read_to_string("docs/using/errors.md").unwrap();
        for reason in Reason::ALL {
            assert!(manual.contains(&format!("`{}`", reason.as_str())), "{reason:?}");
        }
    }
}
