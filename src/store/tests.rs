use std::fs;
use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;

use super::*;

fn operation(id: &str, lock: &str) -> NewOperation {
    NewOperation {
        id: id.to_owned(),
        kind: "Test",
        target: String::new(),
        caller: String::new(),
        request_id: None,
        request_digest: Vec::new(),
        plan: Vec::new(),
        created_at: Timestamp::now(),
        deadline: Timestamp::now(),
        progress_timeout: None,
        locks: vec![lock.to_owned()],
        takes_over: false,
        first_event: b"first".to_vec(),
        creates: None,
    }
}

async fn insert(store: &Store, id: &str, lock: &str) -> Option<Lease> {
    match store.insert_operation(&operation(id, lock)).await.unwrap() {
        Insertion::Inserted { lease, .. } => Some(lease),
        Insertion::Held(_) | Insertion::Raced => None,
    }
}

fn event(text: &str) -> Commit {
    Commit { events: vec![text.into()], ..Commit::default() }
}

#[tokio::test]
async fn a_former_owner_cannot_write() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let old = insert(&store, "a", "x").await.unwrap();
    let new = store.adopt_unfinished().await.unwrap().remove(0);

    assert!(matches!(store.commit(&old, &event("stale")).await, Err(Error::Fenced)));
    store.commit(&new, &event("fresh")).await.unwrap();
    let events = store.events_after("a", 0).await.unwrap();
    assert_eq!(events, [(1, b"first".to_vec()), (2, b"fresh".to_vec())]);
}

#[tokio::test]
async fn locks_and_the_plan_last_until_the_final_event_and_nothing_follows_that() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let lease = insert(&store, "a", "x").await.unwrap();
    assert!(insert(&store, "b", "x").await.is_none());
    assert!(store.operation("b").await.unwrap().is_none());

    assert!(store.plan("a").await.unwrap().is_some());
    let last = Commit { final_state: Some("succeeded".into()), ..event("last") };
    store.commit(&lease, &last).await.unwrap();
    assert!(matches!(store.commit(&lease, &event("late")).await, Err(Error::Fenced)));
    assert!(store.plan("a").await.unwrap().is_none());
    assert!(insert(&store, "b", "x").await.is_some());
}

#[tokio::test]
async fn a_lock_covers_its_parts_and_not_its_namesakes() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    insert(&store, "a", "ns-1, db").await.unwrap();
    for (id, lock, free) in [
        ("b", "ns-1", false),
        ("c", "ns-1, db, 0", false),
        ("d", "ns-1, db2", true),
        ("e", "ns-10", true),
    ] {
        assert_eq!(insert(&store, id, lock).await.is_some(), free, "{lock}");
    }

    store
        .insert_operation(&NewOperation { takes_over: true, ..operation("f", "ns-1") })
        .await
        .unwrap();
    assert_eq!(
        store.operation("d").await.unwrap().unwrap().stop_request,
        Some(StopRequest::Takeover)
    );
    assert_eq!(store.operation("e").await.unwrap().unwrap().stop_request, None);
    assert!(
        store.has_predecessor("f").await.unwrap() && !store.has_predecessor("e").await.unwrap()
    );
}

#[tokio::test]
async fn an_artifact_reads_back_across_chunks_and_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let content: Vec<u8> = (0..2_500_000_u32).map(|n| (n % 251) as u8).collect();
    let mut digests = Vec::new();
    for part_size in [700_000, content.len()] {
        let mut upload = store.begin_upload();
        for part in content.chunks(part_size) {
            upload.append(part).await.unwrap();
        }
        digests.push(upload.publish().await.unwrap().sha256);
    }
    assert_eq!(digests[0], digests[1]);

    store.discard_unfinished_uploads().await.unwrap();
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM artifact_chunks");
    assert_eq!(count.fetch_one(&store.readers).await.unwrap(), 3);
    assert_eq!(store.artifact_content(&digests[0]).await.unwrap().unwrap(), content);
}

async fn upload(store: &Store, content: &str) -> String {
    let mut upload = store.begin_upload();
    upload.append(content.as_bytes()).await.unwrap();
    upload.publish().await.unwrap().sha256
}

/// A time after all that has happened, and before all that will, by the store's clock.
fn between() -> Timestamp {
    let tick = || {
        let start = Timestamp::now().as_microsecond();
        std::iter::repeat_with(Timestamp::now).find(|now| now.as_microsecond() > start).unwrap()
    };
    (tick(), tick()).0
}

#[tokio::test]
async fn an_idle_artifact_stays_only_while_a_record_or_a_running_plan_mentions_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let (recorded, planned) = (upload(&store, "recorded").await, upload(&store, "planned").await);
    let stray = upload(&store, "stray").await;
    let key = RecordKey { collection: "anything".into(), name: "a".into() };
    // A line break's escape leaves a hexadecimal digit right before the digest.
    let payload = format!("{{\"text\": \"\\u000a{recorded}\"}}").into();
    store.put_record(&Record { key, payload }).await.unwrap();
    let new = NewOperation { plan: planned.clone().into(), ..operation("a", "x") };
    let Insertion::Inserted { lease, .. } = store.insert_operation(&new).await.unwrap() else {
        panic!("it was not inserted");
    };

    let collected = store.collect_artifacts(between()).await.unwrap();
    assert_eq!((collected.artifacts, collected.bytes), (1, 5));
    assert_eq!(store.artifact(&stray).await.unwrap(), None);

    let last = Commit { final_state: Some("failed".into()), ..event("last") };
    store.commit(&lease, &last).await.unwrap();
    assert_eq!(store.collect_artifacts(between()).await.unwrap().bytes, 7);
    assert_eq!(store.artifact_content(&recorded).await.unwrap().unwrap(), "recorded");
    let chunks = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM artifact_chunks");
    assert_eq!(chunks.fetch_one(&store.readers).await.unwrap(), 1);
}

#[tokio::test]
async fn any_use_saves_an_artifact_that_a_collection_has_already_chosen() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let (described, read) = (upload(&store, "described").await, upload(&store, "read").await);
    let (repeated, unused) = (upload(&store, "repeated").await, upload(&store, "unused").await);

    let idle_since = between();
    store.artifact(&described).await.unwrap();
    store.artifact_content(&read).await.unwrap();
    upload(&store, "repeated").await;
    for (sha256, removed) in [(described, None), (read, None), (repeated, None), (unused, Some(6))]
    {
        assert_eq!(store.remove_if_idle(&sha256, idle_since).await.unwrap(), removed);
    }
}

#[tokio::test]
async fn a_wrong_or_missing_key_is_refused_and_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    insert(&store, "a", "x").await.unwrap();
    store.close().await;
    drop(store);
    let key_file = folder.path().join("charmline.key");
    let key = fs::read(&key_file).unwrap();

    fs::write(&key_file, "ab".repeat(32)).unwrap();
    assert!(matches!(Store::open(folder.path()).await, Err(OpenError::WrongKey(_))));
    fs::remove_file(&key_file).unwrap();
    assert!(matches!(Store::open(folder.path()).await, Err(OpenError::WrongKey(_))));

    fs::write(&key_file, key).unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    assert_eq!(store.events_after("a", 0).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    sqlx::query(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         VALUES (9999, 'future', TRUE, x'00', 0)",
    )
    .execute(&store.writer)
    .await
    .unwrap();
    store.close().await;
    drop(store);
    assert!(matches!(Store::open(folder.path()).await, Err(OpenError::TooNew(9999))));
}

#[tokio::test]
async fn a_folder_that_is_shared_or_in_use_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("notes.txt"), "").unwrap();
    assert!(matches!(Store::open(folder.path()).await, Err(OpenError::Shared(_))));

    let own = folder.path().join("state");
    let _first = Store::open(&own).await.unwrap();
    assert!(matches!(Store::open(&own).await, Err(OpenError::InUse(_))));
}
