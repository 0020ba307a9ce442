//! Callers' SQL on a lake.

use serde_json::json;

use super::{lake, put, rows, types, with_sales};
use crate::support::{array, parquet};

#[test]
fn t_sql_names_parameters_and_top_work() {
    let service =
        lake("[queries.since]\nsql = 'SELECT SaleID FROM Sales WHERE year >= @Year'\nparams.year = { type = 'int' }");
    let sql = "SELECT TOP (@n) [store name] AS Shop, SUM(amount) AS AMOUNT FROM dbo.sales s \
        WHERE S.[Store Name] <> N'Zürich' AND amount >= @least GROUP BY [STORE NAME] ORDER BY amount DESC;";
    let file = with_sales(&service).post("/v1/query", json!({"sql": sql, "params": {"n": 1, "least": 0.1}})).file();
    assert_eq!((file.names(), file.rows()), (vec!["Shop", "AMOUNT"], vec!["Oslo|10.60".to_owned()]));
    assert_eq!(service.get("/v1/queries/since?year=2024").file().rows(), ["3", "4"]);
    assert_eq!(rows(&service, "WITH Big AS (SELECT * FROM sales) SELECT count(*), min(saleid) FROM BIG"), ["4|1"]);
    service.query("SELECT @missing").problem(400, "sql_error", "@missing has no value");
    service.query("SELECT * FROM typo").problem(404, "unknown_table", "typo");
    service.query("SELECT typo FROM Sales").problem(400, "sql_error", "typo");
}

#[test]
fn only_queries_run_and_they_reach_no_other_file() {
    let service = lake("");
    std::fs::write(with_sales(&service).folder.path().join("outside.csv"), "id\n1\n").unwrap();
    for sql in [
        "CREATE TABLE t AS SELECT 1",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'outside.csv'",
        "COPY (SELECT 1) TO 'out.csv'",
        "SET datafusion.execution.batch_size = 1",
        "INSERT INTO Sales SELECT * FROM Sales",
        "SELECT * INTO t FROM Sales",
        "WITH s AS (SELECT * FROM Sales) INSERT INTO Sales SELECT * FROM s",
        "SELECT 1; SELECT 2",
        "EXPLAIN SELECT 1",
    ] {
        service.query(sql).problem(400, "sql_error", "refused");
    }
    for from in ["'outside.csv'", "[../outside.csv]", "read_csv('outside.csv')", "information_schema.df_settings"] {
        let status = service.query(&format!("SELECT * FROM {from}")).status;
        assert!([400, 404].contains(&status), "{from}: {status}");
    }
    assert!(!service.folder.path().join("out.csv").exists());
}

#[test]
fn a_number_is_right_or_an_error() {
    let service = lake("");
    let columns = [("n", array("Int64", &["9223372036854775807", "1"])), ("x", array("Float64", &["1e-20", "NaN"]))];
    put(&service, "t.parquet", parquet(&columns));
    for sql in ["n + 1 FROM t", "n * n FROM t", "sum(n) FROM t", "sum(n) OVER () FROM t", "-9223372036854775807 - 2"] {
        let problem = service.query(&format!("SELECT {sql}"));
        assert_eq!(problem.status, 400, "{sql}");
    }
    assert_eq!(
        rows(&service, "SELECT sum(n - 1), sum(DISTINCT n - 1), 0.1 + 0.2 FROM t"),
        ["9223372036854775806|9223372036854775806|0.3"]
    );
    assert_eq!(rows(&service, "SELECT x FROM t WHERE x > 0.0"), ["1e-20", "NaN"]);
    assert_eq!(rows(&service, "SELECT n FROM t WHERE x > 5"), ["1"]);
    assert_eq!(rows(&service, "SELECT coalesce(x, 0.5) FROM t WHERE x BETWEEN 0.0 AND 0.1"), ["1e-20"]);
}

#[test]
fn a_result_has_sql_servers_types() {
    let service = lake("");
    let sql = "SELECT Amount, year, row_number() OVER () AS r, now() AS at, NULL AS nothing, 1 + 1 AS two FROM Sales";
    let expected = [
        "Amount decimal(9,2)",
        "year bigint",
        "r bigint",
        "at datetimeoffset(7)",
        "nothing nvarchar(max)",
        "two bigint",
    ];
    assert_eq!(types(&with_sales(&service).post("/v1/query/schema", json!({"sql": sql})).json()), expected);
    assert_eq!(rows(&service, sql).len(), 4);
}

#[test]
fn sql_means_what_it_means_elsewhere() {
    let service = lake("");
    let columns = [
        ("at", array("Timestamp(µs)", &["2024-01-01T00:00:00", "9999-12-31T00:00:00"])),
        ("x", array("Float64", &["-0.0", "-NaN"])),
        ("big", array("Decimal128(38, 0)", &["9".repeat(38).as_str(), "1"])),
    ];
    put(&service, "t.parquet", parquet(&columns));
    put(&service, "range.csv", "Range\n1\n");
    put(&service, "keys.csv", "key\n01234567-89ab-cdef-0123-456789abcdef\n");
    for (sql, expected) in [
        ("count(*) FROM t WHERE at < '9999-12-31' AND at >= DATE '2024-01-01'", "1"),
        ("count(*) FROM t WHERE x <= 0", "1"),
        ("count(*) FROM t WHERE x = 0", "1"),
        (
            "CAST(16777217 AS float), CAST('abcdef' AS nvarchar(3)), CAST(1 AS bit), 1e300, 2 / 3.0, 7 / 2",
            "16777217.0|abc|true|1e300|0.6666666666|3",
        ),
        ("CAST('2024-01-01 01:00:00' AS datetime2) - min(at) FROM t", "PT3600S"),
        ("avg(big) FROM t WHERE big < 5", "1.0000"),
        ("CASE 1e0 WHEN 1e0 THEN 12345678901234567.89 END", "12345678901234567.89"),
        ("count(*) FROM (SELECT value + 1 AS n FROM range(2) GROUP BY ROLLUP(value + 1)) u", "3"),
        ("range FROM range", "1"),
        ("min(k) FROM (SELECT key AS k FROM keys UNION ALL SELECT '0') u", "0"),
        ("count(*) FROM (SELECT TOP 1 at FROM t UNION ALL SELECT TOP 1 at FROM t) u", "2"),
    ] {
        assert_eq!(rows(&service, &format!("SELECT {sql}")), [expected], "{sql}");
    }
    let file = service.query("SELECT x, X, count(*), 1 AS a, 2 AS a FROM t GROUP BY x ORDER BY count(*)").file();
    assert_eq!(file.names(), ["x", "X_2", "column1", "a", "a_2"]);
    for sql in [
        "sum(a.big) FROM t a, t b, t c",
        "* FROM t TABLESAMPLE (1 ROWS)",
        "* FROM t FOR JSON AUTO",
        "x FROM t a FULL JOIN t b USING (x)",
    ] {
        assert_eq!(service.query(&format!("SELECT {sql}")).status, 400, "{sql}");
    }
}

#[test]
fn the_longest_sql_is_run_or_refused_and_the_service_lives() {
    let service = lake("");
    let sum = |terms: usize| format!("SELECT 0{} AS n", " + 1".repeat(terms));
    assert_eq!(rows(&service, &sum(30)), ["30"]);
    service.query(&sum(300)).problem(400, "sql_error", "so long a chain");
    let doubling: String = (0..30)
        .map(|level| format!(", t{} AS (SELECT * FROM t{level} UNION ALL SELECT * FROM t{level})", level + 1))
        .collect();
    service.query(&format!("WITH t0 AS (SELECT 1){doubling} SELECT * FROM t30")).problem(
        400,
        "sql_error",
        "1000 times",
    );
    service.query(&format!("SELECT 1 GROUP BY CUBE(1{})", ", 1".repeat(30))).problem(400, "sql_error", "CUBE");
    service.query(&sum(400_000)).problem(400, "sql_error", "more than");
    service.query(&format!("SELECT {}1{}", "(".repeat(900), ")".repeat(900))).problem(400, "sql_error", "recursion");
}

#[test]
fn sorts_and_joins_that_do_not_fit_spill() {
    let service = lake("[limits]\nlake_memory_bytes = '128 MiB'");
    let made = "SELECT value AS id, repeat('x', 700) || CAST(value * 7919 % 60013 AS varchar) AS text FROM generate_series(1, 60000)";
    put(&service, "t.parquet", service.query(made).expect(200).body.clone());
    let sorted = service.query("SELECT id, text FROM t ORDER BY text").file().column("text");
    assert!(sorted.len() == 60_000 && sorted.is_sorted());
    assert_eq!(rows(&service, "SELECT count(*), sum(a.id - b.id) FROM t a JOIN t b ON a.text = b.text"), ["60000|0"]);
    assert_eq!(service.query("SELECT text FROM t ORDER BY text LIMIT 55000").file().column("text"), sorted[..55_000]);
    service.query("SELECT array_agg(text) FROM t").problem(400, "sql_error", "more memory");
}
