//! Loads that would silently lose or change stored values.

use std::io::{Read, Write};

use serde_json::json;

use crate::import::new_orders;
use crate::support::{Db, Service, assert_contains};

/// Runs `meanwhile` after the load has been planned and before its body arrives, and returns the whole answer.
fn load_around(service: &Service, target: &str, body: &str, meanwhile: impl FnOnce()) -> String {
    let headers = format!("Expect: 100-continue\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    let mut stream = service.open(&format!("POST /v1/tables/{target} HTTP/1.1"), &headers);
    let mut answer = vec![0; "HTTP/1.1 100 Continue\r\n\r\n".len()];
    stream.read_exact(&mut answer).unwrap();
    meanwhile();
    stream.write_all(body.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

on_each_engine! {
    fn an_upsert_does_not_take_an_absent_key_for_null(db) {
        let service = db.with_orders().serve();
        let uneven = br#"{"id": 1, "customer": "Eve"}
            {"id": 3, "amount": 5}"#;
        let stored = || service.get("/v1/tables/orders?columns=customer,amount&filter=id:in:1,3&order=id").file().rows();
        let problem = service.load("orders?mode=upsert", uneven).problem(422, "column_mismatch", "leave out `customer`");
        assert_contains(problem["hint"].as_str().unwrap(), "absent=null");
        assert_eq!(stored(), ["Ada|12.30", "O'Brien, Pat|100.00"]);

        service.load("orders?mode=upsert", br#"[{"id": 1, "customer": null}, {"id": 3, "customer": "Pat"}]"#).expect(200);
        assert_eq!(stored(), ["∅|12.30", "Pat|100.00"]);
        service.load("orders?mode=upsert&absent=null", uneven).expect(200);
        assert_eq!(stored(), ["Eve|∅", "∅|5.00"]);
    }

    fn an_upsert_refuses_files_of_which_one_lacks_a_column(db) {
        let builder = db.with_orders().builder().config("[stores.here]\nfolder = '.'");
        let service = builder.file("a.csv", "id,customer\n1,Eve\n").file("b.csv", "id,amount\n3,5\n").start();
        let job = json!({"import": {"table": "orders", "mode": "upsert"}, "from": {"store": "here", "path": "*.csv"}});
        service.job(job).problem(422, "column_mismatch", "b.csv: the file lacks `customer`");
        assert_eq!(db.rows("SELECT customer FROM orders WHERE id = 3"), ["O'Brien, Pat"]);
    }

    fn an_upsert_refuses_a_key_that_several_stored_rows_share(db) {
        db.with_orders().run("UPDATE orders SET customer = N'Ada' WHERE id = 3");
        let service = db.serve();
        service.load("orders?mode=upsert&keys=customer", "customer,placed\nZoë,2020-01-01\nAda,2020-01-01\n".as_bytes()).misfit(2, "customer", "several");
        assert_eq!(db.rows("SELECT count(*) FROM orders WHERE placed = '2020-01-01'"), ["0"]);
    }

    fn a_column_that_is_altered_during_the_upload_fails_the_load(db) {
        let service = db.serve();
        for (target, before, after, value) in [
            ("t", "decimal(10,4)", "decimal(10,2)", "1.2345"),
            ("t?mode=upsert", "decimal(10,4)", "decimal(10,2)", "1.2345"),
            ("t?mode=replace", "nvarchar(10)", "varchar(10)", "日本語"),
            ("t?mode=upsert", "datetime2(3)", "datetime2(0)", "2024-01-31T10:00:00.123"),
        ] {
            let create = |ty| db.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v {ty})"));
            create(before);
            let alter = || if db.is_sqlite() { create(after) } else { db.run(&format!("ALTER TABLE t ALTER COLUMN v {after}")) };
            let answer = load_around(&service, target, &format!("id,v\n1,{value}\n"), alter);
            assert_contains(&answer, r#""status":409,"code":"table_changed""#);
            assert_eq!(db.rows("SELECT count(*) FROM t"), ["0"]);
        }
    }

    fn a_cascading_key_that_is_added_during_the_upload_fails_a_replace(db) {
        let service = db.with_orders().serve();
        let add_child = || db.run("CREATE TABLE lines (id int REFERENCES orders (id) ON DELETE CASCADE); INSERT INTO lines VALUES (2)");
        assert_contains(&load_around(&service, "orders?mode=replace", "id\n9\n", add_child), "replace_cascades");
        assert_eq!(db.rows("SELECT count(*) FROM orders UNION ALL SELECT count(*) FROM lines"), ["4", "1"]);
    }

    fn a_key_that_is_dropped_during_the_upload_fails_an_upsert(db) {
        db.run("CREATE TABLE t (id int NOT NULL, v int, CONSTRAINT t_key PRIMARY KEY (id))");
        let drop_key = || {
            db.run(if db.is_sqlite() { "DROP TABLE t; CREATE TABLE t (id int NOT NULL, v int)" } else { "ALTER TABLE t DROP CONSTRAINT t_key" });
            db.run("INSERT INTO t VALUES (1, 1), (1, 2)");
        };
        assert!(!load_around(&db.serve(), "t?mode=upsert", "id,v\n1,9\n", drop_key).contains("200 OK"));
        assert_eq!(db.rows("SELECT v FROM t ORDER BY v"), ["1", "2"]);
    }

    fn the_answer_lists_the_columns_that_the_file_lacks(db) {
        db.run("CREATE TABLE t (id int, note nvarchar(9), state int DEFAULT 7)");
        let answer = db.serve().load("t?mode=replace", b"id\n1\n").json();
        assert_eq!(answer["missing"], json!([{"column": "note", "filled_with": "null"}, {"column": "state", "filled_with": "default"}]));
    }
}

#[test]
fn a_nested_upsert_does_not_take_an_absent_list_or_field_for_null() {
    let db = Db::sqlite();
    let service = db.serve();
    let record = |id, members| format!(r#"{{"id": {id}, {members}}}"#);
    let whole = r#""to": {"city": "Oslo", "zip": "x1"}, "lines": [{"item": "pen"}, {}]"#;
    service.load("t?mode=create&nested=tables&keys=id", record(1, whole).as_bytes()).expect(200);
    for (members, absent) in
        [(r#""to": {"city": "Bern", "zip": "x2"}"#, "`lines`"), (r#""to": {"city": "Bern"}, "lines": []"#, "`to.zip`")]
    {
        let file = record(1, members) + &record(2, whole);
        service.load("t?mode=upsert&nested=tables", file.as_bytes()).problem(422, "column_mismatch", absent);
    }
    service.load("t?mode=upsert&nested=tables", (record(1, whole) + &record(2, whole)).as_bytes()).expect(200);
}

#[test]
fn a_nested_upsert_keeps_no_field_of_a_struct_that_is_now_null() {
    let db = Db::sqlite();
    let service = db.serve();
    let stored = br#"{"id": 1, "to": {"city": "A", "zip": "x", "tags": ["t"]}} {"id": 2, "to": {"city": "B", "zip": "y", "tags": []}}"#;
    service.load("t?mode=create&nested=tables&keys=id", stored).expect(200);
    let changes = br#"{"id": 1, "to": null} {"id": 2, "to": {"city": "Z"}}"#;
    service.load("t?mode=upsert&nested=tables", changes).problem(
        422,
        "column_mismatch",
        "`to` is NULL in some records",
    );
    service.load("t?mode=upsert&nested=tables&absent=null", changes).expect(200);
    assert_eq!(service.get("/v1/tables/t?embed=*&format=jsonl&limit=1&order=id").text(), "{\"id\":1,\"to\":null}\n");
}

#[test]
fn an_upsert_on_sqlite_compares_keys_as_the_table_does() {
    let db = Db::sqlite();
    db.run("CREATE TABLE t (code text COLLATE NOCASE PRIMARY KEY, n int); INSERT INTO t VALUES ('ab', 0)");
    db.serve().load("t?mode=upsert", b"code,n\nab,1\nAB,2\n").misfit(2, "code", "same key");
}

#[test]
#[ignore = "needs a live server: a tape has no locks"]
fn two_replaces_at_once_leave_one_set_of_rows() {
    let db = Db::sql_server();
    db.with_orders().run("CREATE TABLE log (n int)");
    db.run("CREATE TRIGGER logs ON orders AFTER INSERT AS INSERT INTO log VALUES (1)");
    let service = db.serve();
    db.proxy().on("ROWCOUNT_BIG", crate::support::tds::Fault::Delay(std::time::Duration::from_secs(2)));
    std::thread::scope(|scope| {
        scope.spawn(|| service.load("orders?mode=replace", &new_orders()).json());
        crate::support::eventually("the first had written", || {
            !db.proxy().connections_of(|request| request.mentions("ROWCOUNT_BIG")).is_empty()
        });
        service.load("orders?mode=replace", b"id\n9\n").expect(200);
    });
    assert_eq!(db.rows("SELECT id FROM orders"), ["9"]);
}

#[test]
fn a_view_whose_table_has_been_narrowed_takes_no_rows() {
    use crate::support::tds::{Fault, frames};

    let db = Db::sql_server();
    db.with_orders().run("CREATE VIEW amounts AS SELECT id, amount FROM orders");
    // The recording server cannot alter a column under a view. This says decimal(10,0), and the catalog decimal(10,2).
    let narrowed = frames::result(&[("id", &[0x26, 4], &[]), ("amount", &[0x6a, 9, 10, 0], &[])]);
    db.proxy().on("SELECT TOP 0 [id], [amount] FROM [dbo].[amounts]", Fault::Answer(narrowed));
    db.serve().load("amounts", b"id,amount\n9,1.25\n").problem(409, "table_changed", "`amount`");
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
}
