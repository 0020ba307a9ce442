//! `parallel=N`, both ways.

use serde_json::json;

use crate::support::tds::Fault;
use crate::support::{Db, eventually};

const STAGES: &str = "SELECT count(*) FROM sys.tables WHERE schema_id = SCHEMA_ID('parqway_stage')";

fn numbers(range: std::ops::Range<u32>) -> Vec<u8> {
    range.fold("id,customer\n".to_owned(), |csv, id| csv + &format!("{id},c{id}\n")).into_bytes()
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

on_each_engine! {
    fn an_export_holds_each_row_once_and_says_what_it_saw(db) {
        db.run("CREATE TABLE t (id int NOT NULL PRIMARY KEY, g int)");
        db.run(&format!("INSERT INTO t SELECT n, NULLIF(n % 7, 0) FROM {}", db.numbers(1000)));
        let service = db.serve();
        for (options, parallel) in [("", "parallel=4"), ("filter=id:gt:900", "parallel=3&parallel_by=g"), ("filter=id:lt:0", "parallel=2")] {
            let answer = service.get(&format!("/v1/tables/t?{options}&{parallel}"));
            assert_eq!(answer.header("parqway-isolation"), "per-range");
            assert_eq!(sorted(answer.file().rows()), sorted(service.get(&format!("/v1/tables/t?{options}")).file().rows()));
        }
        if !db.is_sqlite() {
            assert_eq!(db.proxy().connections_of(|request| request.mentions("[id] >= @p1")).len(), 3);
        }
    }

    fn an_import_works_in_every_mode(db) {
        let service = db.serve();
        service.load("t?mode=create&keys=id&parallel=3", &numbers(0..100)).expect(200);
        service.load("t?mode=replace&parallel=3", &numbers(0..10)).expect(200);
        service.load("t?parallel=3", &numbers(10..11)).expect(200);
        let report = service.load("t?mode=upsert&parallel=3", &numbers(5..50)).json();
        assert_eq!([&report["inserted"], &report["updated"]], [39, 6]);
        assert_eq!(db.rows("SELECT count(*), min(customer), max(id) FROM t"), ["50|c0|49"]);
        assert_eq!(service.get("/v1/tables").json()["tables"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn ranges_go_with_limits_children_and_folders() {
    let db = Db::sqlite();
    let service = db.builder().config("[stores.lake]\nfolder = '.'").start();
    let records: Vec<_> = (0..500).map(|id| json!({"id": id, "l": vec![id; id % 3]}).to_string()).collect();
    service.load("t?mode=create&keys=id&nested=tables", records.join("\n").as_bytes()).expect(200);
    assert_eq!(sorted(service.lines("", service.get("/v1/tables/t?embed=l&parallel=4").file().bytes)), sorted(records));
    assert_eq!(service.get("/v1/tables/t?parallel=4&limit=200").file().rows().len(), 200);
    let job = service.job(json!({"export": {"table": "t", "parallel": 4}, "to": {"store": "lake", "path": "out", "max_file_bytes": 100_000}})).json();
    assert_eq!([&job["rows"], &job["isolation"]], [&json!(500), &json!("per-range")]);
    for options in ["parallel=0", "parallel=17", "parallel=2&order=id", "parallel_by=id"] {
        service.get(&format!("/v1/tables/t?{options}")).problem(400, "invalid_option", "parallel");
    }
}

#[test]
fn more_ranges_than_connections_take_turns() {
    let db = Db::sql_server();
    let service = crate::support::Builder::new("serve")
        .config(format!("[databases.default]\nurl = '{}'\nmax_connections = 1", db.with_orders().url()))
        .start();
    assert_eq!(sorted(service.get("/v1/tables/orders?parallel=4").file().column("id")), ["1", "2", "3", "4"]);
    service.load("orders?parallel=4", &numbers(5..9)).expect(200);
    assert_eq!(db.proxy().connections_of(|request| request.is_bulk()).len(), 1);
}

#[test]
fn one_range_that_fails_fails_the_export() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    (0..9).for_each(|_| db.proxy().on("[id] >= @p1", Fault::Cut(10)));
    service.get("/v1/tables/orders?parallel=2").problem(502, "database_connection_lost", "");
}

#[test]
fn rows_travel_on_several_connections_and_are_numbered_in_the_files_order() {
    let db = Db::sql_server();
    db.run("CREATE TABLE t (n int IDENTITY, id int, customer nvarchar(9))");
    db.serve().load("t?parallel=4", &numbers(1..101)).expect(200);
    let mut connections = db.proxy().connections_of(|request| request.is_bulk());
    connections.dedup();
    assert_eq!(
        (connections.len(), db.rows("SELECT count(*) FROM t WHERE n = id"), db.rows(STAGES)),
        (4, vec!["100".to_owned()], vec!["0".to_owned()])
    );
}

#[test]
#[ignore = "needs a live server: a tape has no locks"]
fn a_failed_import_changes_nothing_and_leaves_no_stage() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let is_clean = || eventually("the stage was dropped", || db.rows(STAGES) == ["0"]);
    service.load("orders?parallel=4", &numbers(4..100)).problem(409, "constraint_violated", "");
    is_clean();
    service
        .load("orders?parallel=4&mode=replace", &[numbers(5..90_000), b"x,y\n".to_vec()].concat())
        .misfit(89_996, "id", "");
    is_clean();
    service.load("orders?parallel=4&mode=upsert", &[numbers(5..100), b"7,y\n".to_vec()].concat()).misfit(
        96,
        "id",
        "row 3 has the same key",
    );
    is_clean();
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
}

#[test]
#[ignore = "needs a live server: a tape has no locks"]
fn a_stage_is_hidden_while_it_lasts_and_dropped_after_a_crash() {
    let (db, jobs) = (Db::sql_server(), tempfile::TempDir::new().unwrap());
    let config = format!("[stores.jobs]\nfolder = {:?}\n[jobs]\nstore = 'jobs'\nlease = '2s'", jobs.path());
    let service = db.with_orders().builder().config(&config).start();
    db.proxy().on_bulk(Fault::Stall(0));
    let file = numbers(5..100);
    let mut upload =
        service.open("POST /v1/tables/orders?parallel=2 HTTP/1.1", &format!("Content-Length: {}\r\n", file.len()));
    std::io::Write::write_all(&mut upload, &file).unwrap();
    eventually("the rows were sent", || db.proxy().connections_of(|request| request.is_bulk()).len() == 2);
    let stage = db.rows(&STAGES.replace("count(*)", "name")).remove(0);
    service.get(&format!("/v1/tables/parqway_stage.{stage}")).problem(404, "unknown_table", "");
    service.load("parqway_stage.s1?mode=create", &file).problem(400, "sql_error", "service's own");
    drop(service);
    assert_eq!(db.rows(STAGES), ["1"]);

    let _next = db.builder().config(&config).start();
    eventually("the stage was dropped", || db.rows(STAGES) == ["0"]);
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
}
