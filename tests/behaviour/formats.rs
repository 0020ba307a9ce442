//! CSV, JSON Lines and Arrow out, and back in.

use arrow::ipc::reader::StreamReader;
use serde_json::json;

use crate::support::{Db, array, assert_contains, parquet, token};

const AWKWARD: [&str; 16] = [
    "",
    "∅",
    "NULL",
    "NA",
    " padded ",
    "a,b",
    "a;b",
    "say \"hi\"",
    "two\r\nlines",
    "=1+1",
    "'=1+1",
    "'plain",
    "-",
    "@x",
    "\u{feff}世界",
    "Total",
];

on_each_engine! {
    fn each_format_holds_the_rows(db) {
        let service = db.with_orders().serve();
        let csv = service.get("/v1/tables/orders?format=csv&order=id");
        assert_eq!(
            csv.expect(200).text(),
            "\"id\",\"customer\",\"amount\",\"placed\"\n1,Ada,12.30,2024-01-31\n2,Zoë,9.99,2024-02-29\n3,\"O'Brien, Pat\",100.00,2023-12-31\n4,,,\n"
        );
        assert_eq!(csv.header("content-type"), "text/csv; charset=utf-8");
        assert_contains(csv.header("content-disposition"), "orders.csv");
        assert_eq!(
            service.get("/v1/tables/orders?format=jsonl&order=-id&limit=2").text(),
            "{\"id\":4,\"customer\":null,\"amount\":null,\"placed\":null}\n{\"id\":3,\"customer\":\"O'Brien, Pat\",\"amount\":100.00,\"placed\":\"2023-12-31\"}\n"
        );
        let arrow = service.get("/v1/tables/orders?format=arrow&compression=zstd&order=id");
        let batch = StreamReader::try_new(&arrow.body[..], None).unwrap().next().unwrap().unwrap();
        assert_eq!(&batch["amount"], &array("Decimal128(10, 2)", &["12.30", "9.99", "100", "∅"]));
    }

    fn every_format_comes_back_as_it_went(db) {
        let schema = json!({"columns": [
            {"name": "id", "type": "int"}, {"name": "=b", "type": "bit"}, {"name": "r", "type": "real"}, {"name": "f", "type": "float"},
            {"name": "d", "type": "decimal(38,20)"}, {"name": "m", "type": "money"}, {"name": "x", "type": "varbinary(9)"}, {"name": "u", "type": "uniqueidentifier"},
            {"name": "t", "type": "time(3)"}, {"name": "dt", "type": "datetime"}, {"name": "d2", "type": "datetime2(6)"}, {"name": "o", "type": "datetimeoffset(3)"}]});
        let rows = "id,=b,r,f,d,m,x,u,t,dt,d2,o\n\
            1,1,0.1,1.7976931348623157e308,-2800003753376.2,922337203685477.5807,0x00ff,01234567-89ab-cdef-0123-456789abcdef,23:59:59.999,1753-01-01 00:00:00.003,9999-12-31 23:59:59.999999,2024-02-29 13:45:30.123+05:30\n\
            2,0,-16777216,0.30000000000000004,0.00000000000000000001,-0.0001,0x,,,,0001-01-01,2024-03-01 00:00-08:00\n";
        let service = db.serve();
        service.load(&format!("t?mode=create&schema={}", crate::support::encode(&schema.to_string())), rows.as_bytes()).expect(200);
        let export = |format: &str| service.get(&format!("/v1/tables/t?order=id&format={format}")).expect(200).body.clone();
        let (before, files) = (export("parquet"), ["csv", "jsonl", "arrow"].map(export));
        for file in files {
            service.load("t?mode=replace", &file).expect(200);
            assert!(export("parquet") == before, "{}", String::from_utf8_lossy(&file));
        }
    }
}

#[test]
fn awkward_text_survives_csv_alone_and_beside_others() {
    let db = Db::sqlite();
    let (service, texts) = (db.serve(), array("Utf8", &AWKWARD));
    for file in [parquet(&[("a", texts.clone())]), parquet(&[("a", texts.clone()), ("b", texts)])] {
        let csv = service.convert("format=csv", &file).expect(200).body.clone();
        assert_eq!(service.convert("", &csv).file().column("a"), AWKWARD);
    }
    let nulls = parquet(&[("a", array("Int32", &["∅", "1", "∅", "∅"]))]);
    assert_eq!(service.convert("", &service.convert("format=csv", nulls).body).file().rows(), ["∅", "1", "∅", "∅"]);
}

#[test]
fn a_spreadsheet_gets_no_formula_unless_the_caller_says_so() {
    let db = Db::sqlite();
    let (service, file) = (
        db.serve(),
        parquet(&[("=a", array("Utf8", &["=1+1", "+1", "\tx", "a=1"])), ("n", array("Int32", &["-1"; 4]))]),
    );
    assert_eq!(
        service.convert("format=csv", &file).text(),
        "\"'=a\",\"n\"\n\"'=1+1\",-1\n\"'+1\",-1\n\"'\tx\",-1\na=1,-1\n"
    );
    assert_eq!(
        service.convert("format=csv&formula_guard=false&bom=true&limit=1", &file).text(),
        "\u{feff}\"=a\",\"n\"\n\"=1+1\",-1\n"
    );
}

#[test]
fn accept_picks_the_format_and_the_option_overrules_it() {
    let db = Db::sqlite();
    let (service, bearer) = (db.with_orders().serve(), format!("Bearer {}", token(json!({"scope": "read"}))));
    for (accept, options, media_type) in [
        ("text/csv", "", "text/csv"),
        ("application/x-ndjson", "", "jsonl"),
        ("text/csv;q=0.5, application/vnd.apache.arrow.stream", "", "arrow"),
        ("text/csv, application/vnd.apache.parquet", "", "parquet"),
        ("application/json, */*", "", "parquet"),
        ("text/csv", "?format=jsonl", "jsonl"),
    ] {
        let answer = service.request(
            "GET",
            &format!("/v1/tables/orders{options}"),
            &[("authorization", &bearer), ("accept", accept)],
            b"",
        );
        assert_contains(answer.expect(200).header("content-type"), media_type);
    }
}

#[test]
fn an_option_of_another_format_is_refused() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    for options in [
        "format=csv&compression=zstd",
        "format=arrow&compression=gzip",
        "format=jsonl&bloom=id",
        "bom=true",
        "preset=smallest&delta=true",
    ] {
        service.get(&format!("/v1/tables/orders?{options}")).problem(400, "invalid_option", "");
    }
}

#[test]
fn a_late_failure_aborts_every_format() {
    let db = Db::sqlite();
    db.run(&format!(
        "CREATE TABLE t (n int); INSERT INTO t SELECT n FROM {}; INSERT INTO t VALUES ('x')",
        db.numbers(900_000)
    ));
    let service = db.serve();
    for format in ["csv", "jsonl", "arrow"] {
        service.get(&format!("/v1/tables/t?format={format}")).expect_abort();
    }
}

#[test]
fn a_cut_arrow_stream_loads_nothing() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let whole = service.get("/v1/tables/orders?format=arrow").body;
    for cut in [8, 9, 100] {
        service.load("copy?mode=create", &whole[..whole.len() - cut]).problem(400, "invalid_file", "truncated");
    }
}

#[test]
fn jobs_and_stores_take_every_format() {
    let db = Db::sqlite();
    let service = db.with_orders().builder().config("[stores.lake]\nfolder = '.'").start();
    for format in ["csv", "jsonl", "arrow"] {
        let place = json!({"store": "lake", "path": format});
        service.job(json!({"export": {"table": "orders", "format": format}, "to": {"store": "lake", "path": format, "partition_by": "placed"}})).expect(200);
        assert_eq!(
            service.job(json!({"import": {"table": format, "mode": "create"}, "from": place})).json()["rows"],
            4
        );
        assert_eq!(
            db.rows(&format!("SELECT id, customer, amount, placed FROM {format} ORDER BY id"))[1],
            "2|Zoë|9.99|2024-02-29"
        );
    }
    let named =
        service.job(json!({"export": {"table": "orders"}, "to": {"store": "lake", "path": "csv/more.jsonl"}})).json();
    assert_eq!(
        service.follow(named["download_url"].as_str().unwrap(), &[]).header("content-type"),
        "application/jsonl"
    );
    service
        .job(json!({"import": {"table": "mixed", "mode": "create"}, "from": {"store": "lake", "path": "csv"}}))
        .problem(400, "invalid_file", "another format");

    let empty = service.job(json!({"export": {"table": "orders", "format": "jsonl", "limit": 0}})).json();
    assert_eq!(service.follow(empty["download_url"].as_str().unwrap(), &[]).expect(200).text(), "");
    assert_eq!(service.get("/v1/tables/orders?format=jsonl&limit=0").expect(200).text(), "");
}

#[test]
fn csv_guards_only_what_a_spreadsheet_could_compute() {
    let service = crate::support::Builder::new("serve").start();
    let texts = ["+47 555 0001", "+55 (12) 5550-0100", "-", "+1+1", "-5", "'-"];
    let file = crate::support::parquet(&[("t", crate::support::array("Utf8", &texts))]);
    let csv = service.convert("format=csv", file).expect(200).text();
    let cells: Vec<_> = csv.lines().skip(1).map(|line| line.trim_matches('"')).collect();
    assert_eq!(cells, ["+47 555 0001", "+55 (12) 5550-0100", "-", "'+1+1", "'-5", "''-"]);
    assert_eq!(service.convert("", csv).file().column("t"), texts);
}
