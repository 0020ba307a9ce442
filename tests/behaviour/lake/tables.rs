//! Which tables a lake has, and their columns.

use serde_json::json;

use super::{lake, put, rows, types, with_sales};
use crate::support::{Builder, array, parquet, token};

#[test]
fn each_file_and_top_folder_is_a_table() {
    let service = lake("[databases.lake.tables.recent]\npath = 'Sales/year=202?/b*'");
    for path in ["a.csv", "twin.csv", "notes.txt", "_hidden/x.csv", ".trash.csv"] {
        put(with_sales(&service), path, "id\n1\n");
    }
    put(&service, "twin.jsonl", r#"{"id": 2}"#);
    let listed = service.get("/v1/tables").json();
    let names: Vec<_> = listed["tables"].as_array().unwrap().iter().map(|table| table["name"].clone()).collect();
    assert_eq!(names, ["Sales", "a", "recent", "twin.csv", "twin.jsonl"]);
    assert_eq!(
        service.get("/v1/tables/dbo.sales?columns=saleid,year").file().rows(),
        ["1|2023", "2|2023", "3|2024", "4|2024"]
    );
    assert_eq!(service.get("/v1/tables/recent?columns=SaleID").file().rows(), ["3", "4"]);
    assert_eq!(rows(&service, "SELECT * FROM [twin.jsonl]"), ["2"]);
    for name in ["notes", "_hidden", "%5B..%5D", "other.Sales"] {
        service.get(&format!("/v1/tables/{name}")).problem(404, "unknown_table", "no table");
    }
}

#[test]
fn one_variable_serves_a_folder() {
    let builder = || Builder::serving("lake:.").file("people.csv", "id,name\n1,Ada\n");
    let service = builder().start();
    assert_eq!(service.get("/v1/tables/people").file().rows(), ["1|Ada"]);
    service.load("people", b"id\n1\n").problem(403, "permission_denied", "only be read");
    assert!(service.send("POST", "/v1/inspect", b"id\n1\n").text().contains("CREATE TABLE"));
    assert!(builder().env("PARQWAY_DATABASE_URL", "lake:typo").refusal().contains("no folder `typo`"));
}

#[test]
fn columns_are_merged_and_new_files_count_at_once() {
    let service = lake("");
    put(&service, "t/1.parquet", parquet(&[("id", array("Int32", &["1"])), ("old", array("Utf8", &["x"]))]));
    assert_eq!(service.get("/v1/tables/t").file().rows(), ["1|x"]);
    put(
        &service,
        "t/2.parquet",
        parquet(&[("new", array("Date32", &["2024-02-29"])), ("ID", array("Int64", &["9007199254740993"]))]),
    );
    assert_eq!(types(&service.get("/v1/tables/t/schema").json()), ["id bigint", "old nvarchar(max)", "new date"]);
    assert_eq!(service.get("/v1/tables/t").file().rows(), ["1|x|∅", "9007199254740993|∅|2024-02-29"]);
    assert_eq!(rows(&service, "SELECT id FROM t WHERE new IS NULL AND id < 2"), ["1"]);

    put(&service, "t/3.parquet", parquet(&[("new", array("Boolean", &["true"]))]));
    service.get("/v1/tables/t").problem(422, "column_mismatch", "date in one file and bit in another");
    put(&service, "t/3.parquet", "PAR1 cut short");
    service.get("/v1/tables/t").problem(400, "invalid_file", "t/3.parquet");
}

#[test]
fn nested_fields_are_merged_too() {
    let service = lake("");
    put(&service, "t/1.jsonl", r#"{"to": {"city": "Oslo"}, "tags": [1]}"#);
    put(&service, "t/2.jsonl", r#"{"to": {"Zip": "0150", "city": "Bergen"}, "tags": [2.5]}"#);
    put(&service, "t/empty.json", "");
    assert_eq!(rows(&service, "SELECT t.[to].CITY, t.[to]['Zip'], tags[1] FROM t"), ["Oslo|∅|1.0", "Bergen|0150|2.5"]);
}

#[test]
fn text_is_read_as_an_import_reads_it() {
    let service = lake("");
    put(&service, "t/1.csv", "\u{feff}code;amount\r\n007;1.234,50\r\n");
    put(&service, "t/2.csv", "code,amount\n12,0.125\n");
    assert_eq!(service.get("/v1/tables/t").file().rows(), ["007|1234.500", "12|0.125"]);
    put(&service, "t/3.jsonl", r#"{"code": 1}"#);
    service.get("/v1/tables/t").problem(400, "invalid_file", "t/3.jsonl: it is of another format");
}

#[test]
fn folders_are_typed_columns_and_files_are_named_on_request() {
    let service = lake("");
    put(&service, "t/day=2024-01-31/code=01/a.csv", "id\n1\n");
    put(&service, "t/day=__HIVE_DEFAULT_PARTITION__/code=a%2Fb/b.csv", "id\n2\n");
    assert_eq!(types(&service.get("/v1/tables/t/schema").json()), ["id bigint", "day date", "code nvarchar(max)"]);
    assert_eq!(service.get("/v1/tables/t").file().rows(), ["1|2024-01-31|01", "2|∅|a/b"]);
    assert_eq!(rows(&service, "SELECT _file_name, * FROM t ORDER BY 1 DESC LIMIT 1"), ["b.csv|2|∅|a/b"]);
    assert_eq!(service.get("/v1/tables/t?columns=id,_file_name&filter=day:null").file().rows(), ["2|b.csv"]);
    assert_eq!(
        rows(&service, "SELECT *, _file_path FROM t WHERE id = 1"),
        ["1|2024-01-31|01|t/day=2024-01-31/code=01/a.csv"]
    );
}

#[test]
fn declared_columns_stand_in_for_inference() {
    let service = lake(
        "[databases.lake.tables.t]\nread = { header = 0, delimiter = '|' }\n\
         columns = [{ name = 'id', type = 'smallint', nullable = false }, { name = 'month', type = 'int' }, { name = 'fare', type = 'money' }]",
    );
    put(&service, "t/month=01/a.csv", "1|2.5\n2|\n");
    put(&service, "t/month=02/b.csv", "3|1\n40000|1\n");
    put(&service, "t/month=03/never opened.csv", [0, 1, 2]);
    assert_eq!(service.get("/v1/tables/t?filter=month:eq:1").file().rows(), ["1|1|2.5000", "2|1|∅"]);
    service.get("/v1/tables/t?filter=month:eq:2").misfit(2, "id", "t/month=02/b.csv");
}

#[test]
fn an_export_takes_its_options() {
    let service = lake("");
    let ids =
        |options: &str| with_sales(&service).get(&format!("/v1/tables/Sales?columns=SaleID&{options}")).file().rows();
    assert_eq!(ids("order=Amount&limit=3"), ["2", "3", "4"]);
    assert_eq!(ids("filter=Amount:in:0.1,7&filter=Store%20Name:like:a%5C%25"), ["4"]);
    assert_eq!(ids("filter=Amount:lt_or_null:0.101&order=-SaleID"), ["3", "2"]);
    assert_eq!(ids("filter=SaleID:gt:99999999999"), [""; 0]);

    let urls = service.get("/v1/tables/Sales/splits?count=2&by=SaleID").json()["urls"].clone();
    let part = |url: &serde_json::Value| ids(url.as_str().unwrap().split_once('?').unwrap().1);
    assert_eq!(urls.as_array().unwrap().iter().map(part).collect::<Vec<_>>(), [["1", "2"], ["3", "4"]]);
    let cursor = service.get("/v1/tables/Sales?since=start&since_by=SaleID").header("parqway-cursor").to_owned();
    put(&service, "Sales/year=2025/c.parquet", parquet(&[("SaleID", array("Int32", &["5"]))]));
    assert_eq!(ids(&format!("since={cursor}")), ["5"]);
}

#[test]
fn grants_cover_a_lakes_tables() {
    let service = lake("[roles.seller]\ntables = ['sales']");
    put(with_sales(&service), "secret.csv", "id\n1\n");
    let seller = token(json!({"scope": "read", "roles": ["seller"]}));
    service.send_as(&seller, "GET", "/v1/tables/SALES", b"").expect(200);
    service.send_as(&seller, "GET", "/v1/tables/secret", b"").problem(403, "not_granted", "secret");
    assert_eq!(
        service.send_as(&seller, "GET", "/v1/databases", b"").json(),
        json!({"databases": [{"name": "lake", "is_default": true}]})
    );
}
