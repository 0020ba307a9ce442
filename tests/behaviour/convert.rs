//! `/v1/convert`.

use serde_json::json;

use crate::support::{Db, array, encode, parquet, token};

const NESTED: [&str; 3] = [
    r#"{"id":1,"at":"9999-12-31T23:59:59.9999999","s":{"a":1.50,"l":[{"o":"2024-01-31T10:00:00.0000001+05:30"},null,{"o":null}]},"ll":[[1],[],null]}"#,
    r#"{"id":2,"at":null,"s":null,"ll":null}"#,
    r#"{"id":3,"at":"0001-01-01T00:00:00.0000000","s":{"a":null,"l":[{"o":"2024-01-31T10:00:00.0000000-08:00"}]},"ll":[]}"#,
];

#[test]
fn nested_values_and_their_remainders_pass_through_every_typed_format() {
    let db = Db::sqlite();
    let (service, lines) = (db.serve(), NESTED.repeat(7000));
    let mut file = lines.join("\n").into_bytes();
    for options in ["format=parquet&row_group_rows=17000", "format=arrow&compression=lz4", "preset=smallest"] {
        file = service.convert(options, &file).expect(200).body.clone();
        assert!(service.lines("", &file) == lines, "{options}");
    }
    assert_eq!(service.convert("format=csv&columns=ll&limit=2", &file).text(), "\"ll\"\n\"[[1],[],null]\"\n\n");
}

#[test]
fn a_schema_takes_the_place_of_inference() {
    let db = Db::sqlite();
    let service = db.serve();
    let schema = |columns| format!("schema={}", encode(&json!({"columns": columns}).to_string()));
    let declared = schema(
        json!([{"name": "n", "type": "smallint", "nullable": false}, {"name": "Zip", "type": "varchar(5)"}, {"name": "later", "type": "date"}]),
    );
    let file = service.convert(&declared, "zip,n\n12345,007\n").file();
    assert_eq!(
        (file.names(), file.rows(), file.arrow_type("n")),
        (vec!["n", "Zip", "later"], vec!["7|12345|∅".to_owned()], "Int16".to_owned())
    );
    service.convert(&declared, "zip,n\n1,1\n1,\n").misfit(2, "n", "NULL");
    service.convert(&declared, "zip,n,more\n1,1,1\n").problem(422, "column_mismatch", "`more`");

    let list = schema(json!([{"name": "l", "type": "list", "fields": [{"name": "element", "type": "tinyint"}]}]));
    service.convert(&list, "{\"l\":[1,2]}\n{\"l\":[3,256]}").misfit(2, "l", "outside the range");
    for wrong in [
        json!([{"name": "a", "type": "string"}]),
        json!([{"name": "a", "type": "char(1)", "collation": "x; DROP"}]),
        json!([{"name": "a", "type": "list"}]),
        json!([]),
    ] {
        service.convert(&schema(wrong), "a\n1\n").problem(400, "invalid_option", "`schema`");
    }
}

#[test]
fn a_file_keeps_nan_and_its_text_is_sized_when_it_is_loaded() {
    let db = Db::sqlite();
    let (service, file) =
        (db.serve(), parquet(&[("f", array("Float64", &["NaN", "-inf", "1.5"])), ("s", array("Utf8", &["a"; 3]))]));
    let back = service.convert("", &service.convert("format=csv", &file).body).file();
    assert_eq!(back.column("f"), ["NaN", "-inf", "1.5"]);
    assert_eq!(service.lines("columns=f&rename=f:g&limit=1", &file), [r#"{"g":"NaN"}"#]);
    assert_eq!(service.load("t?mode=create&nan=null", &back.bytes).json()["columns"][1]["sql_type"], "nvarchar(16)");
}

#[test]
fn a_late_misfit_aborts_the_file() {
    let db = Db::sqlite();
    let schema = encode(r#"{"columns": [{"name": "n", "type": "int"}]}"#);
    db.serve()
        .convert(&format!("format=jsonl&schema={schema}"), format!("n\n{}x\n", "1234567\n".repeat(500_000)))
        .expect_abort();
}

#[test]
fn it_needs_the_read_scope_and_no_database() {
    let service = crate::support::Builder::serving("Server=127.0.0.1,1;User Id=nobody;Password=none").start();
    for route in ["/v1/convert", "/v1/inspect"] {
        service.send_as(&token(json!({"scope": "read"})), "POST", route, b"a\n1\n").expect(200);
        service.send_as(&token(json!({"scope": "write"})), "POST", route, b"a\n1\n").problem(
            403,
            "insufficient_scope",
            "read",
        );
    }
}

#[test]
fn smallest_picks_an_encoding_for_each_column() {
    let db = Db::sqlite();
    let service = db.serve();
    let mut random = fastrand::Rng::with_seed(1);
    let csv: String =
        (0..100_000).map(|row| format!("{row},{}\n", ["Oslo", "Paris", "Zürich"][random.usize(..3)])).collect();
    let [plain, smallest] =
        ["header=0", "header=0&preset=smallest"].map(|options| service.convert(options, &csv).file());
    let encodings = |column: usize| {
        smallest
            .metadata
            .row_group(0)
            .column(column)
            .encodings()
            .map(|encoding| encoding.to_string())
            .collect::<Vec<_>>()
    };
    assert!(
        encodings(0).contains(&"DELTA_BINARY_PACKED".to_owned()) && encodings(1).contains(&"RLE_DICTIONARY".to_owned())
    );
    assert!(smallest.rows() == plain.rows() && smallest.bytes.len() < plain.bytes.len() / 10);
}
