//! `max_rejects`.

use serde_json::json;

use crate::support::{Db, assert_contains};

const FILE: &[u8] = b"id,amount,placed\n5,1,2024-01-31\n6,much,never\n7,2,\n,3,\n";

on_each_engine! {
    fn rows_that_do_not_fit_are_set_aside_and_the_rest_commit(db) {
        let service = db.with_orders().serve();
        service.load("orders?max_rejects=1", FILE).misfit(2, "amount", "more than 1 rows");
        assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);

        let report = service.load("orders?max_rejects=2", FILE).json();
        assert_eq!([&report["rows"], &report["rejected"], &report["rejects"][1]["column"]], [&json!(2), &json!(2), &json!("placed")]);
        assert_eq!(db.rows("SELECT id FROM orders WHERE id > 4 ORDER BY id"), ["5", "7"]);
        let rejects = service.follow(report["rejects_url"].as_str().unwrap(), &[]).file();
        assert_eq!([rejects.column("row"), rejects.column("column")], [["2", "2", "4"], ["amount", "placed", "id"]]);
        assert_contains(&rejects.column("reason")[0], "\"much\" is not a number");
        assert_eq!(rejects.column("values")[0], r#"{"id":"6","amount":"much","placed":"never"}"#);
    }
}

#[test]
fn the_answer_lists_a_few_and_the_file_has_all() {
    let db = Db::sqlite();
    let file: String = (10..100_010).map(|id| format!("{id},{}\n", if id % 4 == 0 { "x" } else { "1" })).collect();
    let service = db.with_orders().serve();
    let report = service.load("orders?max_rejects=25000", format!("id,amount\n{file}").as_bytes()).json();
    assert_eq!((&report["rows"], report["rejects"].as_array().unwrap().len()), (&json!(75_000), 10));
    assert_eq!(
        service.follow(report["rejects_url"].as_str().unwrap(), &[]).file().column("row").last().unwrap(),
        "99999"
    );
    assert_eq!(db.rows("SELECT count(*), sum(id % 4 = 0) FROM orders WHERE id > 4"), ["75000|0"]);
}

#[test]
fn other_faults_still_load_nothing_and_keep_their_rows_numbers() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    service.load("orders?max_rejects=9&mode=replace", b"id\nx\ny\n").problem(422, "empty_file", "no rows");
    service.load("orders?max_rejects=9", b"id\nx\n1\n").problem(409, "constraint_violated", "");
    service.load("orders?max_rejects=9&mode=upsert", b"id\nx\n8\ny\n8\n").misfit(4, "id", "row 2 has the same key");
    assert_eq!(service.load("orders?max_rejects=9&dry_run=true", FILE).json()["rejected"], 2);
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["4"]);
    let clean = service.load("orders?max_rejects=9", b"id\n8\n").json();
    assert_eq!((&clean["rejected"], clean.get("rejects_url")), (&json!(0), None));
}

#[test]
fn a_record_is_set_aside_with_all_its_children() {
    let db = Db::sqlite();
    let service = db.serve();
    service.load("t?mode=create&nested=tables&keys=id", br#"{"id":1,"n":[1]}"#).expect(200);
    let report = service
        .load("t?nested=tables&max_rejects=1", br#"{"id":2,"n":[1,2]} {"id":3,"n":[3,"x"]} {"id":4,"n":[4]}"#)
        .json();
    assert_eq!(json!([report["rejects"][0]["row"], report["rejects"][0]["table"]]), json!([2, "t_n"]));
    assert_eq!(
        (db.rows("SELECT id FROM t"), db.rows("SELECT count(*) FROM t_n")),
        (["1", "2", "4"].map(String::from).into(), vec!["4".to_owned()])
    );
}
