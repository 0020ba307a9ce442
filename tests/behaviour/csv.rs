//! CSV as people save it.

use crate::import_modes::sql_types;
use crate::support::{Db, assert_contains};

const CLEAN: &str = "id,name,amount,placed\n1,Ada,1234.50,2024-01-31\n2,\"Zoë, Z\",-9.99,2024-02-03\n3,,,\n";

#[test]
fn the_ways_that_a_file_is_saved_change_nothing() {
    let db = Db::sqlite();
    let service = db.serve();
    let wide = |text: &str| ["\u{feff}", text].concat().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let tabs = "id\tname\tamount\tplaced\r\n1\tAda\t1,234.50\t1/31/2024\r\n2\tZoë, Z\t-9.99\t2/3/2024\r\n3\t\t\t\r\n";
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\n\n  \n") + ",,,\n,,,\n",
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("id,name,", " id ,name  ,"),
        format!("Orders of 2024\n\n{CLEAN}"),
        format!("Orders,,,\nExported:,2024-03-01,,\n,,,\n{CLEAN}"),
        format!("# made by hand, for now, really, yes, indeed\n{CLEAN}"),
        format!("sep=,\n{CLEAN}"),
        "id, name, amount, placed\n1, Ada, 1234.50, 2024-01-31\n2, \"Zoë, Z\", -9.99, 2024-02-03\n3, , , \n".to_owned(),
        "id;name;amount;placed\n1;Ada;1.234,50;31.01.2024\n2;Zoë, Z;-9,99;03.02.2024\n3;;;\n".to_owned(),
        "id|name|amount|placed\n1|Ada|1234.50|31 Jan 2024\n2|Zoë, Z|-9.99|3 Feb 2024\n3|NULL|NULL|NULL\n".to_owned(),
    ];
    let expected = service.lines("", CLEAN);
    assert_eq!(expected[1], r#"{"id":2,"name":"Zoë, Z","amount":-9.99,"placed":"2024-02-03"}"#);
    for file in texts.into_iter().map(String::into_bytes).chain([wide(tabs)]) {
        assert_eq!(service.lines("", &file), expected, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let db = Db::sqlite();
    let service = db.serve();
    for (file, cause, option, first) in [
        (&b"d\n01/02/2024\n"[..], "day or the month", "date_format=dmy", r#"{"d":"2024-02-01"}"#),
        (b"a;n\nx;1.234\n", "decimal comma", "decimal=comma", r#"{"a":"x","n":1234}"#),
        (b"a,n\nx,\"1,234\"\n", "decimal comma", "decimal=point", r#"{"a":"x","n":1234}"#),
        (b"a\nZo\xeb\n", "line 2 is not UTF-8", "encoding=windows-1252", r#"{"a":"Zoë"}"#),
        (b"1,Ada\n2,Bo\n", "header or a row", "header=0", r#"{"column1":1,"column2":"Ada"}"#),
        (b"name\nSmith, John\nDoe, Jane\n", "may be the header", "header=1", ""),
        (b"a,b\nkg,cm\n1,2\n3,4\n", "below the header", "skip_rows=1", r#"{"a":1,"b":2}"#),
        (b"a,b\nx,2\ny,3\nTotal,5\n", "line 4 looks like a row of totals", "skip_footer=1", r#"{"a":"x","b":2}"#),
        (b"1,Ann,NULL\n2,Bob,5\n", "header or a row", "header=0", r#"{"column1":1,"column2":"Ann","column3":null}"#),
        (b"a\tn\nx\t1.000\ny\t15\n", "decimal comma", "decimal=comma", r#"{"a":"x","n":1000}"#),
        (b"id,name\n1,NULL\n2,Bo\n", "may be text", "null=NULL", r#"{"id":1,"name":null}"#),
        (b"Names\n\nname\nAda\n", "header or a title", "header=", ""),
        (b"code,n\nNA,1\nDE,NA\n", "may be a code", "null=none", r#"{"code":"NA","n":1}"#),
    ] {
        let problem = service.convert("", file).text();
        assert_contains(&problem, cause);
        assert_contains(&problem, option);
        if !first.is_empty() {
            assert_eq!(service.lines(option, file)[0], first);
        }
    }
    assert_eq!(service.lines("date_format=%25d/%25m/%25y", "d\n1/2/24\n"), [r#"{"d":"2024-02-01"}"#]);
    for stray in ["01/13/2024", "31/01/24"] {
        assert_eq!(service.convert("date_format=%25d/%25m/%25Y", format!("d\n{stray}\n")).file().rows(), [stray]);
    }
}

#[test]
fn a_program_that_quotes_its_header_is_taken_at_its_word() {
    let db = Db::sqlite();
    let service = db.serve();
    assert_eq!(
        service.lines("", "\"k:\",\"2020\",\"zip\"\n\"NA\",1,\"123\"\nNA,NA,\"\"\n"),
        [r#"{"k:":"NA","2020":1,"zip":"123"}"#, r#"{"k:":null,"2020":null,"zip":""}"#]
    );
    assert_eq!(service.lines("", "#TYPE System.IO.FileInfo\r\n\"a\",\"n\"\r\n\"x\",\"1\"\r\n"), [r#"{"a":"x","n":1}"#]);
}

#[test]
fn a_broken_line_is_named() {
    let db = Db::sqlite();
    let service = db.serve();
    let long = format!("a,b\n{}", "1,\"x\ny\"\n".repeat(200_000));
    for (file, cause) in [
        ("a,b\n1,2\n3,4,5\n6,7\n".to_owned(), "line 3 has 3 values"),
        ("a,b\n1,2\n3\n6,7\n".to_owned(), "line 3 has 1 values"),
        ("a,b\n1,2\n3,\"x\n6,7\n".to_owned(), "line 3 has a quote"),
        ("a,b\n1,\"x\"y\n".to_owned(), "line 2 has a quote"),
        ("a,b\n1,\"q\"\n2,5\" disk\n3,8\" disk\n".to_owned(), "line 3 has a quote"),
        (format!("{long}1\n"), "line 400002 has 1 values"),
    ] {
        service.convert("", file).problem(400, "invalid_file", cause);
    }
    assert_eq!(service.convert("skip_footer=3&skip_rows=100000", &long).file().batch.num_rows(), 99_997);
    assert_eq!(service.convert("", "a,b\n2,5\" disk\n3,8\" disk\n").file().column("b"), ["5\" disk", "8\" disk"]);
    service.convert("", format!("a,b\n{}", ",".repeat(8 << 20))).problem(413, "file_too_large", "columns");
    assert_eq!(service.convert("", "a,b\r1,\"p\rq\"\r2,z\r").file().column("b"), ["p\rq", "z"]);
    service.convert("", b"PK\x03\x04 and more").problem(415, "unsupported_file", "Excel");
}

#[test]
fn the_whole_file_decides_a_type() {
    let db = Db::sqlite();
    let file =
        format!("zip,n,day,card\n{}01234,1.5,13/01/2024,4111111111111111\n", "12345,1,01/02/2024,1\n".repeat(100_000));
    let report = db.serve().load("t?mode=create", file.as_bytes()).json();
    assert_eq!(sql_types(&report), ["nvarchar(16)", "decimal(18,1)", "date", "nvarchar(32)"]);
    assert_eq!(db.rows("SELECT * FROM t LIMIT 1"), ["12345|1.0|2024-02-01|1"]);
}

#[test]
fn a_record_past_the_limit_is_refused() {
    let db = Db::sqlite();
    let service = db.builder().config("[limits]\npage_bytes = '2 MiB'").start();
    service.convert("", format!("a\n\"{}", "x\n".repeat(3 << 20))).problem(413, "file_too_large", "longer than");
    service.convert("", format!("{{\"a\":\"{}", "x".repeat(3 << 20))).problem(413, "file_too_large", "longer than");
}

on_each_engine! {
    fn the_tables_types_drive_the_parsing(db) {
        let service = db.with_orders().serve();
        let report = service.load("orders", "Bestellungen\n\n ID ;CUSTOMER;Amount;Placed\n005;007;1.234,5;31.1.2024\n6,0;\"\";NA;20240201\n".as_bytes()).json();
        assert_eq!([&report["dialect"]["delimiter"], &report["dialect"]["header"]], [&serde_json::json!(";"), &serde_json::json!(3)]);
        service.load("orders?header=0", b"7,x,,\n").expect(200);
        assert_eq!(db.rows("SELECT id, customer, placed FROM orders WHERE id > 4 ORDER BY id"), ["5|007|2024-01-31", "6||2024-02-01", "7|x|∅"]);
        service.load("orders", b"id,amount\n8,1\n9,12 kg\n").misfit(2, "amount", "is not a number");
        service.load("orders", b"id,placed\n8,45322\n").misfit(1, "placed", "is not a date");
        service.load("orders", b"id,amount\n8,1.005\n").misfit(1, "amount", "more digits");
    }
}
