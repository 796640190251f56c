//! Decodes all the traffic that was captured from real controllers of each series. It is kept
//! outside the project, and found through `CHARMLINE_REFERENCE_DATA`.

use std::fs;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use testing::prerequisites;

use super::facades::{
    actions, annotations, applications, charms, clouds, constraints, deployment, history, machines,
    model_config, models, offers, resources, secrets, watching,
};
use super::login::Login;
use super::status::Status;
use super::wire::{Bulk, Empty, Envelope, Wrapped};
use super::{AddedCharm, ApplicationConfig, LogRecord, ModelSummary, Refusal, Task};

#[derive(Deserialize)]
struct Call {
    request: Value,
    reply: Value,
}

impl Call {
    fn method(&self) -> String {
        let part = |key| self.request[key].as_str().unwrap_or("HTTP");
        format!("{}.{}", part("type"), part("request"))
    }

    fn open<T: DeserializeOwned + Default>(&self) -> Result<T, Refusal> {
        let envelope = Envelope::<T>::deserialize(&self.reply);
        envelope.unwrap_or_else(|error| panic!("{}: {error}: {}", self.method(), self.reply)).open()
    }

    fn decode<T: DeserializeOwned + Default>(&self) {
        self.open::<T>().ok();
    }
}

/// The calls in each file whose path has `part` in it.
fn calls(part: &str) -> Option<Vec<Call>> {
    let versions = fs::read_dir(prerequisites::reference_data()?.join("juju/captures")).unwrap();
    let files = versions.flat_map(|version| fs::read_dir(version.unwrap().path()).unwrap());
    let files =
        files.map(|file| file.unwrap().path()).filter(|path| path.to_str().unwrap().contains(part));
    let text: String = files.map(|file| fs::read_to_string(file).unwrap() + "\n").collect();
    let calls: Vec<Call> =
        serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    assert!(!calls.is_empty(), "no capture is named {part}");
    Some(calls)
}

/// The type that the client reads each method's reply as.
fn decoder(method: &str) -> fn(&Call) {
    match method.split_once('.').unwrap() {
        ("HTTP", _) => decode_http,
        (_, "Login") => Call::decode::<Login>,
        (_, "FullStatus") => |call| drop(call.open().map(Status::normalised)),
        (_, "WatchAll") => Call::decode::<watching::Started>,
        (_, "Next") => Call::decode::<watching::Batch>,
        (_, "Actions" | "Cancel" | "EnqueueOperation") => Call::decode::<Bulk<Task>>,
        (_, "ApplicationsCharmsActions") => Call::decode::<Bulk<actions::Specs>>,
        (_, "ListOperations") => Call::decode::<history::Operations>,
        ("Annotations", "Get") => Call::decode::<annotations::AnnotationsReply>,
        ("Application", "Get") => Call::decode::<ApplicationConfig>,
        (_, "DeployFromRepository") => Call::decode::<Bulk<deployment::Findings>>,
        (_, "GetCharmURLOrigin" | "AddCharm") => Call::decode::<charms::CharmReply>,
        (_, "CharmInfo") => Call::decode::<charms::CharmInfo>,
        (_, "ResolveCharms") => Call::decode::<Bulk<charms::Resolved>>,
        (_, "GetDownloadInfos") => Call::decode::<Bulk<AddedCharm>>,
        (_, "Leader") => Call::decode::<applications::Leader>,
        (_, "GetMetrics") => Call::decode::<Bulk<applications::Collected>>,
        (_, "GetConsumeDetails") => Call::decode::<Bulk<offers::ConsumeDetails>>,
        (_, "ListApplicationOffers") => Call::decode::<offers::Offers>,
        (_, "Cloud") => Call::decode::<Bulk<clouds::FoundCloud>>,
        (_, "Clouds") => Call::decode::<clouds::Clouds>,
        (_, "Credential") => Call::decode::<Bulk<Wrapped<clouds::AttributeNames>>>,
        (_, "CredentialContents") => Call::decode::<Bulk<Wrapped<clouds::Contents>>>,
        (_, "UpdateCredentialsCheckModels") => Call::decode::<Bulk<clouds::Checked>>,
        (_, "UserCredentials") => Call::decode::<Bulk<Wrapped<Vec<String>>>>,
        (_, "AddMachines") => Call::decode::<Bulk<machines::AddedMachine>>,
        (_, "ProvisioningScript") => Call::decode::<machines::Script>,
        (_, "GetModelConstraints") => Call::decode::<constraints::ModelConstraints>,
        (_, "ModelGet") => Call::decode::<model_config::Settings>,
        (_, "CreateModel") => Call::decode::<ModelSummary>,
        (_, "ListModels") => Call::decode::<models::Listing>,
        (_, "ListModelSummaries" | "ModelInfo") => Call::decode::<Bulk<Wrapped<ModelSummary>>>,
        (_, "ModelStatus") => Call::decode::<models::ModelStatuses>,
        (_, "AddPendingResources") => Call::decode::<resources::Pending>,
        (_, "ListResources") => Call::decode::<Bulk<resources::ListedResources>>,
        (_, "CreateSecrets") => Call::decode::<Bulk<Wrapped<String>>>,
        (_, "ListSecrets") => Call::decode::<secrets::Secrets>,
        // Of any other reply the client reads only whether it, or an item of it, failed.
        _ => Call::decode::<Bulk<Empty>>,
    }
}

/// An upload's reply is read as plain JSON, so only the log's records have a type.
fn decode_http(Call { reply, .. }: &Call) {
    if let Some(body) = reply["body"].as_str() {
        serde_json::from_str::<Value>(body).unwrap();
    }
    let messages = reply["first-messages"].as_array().into_iter().flatten().chain([reply]);
    for message in messages.filter(|message| message["msg"].is_string()) {
        assert!(LogRecord::deserialize(message).unwrap().time.is_some(), "{message}");
    }
}

#[test]
fn every_reply_is_decoded() {
    for call in calls(".jsonl").unwrap_or_default() {
        decoder(&call.method())(&call);
    }
}

#[test]
fn a_quiet_model_reads_the_same_each_time() {
    let Some(calls) = calls("sequence-quiet-status") else { return };
    let read = || {
        calls
            .iter()
            .filter(|call| call.method() == "Client.FullStatus")
            .map(|call| call.open::<Status>().unwrap())
    };
    let is_constant = |all: Vec<Status>| all.iter().all(|status| *status == all[0]);
    assert!(!is_constant(read().collect()), "the capture shows no shuffling");
    assert!(is_constant(read().map(Status::normalised).collect()));
}

#[test]
fn no_refusal_of_a_callers_mistake_passes_for_a_fault_of_the_controller() {
    for call in calls("errors").unwrap_or_default() {
        let Err(refusal) = call.open::<Empty>() else { continue };
        let is_fault = ["transaction aborted", "context canceled"]
            .map(|fault| refusal.message.contains(fault));
        let error = refusal.of("a call");
        assert_eq!(error.is_transient(), is_fault.contains(&true), "{error}");
    }
}
