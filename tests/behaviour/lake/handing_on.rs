//! From a database to a lake and back.

use serde_json::json;

use super::{lake, put, rows, types, with_lake, with_sales};
use crate::support::{Db, token};

on_each_engine! {
    fn a_query_is_loaded_into_a_table(db) {
        let service = with_lake(db.builder(), "");
        let from = json!({"db": "lake", "sql": "SELECT * FROM Sales WHERE SaleID > @id", "params": {"id": 1}});
        let done = with_sales(&service).job(json!({"import": {"table": "copied", "mode": "create"}, "from": from})).json();
        assert_eq!((&done["rows"], &done["scan"]["files_scanned"]), (&3.into(), &2.into()));
        assert_eq!(db.rows("SELECT SaleID, [Store Name], year FROM copied ORDER BY 1"), ["2|Zürich|2023", "3|Oslo|2024", "4|a\\b|2024"]);

        let failing = json!({"db": "lake", "sql": "SELECT 10 / (4 - SaleID) AS SaleID FROM Sales"});
        service.job(json!({"import": {"table": "copied", "mode": "replace"}, "from": failing})).problem(400, "sql_error", "zero");
        assert_eq!(db.rows("SELECT COUNT(*) FROM copied"), ["3"]);
        let job = json!({"import": {"table": "copied"}, "from": from}).to_string();
        service.send_as(&token(json!({"scope": "read write"})), "POST", "/v1/jobs", job.as_bytes()).problem(403, "insufficient_scope", "query");
    }

    fn a_table_goes_to_a_delta_table_and_back_exactly(db) {
        db.run("CREATE TABLE times (id int NOT NULL, at datetime2(7), zoned datetimeoffset(7), amount money)");
        db.run("INSERT INTO times VALUES (1, '9999-12-31 23:59:59.999999', '2024-01-31 10:00:00.123456+05:30', 12.3456), (2, NULL, NULL, NULL)");
        let service = with_lake(db.builder(), "");
        service.job(json!({"export": {"table": "times"}, "to": {"store": "lake", "path": "times", "delta_table": "create"}})).expect(200);
        service.job(json!({"import": {"table": "back", "mode": "create"}, "from": {"db": "lake", "table": "times"}})).expect(200);
        let text = |table: &str| service.get(&format!("/v1/tables/{table}?format=csv&order=id")).expect(200).text();
        assert_eq!(text("back"), text("times"));
    }
}

const TIMES: &str = "id,at,zoned,key\n\
    1,2024-01-31T10:00:00.1234567,2024-01-31T10:00:00.0000001+05:30,01234567-89ab-cdef-0123-456789abcdef\n\
    2,9999-12-31T23:59:59.9999999,0001-01-01T00:00:00.0000000-08:00,\n";

#[test]
fn every_digit_and_offset_is_kept_or_sql_says_that_it_has_no_room() {
    let service = lake("[databases.lake.tables.rounded]\npath = 't.parquet'\nround = true");
    put(&service, "t.parquet", &service.convert("", TIMES).expect(200).body);
    let csv = |options: &str| service.get(&format!("/v1/tables/t?format=csv&{options}")).expect(200).text();
    assert_eq!(csv(""), service.convert("format=csv", TIMES).text());
    assert_eq!(csv("columns=id&filter=at:gt:9999-12-31T23:59:59.9999998"), "\"id\"\n2\n");
    assert_eq!(csv("columns=id&filter=zoned:eq:2024-01-31T04:30:00.0000001Z"), "\"id\"\n1\n");

    let sql = "SELECT a.id, b.at, a.zoned, a.key FROM (SELECT * FROM t) a LEFT JOIN t b ON a.id = b.id WHERE a.id > 0 ORDER BY 1";
    assert_eq!(service.post("/v1/query?format=csv", json!({"sql": sql})).expect(200).text(), csv(""));

    service.query("SELECT max(at) FROM t").misfit(2, "at", "t.parquet");
    assert_eq!(rows(&service, "SELECT max(at) FROM rounded"), ["9999-12-31T23:59:59.999999"]);
    put(&service, "t.parquet", &service.convert("limit=1", TIMES).expect(200).body);
    let sql = json!({"sql": "SELECT at, key AS renamed FROM t WHERE at > '2024-01-31 10:00:00.1234566'"});
    assert!(service.post("/v1/query?format=csv", sql.clone()).text().contains("10:00:00.1234567"));
    assert_eq!(types(&service.post("/v1/query/schema", sql).json()), ["at datetime2(7)", "renamed uniqueidentifier"]);
}

#[test]
fn a_result_is_written_as_partitions_that_the_lake_reads() {
    let service = lake("");
    let to = json!({"store": "lake", "path": "by_store", "partition_by": ["Store Name"]});
    with_sales(&service)
        .job(json!({"export": {"sql": "SELECT SaleID, [Store Name] FROM Sales"}, "to": to}))
        .expect(200);
    assert_eq!(rows(&service, "SELECT * FROM by_store ORDER BY 1"), ["1|Oslo", "2|Zürich", "3|Oslo", "4|a\\b"]);

    let to = json!({"store": "lake", "path": "none", "partition_by": ["year"]});
    service.job(json!({"export": {"table": "Sales", "limit": 0}, "to": to})).expect(200);
    assert_eq!(rows(&service, "SELECT count(year) FROM none"), ["0"]);
}

#[test]
fn an_upsert_from_a_lake_does_not_take_an_absent_value_for_null() {
    let db = Db::sqlite();
    let declared = "[databases.lake.tables.declared]\npath = 'files'\n\
        columns = [{ name = 'id', type = 'int' }, { name = 'customer', type = 'nvarchar(20)' }]";
    let service = with_lake(db.with_orders().builder(), declared);
    put(&service, "files/a.csv", "id,customer\n1,Eve\n");
    put(&service, "files/b.csv", "id,amount\n3,5\n");
    put(&service, "lines.jsonl", "{\"id\": 1, \"customer\": \"Eve\"}\n{\"id\": 3}\n");
    put(&service, "structs/a.jsonl", r#"{"id": 1, "buyer": {"name": "Eve"}}"#);
    put(&service, "structs/b.jsonl", r#"{"id": 3, "buyer": {"town": "Oslo"}}"#);
    let customers = || db.rows("SELECT customer FROM orders WHERE id IN (1, 3) ORDER BY id");
    let upsert = |from| service.job(json!({"import": {"table": "orders", "mode": "upsert"}, "from": from}));
    let before = customers();

    upsert(json!({"db": "lake", "table": "files"})).problem(422, "column_mismatch", "leave out `");
    for (sql, key) in [
        ("SELECT * FROM lines", "customer"),
        ("SELECT * FROM declared", "customer"),
        ("SELECT id, CAST(customer AS varchar) AS customer FROM files UNION ALL SELECT 2, 'Bo'", "customer"),
        ("SELECT id, buyer['name'] AS customer FROM structs", "buyer."),
    ] {
        upsert(json!({"db": "lake", "sql": sql})).problem(422, "column_mismatch", &format!("leave out `{key}"));
    }
    assert_eq!(customers(), before);

    upsert(json!({"db": "lake", "sql": "SELECT id, customer FROM files WHERE id = 1"})).expect(200);
    assert_eq!(customers(), ["Eve", &before[1]]);
}
