//! `GET /v1/tables` and a table's schema.

use serde_json::json;

use crate::support::{Builder, Db, encode};

on_each_engine! {
    fn the_list_holds_tables_and_views_under_names_that_export(db) {
        db.with_orders().run("CREATE VIEW [recent.orders] AS SELECT id FROM orders");
        let service = db.serve();
        let list = service.get("/v1/tables").json();
        let tables = list["tables"].as_array().unwrap();
        let kinds: Vec<_> = tables.iter().map(|table| json!([table["name"], table["kind"]])).collect();
        assert_eq!(kinds, [json!(["orders", "table"]), json!(["recent.orders", "view"])]);
        for table in tables {
            let path = format!("/v1/tables/{}", encode(table["table"].as_str().unwrap()));
            assert_eq!(service.get(&path).file().batch.num_rows(), 4);
        }
    }

    fn the_schema_gives_both_types_of_each_column(db) {
        let schema = db.with_orders().serve().get("/v1/tables/orders/schema").json();
        assert_eq!(schema["columns"][0]["nullable"], false);
        assert_eq!(schema["columns"][2], json!({"name": "amount", "sql_type": "decimal(10,2)", "parquet_type": "DECIMAL(10,2)", "nullable": true}));
    }

    fn an_unknown_or_system_table_is_a_404(db) {
        let service = db.serve();
        for path in ["missing", "missing/schema", "sys.objects", "sqlite_schema"] {
            service.get(&format!("/v1/tables/{path}")).problem(404, "unknown_table", path.trim_end_matches("/schema"));
        }
    }
}

#[test]
fn the_list_estimates_rows() {
    let db = Db::sql_server();
    db.with_orders();
    // The recording server has no UPDATE STATISTICS, and counts rows when it builds an index.
    db.run("CREATE INDEX by_date ON orders (placed)");
    assert_eq!(db.serve().get("/v1/tables").json()["tables"][0]["estimated_rows"], 4);
}

#[test]
fn a_login_sees_only_what_it_is_granted() {
    let db = Db::sql_server();
    db.with_orders().run("CREATE TABLE secrets (id int)");
    let service = Builder::serving(&db.reader(&["SELECT ON orders"])).start();
    assert_eq!(service.get("/v1/tables").json()["tables"].as_array().unwrap().len(), 1);
    assert_eq!(service.get("/v1/tables/orders").file().batch.num_rows(), 4);
    service.get("/v1/tables/secrets").problem(404, "unknown_table", "secrets");
}

#[test]
fn a_definition_is_kept_only_while_the_table_is_unchanged() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let (names, lookups) = (
        || service.get("/v1/tables/orders").file().names().join(","),
        || db.proxy().connections_of(|request| request.mentions("sys.columns")).len(),
    );
    assert_eq!((names(), lookups()), (names(), 1));
    db.run("ALTER TABLE orders ADD note varchar(9)");
    assert_eq!((names(), lookups()), ("id,customer,amount,placed,note".to_owned(), 2));
}
