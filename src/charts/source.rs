//! Getting and checking a chart, and putting its values together.

use bytes::Bytes;
use formats::blob::Blob;
use formats::chart::values::{self, Values};
use formats::chart::{self, Chart};
use formats::yaml;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::Charts;
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::{Content, sha256_of};
use crate::inventory::instances::chart::{ChartOptions, version};
use crate::inventory::repositories::{RemoteChart, RemoteFile};
use crate::proto::{self, InspectResponse, InspectedChart};

/// From here on, a template prints a number as `1e+06`.
const SMALLEST_WITH_EXPONENT: u64 = 1_000_000;

pub enum ChartSource {
    Sent(Content),
    File(RemoteFile),
    Published(RemoteChart),
}

/// A request's values, in the order in which they apply.
#[derive(Default)]
pub struct GivenValues {
    /// Each file's name and content.
    pub files: Vec<(String, Bytes)>,
    pub tree: Values,
    pub paths: Values,
}

impl Charts<'_> {
    /// Whether what a caller sent is a chart. `None` leaves a fault for whoever reads it to report.
    pub async fn is_chart(self, content: Content) -> Option<bool> {
        if content.size(self.artifacts).await.ok()? > chart::MAX_PACKED_BYTES {
            return None;
        }
        let _turn = self.artifacts.turn().await;
        let blob = content.blob(self.artifacts).await.ok()?;
        spawn_blocking(move || Chart::looks_like_one(&blob)).await.ok()?
    }

    pub async fn fetch(self, source: ChartSource) -> Result<Blob, Failure> {
        let download = match source {
            ChartSource::Sent(content) => {
                if content.size(self.artifacts).await? > chart::MAX_PACKED_BYTES {
                    return Err(invalid(chart::Error::TooLarge));
                }
                return content.blob(self.artifacts).await;
            }
            ChartSource::File(file) => self.repositories.locate(file).await?,
            ChartSource::Published(chart) => self.repositories.locate_chart(chart).await?,
        };
        download.within(chart::MAX_PACKED_BYTES).content().await
    }

    /// Checks a chart and stores its archive, whose digest it gives.
    pub(super) async fn keep(
        self,
        source: ChartSource,
        options: &ChartOptions,
    ) -> Result<String, Failure> {
        let archive = self.fetch(source).await?;
        self.open(archive.clone(), options).await?;
        self.artifacts.keep(&archive).await
    }

    /// Refuses a chart that Helm must not be given.
    pub(super) async fn open(
        self,
        archive: Blob,
        options: &ChartOptions,
    ) -> Result<Chart, Failure> {
        let _turn = self.artifacts.turn().await;
        let chart = spawn_blocking(move || Chart::open(&archive)).await?.map_err(invalid)?;
        if chart.metadata.kind.as_deref() == Some("library") {
            return Err(invalid("it is a library, for other charts to use"));
        }
        match &chart.outward_schema {
            Some(schema) if !options.skip_schema_validation => Err(invalid(format!(
                "{schema} refers to a file or a URL, which the server will not read; put what it \
                 refers to in the schema, or set `chart_options.skip_schema_validation`"
            ))),
            _ => Ok(chart),
        }
    }
}

impl GivenValues {
    pub(super) fn warning(&self) -> Option<String> {
        let is_large = |value: &Value| {
            value.as_i64().is_some_and(|it| it.unsigned_abs() >= SMALLEST_WITH_EXPONENT)
        };
        let (path, _) = self.paths.iter().find(|(_, value)| is_large(value))?;
        Some(format!(
            "{path} reaches Helm as from a values file, so a template may print it with an \
             exponent; if it does, give it as text"
        ))
    }

    pub(super) async fn over(self, mut all: Values) -> Result<Values, Failure> {
        let lay_over = move || {
            for (name, content) in self.files {
                let read = values::read(&content);
                let unread =
                    |problem| Failure::invalid_field("value_files", format!("{name}: {problem}"));
                values::merge(&mut all, read.map_err(unread)?);
            }
            values::merge(&mut all, self.tree);
            for (path, value) in self.paths {
                values::set(&mut all, &path, value)
                    .map_err(|it| Failure::invalid_field("value_paths", it))?;
            }
            Ok(all)
        };
        spawn_blocking(lay_over).await?
    }
}

pub async fn inspect(archive: Blob) -> Result<InspectResponse, Failure> {
    let sha256 = sha256_of(&archive).await?;
    let read = move || {
        let chart = Chart::open(&archive)?;
        let values_yaml = chart.text(values::FILE)?;
        let mut warnings = Vec::from_iter(chart.outward_schema.iter().map(|schema| {
            format!("{schema} refers to a file or a URL, so installing it needs `skip_schema_validation`")
        }));
        let mut defaults = Values::new();
        match yaml::parse_generated(&values_yaml) {
            Ok(documents) => documents.into_iter().for_each(|it| values::merge(&mut defaults, it)),
            Err(error) => warnings.push(format!("{}: {error}", values::FILE)),
        }
        Ok(InspectResponse {
            description: chart.metadata.description.clone().unwrap_or_default(),
            kubernetes: true,
            readme: chart.readme()?,
            warnings,
            chart: Some(InspectedChart {
                chart: Some(version(&chart.metadata, Some(&sha256))),
                chart_yaml: chart.text(chart::METADATA_FILE)?,
                values: Some(proto::to_struct(defaults)),
                values_yaml,
            }),
            ..Default::default()
        })
    };
    spawn_blocking(read).await?.map_err(invalid::<chart::Error>)
}

pub(super) fn invalid<T: std::fmt::Display>(problem: T) -> Failure {
    Reason::InvalidSource.because(format!("the chart cannot be used: {problem}")).in_field("source")
}
