//! What a request's database session starts with, and what it leaves.

use serde_json::json;

use crate::support::tds::{Fault, Request, frames};
use crate::support::{Db, token};

const ONE_CONNECTION: &str = "[databases.default]\nmax_connections = 1\n";

#[test]
fn nothing_that_one_request_does_to_its_session_reaches_the_next() {
    let db = Db::sql_server();
    let service = db.with_orders().builder().config(ONE_CONNECTION).start();
    let state = "SELECT DB_NAME() AS db, @@TRANCOUNT AS open_count, @@DATEFIRST AS first_day, OBJECT_ID('tempdb..#left') AS temp, \
                 CAST(SESSION_CONTEXT(N'left') AS int) AS context, (SELECT count(*) FROM orders) AS orders, \
                 (SELECT COALESCE(transaction_isolation_level, 2) FROM sys.dm_exec_sessions WHERE session_id = @@SPID) AS isolation";
    let fresh = service.query(state).file().rows();
    for mess in [
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        "CREATE TABLE #left (n int)",
        "USE master",
        "SET DATEFIRST 3",
        "BEGIN TRANSACTION; DELETE FROM orders",
        "EXEC sp_set_session_context N'left', 1",
        "EXEC('EXEC sp_set_sess' + 'ion_context N''left'', 1')",
    ] {
        assert!(service.query(&format!("{mess}; SELECT 1 AS one")).status < 500);
        assert_eq!(service.query(state).file().rows(), fresh, "{mess}");
    }
}

#[test]
fn chosen_claims_are_read_only_session_context() {
    let db = Db::sql_server();
    let service = db.builder().config(format!("{ONE_CONNECTION}[auth]\nsession_claims = ['tenant']")).start();
    let send = |claims, sql: &str| {
        service.send_as(&token(claims), "POST", "/v1/query", json!({"sql": sql}).to_string().as_bytes())
    };
    let read = "SELECT CAST(SESSION_CONTEXT(N'tenant') AS nvarchar(20)) AS tenant";
    assert_eq!(send(json!({"scope": "admin", "tenant": "O'Neil"}), read).file().rows(), ["O'Neil"]);
    assert_eq!(send(json!({"scope": "admin"}), read).file().rows(), [""]);
    send(json!({"scope": "admin"}), &format!("EXEC sp_set_session_context N'tenant', N'other'; {read}")).problem(
        400,
        "sql_error",
        "read_only",
    );
}

#[test]
fn a_dba_sees_the_application_and_the_caller() {
    let db = Db::sql_server();
    let sql = "SELECT program_name, CAST(context_info AS varbinary(7)) AS caller FROM sys.dm_exec_sessions WHERE session_id = @@SPID";
    assert_eq!(db.serve().query(sql).file().rows(), [format!("parqway|{}", hex::encode("tester\0"))]);
}

/// The catalog's answer about READ_COMMITTED_SNAPSHOT and ALLOW_SNAPSHOT_ISOLATION.
fn settings(db: &Db, values: [u8; 2]) {
    let [first, second] = values.map(|value| [vec![value]]);
    db.proxy().on(
        "snapshot_isolation_state",
        Fault::Answer(frames::result(&[("a", &[0x32], &first), ("b", &[0x30], &second)])),
    );
}

#[test]
fn an_export_reads_a_snapshot_where_it_can_and_says_so() {
    let db = Db::sql_server();
    db.with_orders();
    for (values, name, asked) in
        [([0, 0], "read-committed", 0), ([1, 1], "read-committed-snapshot", 0), ([0, 1], "snapshot", 1)]
    {
        settings(&db, values);
        assert_eq!(db.serve().get("/v1/tables/orders").expect(200).header("parqway-isolation"), name);
        assert_eq!(db.proxy().connections_of(|request| request.mentions("LEVEL SNAPSHOT")).len(), asked);
    }
    settings(&db, [0, 1]);
    db.proxy().on("SELECT [id]", Fault::Answer(frames::error(3952, 16, "not allowed in that database")));
    assert_eq!(db.serve().get("/v1/tables/orders").expect(200).header("parqway-isolation"), "read-committed");
}

#[test]
fn a_transient_error_is_retried_only_where_nothing_could_be_repeated() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let moving = || Fault::Answer(frames::error(40613, 17, "not currently available"));
    ["parqway_test_", "OBJECT_ID(@P1)", "SELECT [id]"].iter().for_each(|request| db.proxy().on(request, moving()));
    assert_eq!(service.get("/v1/tables/orders").file().batch.num_rows(), 4);

    db.proxy().on("AS once", moving());
    assert_eq!(service.query("SELECT 1 AS once").expect(503).header("retry-after"), "5");
    assert_eq!(db.proxy().connections_of(|request: &Request| request.mentions("AS once")).len(), 1);
}

#[test]
fn the_service_starts_without_its_database_and_finds_it_later() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    db.proxy().on("parqway_test_", Fault::Cut(0));
    service.request("GET", "/readyz", &[], b"").expect(503);
    service.request("GET", "/readyz", &[], b"").expect(200);
    service.get("/v1/tables/orders").expect(200);
}

#[test]
#[ignore = "needs a live server: a tape has no locks"]
fn a_lock_is_not_waited_on_for_ever() {
    let db = Db::sql_server();
    let service = db.with_orders().builder().config("[limits]\nlock_wait = '200ms'").start();
    db.run("BEGIN TRANSACTION; UPDATE orders SET amount = 0");
    let answer = service.load("orders?mode=replace", &crate::import::new_orders());
    crate::support::assert_contains(&answer.text().to_lowercase(), "lock");
    assert!(answer.status >= 400);
}
