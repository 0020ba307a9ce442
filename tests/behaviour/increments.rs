//! `since`.

use serde_json::json;

use crate::support::tds::Fault;
use crate::support::tds::frames::{self, long};
use crate::support::{Db, Service};

/// The ids, and the next cursor.
fn since(service: &Service, options: &str) -> (String, String) {
    let answer = service.get(&format!("/v1/tables/t?{options}"));
    let (file, cursor) = (answer.file(), answer.header("parqway-cursor").to_owned());
    let pairs = file.metadata.file_metadata().key_value_metadata().unwrap();
    assert!(pairs.iter().any(|pair| pair.key == "parqway.cursor" && pair.value.as_ref() == Some(&cursor)));
    let mut ids = file.column("id");
    ids.sort();
    (ids.concat(), format!("since={cursor}"))
}

/// The catalog's next answer about the versions that change tracking has.
pub fn tracked_versions(db: &Db, oldest: i64, newest: i64) {
    let [oldest, newest] = [oldest, newest].map(|version| [version.to_le_bytes().to_vec()]);
    let answer = frames::result(&[("", &[0x7f], &oldest), ("", &[0x7f], &newest)]);
    db.proxy().on("CHANGE_TRACKING_CURRENT", Fault::Answer(answer));
}

on_each_engine! {
    fn a_row_that_is_dated_in_the_future_hides_no_later_change(db) {
        db.run("CREATE TABLE t (id int, at datetime); INSERT INTO t VALUES (1, '2024-01-01 10:00:00'), (2, '2972-01-01 10:00:00')");
        let service = db.serve();
        let (ids, first) = since(&service, "since=start&since_by=at");
        assert_eq!((ids.as_str(), since(&service, &first)), ("12", (String::new(), first.clone())));

        db.run("INSERT INTO t VALUES (3, '2024-01-02 10:00:00')");
        let (ids, second) = since(&service, &first);
        assert_eq!((ids.as_str(), since(&service, &second).0.as_str()), ("23", ""));
        db.run("INSERT INTO t VALUES (4, '2973-01-01 10:00:00')");
        let (ids, third) = since(&service, &second);
        assert_eq!(ids, "4");
        db.run("UPDATE t SET at = '2024-01-03 10:00:00' WHERE id IN (2, 4)");
        let (ids, fourth) = since(&service, &third);
        assert_eq!((ids.as_str(), since(&service, &fourth).0.as_str()), ("24", ""));
    }

    fn a_cursor_is_refused_with_another_filter(db) {
        db.run("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 1), (2, 2)");
        let service = db.serve();
        let (_, cursor) = since(&service, "since=start&since_by=id&filter=n:eq:2&filter=id:gt:0");
        db.run("INSERT INTO t VALUES (3, 2)");
        assert_eq!(since(&service, &format!("{cursor}&filter=ID:gt:0&filter=n:eq:02")).0, "3");
        for other in ["", "&filter=n:eq:1&filter=id:gt:0"] {
            service.get(&format!("/v1/tables/t?{cursor}{other}")).problem(400, "invalid_option", "another `filter`");
        }
    }

    fn by_a_column_each_row_comes_once(db) {
        db.with_orders().run("CREATE TABLE t (id int, at datetime)");
        let service = db.serve();
        let (_, empty) = since(&service, "since=start&since_by=at");
        db.run("INSERT INTO t VALUES (1, '2024-01-01 10:00:00.003'), (2, NULL)");
        assert_eq!(since(&service, &empty).0, "1");
        let (ids, first) = since(&service, "since=start&since_by=at");
        assert_eq!((ids.as_str(), since(&service, &first)), ("12", (String::new(), first.clone())));

        db.run("INSERT INTO t VALUES (3, '2024-01-01 10:00:00.007')");
        let (ids, second) = since(&service, &first);
        assert_eq!((ids.as_str(), since(&service, &second).0.as_str()), ("3", ""));
        let done = service.job(json!({"export": {"table": "t", "since": first["since=".len()..]}})).json();
        assert_eq!((&done["rows"], &done["cursor"]), (&json!(1), &json!(second["since=".len()..])));

        for (path, cause) in [("t?since=start", "no rowversion"), ("t?since=yesterday", "not a cursor"), (&format!("orders?{first}"), "is for"), (&format!("t?{first}&limit=1"), "limit")] {
            service.get(&format!("/v1/tables/{path}")).problem(400, "invalid_option", cause);
        }
    }
}

#[test]
fn by_rowversion_a_row_at_or_past_the_oldest_open_transaction_waits_for_the_next_export() {
    let db = Db::sql_server();
    db.run("CREATE TABLE t (id int, version rowversion)");
    (1..=3).for_each(|id| db.run(&format!("INSERT INTO t (id) VALUES ({id})")));
    let (versions, service) = (db.rows("SELECT version FROM t ORDER BY id"), db.serve());
    // The recording server has no MIN_ACTIVE_ROWVERSION.
    let settled = |row: usize| {
        db.proxy().on(
            "MIN_ACTIVE_ROWVERSION",
            Fault::Answer(frames::result(&[("", &[0xad, 8, 0], &[long(&hex::decode(&versions[row]).unwrap())])])),
        )
    };

    settled(1);
    let (ids, first) = since(&service, "since=start");
    settled(2);
    assert_eq!([ids, since(&service, &first).0], ["1", "2"]);
    db.proxy().on("MIN_ACTIVE_ROWVERSION", Fault::Answer(frames::result(&[("", &[0xad, 8, 0], &[])])));
    service.get(&format!("/v1/tables/t?{first}")).problem(400, "invalid_option", "read-only");
    settled(0);
    service.get(&format!("/v1/tables/t?{first}")).problem(410, "cursor_expired", "no longer");
}

#[test]
fn by_change_tracking_an_expired_cursor_is_a_410() {
    let db = Db::sql_server();
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let service = db.serve();
    let kept = |oldest, newest| tracked_versions(&db, oldest, newest);
    kept(0, 5);
    let (_, cursor) = since(&service, "since=start&since_by=change_tracking");
    kept(6, 9);
    service.get(&format!("/v1/tables/t?{cursor}")).problem(410, "cursor_expired", "no longer");
    kept(5, 9);
    db.proxy()
        .on("CHANGETABLE(CHANGES [dbo].[t], @since)", Fault::Answer(frames::error(51410, 16, "cleaned up meanwhile")));
    service.get(&format!("/v1/tables/t?{cursor}")).problem(410, "cursor_expired", "no longer");
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn change_tracking_includes_deletes() {
    let db = Db::sql_server();
    db.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON");
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); ALTER TABLE t ENABLE CHANGE_TRACKING; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    let service = db.serve();
    let (_, cursor) = since(&service, "since=start&since_by=change_tracking");
    db.run("DELETE FROM t WHERE id = 1; UPDATE t SET n = 0 WHERE id = 2; INSERT INTO t VALUES (4, 4)");
    let mut rows = service.get(&format!("/v1/tables/t?{cursor}")).file().rows();
    rows.sort();
    assert_eq!(rows, ["1|∅|D", "2|0|U", "4|4|I"]);
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn rowversion_loses_no_row_of_a_transaction_that_commits_late() {
    let db = Db::sql_server();
    db.run("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON");
    db.run("CREATE TABLE t (id int, version rowversion)");
    let service = db.serve();
    db.run("BEGIN TRANSACTION; INSERT INTO t (id) VALUES (1)");
    service.query("INSERT INTO t (id) VALUES (2); SELECT 1").expect(200);
    let (early, cursor) = since(&service, "since=start");
    db.run("COMMIT");
    assert_eq!([early, since(&service, &cursor).0], ["", "12"]);
}

#[test]
fn a_cursor_from_the_future_that_does_not_say_where_the_clock_stood_is_a_410() {
    use base64::Engine as _;

    let db = Db::sqlite();
    db.run("CREATE TABLE t (id int, at datetime)");
    let cursor = json!({"version": 1, "database": "default", "table": "t", "by": "at", "at": "2972-01-01T10:00:00"});
    let cursor = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(cursor.to_string());
    db.serve().get(&format!("/v1/tables/t?since={cursor}")).problem(410, "cursor_expired", "no longer");
}

#[test]
fn a_cursor_is_refused_with_other_session_claims() {
    let db = Db::sqlite();
    db.run("CREATE TABLE t (id int)");
    let service = db.builder().config("[auth]\nsession_claims = ['tenant']").start();
    let (_, cursor) = since(&service, "since=start&since_by=id");
    let other = crate::support::token(json!({"scope": "admin", "tenant": "other"}));
    service.send_as(&other, "GET", &format!("/v1/tables/t?{cursor}"), b"").problem(
        400,
        "invalid_option",
        "session claims",
    );
}

#[test]
fn by_a_varchar_a_bound_that_is_not_ascii_is_compared_as_varchar() {
    let db = Db::sql_server();
    db.run("CREATE TABLE t (id int, code varchar(20) COLLATE SQL_Latin1_General_CP1_CI_AS); INSERT INTO t VALUES (1, 'a'), (2, N'é-b')");
    let service = db.serve();
    let (ids, cursor) = since(&service, "since=start&since_by=code");
    db.run("INSERT INTO t VALUES (3, N'éc')");
    assert_eq!([ids, since(&service, &cursor).0], ["12", "3"]);
    // The recording server sorts varchar and nvarchar alike, so only the request shows which was compared.
    assert!(!db.proxy().connections_of(|request| request.mentions("[code] > CAST(@p1 COLLATE")).is_empty());
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn by_a_varchar_no_row_is_missed_where_nvarchar_sorts_otherwise() {
    let db = Db::sql_server();
    db.run("CREATE TABLE t (id int, code varchar(20) COLLATE SQL_Latin1_General_CP1_CI_AS); INSERT INTO t VALUES (1, N'é-c')");
    let service = db.serve();
    let (_, cursor) = since(&service, "since=start&since_by=code");
    // As nvarchar the hyphen is ignored, and this comes first.
    db.run("INSERT INTO t VALUES (2, N'éb')");
    assert_eq!(since(&service, &cursor).0, "2");
}

#[test]
fn a_change_to_a_row_of_today_comes_although_its_date_stays() {
    for declared in ["date", "text"] {
        let db = Db::sqlite();
        db.run(&format!(
            "CREATE TABLE t (id int, at {declared}); INSERT INTO t VALUES (1, '2024-01-01'), (2, date('now'))"
        ));
        let service = db.serve();
        let (_, cursor) = since(&service, "since=start&since_by=at");
        assert_eq!(since(&service, &cursor).0, "");
        db.run("UPDATE t SET id = 3 WHERE id = 2");
        assert_eq!(since(&service, &cursor).0, "3");
    }
}
