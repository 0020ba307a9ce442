//! `/v1/inspect`.

use serde_json::{Value, json};

use crate::support::{Db, Service, array, assert_contains, encode, parquet};

fn inspect(service: &Service, options: &str, file: &[u8]) -> Value {
    service.send("POST", &format!("/v1/inspect?{options}"), file).json()
}

#[test]
fn it_describes_a_parquet_file() {
    let db = Db::sqlite();
    let file =
        parquet(&[("n", array("Float64", &["2.5", "∅", "NaN", "-1"])), ("s", array("Utf8", &["b", "é", "a", "b"]))]);
    let found = inspect(&db.serve(), "limit=2", &file);
    assert_eq!(
        [&found["format"], &found["rows"], &found["bytes"], &found["row_groups"][0]["rows"]],
        [&json!("parquet"), &json!(4), &json!(file.len()), &json!(4)]
    );
    assert_contains(found["writer"].as_str().unwrap(), "parquet-rs");
    let summary = |column: &Value| {
        json!([column["type"], column["nulls"], column["min"], column["max"], column["storage"]["codecs"]])
    };
    assert_eq!(summary(&found["columns"][0]), json!(["float", 1, "-1.0", "2.5", ["UNCOMPRESSED"]]));
    assert_eq!(summary(&found["columns"][1]), json!(["nvarchar(16)", 0, "a", "é", ["UNCOMPRESSED"]]));
    assert_contains(&found["columns"][1]["storage"]["encodings"].to_string(), "RLE_DICTIONARY");
    assert_eq!(found["first_rows"], json!([{"n": 2.5, "s": "b"}, {"n": null, "s": "é"}]));
}

#[test]
fn its_schema_and_its_statement_are_those_of_the_load() {
    let db = Db::sqlite();
    let service = db.serve();
    for (table, options, file) in [
        ("a", "keys=id", "id;price\n1;2,50\n"),
        ("b", "", r#"{"id":1,"tags":["x"]}"#),
        ("c", "nested=tables", r#"{"id":1,"tags":["x"]}"#),
    ] {
        let found = inspect(&service, &format!("table={table}&{options}"), file.as_bytes());
        assert_eq!(
            service.load(&format!("{table}?mode=create&{options}"), file.as_bytes()).json()["ddl"],
            found["ddl"]
        );
        assert_eq!(
            service.lines(&format!("schema={}", encode(&found["schema"].to_string())), file),
            service.lines("", file)
        );
    }
}

#[test]
fn it_counts_the_values_that_would_not_load() {
    let db = Db::sqlite();
    let found = inspect(&db.serve(), "", b"day,n\n01/02/2024,1\n,2\n05/05/2024,3\n");
    let day = &found["columns"][0];
    assert_eq!([&day["misfits"], &day["nulls"], &day["min"]], [&json!(1), &json!(1), &json!("2024-05-05")]);
    assert_contains(day["first_misfit"].as_str().unwrap(), "date_format=dmy");
    assert_eq!(found["dialect"]["delimiter"], ",");
}
