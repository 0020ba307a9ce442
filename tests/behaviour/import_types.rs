//! Each type's values on their way in.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Builder, ListBuilder, MapBuilder, StringBuilder, StructArray};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::variant::json_to_variant;
use serde_json::json;

use crate::export_types::create_every_type;
use crate::import_modes::sql_types;
use crate::support::tds::Fault;
use crate::support::tds::frames::{self, short};
use crate::support::{Answer, Db, File, Service, array, parquet, parquet_with};

/// Loads one column `v` into a new table of this type.
fn load(db: &Db, service: &Service, table: &str, ty: &str, options: &str, values: ArrayRef) -> Answer {
    db.run(&format!("CREATE TABLE {table} (v {ty})"));
    service.load(&format!("{table}?{options}"), &parquet(&[("v", values)]))
}

#[test]
fn export_then_create_gives_equal_rows_and_types() {
    let db = Db::sql_server();
    create_every_type(&db);
    let service = db.serve();
    let original = service.get("/v1/tables/every_type?order=id").file();
    for (copy, options) in
        [("plain", ""), ("typed", "uuid=typed&time=typed&timezone=UTC&delta=true"), ("texts", "timestamps=text")]
    {
        let file = service.get(&format!("/v1/tables/every_type?{options}")).file();
        service.load(&format!("{copy}?mode=create"), &file.bytes).expect(200);

        assert_eq!(
            service.get(&format!("/v1/tables/{copy}/schema")).json(),
            service.get("/v1/tables/every_type/schema").json()
        );
        assert!(service.get(&format!("/v1/tables/{copy}?order=id")).file().bytes == original.bytes, "{copy}");
        let independently = |table| db.rows(&format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!(independently(copy), independently("every_type"));
    }
    service.load("plain?mode=upsert&keys=id", &original.bytes).expect(200);
    assert!(service.get("/v1/tables/plain?order=id").file().bytes == original.bytes);
}

#[test]
fn every_type_survives_a_stay_in_sqlite() {
    let (server, sqlite) = (Db::sql_server(), Db::sqlite());
    create_every_type(&server);
    let (original, service) = (server.serve().get("/v1/tables/every_type?order=id").file(), sqlite.serve());
    service.load("t?mode=create", &original.bytes).expect(200);
    assert_eq!(service.get("/v1/tables/t").file().batch.columns(), original.batch.columns());
}

#[test]
fn values_that_fit_load_exactly() {
    let db = Db::sql_server();
    let service = db.serve();
    let (enye, long) = ("ñ".repeat(500), "0123456789".repeat(10_000));
    let cases = [
        ("Timestamp(s)", "1600-01-01T10:00:01", "datetime2(0)", "1600-01-01 10:00:01"),
        ("Timestamp(ms)", "1600-01-01T10:00:01.5", "datetime2(3)", "1600-01-01 10:00:01.500"),
        ("Timestamp(µs)", "1600-01-01T10:00:01.5", "datetime2(6)", "1600-01-01 10:00:01.500"),
        ("Timestamp(ns)", "1700-01-01T10:00:01.5", "datetime2(1)", "1700-01-01 10:00:01.500"),
        ("Timestamp(ms)", "2024-01-31T16:33:33.123", "datetime", "2024-01-31 16:33:33.123333333"),
        ("Utf8", "aaaaaa", "varchar(10)", "aaaaaa"),
        ("Utf8", "Привет", "varchar(6) COLLATE Cyrillic_General_CI_AS", "Привет"),
        ("Utf8", &enye, "nvarchar(500)", &enye),
        ("Utf8", "", "nvarchar(max)", ""),
        ("LargeUtf8", &long, "nvarchar(max)", &long),
        (
            "Utf8View",
            "01234567-89AB-CDEF-0123-456789ABCDEF",
            "uniqueidentifier",
            "01234567-89ab-cdef-0123-456789abcdef",
        ),
        ("Dictionary(Int8, Utf8)", "word", "nvarchar(4)", "word"),
        ("Int64", "1", "int", "1"),
        ("Float64", "1.0", "int", "1"),
        ("Float64", "12.3", "decimal(10,2)", "12.30"),
    ];
    for (index, (from, value, to, stored)) in cases.into_iter().enumerate() {
        load(&db, &service, &format!("t{index}"), to, "", array(from, &[value])).expect(200);
        assert!(db.rows(&format!("SELECT v FROM t{index}")) == [stored], "{from} into {to}");
    }
}

#[test]
fn a_value_that_does_not_fit_names_its_row_column_value_and_remedy() {
    let db = Db::sql_server();
    let service = db.serve();
    let cases = [
        ("Int64", "2147483648", "int", "2147483648 lies outside", None),
        ("Utf8", "aЖ", "varchar(9)", "'Ж'", None),
        ("Utf8", "日本語", "varchar(5) COLLATE Japanese_CI_AS", "length of 6", None),
        ("Float64", "1.005", "decimal(10,2)", "1.005 has more digits", Some(("round=true", "1.01"))),
        ("Float64", "NaN", "float", "NaN", Some(("nan=null", "∅"))),
        (
            "Timestamp(ns)",
            "2024-01-31T10:00:00.000000501",
            "datetime2(6)",
            "1 ns",
            Some(("round=true", "2024-01-31 10:00:00.000001")),
        ),
    ];
    for (index, (from, value, to, cause, consent)) in cases.into_iter().enumerate() {
        let values = array(from, &["∅", value]);
        let problem =
            load(&db, &service, &format!("t{index}"), to, "dry_run=true", values.clone()).misfit(2, "v", cause);
        if let Some((option, stored)) = consent {
            assert!(problem["hint"].as_str().unwrap().contains(option));
            service.load(&format!("t{index}?{option}"), &parquet(&[("v", values.slice(1, 1))])).expect(200);
            assert_eq!(db.rows(&format!("SELECT v FROM t{index}")), [stored]);
        }
    }
}

/// Loads a file into a new SQLite table, which keeps all seven digits, and exports that as text.
fn through_sqlite(file: &[u8]) -> File {
    let db = Db::sqlite();
    let service = db.serve();
    service.load("t?mode=create", file).expect(200);
    service.get("/v1/tables/t?timestamps=text").file()
}

#[test]
fn int96_is_exact_over_its_whole_range() {
    let schema = parquet::schema::parser::parse_message_type("message m { required int96 v; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = [(1_721_426, 0), (5_373_484, 86_399_999_999_900_u64)]
        .map(|(day, nanos)| Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day]));
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(
        through_sqlite(&writer.into_inner().unwrap()).rows(),
        ["0001-01-01T00:00:00.0000000", "9999-12-31T23:59:59.9999999"]
    );
}

#[test]
fn remainders_come_back_unless_the_file_was_rewritten() {
    let db = Db::sql_server();
    let last = [&863_999_999_999_u64.to_le_bytes()[..5], &3_652_058_u32.to_le_bytes()[..3]].concat();
    let moment = short(&[&last[..], &(-330_i16).to_le_bytes()].concat());
    let columns = [("d", &[0x2a, 7][..], &[vec![0], short(&last)][..]), ("o", &[0x2b, 7], &[moment, vec![0]])];
    db.proxy().on("framed", Fault::Answer(frames::result(&columns)));
    let file = db.serve().post("/v1/query?row_group_rows=1", json!({"sql": "framed"})).file();
    assert_eq!(
        through_sqlite(&file.bytes).rows(),
        ["∅|9999-12-31T18:29:59.9999999-05:30", "9999-12-31T23:59:59.9999999|∅"]
    );

    let sql = "SELECT CAST('2024-01-31 10:00 +05:30' AS datetimeoffset(0)) AS o";
    let nanos = db.serve().post("/v1/query?timestamps=nanos", json!({"sql": sql})).file();
    assert_eq!(through_sqlite(&nanos.bytes).rows(), ["2024-01-31T10:00:00+05:30"]);

    let keys =
        WriterProperties::builder().set_key_value_metadata(file.metadata.file_metadata().key_value_metadata().cloned());
    let rewritten = parquet_with(&[("d", file.batch["d"].clone()), ("o", file.batch["o"].clone())], keys);
    assert_eq!(
        through_sqlite(&rewritten).rows(),
        ["∅|9999-12-31T23:59:59.9999990+00:00", "9999-12-31T23:59:59.9999990|∅"]
    );
}

#[test]
fn sparks_legacy_calendar_is_refused_only_where_it_differs() {
    let legacy = |day| {
        let key = KeyValue::new("org.apache.spark.legacyDateTime".to_owned(), String::new());
        parquet_with(
            &[("v", array("Date32", &[day]))],
            WriterProperties::builder().set_key_value_metadata(Some(vec![key])),
        )
    };
    assert_eq!(through_sqlite(&legacy("1582-10-15")).rows(), ["1582-10-15"]);
    Db::sqlite().serve().load("t?mode=create", &legacy("1000-01-01")).misfit(1, "v", "legacy calendar");
}

#[test]
fn nested_columns_and_variants_load_as_json() {
    let mut list = ListBuilder::new(Int32Builder::new());
    list.extend([Some(vec![Some(1), None]), Some(vec![]), None]);
    let mut map = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    map.keys().append_value(1);
    map.values().append_value("\"");
    [true, true, false].into_iter().for_each(|valid| map.append(valid).unwrap());
    let record = StructArray::try_from(vec![
        ("n", array("Decimal128(5, 2)", &["1.5", "∅", "0"])),
        ("on", array("Date32", &["2024-01-31", "∅", "∅"])),
    ]);
    let file = parquet(&[
        ("list", Arc::new(list.finish())),
        ("map", Arc::new(map.finish())),
        ("record", Arc::new(record.unwrap())),
    ]);
    assert_eq!(
        through_sqlite(&file).rows(),
        [
            r#"[1,null]|[{"key":1,"value":"\""}]|{"n":1.50,"on":"2024-01-31"}"#,
            r#"[]|[]|{"n":null,"on":null}"#,
            r#"∅|∅|{"n":0.00,"on":null}"#
        ]
    );

    let variants = json_to_variant(&array("Utf8", &[r#"{"a":[1,"x",null]}"#, "∅"])).unwrap();
    let schema = Arc::new(arrow::datatypes::Schema::new(vec![variants.field("v")]));
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    writer.write(&arrow::array::RecordBatch::try_new(schema, vec![variants.into()]).unwrap()).unwrap();
    assert_eq!(through_sqlite(&writer.into_inner().unwrap()).rows(), [r#"{"a":[1,"x",null]}"#, "∅"]);
}

#[test]
fn a_recorded_type_counts_only_while_it_suits_its_column() {
    let recorded = json!({"version": 1, "columns": [
        {"name": "kept", "type": "varchar(3)", "nullable": true},
        {"name": "forged", "type": "varchar(3)", "nullable": true, "collation": "x; DROP TABLE t"},
        {"name": "changed", "type": "tinyint", "nullable": true},
    ]});
    let file = |key: serde_json::Value| {
        let properties = WriterProperties::builder()
            .set_key_value_metadata(Some(vec![KeyValue::new("parqway.columns".to_owned(), key.to_string())]));
        parquet_with(
            &[
                ("kept", array("Utf8", &["a"])),
                ("forged", array("Utf8", &["a"])),
                ("changed", array("Float64", &["0.5"])),
            ],
            properties,
        )
    };
    let db = Db::sql_server();
    let service = db.serve();
    assert_eq!(
        sql_types(&service.load("t?mode=create", &file(recorded)).json()),
        ["varchar(3)", "nvarchar(16)", "float"]
    );
    service.load("t", &file(json!({"version": 2}))).problem(415, "unsupported_file", "later parqway");
}

#[test]
fn sqlite_does_not_round_a_decimal_unseen() {
    let db = Db::sqlite();
    load(&db, &db.serve(), "t", "decimal(38,2)", "", array("Utf8", &["1234567890123456.78"])).misfit(
        1,
        "v",
        "15 digits",
    );
}
