//! `nested=tables` and `embed`.

use serde_json::json;

use crate::support::{Db, Service, token};

const RECORDS: [&str; 3] = [
    r#"{"id":1,"to_id":7,"to":{"city":"Oslo","tags":["a",null]},"lines":[{"position":"top","parts":[[1,2],[],null]},null,{"position":null,"parts":null}],"end":true}"#,
    r#"{"id":2,"to_id":null,"to":{"city":null,"tags":[]},"lines":[],"end":false}"#,
    r#"{"id":3,"to_id":null,"to":null,"lines":null,"end":null}"#,
];

fn embedded(service: &Service, options: &str) -> Vec<String> {
    service.get(&format!("/v1/tables/{options}&format=jsonl")).expect(200).text().lines().map(str::to_owned).collect()
}

fn with_shop(db: &Db) -> &Db {
    db.with_orders()
        .run("CREATE TABLE lines (line int NOT NULL PRIMARY KEY, ord int REFERENCES orders (id), item nvarchar(9))");
    db.run("CREATE TABLE notes (ord int REFERENCES orders (id), note nvarchar(9))");
    db.run("INSERT INTO lines VALUES (3, 1, 'pen'), (1, 1, 'ink'), (2, 3, 'cap'), (4, NULL, 'lost'); INSERT INTO notes VALUES (1, 'hi'), (1, 'hi')");
    db
}

on_each_engine! {
    fn embed_reverses_nested_tables(db) {
        let service = db.serve();
        let report = service.load("t?mode=create&nested=tables&keys=id", RECORDS.join("\n").as_bytes()).json();
        let children: Vec<_> = report["children"].as_array().unwrap().iter().map(|child| (child["table"].as_str().unwrap().trim_start_matches("dbo."), child["rows"].as_u64().unwrap())).collect();
        assert_eq!(children, [("t_to__tags", 2), ("t_lines", 3), ("t_lines_parts", 3), ("t_lines_parts_value", 2)]);
        assert_eq!(db.rows("SELECT parent_id, position_2, position FROM t_lines ORDER BY 2"), ["1|0|top", "1|1|∅", "1|2|∅"]);
        assert_eq!(embedded(&service, "t?embed=*"), RECORDS);
        assert_eq!(embedded(&service, "t?embed=lines&columns=end&order=-id&limit=2"), [r#"{"end":null,"lines":null}"#, r#"{"end":false,"lines":[]}"#]);

        // Through Parquet, and with a key that is made up and goes on counting.
        let file = service.get("/v1/tables/t?embed=*").file().bytes;
        service.load("u?mode=create&nested=tables", &file).expect(200);
        service.load("u?nested=tables", &file).expect(200);
        assert_eq!(embedded(&service, "u?embed=*"), RECORDS.repeat(2));
    }

    fn upsert_and_replace_take_a_records_children_with_it(db) {
        let service = db.serve();
        service.load("t?mode=create&nested=tables&keys=id", br#"{"id":1,"l":[[1],[2]]} {"id":2,"l":[[3]]} {"id":3,"l":[[4]]}"#).expect(200);
        service.load("t?mode=upsert&nested=tables", br#"{"id":1,"l":[[5,6]]} {"id":4,"l":[]}"#).expect(200);
        service.load("t?mode=upsert&nested=tables", br#"{"id":3,"l":null}"#).expect(200);
        assert_eq!(embedded(&service, "t?embed=l"), [r#"{"id":1,"l":[[5,6]]}"#, r#"{"id":2,"l":[[3]]}"#, r#"{"id":3,"l":null}"#, r#"{"id":4,"l":[]}"#]);
        service.load("t?mode=replace&nested=tables", br#"{"id":9,"l":[]}"#).expect(200);
        assert_eq!(embedded(&service, "t?embed=l"), [r#"{"id":9,"l":[]}"#]);
    }

    fn a_misfit_deep_down_loads_nothing(db) {
        let service = db.serve();
        service.load("t?mode=create&nested=tables&keys=id", br#"{"id":1,"l":[[1]]}"#).expect(200);
        service.load("t?nested=tables", br#"{"id":2,"l":[[1,2,3]]} {"id":3,"l":[[1],[2.5]]}"#).misfit(2, "value", "more digits");
        service.load("t?nested=tables", br#"{"id":2,"other":[1]}"#).problem(422, "column_mismatch", "t_other");
        assert_eq!(db.rows("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM t_l"), ["1", "1"]);
    }

    fn any_foreign_key_embeds_and_takes_rows_back(db) {
        let service = with_shop(db).serve();
        service.load("orders?nested=tables", br#"{"id":5,"lines":[{"line":9,"item":"new"}]}"#).expect(200);
        assert_eq!(
            embedded(&service, "orders?embed=lines,notes&columns=id&filter=id:ne:4"),
            [
                r#"{"id":1,"lines":[{"line":1,"item":"ink"},{"line":3,"item":"pen"}],"notes":[{"note":"hi"},{"note":"hi"}]}"#,
                r#"{"id":2,"lines":[],"notes":[]}"#,
                r#"{"id":3,"lines":[{"line":2,"item":"cap"}],"notes":[]}"#,
                r#"{"id":5,"lines":[{"line":9,"item":"new"}],"notes":[]}"#
            ]
        );
        service.get("/v1/tables/orders?embed=line").problem(400, "invalid_option", "no foreign key");
    }
}

#[test]
fn each_table_needs_its_own_grant() {
    let db = Db::sqlite();
    let service = with_shop(&db)
        .builder()
        .config("[roles.some]\nscopes = ['read', 'write']\ntables = ['orders', 'lines', 't']")
        .start();
    let send = |method: &str, path: &str, body: &[u8]| {
        service.send_as(&token(json!({"roles": ["some"]})), method, &format!("/v1/tables/{path}"), body)
    };
    assert_eq!(send("GET", "orders?embed=*&columns=id", b"").file().names(), ["id", "lines"]);
    for unseen in ["notes", "absent"] {
        send("GET", &format!("orders?embed={unseen}"), b"").problem(403, "not_granted", unseen);
    }
    send("POST", "orders?nested=tables", br#"{"id":5,"notes":[{"note":"x"}]}"#).problem(403, "not_granted", "notes");
    send("POST", "t?mode=create&nested=tables", br#"{"l":[1]}"#).problem(403, "not_granted", "t_l");
    assert_eq!(db.rows("SELECT count(*) FROM sqlite_schema WHERE name = 't'"), ["0"]);
}

#[test]
fn a_table_that_refers_to_itself_embeds_one_level_when_named() {
    let db = Db::sqlite();
    db.run("CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff); INSERT INTO staff VALUES (1, NULL), (2, 1)");
    let service = db.serve();
    assert_eq!(
        embedded(&service, "staff?embed=staff"),
        [r#"{"id":1,"boss":null,"staff":[{"id":2}]}"#, r#"{"id":2,"boss":1,"staff":[]}"#]
    );
    assert_eq!(embedded(&service, "staff?embed=*")[0], r#"{"id":1,"boss":null}"#);
}

#[test]
fn records_may_span_many_batches() {
    let db = Db::sqlite();
    let list = |length: usize| (0..length).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    let records: Vec<_> = (0..20_000)
        .map(|id| format!(r#"{{"a":[{}],"b":[{}]}}"#, list(if id == 7 { 40_000 } else { id % 3 }), list(id % 5)))
        .collect();
    let service = db.serve();
    service.load("t?mode=create&nested=tables", records.join("\n").as_bytes()).expect(200);
    assert!(service.lines("", service.get("/v1/tables/t?embed=*").file().bytes) == records);
}

#[test]
fn a_later_file_cannot_take_one_field_for_another() {
    let db = Db::sqlite();
    let service = db.serve();
    service.load("t?mode=create&nested=tables&keys=id", br#"{"id":1,"a_id":7,"a":{"id":1},"l":[{"x":1}]}"#).expect(200);
    service.load("t?nested=tables", br#"{"id":2,"a":{"id":2}}"#).expect(200);
    service.load("t?nested=tables&mode=upsert", br#"{"id":1,"a":null}"#).expect(200);
    service.load("t?nested=tables", br#"{"id":3,"l":[{"x":2,"parent_id":1}]}"#).problem(
        422,
        "column_mismatch",
        "into one column",
    );
    assert_eq!(
        embedded(&service, "t?embed=*"),
        [r#"{"id":1,"a_id":7,"a":null,"l":[{"x":1}]}"#, r#"{"id":2,"a_id":null,"a":{"id":2},"l":null}"#]
    );
    // A flat export has the markers, and no word on the entries.
    service.load("t?nested=tables&mode=upsert", &service.get("/v1/tables/t").file().bytes).expect(200);
    assert_eq!(db.rows("SELECT count(*) FROM t_l"), ["1"]);
    service.load("u?mode=create&nested=tables", br#"{"a":{"b":1},"a__c":2}"#).problem(
        422,
        "column_mismatch",
        "could not be told",
    );

    db.run("CREATE TABLE own (to_city text)");
    assert_eq!(
        service.load("own?nested=tables", br#"{"to":{"city":"Oslo"}}"#).json()["skipped"][0]["file_column"],
        "to$struct"
    );
    assert_eq!(db.rows("SELECT * FROM own"), ["Oslo"]);
}
