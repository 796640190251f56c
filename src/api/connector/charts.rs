//! Converts the requests that change a chart's instance. Each conversion destructures its whole
//! message, so that a new field cannot be left unread.

use std::collections::BTreeMap;

use formats::chart::index::Wanted;
use formats::chart::manifest::Amendments;
use formats::{labels, names};
use prost_types::Struct;

use super::back_end::{Given, refuse_for_charts};
use super::requests::require_dry_run;
use crate::api::fields::{self, InField, non_empty};
use crate::api::{repositories, sources};
use crate::charts::{
    ChangeRequest, ChartSource, GivenValues, InstallRequest, Manner, PlaceRequest, Policy,
    RemovalRequest, UpgradeRequest,
};
use crate::deployment::SourceKind;
use crate::failure::Failure;
use crate::inventory::instances::chart::ChartOptions;
use crate::inventory::repositories::RemoteChart;
use crate::proto::{self, source, values_file};

const MAX_FILES: usize = 64;
const MAX_PATHS: usize = 1000;

/// The fields that only a chart has, of each request that may be for either back end.
pub trait ChartFields {
    fn chart_fields(&self) -> Vec<Given>;
}

impl ChartFields for proto::InstallRequest {
    fn chart_fields(&self) -> Vec<Given> {
        vec![
            ("namespace", !self.namespace.is_empty()),
            ("release", !self.release.is_empty()),
            ("value_files", !self.value_files.is_empty()),
            ("values", is_set(&self.values)),
            ("value_paths", is_set(&self.value_paths)),
            ("chart_options", is_set(&self.chart_options)),
        ]
    }
}

impl ChartFields for proto::UpgradeRequest {
    fn chart_fields(&self) -> Vec<Given> {
        let place = self.new_model.as_ref();
        vec![
            ("new_model.namespace", place.is_some_and(|it| !it.namespace.is_empty())),
            ("new_model.release", place.is_some_and(|it| !it.release.is_empty())),
            ("value_files", !self.value_files.is_empty()),
            ("values", is_set(&self.values)),
            ("value_paths", is_set(&self.value_paths)),
            ("chart_options", is_set(&self.chart_options)),
            ("recover", self.recover),
        ]
    }
}

impl ChartFields for proto::AdoptRequest {
    fn chart_fields(&self) -> Vec<Given> {
        let Self { cluster, namespace, release, .. } = self;
        vec![
            ("cluster", !cluster.is_empty()),
            ("namespace", !namespace.is_empty()),
            ("release", !release.is_empty()),
        ]
    }
}

pub fn install(request: proto::InstallRequest) -> Result<InstallRequest, Failure> {
    let proto::InstallRequest {
        controller,
        name,
        source: sent,
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        trust,
        parameters,
        atomic,
        dry_run,
        show_values,
        labels,
        wait,
        namespace,
        release,
        value_files,
        values,
        value_paths,
        chart_options,
        options: _,
    } = request;
    refuse_for_charts(&[
        ("controller", !controller.is_empty()),
        ("trust", trust),
        ("parameters", !parameters.is_empty()),
    ])?;
    require_dry_run(show_values, dry_run)?;
    let given = proto::NewModel {
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        namespace,
        release,
    };
    Ok(InstallRequest {
        place: place(name, given, labels)?,
        source: source(sent.unwrap_or_default())?,
        values: given_values(value_files, values, value_paths)?,
        options: options(chart_options)?,
        policy: Policy { atomic, dry_run, show_values, manner: manner(wait)? },
    })
}

pub fn upgrade(request: proto::UpgradeRequest) -> Result<UpgradeRequest, Failure> {
    let proto::UpgradeRequest {
        controller,
        name,
        source: sent,
        parameters,
        keep_parameters,
        trust,
        prune,
        adopt,
        converge,
        force,
        destroy_storage,
        atomic,
        dry_run,
        show_values,
        expected_revision,
        install_if_absent,
        new_model,
        before,
        after,
        wait,
        value_files,
        values,
        value_paths,
        chart_options,
        recover,
        options: _,
    } = request;
    refuse_for_charts(&[
        ("controller", !controller.is_empty()),
        ("parameters", !parameters.is_empty()),
        ("trust", trust),
        ("prune", prune),
        ("converge", converge),
        ("force", force),
        ("before", !before.is_empty()),
        ("after", !after.is_empty()),
    ])?;
    names::check_model(&name).in_field("name")?;
    require_dry_run(show_values, dry_run)?;
    if new_model.is_some() && !install_if_absent {
        return Err(Failure::invalid_field("new_model", "it needs `install_if_absent`"));
    }
    let if_absent = install_if_absent
        .then(|| place(name.clone(), new_model.unwrap_or_default(), BTreeMap::new()));
    let manner = Manner { take_ownership: adopt, destroy_storage, ..manner(wait)? };
    let policy = Policy { atomic, dry_run, show_values, manner };
    Ok(UpgradeRequest {
        if_absent: if_absent.transpose()?,
        common: ChangeRequest { name, expected_revision, recover, policy },
        source: sent.map(source).transpose()?,
        values: given_values(value_files, values, value_paths)?,
        options: options(chart_options)?,
        keep_values: keep_parameters,
    })
}

pub fn rollback(request: proto::RollbackRequest) -> Result<(ChangeRequest, Option<u32>), Failure> {
    let proto::RollbackRequest {
        controller: _,
        name,
        revision,
        keep_applications,
        converge,
        force,
        destroy_storage,
        atomic,
        dry_run,
        show_values,
        expected_revision,
        wait,
        recover,
        options: _,
    } = request;
    refuse_for_charts(&[
        ("keep_applications", keep_applications),
        ("converge", converge),
        ("force", force),
    ])?;
    names::check_model(&name).in_field("name")?;
    require_dry_run(show_values, dry_run)?;
    let policy = Policy {
        atomic,
        dry_run,
        show_values,
        manner: Manner { destroy_storage, ..manner(wait)? },
    };
    Ok((
        ChangeRequest { name, expected_revision, recover, policy },
        Some(revision).filter(|it| *it > 0),
    ))
}

pub fn adopt(request: proto::AdoptRequest) -> Result<PlaceRequest, Failure> {
    let proto::AdoptRequest {
        controller,
        name,
        model,
        wait,
        labels,
        cluster,
        namespace,
        release,
        options: _,
    } = request;
    refuse_for_charts(&[("controller", !controller.is_empty()), ("wait", is_set(&wait))])?;
    place(
        name,
        proto::NewModel { model, cluster, namespace, release, ..Default::default() },
        labels,
    )
}

pub fn uninstall(request: proto::UninstallRequest) -> Result<RemovalRequest, Failure> {
    let proto::UninstallRequest {
        controller: _,
        name,
        force,
        destroy_storage,
        destroy_model,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let skip_wait = manner(wait)?.skip_wait;
    Ok(RemovalRequest { name, force, destroy_storage, destroy_release: destroy_model, skip_wait })
}

pub fn source(source: proto::Source) -> Result<ChartSource, Failure> {
    let proto::Source { kind, files, overlays, path: _ } = source;
    refuse_for_charts(&[
        ("source.files", !files.is_empty()),
        ("source.overlays", !overlays.is_empty()),
    ])?;
    let kind = match kind
        .ok_or("set one of archive, artifact, chart, repository and url")
        .in_field("source")?
    {
        source::Kind::Chart(chart) => return published(chart).map(ChartSource::Published),
        source::Kind::BundleYaml(_) | source::Kind::Charmhub(_) => None,
        other => Some(sources::kind(other)?),
    };
    match kind {
        Some(SourceKind::Sent(content)) => Ok(ChartSource::Sent(content)),
        Some(SourceKind::Remote(file)) => Ok(ChartSource::File(file)),
        _ => Err(Failure::invalid_field(
            "source",
            "the instance is a chart's, so it must be a chart",
        )),
    }
}

fn published(chart: proto::HelmChart) -> Result<RemoteChart, Failure> {
    let proto::HelmChart { repository, name, version, sha256 } = chart;
    let repository =
        non_empty(repository).map(|it| repositories::name("source.chart.repository", it));
    let path = if repository.is_some() { Some(&*name) } else { name.strip_prefix("oci://") };
    // The error does not quote the name, since a URL may hold a password.
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-._:".contains(it))
    };
    if name.len() > 255 || !path.is_some_and(|path| path.split('/').all(is_plain)) {
        let problem =
            "give a repository and a chart's name, or else only a URL such as oci://HOST/PATH/NAME";
        return Err(Failure::invalid_field("source.chart.name", problem));
    }
    Ok(RemoteChart {
        repository: repository.transpose()?,
        name,
        version: Wanted::parse(&version).in_field("source.chart.version")?,
        sha256: non_empty(sha256)
            .map(|it| fields::sha256("source.chart.sha256", &it))
            .transpose()?,
    })
}

fn place(
    name: String,
    given: proto::NewModel,
    labels: labels::Labels,
) -> Result<PlaceRequest, Failure> {
    let proto::NewModel {
        model,
        cloud,
        cluster,
        region,
        credential,
        model_config,
        namespace,
        release,
    } = given;
    refuse_for_charts(&[
        ("model", !model.is_empty()),
        ("cloud", !cloud.is_empty()),
        ("region", !region.is_empty()),
        ("credential", !credential.is_empty()),
        ("model_config", is_set(&model_config)),
    ])?;
    names::check_model(&name).in_field("name")?;
    labels::check(&labels).in_field("labels")?;
    if !namespace.is_empty() {
        names::check_model(&namespace).in_field("namespace")?;
    }
    let release = non_empty(release).unwrap_or_else(|| name.clone());
    names::check_release(&release).in_field("release")?;
    Ok(PlaceRequest { name, cluster, namespace, release, labels })
}

fn given_values(
    files: Vec<proto::ValuesFile>,
    tree: Option<Struct>,
    paths: Option<Struct>,
) -> Result<GivenValues, Failure> {
    let plain = |field, sent: Option<Struct>| {
        proto::from_struct(sent.unwrap_or_default())
            .ok_or("a number must be finite")
            .in_field(field)
    };
    let (tree, paths) = (plain("values", tree)?, plain("value_paths", paths)?);
    for (field, count, limit) in
        [("value_files", files.len(), MAX_FILES), ("value_paths", paths.len(), MAX_PATHS)]
    {
        if count > limit {
            return Err(Failure::invalid_field(field, format!("there can be at most {limit}")));
        }
    }
    let file = |(position, proto::ValuesFile { content, path }): (usize, _)| {
        let name =
            non_empty(formats::shorten(&path, 200)).unwrap_or_else(|| format!("file {position}"));
        match content.ok_or("each needs yaml or data").in_field("value_files")? {
            values_file::Content::Yaml(text) => Ok((name, text.into())),
            values_file::Content::Data(bytes) => Ok((name, bytes)),
        }
    };
    Ok(GivenValues {
        files: (1..).zip(files).map(file).collect::<Result<_, Failure>>()?,
        tree,
        paths,
    })
}

fn options(sent: Option<proto::ChartOptions>) -> Result<ChartOptions, Failure> {
    let proto::ChartOptions { object_labels, node_selector, no_wait_for, skip_schema_validation } =
        sent.unwrap_or_default();
    labels::check(&object_labels).in_field("chart_options.object_labels")?;
    labels::check(&node_selector).in_field("chart_options.node_selector")?;
    let is_valid = |entry: &String| {
        entry.split('/').count() <= 2 && entry.split('/').all(|it| (1..=253).contains(&it.len()))
    };
    if no_wait_for.len() > MAX_PATHS || !no_wait_for.iter().all(is_valid) {
        let problem = format!("write each as KIND or KIND/NAME, and at most {MAX_PATHS}");
        return Err(Failure::invalid_field("chart_options.no_wait_for", problem));
    }
    let amendments = Amendments { labels: object_labels, node_selector };
    Ok(ChartOptions { amendments, no_wait_for, skip_schema_validation })
}

fn manner(wait: Option<proto::WaitOptions>) -> Result<Manner, Failure> {
    let proto::WaitOptions { skip, accept, settle, error_grace, fail_on } =
        wait.unwrap_or_default();
    refuse_for_charts(&[
        ("wait.accept", !accept.is_empty()),
        ("wait.error_grace", error_grace.is_some()),
        ("wait.fail_on", !fail_on.is_empty()),
    ])?;
    let settle = fields::duration("wait.settle", settle)?.unwrap_or_default();
    Ok(Manner { skip_wait: skip, settle, ..Manner::default() })
}

fn is_set<M: Default + PartialEq>(message: &Option<M>) -> bool {
    message.as_ref().is_some_and(|message| *message != M::default())
}
