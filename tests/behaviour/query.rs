//! `POST /v1/query` and `/v1/query/schema`.

use serde_json::json;

use crate::support::Db;

on_each_engine! {
    fn a_cte_with_order_by_and_parameters_exports(db) {
        let sql = "WITH recent AS (SELECT * FROM orders WHERE placed >= @since AND amount > @least) \
                   SELECT id, customer FROM recent WHERE customer <> @not ORDER BY id DESC; -- newest first";
        let params = json!({"since": "2024-01-01", "@least": 9.5, "not": "'; DROP TABLE orders --"});
        assert_eq!(db.with_orders().serve().post("/v1/query", json!({"sql": sql, "params": params})).file().rows(), ["2|Zoë", "1|Ada"]);
    }

    fn repeated_names_are_told_apart(db) {
        let file = db.with_orders().serve().query("SELECT id, id, id AS ID FROM orders WHERE id = 1").file();
        assert_eq!((file.names(), file.rows()), (vec!["id", "id_2", "ID_3"], vec!["1|1|1".to_owned()]));
    }

    fn columns_and_limit_apply_to_a_query(db) {
        let query = json!({"sql": "SELECT * FROM orders ORDER BY id"});
        assert_eq!(db.with_orders().serve().post("/v1/query?columns=customer,id&limit=2", query).file().rows(), ["Ada|1", "Zoë|2"]);
    }

    fn bad_sql_is_a_400_in_the_databases_words(db) {
        let service = db.with_orders().serve();
        service.query("SELECT * FROM missing").problem(400, "sql_error", "missing");
        service.query("SELECT nope FROM orders").problem(400, "sql_error", "nope");
        service.query("SELECT FROM WHERE").problem(400, "sql_error", "yntax");
        service.query("SELECT @unset").problem(400, "sql_error", "@unset");
    }

    fn a_querys_schema_is_its_files(db) {
        let schema = db.with_orders().serve().post("/v1/query/schema", json!({"sql": "SELECT placed AS day, amount FROM orders"})).json();
        let described = |index: usize| ["name", "parquet_type"].map(|key| schema["columns"][index][key].as_str().unwrap());
        assert_eq!([described(0), described(1)], [["day", "DATE"], ["amount", "DECIMAL(10,2)"]]);
    }
}

#[test]
fn parameters_keep_their_values_and_types() {
    let db = Db::sql_server();
    let body = r#"{"sql": "SELECT @big AS a, @exact AS b, CAST(@text AS nvarchar(4)) AS c, CAST(@flag AS bit) AS d, @none AS e, @day AS f, @bytes AS g",
        "params": {"big": 9007199254740993, "exact": 922337203685477.5807, "text": "世界😀", "flag": true, "none": null,
                   "day": {"type": "date", "value": "0001-01-01"}, "bytes": {"type": "varbinary(2)", "value": "0x00ff"}}}"#;
    let file = db.serve().send("POST", "/v1/query", body.as_bytes()).file();
    assert_eq!(file.rows(), ["9007199254740993|922337203685477.5807|世界😀|true|∅|0001-01-01|00ff"]);
}

#[test]
fn a_bad_parameter_is_named() {
    let db = Db::sqlite();
    let service = db.serve();
    for (params, cause) in [
        (json!({"a int); DROP TABLE t --": 1}), "letters, digits"),
        (json!({"a": 1, "@A": 2}), "twice"),
        (json!({"a": [1]}), "`a`"),
        (json!({"a": {"type": "date", "value": "31/01/2024"}}), "not a date"),
    ] {
        service.post("/v1/query", json!({"sql": "SELECT @a", "params": params})).problem(
            400,
            "invalid_parameter",
            cause,
        );
    }
}

#[test]
fn a_batch_may_fill_a_temp_table_first() {
    let db = Db::sql_server();
    let sql = "CREATE TABLE #picked (id int); INSERT INTO #picked SELECT id FROM orders WHERE id > 2; PRINT 'ready'; \
               SELECT id FROM #picked ORDER BY id; DROP TABLE #picked";
    assert_eq!(db.with_orders().serve().query(sql).file().rows(), ["3", "4"]);
}

#[test]
fn a_stored_procedure_exports_its_one_result() {
    let db = Db::sql_server();
    db.with_orders()
        .run("CREATE PROCEDURE by_id @id int AS BEGIN SELECT customer FROM orders WHERE id = @id; RETURN 5 END");
    let answer = db.serve().post("/v1/query", json!({"sql": "EXEC by_id @id = @wanted", "params": {"wanted": 2}}));
    assert_eq!(answer.file().rows(), ["Zoë"]);
}

#[test]
fn a_second_result_or_none_is_an_error() {
    let db = Db::sql_server();
    let service = db.serve();
    service.query("SELECT 1 AS a; SELECT 2 AS b").problem(400, "multiple_results", "second result");
    service.query("DECLARE @n int = 1").problem(400, "no_result", "no result");
}

#[test]
fn an_unnamed_column_gets_a_name() {
    let db = Db::sql_server();
    assert_eq!(db.serve().query("SELECT 1, 2 AS b, 3").file().names(), ["column1", "b", "column2"]);
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn a_querys_schema_takes_its_parameters_types() {
    let db = Db::sql_server();
    let schema = db.serve().post("/v1/query/schema", json!({"sql": "SELECT @n AS n", "params": {"n": 1.25}})).json();
    assert_eq!(schema["columns"][0]["sql_type"], "decimal(3,2)");
}

#[test]
fn sql_that_is_answered_as_failed_is_rolled_back() {
    let db = Db::sql_server();
    let service = db.with_orders().builder().config("[stores.out]\nfolder = 'out'").start();
    let changing = "DELETE FROM orders WHERE id = 1; SELECT id FROM orders";
    service.query("DELETE FROM orders").problem(400, "no_result", "no result");
    service.query(&format!("{changing}; SELECT 2")).problem(400, "multiple_results", "second");
    service.post("/v1/query?columns=nope", json!({"sql": changing})).problem(400, "unknown_column", "nope");
    let job = json!({"export": {"sql": changing}, "to": {"store": "out", "path": "p", "partition_by": "id"}});
    service.job(job).problem(400, "invalid_option", "partition_by");
    // A preview and a copy only read.
    service.post("/v1/query?limit=9", json!({"sql": changing})).expect(200);
    service.job(json!({"import": {"table": "copy", "mode": "create"}, "from": {"sql": changing}})).expect(200);
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);

    service.query(changing).expect(200);
    for (id, path) in [(2, "one.csv"), (3, "folder/")] {
        let sql = format!("DELETE FROM orders WHERE id = {id}; SELECT id FROM orders");
        service.job(json!({"export": {"sql": sql}, "to": {"store": "out", "path": path}})).expect(200);
    }
    assert_eq!(db.rows("SELECT id FROM orders"), ["4"]);
}

#[test]
fn sql_is_rolled_back_if_its_file_cannot_take_its_place() {
    let db = Db::sql_server();
    let service = db.with_orders().builder().config("[stores.out]\nfolder = '.'").start();
    db.proxy().on("AS drained", crate::support::tds::Fault::Delay(std::time::Duration::from_secs(1)));
    let sql = "DELETE FROM orders OUTPUT deleted.id AS drained";
    let accepted =
        service.post("/v1/jobs", json!({"export": {"sql": sql}, "to": {"store": "out", "path": "taken.csv"}}));
    std::fs::write(service.folder.path().join("taken.csv"), "another's").unwrap();
    service.outcome(&accepted).problem(409, "file_exists", "taken.csv");
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
}

#[test]
fn sql_cannot_end_the_transaction_that_it_runs_in() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    for ending in ["ROLLBACK; DELETE FROM orders", "COMMIT", "BEGIN TRAN; DELETE FROM orders; ROLLBACK"] {
        service.query(&format!("DELETE FROM orders WHERE id = 1; {ending}; SELECT 1 AS one")).problem(
            400,
            "sql_error",
            "",
        );
    }
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
}
