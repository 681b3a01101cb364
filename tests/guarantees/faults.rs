//! Faults that pass are retried, faults that last end in a clear error, and nothing hangs.

use std::time::Duration;

use chatsnap::{Error, ErrorKind, SnapshotStorage, aws_sdk_s3::config::Credentials};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use crate::{
    harness::{KEY, PATIENT, Rig, Run, builder, bulk, load, stored, words},
    support::{ACCESS_KEY, Action, REGION, SECRET_KEY, Server, on_servers},
};

on_servers!(
    passing_faults_are_retried,
    a_missing_key_whose_answer_is_cut_short_is_asked_for_again,
    a_dead_pool_costs_one_wait_however_many_sockets_it_has,
);

const BRIEF: Duration = Duration::from_secs(2);

fn errors() -> [(Action, &'static str); 6] {
    [
        (Action::Error(500, "InternalError"), "500 InternalError"),
        (Action::Error(503, "SlowDown"), "503 SlowDown"),
        (Action::Error(409, "ConditionalRequestConflict"), "409 ConditionalRequestConflict"),
        (Action::Error(429, "TooManyRequests"), "429 TooManyRequests"),
        (Action::Reset, "the connection failed"),
        (Action::CutBody, "the connection failed"),
    ]
}

/// A run on a storage with a short timeout, which a loaded machine may need several tries to set up.
async fn hasty(rig: &Rig, timeout: Duration, words: &str) -> Run {
    let mut run = Run::blind(&rig.with_timeout(timeout));
    for _ in 0..20 {
        if run.try_save(words).await.is_ok() {
            return run;
        }
    }
    panic!("the server does not answer within {timeout:?}");
}

#[track_caller]
fn assert_gave_up(error: &Error, cause: &str) {
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{text}");
    assert!(text.contains(cause) && text.contains(KEY) && text.contains("tries"), "{text}");
}

async fn passing_faults_are_retried(server: Server) {
    let rig = Rig::with(server, "u0").await;
    let mut run = Run::blind(&rig.storage);
    let mut mine = "u0".to_owned();
    for (turn, (fault, _)) in errors().into_iter().enumerate() {
        rig.proxy.next("GET", 2, fault.clone());
        // A storage with nothing cached, so that the reply has a body.
        run.storage = rig.with_timeout(PATIENT);
        assert_eq!(words(run.load().await.unwrap().entries()), mine);
        assert_eq!(rig.methods(), "GET GET GET", "{fault:?}");
        // A PUT's reply has no body to cut.
        if !matches!(fault, Action::CutBody) {
            rig.proxy.next("PUT", 2, fault.clone());
            mine += &format!(" a{turn}");
            run.save(&mine).await;
            assert_eq!(rig.methods(), "PUT PUT PUT", "{fault:?}");
        }
    }
    assert_eq!(rig.stored().await, mine);
}

async fn a_missing_key_whose_answer_is_cut_short_is_asked_for_again(server: Server) {
    let rig = Rig::new(server).await;
    rig.proxy.next("GET", 1, Action::CutBody);
    assert!(load(&rig.storage).await.is_empty());
    assert_eq!(rig.methods(), "GET GET");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_silence_is_retried() {
    let silence = async |method, fault| {
        let rig = Rig::with(Server::Minio, "u1").await;
        let mut run = hasty(&rig, Duration::from_secs(5), "u1").await;
        rig.proxy.next(method, 1, fault);
        run.load().await.unwrap();
        run.save("u1 a1").await;
        assert_eq!(rig.stored().await, "u1 a1");
    };
    tokio::join!(
        silence("GET", Action::Hang),
        silence("GET", Action::StallBody),
        silence("PUT", Action::Hang)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn lasting_faults_end_in_an_error_and_the_next_save_makes_up_for_it() {
    let silences = [Action::Hang, Action::StallBody, Action::Trickle(Duration::from_millis(50))];
    let faults =
        errors().into_iter().chain(silences.map(|fault| (fault, "did not answer in time")));
    join_all(faults.map(async |(fault, cause)| {
        let rig = Rig::with(Server::Minio, "u1").await;
        let mut run = hasty(&rig, BRIEF, "u1").await;
        rig.proxy.always(fault.clone());
        assert_gave_up(&Run::blind(&rig.with_timeout(BRIEF)).load().await.unwrap_err(), cause);
        if matches!(fault, Action::Error(..) | Action::Reset | Action::Hang) {
            assert_gave_up(&run.try_save("u1 a1").await.unwrap_err(), cause);
        }
        rig.proxy.always(Action::Pass);
        run.storage = rig.storage.clone();
        run.save("u1 a1 u2").await;
        assert_eq!(rig.stored().await, "u1 a1 u2");
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn the_usual_failure_is_named_although_the_last_try_ran_out_of_time() {
    let rig = Rig::new(Server::Minio).await;
    let mut fates = std::iter::repeat_n(Action::Error(503, "SlowDown"), 4);
    rig.proxy.set_rule(move |_| fates.next().unwrap_or(Action::Hang));
    let error = Run::blind(&rig.with_timeout(BRIEF)).load().await.unwrap_err();
    assert_gave_up(&error, "503 SlowDown");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn by_default_every_call_gives_up_on_a_silent_server_after_about_ten_seconds() {
    let rig = Rig::new(Server::Minio).await;
    let storage = || {
        let builder = SnapshotStorage::builder().url(rig.bucket.url("chats"));
        builder.client(rig.proxy.client()).build().unwrap()
    };
    let (used, unused) = (storage(), storage());
    let mut run = Run::blind(&used);
    run.save("u1").await;
    rig.proxy.always(Action::Hang);

    let started = Instant::now();
    // These all wait for the one test of the server's conditional writes.
    let first_saves = join_all((0..8).map(async |_| Run::blind(&unused).try_save("u2").await));
    let calls = async {
        tokio::join!(async { Run::blind(&used).load().await }, run.try_save("u1 a1"), first_saves)
    };
    let (load, save, first_saves) =
        timeout(Duration::from_secs(19), calls).await.expect("a call hung");
    assert!(started.elapsed() >= Duration::from_secs(10));
    for outcome in first_saves.into_iter().chain([load.map(drop), save]) {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unavailable);
    }
}

async fn a_dead_pool_costs_one_wait_however_many_sockets_it_has(server: Server) {
    let suspend = async |has_own_client| {
        let rig = Rig::with(server, "u1").await;
        let builder = builder(&rig.bucket).timeout(Duration::from_secs(8));
        let builder = if has_own_client {
            builder.client(rig.proxy.client())
        } else {
            let credentials = Credentials::new(ACCESS_KEY, SECRET_KEY, None, None, "tests");
            builder.endpoint(rig.proxy.endpoint()).region(REGION).credentials(credentials)
        };
        let storage = builder.build().unwrap();
        let mut run = Run::open(&storage).await;
        run.save("u1 a1").await;
        // More sockets than there is time to wait for, one after another.
        rig.proxy.always(Action::Delay(Duration::from_millis(100)));
        join_all((0..10).map(|_| stored(&storage))).await;
        rig.proxy.always(Action::Pass);

        rig.proxy.freeze_open_connections();
        run.save("u1 a1 u2").await;
        assert_eq!(stored(&storage).await, "u1 a1 u2");
    };
    tokio::join!(suspend(true), suspend(false));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_server_that_takes_most_of_the_timeout_is_waited_for() {
    let rig = Rig::with(Server::Minio, "u1").await;
    rig.proxy.always(Action::Delay(Duration::from_millis(5600)));
    assert_eq!(stored(&rig.with_timeout(Duration::from_secs(8))).await, "u1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_large_blob_on_a_slow_link_completes_long_after_the_timeout() {
    let rig = Rig::new(Server::Minio).await;
    let (patience, large) = (Duration::from_secs(2), bulk(8, 256 << 10));
    let mut run = hasty(&rig, patience, "u1").await;
    rig.proxy.always(Action::Throttle(500 << 10));

    let started = Instant::now();
    run.save_entries(large.clone()).await.unwrap();
    let uploaded = Instant::now();
    assert_eq!(load(&rig.with_timeout(patience)).await.entries(), large);
    assert!(
        uploaded - started > patience && uploaded.elapsed() > patience,
        "the link was not slow"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_server_that_refuses_every_write_ends_in_a_conflict() {
    let rig = Rig::with(Server::Minio, "u1").await;
    let mut run = hasty(&rig, BRIEF, "u1").await;
    rig.proxy.next("PUT", usize::MAX, Action::Error(412, "PreconditionFailed"));
    let error = run.try_save("u1 a1").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
    assert_eq!(rig.stored().await, "u1");
}

#[tokio::test]
async fn a_folder_whose_lock_is_never_released_ends_in_a_conflict() {
    let folder = tempfile::tempdir().unwrap();
    let lock = std::fs::File::create(folder.path().join(".lock")).unwrap();
    lock.lock().unwrap();
    let storage =
        SnapshotStorage::builder().url(folder.path().to_str().unwrap()).timeout(BRIEF / 10);
    let error = Run::blind(&storage.build().unwrap()).try_save("u1").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert!(error.to_string().contains("lock"), "{error}");
}
