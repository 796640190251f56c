//! A release's values: read from files, laid over each other, and set by path.

use serde_json::{Map, Value};

use crate::yaml;

pub const FILE: &str = "values.yaml";
const MAX_INDEX: usize = 1000;
const MAX_STEPS: usize = 30;

pub type Values = Map<String, Value>;

enum Step {
    Key(String),
    Index(usize),
}

/// Reads a values file. Its documents apply in order.
pub fn read(bytes: &[u8]) -> Result<Values, String> {
    let documents = yaml::decode(bytes).and_then(|text| yaml::parse_all(&text));
    let mut values = Values::new();
    for document in documents.map_err(|error| error.to_string())? {
        match document {
            Value::Object(document) => merge(&mut values, document),
            Value::Null => {}
            _ => return Err("it must be a mapping, with lines such as `replicas: 2`".to_owned()),
        }
    }
    Ok(values)
}

/// Mappings are merged, and all else is replaced. A null stays, to unset the chart's default.
pub fn merge(values: &mut Values, over: Values) {
    for (key, new) in over {
        match (values.entry(key).or_insert(Value::Null), new) {
            (Value::Object(old), Value::Object(new)) => merge(old, new),
            (old, new) => *old = new,
        }
    }
}

/// Sets one value by a path such as `ingress.hosts[0].name`. A backslash makes the next character
/// part of a key.
pub fn set(values: &mut Values, path: &str, value: Value) -> Result<(), String> {
    let steps = steps(path).filter(|steps| steps.len() <= MAX_STEPS).ok_or_else(|| {
        format!(
            "{path:.100} is not a path such as `a.b[0].c`, of up to {MAX_STEPS} steps and with \
             indexes up to {MAX_INDEX}"
        )
    })?;
    let mut root = Value::Object(std::mem::take(values));
    *steps.into_iter().fold(&mut root, Step::enter) = value;
    if let Value::Object(root) = root {
        *values = root;
    }
    Ok(())
}

/// Gives text from a command line the type that `helm --set` would.
pub fn typed(text: &str) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        "[]" => Value::Array(Vec::new()),
        _ if text != "0" && text.starts_with('0') => text.into(),
        _ => {
            match (text.parse::<i64>(), text.strip_prefix('{').and_then(|it| it.strip_suffix('}')))
            {
                // A larger number would lose digits on its way.
                (Ok(number), _) if number.unsigned_abs() < 1 << 53 => number.into(),
                (_, Some(items)) => items.split(',').map(typed).collect(),
                _ => text.into(),
            }
        }
    }
}

/// The paths that have a value in `earlier`, and none in `later`.
pub fn dropped(earlier: &Values, later: &Values) -> Vec<String> {
    let of_member = |(key, old): (&String, &Value)| match (old, later.get(key)) {
        (_, None) => vec![key.clone()],
        (Value::Object(old), Some(Value::Object(new))) => {
            dropped(old, new).iter().map(|rest| format!("{key}.{rest}")).collect()
        }
        _ => Vec::new(),
    };
    earlier.iter().flat_map(of_member).collect()
}

fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut steps, mut rest) = (Vec::new(), path.chars().peekable());
    loop {
        let mut key = String::new();
        while let Some(next) = rest.next_if(|next| !".[".contains(*next)) {
            key.push(if next == '\\' { rest.next()? } else { next });
        }
        steps.push(Step::Key(Some(key).filter(|key| !key.is_empty())?));
        while rest.next_if_eq(&'[').is_some() {
            let digits =
                String::from_iter(std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)));
            rest.next_if_eq(&']')?;
            steps.push(Step::Index(digits.parse().ok().filter(|index| *index <= MAX_INDEX)?));
        }
        match rest.next() {
            None => return Some(steps),
            Some('.') => {}
            Some(_) => return None,
        }
    }
}

impl Step {
    /// Steps into `parent`, which first becomes a mapping or a long enough list.
    fn enter(parent: &mut Value, step: Self) -> &mut Value {
        match step {
            Self::Key(key) => {
                if !parent.is_object() {
                    *parent = Values::new().into();
                }
                &mut parent[key]
            }
            Self::Index(index) => {
                let mut items = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
                items.resize(items.len().max(index + 1), Value::Null);
                *parent = items.into();
                &mut parent[index]
            }
        }
    }
}
