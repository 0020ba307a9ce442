//! An export deletes only what parqway wrote, leaves nothing when it fails, and stays inside its store.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::jobs::{id, replica};
use crate::stores::{files, manifest, serve, to};
use crate::support::{Answer, Db, Service, eventually};

fn folder_of_orders(path: &str, overwrite: bool) -> Value {
    to(json!({"table": "orders", "partition_by": "placed"}), path, overwrite)
}

/// The answer to a job, whether it is refused at once or fails later.
fn outcome(service: &Service, job: Value) -> Answer {
    let answer = service.post("/v1/jobs", job);
    if answer.status == 202 { service.outcome(&answer) } else { answer }
}

fn put(path: PathBuf, content: &str) -> PathBuf {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

#[test]
fn overwrite_refuses_a_folder_that_holds_anything_but_its_own_export() {
    let db = Db::sqlite();
    let (service, lake) = serve(db.with_orders());
    service.job(folder_of_orders("all/night", false)).expect(200);
    service.job(folder_of_orders("mixed", false)).expect(200);
    put(lake.join("mixed/placed=2024-01-31/notes.txt"), "mine");
    put(lake.join("delta/_delta_log/00000000000000000000.json"), "{}");
    put(lake.join("listed/notes.txt"), "mine");
    let claims_notes = json!({"version": 1, "rows": 0, "partition_by": [], "files": [{"path": "notes.txt", "rows": 0, "bytes": 4, "sha256": ""}]});
    put(lake.join("listed/_manifest.json"), &claims_notes.to_string());

    let before = files(&lake);
    for path in ["all", "mixed", "delta", "listed", "all/night/placed=2024-01-31"] {
        outcome(&service, folder_of_orders(path, true)).problem(409, "file_exists", "is not part of an export");
    }
    for path in ["delta/_delta_log/more", "all/night/_manifest.json", "all/night/part-00000-000000000000.jsonl"] {
        outcome(&service, to(json!({"table": "orders", "format": "jsonl"}), path, true)).problem(
            400,
            "invalid_path",
            "manifest",
        );
    }
    outcome(&service, to(json!({"table": "orders"}), "delta/p=1/a.parquet", true)).problem(
        409,
        "file_exists",
        "Delta table",
    );
    assert_eq!(files(&lake), before);
}

#[test]
fn a_part_that_someone_has_replaced_is_not_loaded() {
    let db = Db::sqlite();
    let (service, lake) = serve(db.with_orders());
    service.job(to(json!({"table": "orders", "format": "csv"}), "out/", false)).expect(200);
    put(files(&lake.join("out")).pop().unwrap(), "id\n9\n");
    let import = json!({"import": {"table": "orders"}, "from": {"store": "lake", "path": "out"}});
    service.job(import).problem(400, "invalid_file", "another size");
}

#[test]
fn a_failed_export_deletes_no_folder_that_was_there_before() {
    let db = Db::sqlite();
    let (service, lake) = serve(&db);
    let folders = ["mine/in/day=1", "other/empty"].map(|folder| lake.join(folder));
    folders.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    std::thread::sleep(std::time::Duration::from_millis(50));
    for path in ["mine/in/", "other/empty/a.csv"] {
        service.job(to(json!({"sql": "SELECT nope"}), path, false)).expect(400);
    }
    outcome(&service, to(json!({"sql": "SELECT 1"}), "other/empty", true)).problem(409, "file_exists", "the folder");
    assert!(folders.iter().all(|folder| folder.is_dir()));
}

#[test]
fn two_overwrites_at_once_never_harm_each_other() {
    let (db, shared) = (Db::sqlite(), TempDir::new().unwrap());
    let replicas = [replica(db.with_orders(), &shared), replica(&db, &shared)];
    for round in 0..30 {
        let to = json!({"store": "shared", "path": format!("out/{round}"), "partition_by": "id", "overwrite": true});
        let job = json!({"export": {"table": "orders"}, "to": to});
        let mut statuses = std::thread::scope(|scope| {
            replicas
                .each_ref()
                .map(|replica| scope.spawn(|| outcome(replica, job.clone()).status))
                .map(|sent| sent.join().unwrap())
        });
        statuses.sort();
        assert!(matches!(statuses, [200, 200 | 409]), "{statuses:?}");
        assert_eq!(files(&shared.path().join(format!("out/{round}"))).len(), 5);
    }
}

#[test]
fn overwriting_with_no_rows_needs_consent() {
    let db = Db::sqlite();
    let (service, lake) = serve(db.with_orders());
    for path in ["folder/", "file.parquet"] {
        let export = |limit: u32, allow_empty: bool| {
            to(json!({"table": "orders", "limit": limit, "allow_empty": allow_empty.then_some(true)}), path, true)
        };
        service.job(export(0, false)).expect(200);
        service.job(export(4, false)).expect(200);
        let before = files(&lake);
        service.job(export(0, false)).problem(422, "empty_file", "no rows");
        assert_eq!(files(&lake), before);
        assert_eq!(service.job(export(0, true)).json()["rows"], 0);
    }
}

#[test]
fn a_path_gets_what_its_name_says_or_a_refusal() {
    let db = Db::sqlite();
    let (service, lake) = serve(db.with_orders());
    let export = |path, format: Value| outcome(&service, to(json!({"table": "orders", "format": format}), path, true));
    for (path, format) in
        [("g.csv.gz", json!(null)), ("g.xlsx", json!("csv")), ("g.txt", json!(null)), ("g.parquet", json!("csv"))]
    {
        export(path, format).problem(400, "invalid_option", "");
    }
    assert_eq!(files(&lake), [] as [PathBuf; 0]);

    for (path, format) in [("g.CSV", json!(null)), ("g.txt", json!("csv"))] {
        export(path, format).expect(200);
        assert!(std::fs::read_to_string(lake.join(path)).unwrap().starts_with(r#""id","#));
    }
    export("genre/", json!(null)).expect(200);
    assert_eq!(manifest(&lake.join("genre"))["rows"], 4);
    export("genre", json!(null)).problem(409, "file_exists", "the folder lake:genre");
    export("g.txt/inner.csv", json!(null)).problem(409, "file_exists", "the file lake:g.txt");
}

#[test]
fn a_partition_keeps_its_own_value_under_a_folder_of_the_same_name() {
    let db = Db::sqlite();
    let (service, _) = serve(db.with_orders());
    service.job(to(json!({"table": "orders", "partition_by": "id"}), "ID=9/out", false)).expect(200);
    service
        .job(json!({"import": {"table": "copy", "mode": "create"}, "from": {"store": "lake", "path": "ID=9/out"}}))
        .expect(200);
    assert_eq!(db.rows("SELECT id FROM copy ORDER BY id"), ["1", "2", "3", "4"]);
}

#[test]
fn a_partition_value_that_is_too_long_is_neither_shown_nor_logged() {
    let db = Db::sqlite();
    let (service, _) = serve(&db);
    let sql = "SELECT 1 AS n, 'private' || hex(zeroblob(150)) AS name";
    let problem =
        service.job(to(json!({"sql": sql, "partition_by": "name"}), "p", false)).misfit(1, "name", "255 bytes");
    for text in [problem.to_string(), service.log()] {
        assert!(!text.contains("private") && !text.contains(service.folder.path().to_str().unwrap()), "{text}");
    }
}

#[test]
fn a_link_that_leads_out_of_a_local_store_is_refused() {
    let (db, outside) = (Db::sqlite(), TempDir::new().unwrap());
    let (service, lake) = serve(db.with_orders());
    let secret = put(outside.path().join("secret.csv"), "word\nswordfish\n");
    put(lake.join("in/own.csv"), "word\nhello\n");
    put(lake.join("_parqway_jobs/results/other.csv"), "word\nprivate\n");
    for (target, link) in [
        (outside.path(), "away"),
        (&secret, "file.csv"),
        (&secret, "in/linked.csv"),
        (&outside.path().join("later"), "dangling"),
        (Path::new("_parqway_jobs/results"), "results"),
        (Path::new("in/own.csv"), "inside.csv"),
    ] {
        symlink(target, lake.join(link)).unwrap();
    }
    let import = |path| {
        outcome(&service, json!({"import": {"table": "t", "mode": "create"}, "from": {"store": "lake", "path": path}}))
    };
    for path in ["away", "away/secret.csv", "file.csv", "in", "in/*.csv", "results"] {
        import(path).problem(400, "invalid_path", "symbolic link");
    }
    for path in ["away/new.csv", "away/secret.csv", "away/folder/", "dangling/new.csv"] {
        outcome(&service, to(json!({"table": "orders"}), path, true)).problem(400, "invalid_path", "symbolic link");
    }
    assert_eq!(files(outside.path()), [secret]);
    // A refusal leaves no claim that would hold up the path.
    outcome(&service, to(json!({"table": "orders"}), "away/", true)).problem(400, "invalid_path", "symbolic link");
    import("inside.csv").expect(200);
}

/// An export to the store `shared` that writes for a long time.
fn endless(db: &Db, mut to: Value) -> Value {
    to["store"] = json!("shared");
    json!({"export": {"sql": format!("SELECT n, randomblob(1000) AS noise FROM {}", db.numbers(5_000_000))}, "to": to})
}

fn targets() -> Vec<Value> {
    let mut targets = vec![json!({"path": "a/b/out", "max_file_bytes": 100_000}), json!({"path": "a/b/out.parquet"})];
    targets.extend(
        cfg!(feature = "lake").then(|| json!({"path": "a/b/out", "max_file_bytes": 100_000, "delta_table": "create"})),
    );
    targets
}

/// Whether the store has nothing but the jobs' records: no file, no folder and no claim.
fn is_clean(shared: &TempDir) -> bool {
    !shared.path().join("a").exists()
        && files(shared.path()).iter().all(|file| file.to_str().unwrap().contains("/records/"))
}

#[test]
fn a_cancelled_export_leaves_nothing() {
    let (db, shared) = (Db::sqlite(), TempDir::new().unwrap());
    let service = replica(&db, &shared);
    for target in targets().into_iter().cycle().take(24) {
        let accepted = service.post("/v1/jobs", endless(&db, target));
        eventually("it wrote", || !files(&shared.path().join("a")).is_empty());
        service.send("DELETE", &format!("/v1/jobs/{}", id(&accepted)), b"").expect(202);
        service.outcome(&accepted).problem(409, "job_cancelled", "cancelled");
        assert!(!shared.path().join("a").exists(), "{:?}", files(shared.path()));
    }
    eventually("its claim was freed", || is_clean(&shared));
}

#[test]
fn a_killed_export_leaves_nothing_once_it_is_found_lost() {
    let db = Db::sqlite();
    for target in targets() {
        let shared = TempDir::new().unwrap();
        let (mut runner, other) = (replica(&db, &shared), replica(&db, &shared));
        let accepted = runner.post("/v1/jobs", endless(&db, target));
        eventually("it wrote", || !files(&shared.path().join("a")).is_empty());
        runner.child.kill().unwrap();
        other.outcome(&accepted).problem(500, "job_lost", "stopped");
        eventually("nothing was left", || is_clean(&shared));
    }
}

#[test]
fn of_two_jobs_that_take_over_a_dead_jobs_folder_one_runs() {
    let (db, shared) = (Db::sqlite(), TempDir::new().unwrap());
    let (mut killed, replicas) = (replica(&db, &shared), [replica(&db, &shared), replica(&db, &shared)]);
    let paths = ["a/0", "a/1", "a/2", "a/3", "a/4", "a/5"];
    let job = |path| endless(&db, json!({"path": path, "max_file_bytes": 20_000_000, "overwrite": true}));
    let dead = paths.map(|path| killed.post("/v1/jobs", job(path)));
    killed.child.kill().unwrap();
    std::thread::sleep(std::time::Duration::from_secs(4));

    for (path, dead) in paths.into_iter().zip(dead) {
        let job = job(path);
        let mut answers = std::thread::scope(|scope| {
            replicas
                .each_ref()
                .map(|replica| scope.spawn(|| replica.post("/v1/jobs", job.clone())))
                .map(|sent| sent.join().unwrap())
        });
        answers.sort_by_key(|answer| answer.status);
        answers[1].problem(409, "file_exists", "another job");
        replicas[0].outcome(&dead).expect(500);
        // A path inside or around a claimed one is claimed too.
        for overlapping in [json!({"path": format!("{path}/inner.csv")}), json!({"path": "a/", "overwrite": true})] {
            replicas[1].post("/v1/jobs", endless(&db, overlapping)).problem(409, "file_exists", "another job");
        }
        replicas[1].send("DELETE", &format!("/v1/jobs/{}", id(&answers[0])), b"").expect(202);
        replicas[1].outcome(&answers[0]).expect(409);
    }
}
