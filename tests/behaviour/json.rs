//! JSON Lines and JSON arrays in.

use crate::import_modes::sql_types;
use crate::support::Db;

#[test]
fn lines_and_arrays_give_the_same_rows() {
    let db = Db::sqlite();
    let service = db.serve();
    let expected = [r#"{"id":1,"name":"Zoë","at":null}"#, r#"{"id":2,"name":null,"at":"2024-01-31"}"#];
    for file in [
        "{\"id\":1,\"name\":\"Zo\\u00eb\"}\n{\"at\":\"2024-01-31\",\"id\":2}",
        "\u{feff}{\"id\":1,\"name\":\"Zoë\"}\r\n\r\n{\"id\":2,\"at\":\"2024-01-31\"}\r\n",
        "[\n  {\n    \"id\": 1,\n    \"name\": \"Zoë\"\n  },\n  {\"id\": 2, \"name\": null, \"at\": \"2024-01-31\"},\n]\n",
    ] {
        assert_eq!(service.lines("", file), expected);
    }
}

#[test]
fn numbers_keep_their_digits_and_strings_stay_strings() {
    let db = Db::sqlite();
    let file = r#"[{"big":9007199254740993,"exact":0.10,"huge":123456789012345678901234567890,"code":"12","mixed":1,"doc":{"a": [1.0, 2]}},{"mixed":"x"}]"#;
    let report = db.serve().load("t?mode=create", file.as_bytes()).json();
    assert_eq!(
        sql_types(&report),
        ["bigint", "decimal(18,2)", "decimal(38,0)", "nvarchar(16)", "nvarchar(16)", "nvarchar(32)"]
    );
    assert_eq!(
        db.rows("SELECT * FROM t")[0],
        r#"9007199254740993|0.10|123456789012345678901234567890|12|1|{"a": [1.0, 2]}"#
    );
}

#[test]
fn a_record_may_be_cut_anywhere_by_the_pieces_that_it_is_read_in() {
    let db = Db::sqlite();
    let (service, record) = (db.serve(), r#"{"n":-1.5e+3,"t":true,"s":"é\"","z":null},"#);
    for padding in 0..record.len() {
        let file = format!("[{}{}{{}}]", " ".repeat((512 << 10) - 100 + padding), record.repeat(5));
        assert_eq!(service.lines("input_format=jsonl", file).len(), 6);
    }
}

#[test]
fn a_broken_record_is_named_by_its_line() {
    let db = Db::sqlite();
    let service = db.serve();
    for (file, cause) in [
        ("{\"a\":1}\n{\"a\":}\n", "line 2 is not a record"),
        ("{\"a\":1}\n{\"a\":2", "line 2 is not a record"),
        ("[{\"a\":1},\n{\"a\":2}", "not closed"),
        ("[{\"a\":1}]\n[{\"a\":2}]", "line 2 has more"),
        ("[1, 2]", "expected an object"),
        ("{\"a\":1}\n{\"a\":1,\"a\":2}", "line 2 has the key `a` twice"),
        ("{\"a\":\"\\ud800\"}", "line 1 is not a record"),
        ("// rows\n{\"a\":1}", "line 1 is not a record"),
    ] {
        service.convert("", file).problem(400, "invalid_file", cause);
    }
    service.convert("", format!("{{\"a\":{}{}}}", "[".repeat(100), "]".repeat(100))).problem(
        413,
        "file_too_large",
        "deeper",
    );
    service.convert("", (0..5000).map(|key| format!("{{\"k{key}\":1}}\n")).collect::<String>()).problem(
        413,
        "file_too_large",
        "4096 columns",
    );
}

#[test]
fn a_large_file_is_whole_whether_or_not_it_can_be_cut_between_records() {
    let db = Db::sqlite();
    let service = db.serve();
    for inner in ["other", "id"] {
        let record =
            |id: usize| format!(r#"{{"id":{id},"l":[{}]}}"#, vec![format!(r#"{{"{inner}":{id}}}"#); 9].join(","));
        let records: Vec<_> = (0..12_000).map(record).collect();
        let late = r#"{"late":1}"#;
        for file in [format!("[{},{late}]", records.join(",")), format!("{}\n{late}\n", records.join("\n"))] {
            assert!(service.lines("columns=id,l&limit=12000", &file) == records);
            assert_eq!(service.lines("columns=late", &file)[12_000], late);
            service.convert("", file.replace("11000", "x")).problem(
                400,
                "invalid_file",
                if file.starts_with('[') { "line 1 " } else { "line 11001 " },
            );
        }
    }
}
