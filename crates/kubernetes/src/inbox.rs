//! The changes that a follower has yet to take. An inbox holds only the latest of each object.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::objects::Change;
use super::{Filter, Selector, name_of};

/// An object as JSON text, which takes a tenth of the memory of its tree. `None` if it has gone, or
/// no longer matches.
pub(super) type Latest = Option<Arc<str>>;

/// The inboxes of one watch, arranged so that a change reaches only those whom it concerns.
#[derive(Default)]
pub(super) struct Inboxes {
    /// The resource version up to which changes have been delivered.
    pub version: u64,
    by_name: HashMap<String, Vec<Arc<Slot>>>,
    by_labels: Vec<(Selector, Arc<Slot>)>,
}

pub(super) struct Inbox {
    inboxes: Arc<Mutex<Inboxes>>,
    filter: Filter,
    slot: Arc<Slot>,
}

#[derive(Default)]
struct Slot {
    contents: Mutex<Contents>,
    arrival: Notify,
}

#[derive(Default)]
struct Contents {
    changes: HashMap<String, (u64, Latest)>,
    /// The version of the follower's own read, and the objects that match by now. Until it is
    /// known, any object may be one that has ceased to match.
    known: Option<(u64, HashSet<String>)>,
}

impl Inboxes {
    pub fn after(version: u64) -> Self {
        Self { version, ..Self::default() }
    }

    pub fn open(inboxes: &Arc<Mutex<Self>>, filter: &Filter) -> (Inbox, u64) {
        let (mut all, slot) = (inboxes.lock(), Arc::<Slot>::default());
        match filter {
            Filter::Name(name) => all.by_name.entry(name.clone()).or_default().push(slot.clone()),
            Filter::Labels(selector) => all.by_labels.push((selector.clone(), slot.clone())),
        }
        (Inbox { inboxes: inboxes.clone(), filter: filter.clone(), slot }, all.version)
    }

    pub fn deliver(&mut self, Change { version, object, is_deleted }: &Change) {
        self.version = *version;
        let Some(object) = object else { return };
        let (name, text) = (name_of(object), OnceLock::<Arc<str>>::new());
        let latest = |matches: bool| {
            (matches && !is_deleted).then(|| text.get_or_init(|| object.to_string().into()).clone())
        };
        for slot in self.by_name.get(name).into_iter().flatten() {
            slot.put(name, *version, latest(true));
        }
        let labels = Selector::labels_of(object);
        for (selector, slot) in &self.by_labels {
            slot.put(name, *version, latest(selector.admits(&labels)));
        }
    }
}

impl Slot {
    fn put(&self, name: &str, version: u64, latest: Latest) {
        let mut contents = self.contents.lock();
        let is_news = contents.known.as_mut().is_none_or(|(read_at, members)| match latest {
            _ if version <= *read_at => false,
            Some(_) => {
                members.insert(name.to_owned());
                true
            }
            None => members.remove(name),
        });
        if is_news {
            contents.changes.insert(name.to_owned(), (version, latest));
            self.arrival.notify_one();
        }
    }
}

impl Inbox {
    /// Takes note of the follower's own read, and drops the changes that the read has shown. So a
    /// watch that lags cannot bring back an old status.
    pub fn begin_after(&self, read_at: u64, mut members: HashSet<String>) {
        let mut contents = self.slot.contents.lock();
        contents.changes.retain(|name, (version, latest)| match latest {
            _ if *version <= read_at => false,
            Some(_) => {
                members.insert(name.clone());
                true
            }
            None => members.remove(name),
        });
        contents.known = Some((read_at, members));
    }

    /// Waits for at least one change, and takes all that there are.
    pub async fn take(&self) -> Vec<(String, Latest)> {
        loop {
            let changes = std::mem::take(&mut self.slot.contents.lock().changes);
            if !changes.is_empty() {
                return changes.into_iter().map(|(name, (_, latest))| (name, latest)).collect();
            }
            self.slot.arrival.notified().await;
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let (mut all, is_other) = (self.inboxes.lock(), |slot: &_| !Arc::ptr_eq(slot, &self.slot));
        match &self.filter {
            Filter::Name(name) => {
                let mut slots = all.by_name.remove(name).unwrap_or_default();
                slots.retain(is_other);
                all.by_name.extend((!slots.is_empty()).then(|| (name.clone(), slots)));
            }
            Filter::Labels(_) => all.by_labels.retain(|(_, slot)| is_other(slot)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    fn change(inboxes: &Mutex<Inboxes>, version: u64, name: &str, tier: &str) {
        let object = Some(json!({"metadata": {"name": name, "labels": {"tier": tier}}}));
        inboxes.lock().deliver(&Change { version, object, is_deleted: false });
    }

    /// Each change's name, and whether its object still matches.
    fn taken(inbox: &Inbox) -> Vec<(String, bool)> {
        let changes = inbox.take().now_or_never().unwrap_or_default();
        let mut changes: Vec<_> =
            changes.into_iter().map(|(name, it)| (name, it.is_some())).collect();
        changes.sort();
        changes
    }

    #[test]
    fn a_follower_hears_only_of_its_own_objects_and_only_after_its_read() {
        let inboxes = Arc::new(Mutex::new(Inboxes::after(1)));
        let open = |filter| Inboxes::open(&inboxes, &filter).0;
        let web = open(Filter::Labels("tier=web".parse().unwrap()));
        let named = open(Filter::Name("a".to_owned()));
        change(&inboxes, 2, "early", "web");
        change(&inboxes, 6, "leaver", "db");
        change(&inboxes, 7, "stranger", "db");
        web.begin_after(5, ["early", "leaver"].map(str::to_owned).into());
        named.begin_after(9, HashSet::new());
        assert_eq!(taken(&web), [("leaver".to_owned(), false)]);

        change(&inboxes, 8, "a", "web");
        change(&inboxes, 9, "leaver", "db");
        assert_eq!((taken(&web), taken(&named)), (vec![("a".to_owned(), true)], vec![]));
        change(&inboxes, 10, "a", "web");
        change(&inboxes, 11, "a", "db");
        assert_eq!(taken(&web), [("a".to_owned(), false)]);
        assert_eq!(taken(&named), [("a".to_owned(), true)]);

        drop((web, named));
        let all = inboxes.lock();
        assert!(all.by_name.is_empty() && all.by_labels.is_empty());
    }
}
