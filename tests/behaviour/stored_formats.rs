//! What a released build wrote still opens whole. The samples in `tests/fixtures` are never written again.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::import_modes::sql_types;
use crate::support::{Db, Service, token};

const TYPES: [&str; 8] = [
    "int",
    "nvarchar(40)",
    "decimal(10,2)",
    "datetime2(7)",
    "datetimeoffset(7)",
    "uniqueidentifier",
    "time(3)",
    "nvarchar(20)",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1").join(name)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

/// A service whose store `lake` is a copy of the released one, jobs included.
fn serve(db: &Db, more_config: &str) -> Service {
    let config = format!("[stores.lake]\nfolder = 'lake'\n[jobs]\nstore = 'lake'\nkeep = '1000years'\n{more_config}");
    let service = db.builder().config(config).start();
    for file in crate::stores::files(&fixture("store")) {
        let copy = service.folder.path().join("lake").join(file.strip_prefix(fixture("store")).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
    service
}

#[track_caller]
fn assert_has_the_sample(service: &Service, table: &str) {
    let exported = service.get(&format!("/v1/tables/{table}?format=jsonl&order=id")).expect(200).text();
    assert_eq!(exported.as_bytes(), read("expected.jsonl"), "{exported}");
}

#[test]
fn files_keep_their_types_their_remainders_and_their_guarded_text() {
    let db = Db::sqlite();
    let service = db.serve();
    for (table, file) in [("from_parquet", "sample.parquet"), ("from_arrow", "sample.arrows")] {
        assert_eq!(sql_types(&service.load(&format!("{table}?mode=create"), &read(file)).json()), TYPES);
        assert_has_the_sample(&service, table);
    }
    service.load("from_arrow?mode=replace", &read("sample.csv")).expect(200);
    assert_has_the_sample(&service, "from_arrow");
}

#[test]
fn a_cursor_goes_on_where_it_stopped() {
    let db = Db::sqlite();
    db.run("CREATE TABLE sample (id int); INSERT INTO sample VALUES (4), (5), (6)");
    let cursor = String::from_utf8(read("cursor.txt")).unwrap();
    let path = format!("/v1/tables/sample?since={}&filter=id:lt:6", cursor.trim());
    assert_eq!(db.serve().get(&path).file().rows(), ["5"]);
}

#[test]
fn a_manifest_gives_its_folders_rows_and_lets_them_be_overwritten() {
    let db = Db::sqlite();
    let service = serve(&db, "");
    let done = service
        .job(json!({"import": {"table": "t", "mode": "create"}, "from": {"store": "lake", "path": "folder"}}))
        .json();
    assert_eq!(sql_types(&done["import"]), TYPES);
    assert_has_the_sample(&service, "t");
    service
        .job(json!({"export": {"table": "t"}, "to": {"store": "lake", "path": "folder/", "overwrite": true}}))
        .expect(200);
    assert_eq!(crate::stores::files(&service.folder.path().join("lake/folder")).len(), 2);
}

#[test]
fn job_records_keep_their_outcomes_their_results_and_their_keys() {
    let db = Db::sqlite();
    db.run("CREATE TABLE loaded (id int)");
    let service = serve(&db, "");
    let poll = |rest: &str| service.get(&format!("/v1/jobs/cd8f90e763a6c6e808a60e90{rest}"));
    assert_eq!(service.get("/v1/jobs").json()["jobs"].as_array().unwrap().len(), 6);
    poll("43e77fba8a1433ccddcc632785239093").problem(400, "sql_error", "nope");
    let export = poll("f4af46edd6085a7de0202e47e2ea1e50").json();
    assert_eq!((&export["rows"], &export["isolation"]), (&json!(4), &json!("snapshot")));
    assert_eq!(service.follow(export["download_url"].as_str().unwrap(), &[]).expect(200).body, read("sample.parquet"));

    // The key's first try failed, and its second loaded a row.
    let headers =
        [("authorization", &*format!("Bearer {}", token(json!({"scope": "admin"})))), ("idempotency-key", "nightly")];
    let repeat = service.request("POST", "/v1/tables/loaded?max_rejects=1", &headers, b"id\n1\nx\n").json();
    assert_eq!((&repeat["rows"], &repeat["rejected"]), (&json!(1), &json!(1)));
    assert_eq!(service.follow(repeat["rejects_url"].as_str().unwrap(), &[]).file().column("row"), ["2"]);
    assert_eq!(db.rows("SELECT count(*) FROM loaded"), ["0"]);
}

#[cfg(feature = "lake")]
#[test]
fn a_delta_table_keeps_its_types_and_takes_an_append() {
    let db = Db::sqlite();
    let service = serve(&db, "[databases.lake]\nstore = 'lake'");
    let done = service
        .job(json!({"import": {"table": "t", "mode": "create"}, "from": {"db": "lake", "table": "delta"}}))
        .json();
    assert_eq!(sql_types(&done["import"])[3..7], TYPES[3..7]);
    assert_has_the_sample(&service, "t");
    service
        .job(json!({"export": {"table": "t"}, "to": {"store": "lake", "path": "delta", "delta_table": "append"}}))
        .expect(200);
    assert_eq!(service.get("/v1/tables/delta?db=lake").file().batch.num_rows(), 8);
}
