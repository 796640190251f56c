//! What a caller may ask of a Juju model beyond a goal: all of it, a state or a message for each
//! application, and expressions over its status.

use std::collections::BTreeMap;
use std::str::FromStr;

use expressions::Expression;
use formats::listing;
use juju::status::Status;
use prost::Name;
use prost_reflect::SerializeOptions;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Failure, Reason};
use crate::proto::ModelStatus;
use crate::{proto, views};

const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const APPLICATIONS_BY_NAME: &str = "apps";

#[derive(Default, Serialize, Deserialize)]
pub struct JujuCriteria {
    pub whole_model: bool,
    pub applications: BTreeMap<String, ApplicationCriteria>,
    pub expressions: Vec<StatusExpression>,
}

#[derive(Serialize, Deserialize)]
pub struct ApplicationCriteria {
    /// Empty for those of the goal.
    pub accept: Vec<String>,
    pub message: Option<Pattern>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub(super) Regex);

/// An expression over the API's own `ModelStatus`.
#[derive(Clone, Serialize, Deserialize)]
pub struct StatusExpression(Expression);

impl JujuCriteria {
    pub const NONE: &'static Self =
        &Self { whole_model: false, applications: BTreeMap::new(), expressions: Vec::new() };

    pub fn is_empty(&self) -> bool {
        !self.whole_model && self.applications.is_empty() && self.expressions.is_empty()
    }

    /// Each expression that does not hold, with why.
    pub(super) async fn unmet_expressions(
        &self,
        status: &Status,
    ) -> Result<Vec<(String, String)>, Failure> {
        if self.expressions.is_empty() {
            return Ok(Vec::new());
        }
        let (expressions, status) = (self.expressions.clone(), views::model(status));
        let evaluate = move || {
            let input = variables(&status)
                .ok_or(Reason::Internal.because("the status has no JSON form"))?;
            let unmet = |StatusExpression(expression)| match expression.evaluate(&input) {
                Ok(true) => None,
                Ok(false) => Some(Ok((expression.to_string(), "false".to_owned()))),
                Err(error) if error.is_final() => {
                    Some(Err(Reason::InvalidField.because(format!("{expression}: {error}"))))
                }
                Err(error) => Some(Ok((expression.to_string(), error.to_string()))),
            };
            expressions.into_iter().filter_map(unmet).collect()
        };
        tokio::task::spawn_blocking(evaluate).await?
    }
}

fn variables(status: &ModelStatus) -> Option<Map<String, Value>> {
    let options = SerializeOptions::new().skip_default_fields(false).use_proto_field_name(true);
    let json =
        proto::dynamic(status)?.serialize_with_options(serde_json::value::Serializer, &options);
    let Value::Object(mut fields) = json.ok()? else { return None };
    let names = status.applications.iter().map(|application| application.name.clone());
    let by_name = names.zip(fields.get("applications")?.as_array()?.clone()).collect();
    fields.insert(APPLICATIONS_BY_NAME.to_owned(), Value::Object(by_name));
    Some(fields)
}

impl FromStr for StatusExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expression: Expression = text.parse()?;
        let mut known = vec![APPLICATIONS_BY_NAME.to_owned()];
        if let Some(status) = proto::descriptor(&ModelStatus::full_name()) {
            known.extend(status.fields().map(|field| field.name().to_owned()));
        }
        if let Some(name) = expression.variables().find(|name| known.iter().all(|it| it != name)) {
            return Err(format!("a model's status has no `{name}`; it has {}", listing(&known)));
        }
        Ok(Self(expression))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("the pattern is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let compiled = RegexBuilder::new(&text).size_limit(MAX_COMPILED_BYTES).build();
        compiled.map(Self).map_err(|error| error.to_string())
    }
}

impl From<Pattern> for String {
    fn from(Pattern(pattern): Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}
