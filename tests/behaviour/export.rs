//! `GET /v1/tables/{table}`: every row, once, under its own names.

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;

use crate::support::{Db, encode};

on_each_engine! {
    fn a_table_exports_as_parquet(db) {
        let answer = db.with_orders().serve().get("/v1/tables/orders?order=id");
        assert_eq!(answer.header("content-type"), "application/vnd.apache.parquet");
        assert!(answer.header("content-disposition").starts_with(r#"attachment; filename="orders.parquet""#));
        let file = answer.file();
        assert_eq!(file.names(), ["id", "customer", "amount", "placed"]);
        assert_eq!(
            file.rows(),
            ["1|Ada|12.30|2024-01-31", "2|Zoë|9.99|2024-02-29", "3|O'Brien, Pat|100.00|2023-12-31", "4|∅|∅|∅"]
        );
    }

    fn a_view_exports_like_a_table(db) {
        db.with_orders().run("CREATE VIEW large AS SELECT id, amount FROM orders WHERE amount > 50");
        assert_eq!(db.serve().get("/v1/tables/large").file().rows(), ["3|100.00"]);
    }

    fn no_rows_give_a_file_with_its_schema(db) {
        db.with_orders().run("CREATE TABLE nothing_yet (id int, amount decimal(10,2))");
        let service = db.serve();
        for file in [service.get("/v1/tables/nothing_yet").file(), service.query("SELECT id, amount FROM orders WHERE 1=0").file()] {
            assert_eq!((file.names(), file.batch.num_rows()), (vec!["id", "amount"], 0));
            assert_eq!(file.arrow_type("amount"), "Decimal128(10, 2)");
        }
    }

    fn every_row_comes_once_at_the_edges_of_a_batch(db) {
        let service = db.serve();
        for count in [1, 16_384, 16_385, 69_408] {
            let file = service.query(&format!("SELECT n % 1009 AS n FROM {}", db.numbers(count))).file();
            assert!(file.column("n").into_iter().eq((1..=count).map(|n| (n % 1009).to_string())), "{count} rows");
        }
    }

    fn one_row_more_than_a_row_group_starts_another(db) {
        let file = db.serve().query(&format!("SELECT n % 7 AS n FROM {}", db.numbers((1 << 20) + 1))).file();
        assert_eq!(file.group_rows(), [1 << 20, 1]);
        let values = arrow::compute::cast(&file.batch["n"], &arrow::datatypes::DataType::Int32).unwrap();
        assert!(values.as_primitive::<Int32Type>().values().iter().copied().eq((1..=(1 << 20) + 1).map(|n| n % 7)));
    }

    fn names_are_kept(db) {
        db.run(r#"CREATE TABLE "Order Details" ("OrderID" int, "Unit Price" int, "a]b" int, "x.y,z" int)"#);
        db.run(r#"INSERT INTO "Order Details" VALUES (1, 2, 3, 4)"#);
        let service = db.serve();
        for name in ["Order Details", "[order details]", "dbo.[Order Details]"] {
            let file = service.get(&format!("/v1/tables/{}", encode(name))).file();
            assert_eq!((file.names(), file.rows()), (vec!["OrderID", "Unit Price", "a]b", "x.y,z"], vec!["1|2|3|4".to_owned()]));
        }
        let file = service.get("/v1/tables/Order%20Details?column_names=safe").file();
        assert_eq!(file.names(), ["OrderID", "Unit_Price", "a]b", "x.y_z"]);
    }

    fn a_name_cannot_become_sql(db) {
        let service = db.with_orders().serve();
        for name in ["orders; DROP TABLE orders", "orders] --", "orders' OR ''='", "orders`"] {
            service.get(&format!("/v1/tables/{}", encode(name))).problem(404, "unknown_table", "orders");
        }
        assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
    }

    fn null_and_empty_text_and_the_word_null_are_three_values(db) {
        db.run("CREATE TABLE texts (id int, short nvarchar(10), long nvarchar(max))".replace("max", if db.is_sqlite() { "99" } else { "max" }).as_str());
        db.run("INSERT INTO texts VALUES (1, NULL, NULL), (2, '', ''), (3, 'NULL', 'NULL')");
        assert_eq!(db.serve().get("/v1/tables/texts?order=id").file().rows(), ["1|∅|∅", "2||", "3|NULL|NULL"]);
    }
}

#[test]
fn head_checks_the_request_and_runs_no_scan() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let answer = service.send("HEAD", "/v1/tables/orders", b"");
    assert_eq!(answer.expect(200).header("content-type"), "application/vnd.apache.parquet");
    service.send("HEAD", "/v1/tables/missing", b"").expect(404);
    service.send("HEAD", "/v1/tables/orders?columns=missing", b"").expect(400);
    assert_eq!(db.proxy().connections_of(|request| request.mentions("SELECT [id]")), [0; 0]);
}

#[test]
fn a_table_in_another_schema_needs_its_schema() {
    let db = Db::sql_server();
    db.run("CREATE SCHEMA [my schema]");
    db.run("CREATE TABLE [my schema].t (id int); INSERT INTO [my schema].t VALUES (7)");
    let service = db.serve();
    assert_eq!(service.get(&format!("/v1/tables/{}", encode("[my schema].t"))).file().rows(), ["7"]);
    service.get("/v1/tables/t").problem(404, "unknown_table", "t");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "memory is read from /proc")]
fn memory_follows_the_data_and_not_the_declared_widths() {
    let db = Db::sql_server();
    let each = |spell: fn(usize) -> String| (1..=20).map(spell).collect::<Vec<_>>().join(", ");
    db.run(&format!("CREATE TABLE wide ({})", each(|index| format!("c{index} nvarchar(max)"))));
    db.run(&format!("INSERT INTO wide SELECT {} FROM {}", each(|_| "N'text'".to_owned()), db.numbers(100)));
    let service = db.serve();
    assert_eq!(service.get("/v1/tables/wide").file().column("c20"), ["text"; 100]);
    assert!(service.peak_megabytes() < 60, "{} MB", service.peak_megabytes());
}

#[test]
fn a_value_of_100_mb_comes_whole() {
    let db = Db::sql_server();
    let file =
        db.serve().query("SELECT REPLICATE(CAST('0123456789' AS varchar(max)), 10000000) AS text, 7 AS after").file();
    assert!(file.batch["text"].as_string::<i32>().value(0) == "0123456789".repeat(10_000_000));
    assert_eq!(file.column("after"), ["7"]);
}

#[test]
fn long_values_of_every_size_straddle_packets_unharmed() {
    let db = Db::sql_server();
    let sql = format!(
        "SELECT n, REPLICATE(CAST(N'é' AS nvarchar(max)), n * 97) AS a, NULLIF(n % 3, 0) AS m, \
         CASE WHEN n % 5 > 0 THEN REPLICATE(CAST('x' AS varchar(max)), n) END AS b FROM {}",
        db.numbers(400)
    );
    let or_null = |present: bool, text: String| if present { text } else { "∅".to_owned() };
    let row = |n: usize| {
        format!(
            "{n}|{}|{}|{}",
            "é".repeat(n * 97),
            or_null(!n.is_multiple_of(3), (n % 3).to_string()),
            or_null(!n.is_multiple_of(5), "x".repeat(n))
        )
    };
    assert!(db.serve().query(&sql).file().rows().into_iter().eq((1..=400).map(row)));
}
