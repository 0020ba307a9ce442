//! Exports to a store and imports from one. The interop suite does the same on Azurite and S3.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::import_modes::sql_types;
use crate::support::{Db, File, Service, array, parquet, token};

const CONFIG: &str = "[stores.lake]\nfolder = 'lake'\n[stores.other]\nfolder = 'other'\n[roles.laker]\ntables = ['*']\nstores = ['lake']";

pub fn serve(db: &Db) -> (Service, PathBuf) {
    let service = db.builder().config(CONFIG).start();
    let lake = service.folder.path().join("lake");
    (service, lake)
}

pub fn to(export: Value, path: &str, overwrite: bool) -> Value {
    json!({"export": export, "to": {"store": "lake", "path": path, "overwrite": overwrite}})
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub fn manifest(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("_manifest.json")).unwrap()).unwrap()
}

#[test]
fn a_file_is_not_overwritten_unless_asked() {
    let db = Db::sqlite();
    let (service, lake) = serve(db.with_orders());
    let done = service.job(to(json!({"table": "orders"}), "out/orders.parquet", false)).json();
    assert_eq!(done["path"], "out/orders.parquet");
    service.post("/v1/jobs", to(json!({"table": "orders"}), "out/orders.parquet", false)).problem(
        409,
        "file_exists",
        "lake:out/orders.parquet",
    );

    service.job(to(json!({"table": "orders", "limit": 1}), "out/orders.parquet", true)).expect(200);
    assert_eq!(File::read(std::fs::read(lake.join("out/orders.parquet")).unwrap()).batch.num_rows(), 1);
    // The first job's link is for the first file.
    service.follow(done["download_url"].as_str().unwrap(), &[]).problem(404, "unknown_file", "as it was");
}

#[test]
fn a_path_cannot_leave_its_store_and_grants_cover_stores() {
    let db = Db::sqlite();
    let (service, _) = serve(db.with_orders());
    for path in ["../x", "a/../../x", "/tmp/x", "a\\..\\x", "file:///x", "", "a//b", "_PARQWAY_JOBS/records"] {
        service.post("/v1/jobs", to(json!({"table": "orders"}), path, false)).problem(
            400,
            "invalid_path",
            "not a path",
        );
    }
    let start = |claims, store| {
        let job = json!({"export": {"table": "orders"}, "to": {"store": store, "path": "x"}});
        service.send_as(&token(claims), "POST", "/v1/jobs", job.to_string().as_bytes())
    };
    start(json!({"scope": "read"}), "lake").problem(403, "insufficient_scope", "write");
    start(json!({"scope": "read write laker"}), "other").problem(403, "not_granted", "store `other`");
    start(json!({"scope": "read write laker"}), "lake").expect(202);
}

on_each_engine! {
    fn a_partitioned_export_loads_back_equal(db) {
        db.with_orders().run("INSERT INTO orders VALUES (5, N'a/b=c%20 ', 1, '2024-01-31'), (6, N'NULL', 2, '2024-01-31'), (7, N'Ada', 3, '2024-01-31')");
        let (service, lake) = serve(db);
        let done = service.job(to(json!({"table": "orders", "partition_by": ["placed", "customer"]}), "o", false)).json();
        assert_eq!((&done["rows"], &done["download_url"], &done["path"]), (&json!(7), &Value::Null, &json!("o/_manifest.json")));
        let listed: Vec<_> = manifest(&lake.join("o"))["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().rsplit_once('/').unwrap().0.to_owned()).collect();
        assert_eq!(listed[1..4], ["placed=2024-01-31/customer=%4EULL", "placed=2024-01-31/customer=Ada", "placed=2024-01-31/customer=a%2Fb%3Dc%2520%20"]);
        assert_eq!(listed[5], "placed=__HIVE_DEFAULT_PARTITION__/customer=__HIVE_DEFAULT_PARTITION__");

        service.job(json!({"import": {"table": "copy", "mode": "create"}, "from": {"store": "lake", "path": "o"}})).expect(200);
        // A part that the manifest does not list is of an export that is not finished.
        let part = files(&lake).pop().unwrap();
        std::fs::copy(&part, part.with_file_name("part-00000-000000000000.parquet")).unwrap();
        let check = || service.job(json!({"import": {"table": "copy", "dry_run": true}, "from": {"store": "lake", "path": "o"}}));
        assert_eq!(check().json()["rows"], 7);
        std::fs::remove_file(part).unwrap();
        check().problem(404, "unknown_file", "its manifest lists");
        std::fs::remove_file(lake.join("o/_manifest.json")).unwrap();
        check().problem(400, "invalid_file", "no _manifest.json");

        let rows = |table| service.get(&format!("/v1/tables/{table}?order=id&columns=id,customer,amount,placed")).file().rows();
        assert_eq!(rows("copy"), rows("orders"));
    }
}

#[test]
fn many_interleaved_partitions_get_one_file_each() {
    let db = Db::sqlite();
    let (service, lake) = serve(&db);
    let sql = format!("SELECT n % 300 AS part, n, zeroblob(300) AS pad FROM {}", db.numbers(150_000));
    service.job(to(json!({"sql": sql, "partition_by": "part"}), "p", false)).expect(200);
    assert_eq!(files(&lake).len(), 301);
    let seventh = File::read(std::fs::read(&files(&lake.join("p/part=7"))[0]).unwrap());
    assert!(seventh.column("n").into_iter().eq((7..150_000).step_by(300).map(|n| n.to_string())));
}

#[test]
fn a_folders_files_keep_under_their_size_and_a_failed_export_leaves_the_old_ones() {
    let db = Db::sqlite();
    let (service, lake) = serve(&db);
    let export = |failing_row| {
        let sql = format!(
            "SELECT randomblob(100) AS noise, CASE n WHEN {failing_row} THEN abs(-9223372036854775808) END AS v FROM {}",
            db.numbers(60_000)
        );
        json!({"sql": sql, "max_file_bytes": 1_000_000})
    };
    service.job(to(export(59_999), "f", false)).problem(400, "sql_error", "overflow");
    assert_eq!(files(&lake), [] as [PathBuf; 0]);

    service.job(to(export(0), "f", false)).expect(200);
    let (first, listed) = (files(&lake), manifest(&lake.join("f")));
    assert!(first.len() <= 9 && first.iter().all(|file| file.metadata().unwrap().len() <= 1_000_000), "{first:?}");
    assert_eq!(
        listed["files"].as_array().unwrap().iter().map(|file| file["rows"].as_u64().unwrap()).sum::<u64>(),
        60_000
    );

    service.post("/v1/jobs", to(export(0), "f", false)).problem(409, "file_exists", "lake:f");
    service.job(to(export(59_999), "f", true)).expect(400);
    assert_eq!(files(&lake), first);
    service.job(to(export(0), "f", true)).expect(200);
    assert!(files(&lake).iter().filter(|file| first.contains(file)).eq([&lake.join("f/_manifest.json")]));
}

#[test]
fn a_wildcard_loads_its_files_as_one_with_what_their_paths_say() {
    let db = Db::sqlite();
    let (service, lake) = serve(&db);
    let put = |path: &str, bytes: Vec<u8>| {
        std::fs::create_dir_all(lake.join(path).parent().unwrap()).unwrap();
        std::fs::write(lake.join(path), bytes).unwrap();
    };
    put("year=2023/month=01/a.snappy.parquet", parquet(&[("n", array("Int32", &["1"]))]));
    put(
        "year=2024/month=02/b.snappy.parquet",
        parquet(&[("note", array("Utf8", &["x"])), ("N", array("Int64", &["2"]))]),
    );
    ["year=2024/month=02/_SUCCESS", "year=2024/month=02/.b.snappy.parquet.crc", "year=2024/other.txt"]
        .iter()
        .for_each(|path| put(path, b"x".to_vec()));
    let load = |mode, path| {
        service.job(json!({"import": {"table": "t", "mode": mode}, "from": {"store": "lake", "path": path, "file_column": "file"}}))
    };

    let done = load("create", "year=*/month=*/*.snappy.parquet").json();
    assert_eq!(sql_types(&done["import"]), ["bigint", "bigint", "nvarchar(16)", "nvarchar(128)", "nvarchar(16)"]);
    assert_eq!(
        db.rows("SELECT * FROM t"),
        ["1|2023|01|year=2023/month=01/a.snappy.parquet|∅", "2|2024|02|year=2024/month=02/b.snappy.parquet|x"]
    );

    load("append", "year=1999").problem(404, "unknown_file", "year=1999");
    load("append", "year=2024").problem(400, "invalid_file", "year=2024/other.txt: ");
    put("year=2025/month=01/c.snappy.parquet", parquet(&[("n", array("Float64", &["3", "3.5"]))]));
    load("append", "*/month=*").misfit(2, "n", "c.snappy.parquet: row 2");
    assert_eq!(db.rows("SELECT count(*) FROM t"), ["2"]);
}
