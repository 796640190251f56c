use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use jiff::Timestamp;
use testing::Postgres;

use super::*;

/// Runs each of these functions as a test on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(super::Fixture::new(None)).await;
            }

            #[tokio::test]
            async fn postgres() {
                if let Some(postgres) = super::Postgres::shared() {
                    super::$test(super::Fixture::new(Some(postgres.new_database()))).await;
                }
            }
        }
    )+};
}

on_both!(
    a_former_owner_cannot_write,
    locks_and_the_plan_last_until_the_final_event_and_nothing_follows_that,
    a_lock_covers_its_parts_and_not_its_namesakes,
    an_artifact_reads_back_across_chunks_and_is_stored_once,
    an_idle_artifact_stays_only_while_a_record_or_a_running_plan_mentions_it,
    any_use_saves_an_artifact_that_a_collection_has_already_chosen,
    a_wrong_or_missing_key_is_refused_and_harms_nothing,
    a_store_from_a_newer_version_is_refused,
    a_write_that_is_tried_again_is_stored_once,
    a_write_that_fails_among_others_fails_whole_and_alone,
    one_of_many_who_race_for_a_lock_gets_it,
    names_sort_by_their_bytes,
    a_new_key_takes_over_every_payload,
    only_operations_that_ended_long_ago_are_forgotten,
    others_write_while_a_long_operation_is_forgotten,
    a_declined_operation_is_for_other_replicas_until_it_is_taken_back,
);

struct Fixture {
    folder: tempfile::TempDir,
    postgres_url: Option<String>,
}

impl Fixture {
    fn new(postgres_url: Option<String>) -> Self {
        let fixture = Self { folder: tempfile::tempdir().unwrap(), postgres_url };
        fs::write(fixture.key_file(), "01".repeat(32)).unwrap();
        fixture
    }

    fn key_file(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    async fn open(&self) -> Result<Store, OpenError> {
        let postgres_url = self.postgres_url.clone().map(Into::into);
        let options = Options { postgres_url, key_file: Some(self.key_file()) };
        Store::open(&self.folder.path().join("state"), options).await
    }
}

fn write_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn operation(id: &str, lock: &str) -> NewOperation {
    NewOperation {
        id: id.to_owned(),
        kind: "Test",
        target: String::new(),
        caller: String::new(),
        scope: String::new(),
        request_id: None,
        request_digest: Vec::new(),
        plan: Vec::new(),
        created_at: Timestamp::now(),
        deadline: Timestamp::now(),
        progress_timeout: None,
        locks: vec![lock.to_owned()],
        takes_over: false,
        yields_to: Vec::new(),
        first_event: b"first".to_vec(),
        notice: Notice::default(),
        creates: None,
    }
}

async fn insert(store: &Store, id: &str, lock: &str) -> Option<Lease> {
    match store.insert_operation(operation(id, lock)).await.unwrap() {
        Insertion::Inserted { lease, .. } => Some(lease),
        Insertion::Held(_) | Insertion::Raced => None,
        Insertion::InDoubt { cause, .. } => panic!("{cause}"),
    }
}

fn event(text: &str) -> Commit {
    Commit { events: vec![text.into()], ..Commit::default() }
}

async fn a_former_owner_cannot_write(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let old = insert(&store, "a", "x").await.unwrap();
    assert_eq!(store.adopt_orphans(&[]).await.unwrap(), []);
    store.resign().await.unwrap();
    let successor = Store { replica: "successor".into(), ..store.clone() };
    let new = successor.adopt_orphans(&[]).await.unwrap().remove(0);
    assert_eq!(
        (store.leases().await.unwrap(), successor.leases().await.unwrap()),
        (vec![], vec![new.clone()])
    );

    assert!(matches!(store.commit(&old, &write_id(), event("stale")).await, Err(Error::Fenced)));
    store.commit(&new, &write_id(), event("fresh")).await.unwrap();
    let events = store.events_after("a", 0).await.unwrap();
    assert_eq!(events, [(1, b"first".to_vec()), (2, b"fresh".to_vec())]);
}

async fn locks_and_the_plan_last_until_the_final_event_and_nothing_follows_that(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let lease = insert(&store, "a", "x").await.unwrap();
    assert!(insert(&store, "b", "x").await.is_none());
    assert!(store.operation("b").await.unwrap().is_none());

    assert!(store.plan("a").await.unwrap().is_some());
    let last = Commit { final_state: Some("succeeded".into()), ..event("last") };
    store.commit(&lease, &write_id(), last).await.unwrap();
    assert!(matches!(store.commit(&lease, &write_id(), event("late")).await, Err(Error::Fenced)));
    assert!(store.plan("a").await.unwrap().is_none());
    assert!(insert(&store, "b", "x").await.is_some());
}

async fn a_lock_covers_its_parts_and_not_its_namesakes(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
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
        .insert_operation(NewOperation { takes_over: true, ..operation("f", "ns-1") })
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

async fn an_artifact_reads_back_across_chunks_and_is_stored_once(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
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

    store.discard_unfinished_uploads(Timestamp::now() + Duration::from_secs(1)).await.unwrap();
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM artifact_chunks");
    assert_eq!(count.fetch_one(&store.readers).await.unwrap(), 3);
    assert_eq!(content_of(&store, &digests[0]).await, content);
}

async fn upload(store: &Store, content: &str) -> String {
    let mut upload = store.begin_upload();
    upload.append(content.as_bytes()).await.unwrap();
    upload.publish().await.unwrap().sha256
}

async fn content_of(store: &Store, sha256: &str) -> Bytes {
    let chunks = store.open_artifact(sha256).await.unwrap().unwrap().chunks();
    chunks.try_collect::<Vec<_>>().await.unwrap().concat().into()
}

/// A time after all that has happened, and before all that will, by the store's clock.
fn between() -> Timestamp {
    let tick = || {
        let start = Timestamp::now().as_microsecond();
        std::iter::repeat_with(Timestamp::now).find(|now| now.as_microsecond() > start).unwrap()
    };
    (tick(), tick()).0
}

async fn an_idle_artifact_stays_only_while_a_record_or_a_running_plan_mentions_it(
    fixture: Fixture,
) {
    let store = fixture.open().await.unwrap();
    let (recorded, planned) = (upload(&store, "recorded").await, upload(&store, "planned").await);
    let stray = upload(&store, "stray").await;
    let key = RecordKey { collection: "anything".into(), name: "a".into() };
    // A line break's escape leaves a hexadecimal digit right before the digest.
    let payload = format!("{{\"text\": \"\\u000a{recorded}\"}}").into();
    store.put_record(&Record { key, payload }).await.unwrap();
    let new = NewOperation { plan: planned.clone().into(), ..operation("a", "x") };
    let Insertion::Inserted { lease, .. } = store.insert_operation(new).await.unwrap() else {
        panic!("it was not inserted");
    };

    let collected = store.collect_artifacts(between()).await.unwrap();
    assert_eq!((collected.artifacts, collected.bytes), (1, 5));
    assert_eq!(store.artifact(&stray).await.unwrap(), None);

    let last = Commit { final_state: Some("failed".into()), ..event("last") };
    store.commit(&lease, &write_id(), last).await.unwrap();
    assert_eq!(store.collect_artifacts(between()).await.unwrap().bytes, 7);
    assert_eq!(content_of(&store, &recorded).await, "recorded");
    let chunks = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM artifact_chunks");
    assert_eq!(chunks.fetch_one(&store.readers).await.unwrap(), 1);
}

async fn any_use_saves_an_artifact_that_a_collection_has_already_chosen(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let (described, read) = (upload(&store, "described").await, upload(&store, "read").await);
    let (repeated, unused) = (upload(&store, "repeated").await, upload(&store, "unused").await);

    let idle_since = between();
    store.artifact(&described).await.unwrap();
    content_of(&store, &read).await;
    upload(&store, "repeated").await;
    for (sha256, removed) in [(described, None), (read, None), (repeated, None), (unused, Some(6))]
    {
        assert_eq!(store.remove_if_idle(&sha256, idle_since).await.unwrap(), removed);
    }
}

async fn a_wrong_or_missing_key_is_refused_and_harms_nothing(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    insert(&store, "a", "x").await.unwrap();
    store.close().await;
    drop(store);
    let key_file = fixture.key_file();
    let key = fs::read(&key_file).unwrap();

    fs::write(&key_file, "ab".repeat(32)).unwrap();
    assert!(matches!(fixture.open().await, Err(OpenError::WrongKey(_))));
    fs::remove_file(&key_file).unwrap();
    assert!(matches!(fixture.open().await, Err(OpenError::WrongKey(_))));

    fs::write(&key_file, key).unwrap();
    let store = fixture.open().await.unwrap();
    assert_eq!(store.events_after("a", 0).await.unwrap().len(), 1);
}

async fn a_store_from_a_newer_version_is_refused(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    sqlx::query(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         VALUES (9999, 'future', TRUE, $1, 0)",
    )
    .bind(vec![0_u8])
    .execute(&store.writer)
    .await
    .unwrap();
    store.close().await;
    drop(store);
    assert!(matches!(fixture.open().await, Err(OpenError::TooNew(9999))));
}

async fn a_write_that_is_tried_again_is_stored_once(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let lease = insert(&store, "a", "x").await.unwrap();
    let last = Commit { final_state: Some("succeeded".into()), ..event("last") };
    for (id, commit) in [("1", &event("next")), ("1", &event("next")), ("2", &last), ("2", &last)] {
        store.commit(&lease, id, commit.clone()).await.unwrap();
    }
    assert_eq!(store.events_after("a", 0).await.unwrap().len(), 3);
}

/// Registers keys, one statement for each. A key that is there already fails it.
struct Keys([String; 2]);

impl group::Write for Keys {
    type Output = ();

    async fn apply(&self, database: &mut impl sql::Sql, _: &cipher::Cipher) -> Result<(), Error> {
        for id in &self.0 {
            database.run("INSERT INTO keys (id) VALUES ($1)", sql::parameters![&**id]).await?;
        }
        Ok(())
    }
}

async fn a_write_that_fails_among_others_fails_whole_and_alone(fixture: Fixture) {
    let store = &fixture.open().await.unwrap();
    let writes = (0..40).map(|n| async move {
        let second = if n % 2 == 0 { "b" } else { "a" };
        let written = store.write(Keys([format!("a {n}"), format!("{second} {n}")])).await;
        assert_eq!(written.and_then(group::Written::or_error).is_ok(), n % 2 == 0);
    });
    futures::future::join_all(writes).await;
    let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM keys WHERE id LIKE 'a %'");
    assert_eq!(count.fetch_one(&store.readers).await.unwrap(), 20);
}

async fn one_of_many_who_race_for_a_lock_gets_it(fixture: Fixture) {
    let store = &fixture.open().await.unwrap();
    for round in 0..10 {
        let racers = (0..8).map(|n| async move {
            insert(store, &format!("{round}-{n}"), &format!("lock {round}")).await
        });
        assert_eq!(futures::future::join_all(racers).await.into_iter().flatten().count(), 1);
    }
}

fn record(name: &str) -> Record {
    Record { key: RecordKey { collection: "c".into(), name: name.into() }, payload: name.into() }
}

async fn names_sort_by_their_bytes(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    for name in ["ab", "a-c", "B", "ab"] {
        store.put_record(&record(name)).await.unwrap();
    }
    assert_eq!(store.records("c", "", 9).await.unwrap().concat(), b"Ba-cab");
}

async fn a_new_key_takes_over_every_payload(fixture: Fixture) {
    let reopen = async |store: Store, keys: &str| {
        store.resign().await.unwrap();
        store.close().await;
        drop(store);
        fs::write(fixture.key_file(), keys).unwrap();
        fixture.open().await.unwrap()
    };
    let store = fixture.open().await.unwrap();
    let (lease, artifact) =
        (insert(&store, "a", "x").await.unwrap(), upload(&store, "charm").await);
    let steps = vec![("step".to_owned(), Some(b"done".to_vec()))];
    let all = Commit {
        outstanding: Some("more".into()),
        steps,
        puts: vec![record("r")],
        ..event("next")
    };
    store.commit(&lease, "1", all).await.unwrap();

    let (old, new) = ("01".repeat(32), "02".repeat(32));
    let store = reopen(store, &format!("\u{feff}# new\r\n{new}\r\n{old}\r\n")).await;
    assert_eq!(store.retire_old_keys().await.unwrap().len(), 1);
    let store = reopen(store, &new).await;
    assert_eq!(store.operation("a").await.unwrap().unwrap().outstanding, "more");
    assert_eq!(store.events_after("a", 1).await.unwrap(), [(2, b"next".to_vec())]);
    assert_eq!(store.steps("a").await.unwrap()["step"], b"done");
    assert_eq!(store.plan("a").await.unwrap(), Some(Vec::new()));
    assert_eq!(store.record(&record("r").key).await.unwrap().unwrap(), b"r");
    assert_eq!(content_of(&store, &artifact).await, "charm");
}

async fn only_operations_that_ended_long_ago_are_forgotten(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let end = async |id| {
        let last = Commit { final_state: Some("succeeded".into()), ..event("last") };
        store.commit(&insert(&store, id, id).await.unwrap(), "1", last).await.unwrap();
    };
    insert(&store, "running", "x").await.unwrap();
    end("old").await;
    let cutoff = between();
    end("recent").await;
    assert_eq!(store.forget_operations(cutoff).await.unwrap(), 1);
    assert_eq!(store.operations(&OperationFilter::default(), None, 9).await.unwrap().len(), 2);
    assert_eq!(store.events_after("old", 0).await.unwrap(), []);
}

async fn others_write_while_a_long_operation_is_forgotten(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let long = insert(&store, "long", "x").await;
    let events = vec![b"line".to_vec(); 10_000];
    let all = Commit { events, final_state: Some("succeeded".into()), ..Commit::default() };
    store.commit(&long.unwrap(), "1", all).await.unwrap();

    // SQLite has one writer, so the two take turns.
    let mut counts = Vec::new();
    let writes = async {
        while store.operation("long").await.unwrap().is_some() {
            let mut transaction = store.begin().await.unwrap();
            let count =
                sqlx::query_scalar("SELECT count(*) FROM events WHERE operation_id = 'long'");
            counts.push(count.fetch_one(&mut *transaction).await.unwrap());
            transaction.commit().await.unwrap();
        }
    };
    let (forgotten, ()) = tokio::join!(store.forget_operations(between()), writes);
    assert_eq!(forgotten.unwrap(), 1);
    let saw_a_part = counts.iter().any(|count: &i64| (3..10_000).contains(count));
    assert!(saw_a_part || store.is_shared(), "{counts:?}");
}

async fn a_declined_operation_is_for_other_replicas_until_it_is_taken_back(fixture: Fixture) {
    let store = fixture.open().await.unwrap();
    let declined = ["a".to_owned()];
    store.decline(&insert(&store, "a", "x").await.unwrap()).await.unwrap();
    assert_eq!(store.adopt_orphans(&declined).await.unwrap(), []);

    let newer = Store { replica: "newer".into(), ..store.clone() };
    assert_eq!(newer.adopt_orphans(&[]).await.unwrap().len(), 1);
    assert_eq!(store.take_back("a").await.unwrap(), None);

    // The other replica holds no lease, as if it had died.
    store.decline(&store.adopt_orphans(&declined).await.unwrap()[0]).await.unwrap();
    assert_eq!(store.unowned().await.unwrap(), [("a".to_owned(), true)]);
    assert!(store.take_back("a").await.unwrap().is_some());
}

#[tokio::test]
async fn a_folder_that_is_shared_or_in_use_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("notes.txt"), "").unwrap();
    assert!(matches!(
        Store::open(folder.path(), Options::default()).await,
        Err(OpenError::Shared(_))
    ));

    let own = folder.path().join("state");
    let _first = Store::open(&own, Options::default()).await.unwrap();
    assert!(matches!(Store::open(&own, Options::default()).await, Err(OpenError::InUse(_))));
}
