//! What a value belongs to, so that a finding about it can say so.

use std::sync::Arc;

/// The sections whose entries are named in findings, and the word for an entry.
const SECTIONS: [(&str, &str); 8] = [
    ("node_templates", "node"),
    ("inputs", "input"),
    ("outputs", "output"),
    ("policies", "policy"),
    ("node_types", "type"),
    ("data_types", "type"),
    ("policy_types", "type"),
    ("capability_types", "type"),
];

#[derive(Clone, Default)]
pub struct Trail {
    /// The kind and name of the node, input, output, policy or type.
    owner: Option<(&'static str, Arc<str>)>,
    /// The nearest key above the value, unless that is the owner's name.
    key: Option<Arc<str>>,
}

impl Trail {
    /// The trail of the value at `key` in the map that has this trail.
    pub fn to(&self, key: &str) -> Self {
        let section = SECTIONS.iter().find(|(name, _)| self.key.as_deref() == Some(name));
        match (&self.owner, section) {
            (None, Some((_, kind))) => Self { owner: Some((kind, key.into())), key: None },
            (owner, _) => Self { owner: owner.clone(), key: Some(key.into()) },
        }
    }

    /// Puts the owner and the key before a message, unless that names them.
    pub fn introduce(&self, message: String) -> String {
        let Some((kind, name)) = &self.owner else { return message };
        let lacks = |word: &str| !message.contains(&format!("`{word}`"));
        let owner = lacks(name).then(|| format!("the {kind} `{name}`"));
        let key = self.key.iter().filter(|key| lacks(key)).map(|key| format!("`{key}`"));
        match Vec::from_iter(key.chain(owner)).join(" of ") {
            subject if subject.is_empty() => message,
            subject => format!("{subject}: {message}"),
        }
    }
}
