//! Delta tables that the service writes itself.

use serde_json::{Value, json};

use super::{lake, put, rows, with_sales};
use crate::support::{Answer, Service};

fn write(sql: &str, mode: &str) -> Value {
    json!({"export": {"sql": sql}, "to": {"store": "lake", "path": "d", "delta_table": mode}})
}

fn created(service: &Service) -> Answer {
    let mut job = write("SELECT SaleID AS id, Amount, [Store Name] AS store FROM Sales", "create");
    job["to"]["partition_by"] = json!(["store"]);
    with_sales(service).job(job)
}

fn data_files(service: &Service) -> usize {
    let folders = service.folder.path().join("lake/d").read_dir().unwrap().map(|entry| entry.unwrap().path());
    folders.filter(|folder| !folder.ends_with("_delta_log")).map(|folder| folder.read_dir().unwrap().count()).sum()
}

#[test]
fn each_job_is_one_version() {
    let service = lake("");
    assert_eq!(created(&service).json()["path"], "d/_delta_log/00000000000000000000.json");
    let done = service.job(write("SELECT CAST(NULL AS varchar) AS STORE, CAST(5 AS int) AS id", "append")).json();
    assert_eq!((&done["path"], &done["rows"]), (&"d/_delta_log/00000000000000000001.json".into(), &1.into()));
    assert_eq!(
        rows(&service, "SELECT * FROM d ORDER BY id"),
        ["1|10.50|Oslo", "2|∅|Zürich", "3|0.10|Oslo", "4|7.00|a\\b", "5|∅|∅"]
    );
    assert_eq!(rows(&service, "SELECT id FROM d EXCEPT SELECT id FROM d@v0"), ["5"]);
    assert_eq!(service.get("/v1/tables/d@v0").file().batch.num_rows(), 4);
    service.get("/v1/tables/d@v9").problem(404, "unknown_file", "version 9");
    service.get("/v1/tables/Sales@v0").problem(400, "sql_error", "not a Delta table");
}

#[test]
fn a_refused_or_failed_job_leaves_nothing() {
    let service = lake("");
    service.post("/v1/jobs", write("SELECT 1 AS id", "append")).problem(404, "unknown_file", "Delta table");
    created(&service).expect(200);
    service.post("/v1/jobs", write("SELECT 1 AS id", "create")).problem(409, "file_exists", "lake:d");
    service.job(write("SELECT 'x' AS id, 'x' AS store", "append")).problem(
        422,
        "column_mismatch",
        "the table's is integer",
    );
    service.job(write("SELECT 1 AS other", "append")).problem(422, "column_mismatch", "other");
    let late = "SELECT CAST(1 / (50000 - value) AS int) AS id, 'Oslo' AS store FROM range(60000)";
    service.job(write(late, "append")).problem(400, "sql_error", "zero");
    assert_eq!((data_files(&service), rows(&service, "SELECT count(*) FROM d")), (3, vec!["4".to_owned()]));
}

#[test]
fn a_type_that_delta_lacks_is_recorded_and_guarded() {
    let service = lake("");
    put(&service, "t.csv", "key,at\n01234567-89ab-cdef-0123-456789abcdef,10:00:00\n");
    service.job(write("SELECT * FROM t", "create")).expect(200);
    assert_eq!(super::types(&service.get("/v1/tables/d/schema").json()), ["key uniqueidentifier", "at time(0)"]);
    service.job(write("SELECT * FROM d", "append")).expect(200);
    service.job(write("SELECT 'text' AS key", "append")).problem(422, "column_mismatch", "uniqueidentifier");
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let service = lake("[databases.lake.tables.files]\npath = 'd/store=*'");
    created(&service).expect(200);
    service.get("/v1/tables/files").problem(400, "invalid_file", "d is a Delta table");
    let commit = |action: Value| put(&service, "d/_delta_log/00000000000000000001.json", action.to_string());
    for path in ["../Sales/year=2023/a.parquet", "%2E%2E/Sales/year=2023/a.parquet", "file:///a.parquet", "/a.parquet"]
    {
        commit(
            json!({"add": {"path": path, "partitionValues": {}, "size": 1, "modificationTime": 0, "dataChange": true}}),
        );
        service.get("/v1/tables/d").problem(415, "unsupported_file", "outside its folder");
    }
    commit(
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}}),
    );
    service.get("/v1/tables/d").problem(415, "unsupported_file", "timeMachine");
}

#[test]
fn a_log_cannot_send_the_service_to_a_web_address() {
    let (service, listener) = (lake(""), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    created(&service).expect(200);
    let log =
        std::fs::read_to_string(service.folder.path().join("lake/d/_delta_log/00000000000000000000.json")).unwrap();
    let mut add: Value = serde_json::from_str(log.lines().find(|line| line.starts_with(r#"{"add""#)).unwrap()).unwrap();
    let address = format!("http://{}/vector?sp=r", listener.local_addr().unwrap());
    add["add"]["deletionVector"] =
        json!({"storageType": "p", "pathOrInlineDv": address, "offset": 1, "sizeInBytes": 34, "cardinality": 1});
    put(&service, "d/_delta_log/00000000000000000001.json", add.to_string());
    service.get("/v1/tables/d").problem(415, "unsupported_file", "outside its folder");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
