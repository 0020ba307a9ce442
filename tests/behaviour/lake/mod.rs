//! The lake. The interop suite compares it with DuckDB and `deltalake`, and runs it on Azurite and S3.

mod access;
mod delta;
mod handing_on;
mod scanning;
mod sql;
mod tables;

use serde_json::{Value, json};

use crate::support::{Builder, Service, array, parquet};

/// The lake is the folder `lake`, and a store of that name too.
fn with_lake(builder: Builder, config: &str) -> Service {
    builder.config(format!("[stores.lake]\nfolder = 'lake'\n[databases.lake]\nstore = 'lake'\n{config}")).start()
}

fn lake(config: &str) -> Service {
    with_lake(Builder::new("serve"), config)
}

fn put(service: &Service, path: &str, content: impl AsRef<[u8]>) {
    let path = service.folder.path().join("lake").join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Puts `Sales`, in two partitions.
fn with_sales(service: &Service) -> &Service {
    let file = |ids: &[&str], amounts: &[&str], stores: &[&str]| {
        parquet(&[
            ("SaleID", array("Int32", ids)),
            ("Amount", array("Decimal128(9, 2)", amounts)),
            ("Store Name", array("Utf8", stores)),
        ])
    };
    put(service, "Sales/year=2023/a.parquet", file(&["1", "2"], &["10.50", "∅"], &["Oslo", "Zürich"]));
    put(service, "Sales/year=2024/b.parquet", file(&["3", "4"], &["0.10", "7.00"], &["Oslo", "a\\b"]));
    service
}

#[track_caller]
fn rows(service: &Service, sql: &str) -> Vec<String> {
    service.post("/v1/query?db=lake", json!({"sql": sql})).file().rows()
}

/// Each column of a schema, as its name and SQL type.
fn types(schema: &Value) -> Vec<String> {
    let column =
        |column: &Value| format!("{} {}", column["name"].as_str().unwrap(), column["sql_type"].as_str().unwrap());
    schema["columns"].as_array().unwrap().iter().map(column).collect()
}
