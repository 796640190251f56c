//! The calls that are compared. They make one model with one machine, and remove it again.

use std::panic::{AssertUnwindSafe, resume_unwind};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use serde_json::{Value, json};

use super::transcript::Transcript;
use crate::sandbox::keys::KEYS;
use crate::sandbox::raw::{Socket, Target, history_request, text};
use crate::support::{merged, zip_of};

const METADATA: &str = "
name: subject
summary: Is compared.
description: Fails the hook that its config names.
provides: {out: {interface: subject}}
requires: {in: {interface: subject}}
peers: {ring: {interface: ring}}
resources: {motto: {type: file, filename: motto.txt}}
storage: {data: {type: filesystem}}
";
const MANIFEST: &str = "bases: [{name: ubuntu, channel: '22.04', architectures: [amd64, arm64]}]";
const CONFIG: &str = "options: {colour: {type: string, default: red, description: Any word.}}";
const ACTIONS: &str = "say: {description: Prints., params: {word: {type: string}}}";
const DISPATCH: &str = r#"#!/bin/sh
case $JUJU_DISPATCH_PATH in
    actions/say) action-log said; action-set a=b; echo whole; printf part ;;
    hooks/start) status-set active ;;
esac
"#;

struct Run {
    series: &'static str,
    name: String,
    controller: Socket,
    model: Socket,
    transcript: Transcript,
}

pub async fn run(target: &Target, series: &'static str) -> Transcript {
    let name = format!("charmline-compared-x{:.8}", uuid::Uuid::new_v4().simple().to_string());
    let mut controller = target.log_in("/api").await;
    let config = json!({"authorized-keys": KEYS[0], "automatically-retry-hooks": false});
    let model = controller.new_model(json!({"name": name, "config": config})).await;
    let mut run = Run { series, name, controller, model, transcript: Transcript::default() };
    let calls = async {
        run.logins().await;
        run.models().await;
        run.settings().await;
        run.missing_things().await;
        run.store().await;
        run.deployment().await;
        run.relations().await;
        run.actions().await;
        run.refreshes().await;
        run.offers().await;
        run.removals().await;
    };
    let outcome = AssertUnwindSafe(calls).catch_unwind().await;
    run.destruction().await;
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
    run.transcript
}

fn tagged(tag: &str) -> Value {
    json!({"entities": [{"tag": tag}]})
}

fn origin(source: &str) -> Value {
    json!({"source": source, "architecture": "amd64", "base": {"name": "ubuntu", "channel": "22.04"}})
}

impl Run {
    /// `label` is the method, and then any words that tell this call from others of it.
    async fn call(&mut self, label: &str, params: Value) -> Value {
        let method = label.split(' ').next().unwrap();
        let (facade, short_label) = label.split_once('.').unwrap();
        let is_on_model = self.model.version_of(facade).is_some();
        let socket = if is_on_model { &mut self.model } else { &mut self.controller };
        let reply = socket.call(method, params).await;
        self.record(short_label, reply)
    }

    fn record(&mut self, label: &str, reply: Value) -> Value {
        let response = reply["response"].clone();
        assert!(self.transcript.replies.insert(label.to_owned(), reply).is_none(), "{label} twice");
        response
    }

    fn note(&mut self, fact: &str, value: Value) {
        self.transcript.facts.insert(fact.to_owned(), value);
    }

    fn model_tag(&self) -> String {
        text(&self.model.login["model-tag"])
    }

    async fn logins(&mut self) {
        let target = self.model.target.clone();
        let nowhere = "/model/00000000-0000-4000-8000-000000000000/api";
        let attempts = [
            ("Login", "/api", json!({})),
            ("Login with a wrong password", "/api", json!({"credentials": "wrong"})),
            (
                "Login with no password",
                "/api",
                json!({"credentials": "", "macaroons": [], "bakery-version": 3}),
            ),
            ("Login to no model", nowhere, json!({})),
        ];
        for (label, path, changes) in attempts {
            let credentials = merged(target.credentials(), changes);
            let reply = target.open(path).await.call("Admin.Login", credentials).await;
            self.record(label, reply);
        }
        let served = "Action Annotations Application ApplicationOffers Charms Client Cloud Controller \
                      KeyManager MachineManager ModelConfig ModelManager Resources Secrets Storage";
        for facade in served.split(' ') {
            let lists =
                [&self.model, &self.controller].map(|it| it.login["facades"].as_array().unwrap());
            let found = lists.into_iter().flatten().find(|it| it["name"] == facade).cloned();
            self.note(&format!("versions of {facade}"), json!(found));
        }
    }

    async fn models(&mut self) {
        for (label, name) in
            [("CreateModel again", self.name.clone()), ("CreateModel misnamed", "A_".into())]
        {
            let reply = self.controller.try_new_model(json!({"name": name})).await;
            self.record(label, reply);
        }
        let info = self.call("ModelManager.ModelInfo", tagged(&self.model_tag())).await;
        self.call("Cloud.Cloud", tagged(&text(&info["results"][0]["result"]["cloud-tag"]))).await;
        self.call("Cloud.Cloud missing", tagged("cloud-charmline-none")).await;
        let user = json!({"tag": format!("user-{}", self.model.target.user)});
        let mut listed = self.controller.call("ModelManager.ListModels", user).await;
        let models = listed["response"]["user-models"].as_array_mut().unwrap();
        models.retain(|it| it["model"]["name"] == self.name);
        self.record("ListModels", listed);
        self.call("Client.FullStatus empty", json!({})).await;
    }

    async fn settings(&mut self) {
        self.call("ModelConfig.ModelSet", json!({"config": {"charmline-note": "a"}})).await;
        self.call("ModelConfig.ModelSet version", json!({"config": {"agent-version": "1.2.3"}}))
            .await;
        self.call("ModelConfig.GetModelConstraints", json!({})).await;
        let config = self.model.ok("ModelConfig.ModelGet", json!({})).await["config"].take();
        self.note("settings", json!([config["charmline-note"], config["authorized-keys"]]));

        for (label, key) in [("", KEYS[1]), (" again", KEYS[1]), (" invalid", "nonsense")] {
            self.call(
                &format!("KeyManager.AddKeys{label}"),
                json!({"user": "admin", "ssh-keys": [key]}),
            )
            .await;
        }
        let keys = self
            .call("KeyManager.ListKeys", json!({"entities": tagged("admin"), "mode": true}))
            .await;
        self.note("keys kept", json!(KEYS.map(|key| keys.to_string().contains(key))));
        self.call("ModelConfig.ModelSet keys", json!({"config": {"authorized-keys": KEYS[0]}}))
            .await;

        let pool = |name, provider| json!({"pools": [{"name": name, "provider": provider, "attrs": {"a": "b"}}]});
        self.call("Storage.CreatePool", pool("own", "tmpfs")).await;
        self.call("Storage.CreatePool again", pool("own", "tmpfs")).await;
        self.call("Storage.CreatePool of no provider", pool("other", "none")).await;
        self.call("Storage.UpdatePool", pool("own", "tmpfs")).await;
        self.call("Storage.UpdatePool missing", pool("none", "tmpfs")).await;
        self.call("Storage.ListPools", json!({"filters": [{"names": ["own"]}]})).await;

        let tag = self.model_tag();
        for (label, notes) in
            [("", json!({"a": "1", "b": "2"})), (" again", json!({"a": "", "c": "3"}))]
        {
            let set = json!({"annotations": [{"entity": tag, "annotations": notes}]});
            self.call(&format!("Annotations.Set{label}"), set).await;
        }
        self.call("Annotations.Get annotations", tagged(&tag)).await;

        if self.series != "2.9" {
            let secret = json!({"args": [{"label": "key", "content": {"data": {"a": "MQ=="}}}]});
            self.call("Secrets.CreateSecrets", secret.clone()).await;
            self.call("Secrets.CreateSecrets again", secret).await;
            self.call("Secrets.ListSecrets", json!({"show-secrets": true})).await;
            self.call("Secrets.RemoveSecrets", json!({"args": [{"label": "key"}]})).await;
            self.call("Secrets.RemoveSecrets missing", json!({"args": [{"label": "none"}]})).await;
        }
    }

    async fn missing_things(&mut self) {
        let (named, tag) = (json!({"application": "none"}), "application-none");
        let action = json!({"receiver": "unit-none-0", "name": "say"});
        let calls = [
            ("Action.Actions", tagged("action-99")),
            ("Action.ApplicationsCharmsActions", tagged(tag)),
            ("Action.EnqueueOperation", json!({"actions": [action]})),
            ("Action.Operations", tagged("operation-99")),
            ("Annotations.Get", tagged(tag)),
            ("Application.AddRelation", json!({"endpoints": ["none", "other"]})),
            ("Application.AddUnits", json!({"application": "none", "num-units": 1})),
            ("Application.DestroyApplication", json!({"applications": [{"application-tag": tag}]})),
            ("Application.DestroyRelation", json!({"endpoints": ["none", "other"]})),
            ("Application.DestroyUnit", json!({"units": [{"unit-tag": "unit-none-0"}]})),
            ("Application.Expose", named.clone()),
            ("Application.GetCharmURLOrigin", named),
            ("Application.GetConstraints", tagged(tag)),
            ("Application.Leader", json!({"tag": tag})),
            ("Application.ResolveUnitErrors", json!({"tags": tagged("unit-none-0")})),
            (
                "Application.ScaleApplications",
                json!({"applications": [{"application-tag": tag, "scale": 1}]}),
            ),
            (
                "Application.SetConfigs",
                json!({"Args": [{"application": "none", "config": {"a": "b"}}]}),
            ),
            ("Charms.CharmInfo", json!({"url": "local:none-0"})),
            ("Client.StatusHistory", history_request("none/0", "unit")),
            ("MachineManager.DestroyMachineWithParams", json!({"machine-tags": ["machine-99"]})),
            ("Resources.ListResources", tagged(tag)),
        ];
        for (method, params) in calls {
            self.call(&format!("{method} of nothing"), params).await;
        }
    }

    /// Deploys no unit, so any store that has the charm `ubuntu` will do.
    async fn store(&mut self) {
        let asked = merged(origin("charm-hub"), json!({"risk": "stable", "type": "charm"}));
        let resolve = json!({"resolve": [{"reference": "ch:ubuntu", "charm-origin": asked}]});
        let found = self.call("Charms.ResolveCharms", resolve).await["Results"][0].take();
        self.note("resolved track", found["charm-origin"]["track"].clone());
        let add = json!({"url": found["url"], "charm-origin": found["charm-origin"]});
        self.call("Charms.AddCharm", add).await;
        if self.series != "2.9" {
            let deploy = json!({"Args": [{"CharmName": "ubuntu", "DryRun": true}]});
            self.call("Application.DeployFromRepository", deploy).await;
        }
    }

    async fn add_charm(&mut self, dispatch: &str) -> String {
        let files = [
            ("metadata.yaml", METADATA),
            ("manifest.yaml", MANIFEST),
            ("config.yaml", CONFIG),
            ("actions.yaml", ACTIONS),
            ("dispatch", dispatch),
        ];
        let zip = BASE64_STANDARD.decode(zip_of(&files)).unwrap();
        if self.series != "2.9" {
            return self.model.add_archive("subject", &zip).await;
        }
        let path = format!("/model/{}/charms?series=jammy", self.model.model_uuid());
        text(&self.model.target.upload("POST", &path, &zip).await.body()["charm-url"])
    }

    /// Gives the pending id.
    async fn add_motto(&mut self, label: &str, application: &str, url: &str) -> String {
        let motto =
            json!({"name": "motto", "type": "file", "path": "motto.txt", "origin": "upload"});
        let announce = json!({
            "tag": format!("application-{application}"),
            "url": url,
            "charm-origin": origin("local"),
            "resources": [motto],
        });
        let pending = self.call(&format!("Resources.AddPendingResources {label}"), announce).await;
        let id = text(&pending["pending-ids"][0]);
        let uploaded =
            self.model.upload_resource(&format!("{application}/motto"), &id, label).await;
        self.record(&format!("upload {label}"), uploaded.into_body());
        id
    }

    async fn deployment(&mut self) {
        let url = self.add_charm(DISPATCH).await;
        self.call("Charms.CharmInfo", json!({"url": url})).await;
        let machine = json!({"jobs": ["JobHostUnits"], "base": origin("local")["base"]});
        self.call("MachineManager.AddMachines", json!({"params": [machine]})).await;
        for (label, name) in [("one", "one"), ("two", "two"), ("again", "two")] {
            // On 4.0, announcing a resource would replace the one that the application has.
            let id =
                self.add_motto(label, if label == "again" { "spare" } else { name }, &url).await;
            let application = json!({
                "application": name,
                "charm-url": url,
                "charm-origin": origin("local"),
                "num-units": 1,
                "placement": [{"scope": "#", "directive": "0"}],
                "resources": {"motto": id},
                "storage": {"data": {"Pool": "rootfs", "Size": 1024, "Count": 1}},
            });
            self.call(
                &format!("Application.Deploy {label}"),
                json!({"applications": [application]}),
            )
            .await;
        }
        for unit in ["one/0", "two/0"] {
            self.model.until_hook_ran(unit, "start", 1).await;
        }
        let named = json!({"application": "one"});
        self.call("Application.Get", named.clone()).await;
        self.call("Application.GetCharmURLOrigin", named.clone()).await;
        self.call("Application.GetConstraints", tagged("application-one")).await;
        self.call("Application.Leader", json!({"tag": "application-one"})).await;
        self.call("Application.Expose", named).await;
        let nowhere = json!({"application": "one", "exposed-endpoints": {"none": {}}});
        self.call("Application.Expose no endpoint", nowhere).await;
        self.call("Application.ResolveUnitErrors", json!({"tags": tagged("unit-one-0")})).await;
        self.call("Resources.ListResources", tagged("application-one")).await;
        self.call("Storage.ListStorageDetails", json!({"filters": [{}]})).await;
        self.call("ModelManager.ModelStatus", tagged(&self.model_tag())).await;
        self.call("Client.StatusHistory", history_request("one/0", "unit")).await;
        self.note_hooks("hooks of a new unit", 0, "").await;

        let seen = self.model.agent_history("one/0").await;
        // A real unit may have run this hook again since it started.
        let earlier = seen.iter().filter(|entry| *entry == "running config-changed hook").count();
        for (label, config) in
            [("unknown", json!({"none": "a"})), ("known", json!({"colour": "blue"}))]
        {
            let args = json!({"Args": [{"application": "one", "config": config}]});
            self.call(&format!("Application.SetConfigs {label}"), args).await;
        }
        self.model.until_hook_ran("one/0", "config-changed", earlier + 1).await;
        self.note_hooks("hooks of new config", seen.len(), "").await;
    }

    /// Notes which hooks `one/0` has run, after the first `seen` entries of its history. Only
    /// those count whose names have `kind` in them.
    async fn note_hooks(&mut self, fact: &str, seen: usize, kind: &str) {
        let mut history = self.model.agent_history("one/0").await.split_off(seen);
        // 4.0's history lags, so an earlier action may turn up only now.
        history.retain(|entry| entry.starts_with("running") && entry.contains(" hook"));
        history.retain(|entry| entry.contains(kind));
        history.sort();
        history.dedup();
        self.note(fact, json!(history));
    }

    async fn relations(&mut self) {
        let seen = self.model.agent_history("one/0").await.len();
        let relation = json!({"endpoints": ["one:in", "two:out"]});
        self.call("Application.AddRelation ambiguous", json!({"endpoints": ["one", "two"]})).await;
        self.call("Application.AddRelation no endpoint", json!({"endpoints": ["one:none", "two"]}))
            .await;
        self.call("Application.AddRelation", relation.clone()).await;
        self.call("Application.AddRelation again", relation.clone()).await;
        self.model.until_hook_ran("one/0", "in-relation-joined", 1).await;
        let with_storage =
            if self.series == "2.9" { json!({}) } else { json!({"include-storage": true}) };
        self.call("Client.FullStatus", with_storage).await;
        self.call("Application.DestroyRelation", relation.clone()).await;
        self.model.until_hook_ran("one/0", "in-relation-broken", 1).await;
        self.model.status_when(|it| it["relations"].as_array().unwrap().len() == 2).await;
        self.call("Application.DestroyRelation again", relation).await;
        // Juju may run config-changed once more for the change before.
        self.note_hooks("hooks of a relation", seen, "relation").await;
    }

    async fn actions(&mut self) {
        let action = |name| json!({"actions": [{"receiver": "one/leader", "name": name, "parameters": {"word": "a"}}]});
        self.call("Action.ApplicationsCharmsActions", tagged("application-one")).await;
        self.call("Action.EnqueueOperation unknown", action("none")).await;
        let queued = self.call("Action.EnqueueOperation", action("say")).await;
        let tag = text(&queued["actions"][0]["action"]["tag"]);
        let task = self.model.task_when(&tag, "completed").await;
        self.note("output", task["output"].clone());
        self.note("has no time of completion", text(&task["completed"]).starts_with("0001").into());
        self.call("Action.Actions", tagged(&tag)).await;
        self.call("Action.Operations", tagged(&text(&queued["operation"]))).await;
        self.call("Action.ListOperations", json!({"status": ["completed"]})).await;
        self.call("Action.WatchActionsProgress", tagged(&tag)).await;
        self.call("Action.Cancel", tagged(&tag)).await;
    }

    async fn set_charm(&mut self, label: &str, url: &str, arguments: Value) {
        let refresh =
            json!({"application": "one", "charm-url": url, "charm-origin": origin("local")});
        self.call(&format!("Application.SetCharm {label}"), merged(refresh, arguments)).await;
    }

    async fn refreshes(&mut self) {
        let named = json!({"application": "one"});
        let own = self.model.ok("Application.GetCharmURLOrigin", named.clone()).await;
        let url = text(&own["url"]);
        self.set_charm("of nothing", "local:none-0", json!({})).await;

        let history = self.model.agent_history("one/0").await;
        let seen = history.len();
        let configured = history.iter().filter(|entry| entry.contains("config-changed")).count();
        let id = self.add_motto("new", "one", &url).await;
        self.set_charm("resource", &url, json!({"resource-ids": {"motto": id}})).await;
        self.model.until_hook_ran("one/0", "config-changed", configured + 1).await;
        self.note_hooks("hooks of a new resource", seen, "").await;
        // Only now, since on 4.0 this causes hooks too.
        self.set_charm("own origin", &url, json!({"charm-origin": own["charm-origin"]})).await;

        let broken = self.add_charm("#!/bin/sh\nexit 1\n").await;
        self.set_charm("broken", &broken, json!({"config-settings": {"colour": "green"}})).await;
        self.model.unit_when_idle("one/0", "error").await;
        let read = self.model.ok("Application.Get", named).await;
        self.note("setting after a refresh", read["config"]["colour"]["value"].clone());
        let mut latest = history_request("one/0", "juju-unit");
        latest["requests"][0]["filter"]["size"] = json!(1);
        let has_error = |it: &Value| it.to_string().contains("hook failed");
        self.model.until("Client.StatusHistory", latest.clone(), has_error).await;
        let latest = self.call("Client.StatusHistory in error", latest).await;
        self.note(
            "history of an error",
            latest["results"][0]["history"]["statuses"][0]["info"].clone(),
        );
    }

    async fn offers(&mut self) {
        let offer = |endpoint: &str| {
            json!({"Offers": [{
                "model-tag": self.model_tag(),
                "offer-name": "two",
                "application-name": "two",
                "endpoints": {endpoint: endpoint},
            }]})
        };
        let offers =
            [(" no endpoint", offer("none")), ("", offer("out")), (" again", offer("out"))];
        for (label, offer) in offers {
            self.call(&format!("ApplicationOffers.Offer{label}"), offer).await;
        }
        let urls = json!({"offer-urls": [format!("{}/{}.two", self.model.target.user, self.name)]});
        self.call(
            "ApplicationOffers.ListApplicationOffers",
            json!({"Filters": [{"model-name": self.name}]}),
        )
        .await;
        self.call("ApplicationOffers.GetConsumeDetails", json!({"offer-urls": urls})).await;
        self.call("ApplicationOffers.DestroyOffers", urls.clone()).await;
        self.call("ApplicationOffers.GetConsumeDetails missing", json!({"offer-urls": urls})).await;
    }

    async fn removals(&mut self) {
        self.call(
            "MachineManager.DestroyMachineWithParams",
            json!({"machine-tags": ["machine-0"]}),
        )
        .await;
        let unit = json!({"unit-tag": "unit-two-0", "destroy-storage": true});
        self.call("Application.DestroyUnit", json!({"units": [unit]})).await;
        let application = json!({"application-tag": "application-one", "destroy-storage": true});
        self.call("Application.DestroyApplication", json!({"applications": [application]})).await;
    }

    async fn destruction(&mut self) {
        let (tag, target) = (self.model_tag(), self.model.target.clone());
        self.controller = target.log_in("/api").await;
        let model =
            json!({"model-tag": tag, "destroy-storage": true, "force": true, "max-wait": 0});
        let destroy = json!({"models": [model]});
        self.call("ModelManager.DestroyModels", destroy.clone()).await;
        let user = json!({"tag": format!("user-{}", target.user)});
        let is_gone = |it: &Value| !it.to_string().contains(&self.name);
        self.controller.until("ModelManager.ListModels", user, is_gone).await;
        self.call("ModelManager.ModelInfo gone", tagged(&tag)).await;
        self.call("ModelManager.ModelStatus gone", tagged(&tag)).await;
        self.call("ModelManager.DestroyModels gone", destroy).await;
    }
}
