//! No mistake in a token or in the roles widens access, and no route shows what the grants do not.

use serde_json::{Value, json};

use crate::import::new_orders;
use crate::support::tds::{Fault, frames};
use crate::support::{Answer, Builder, Db, Service, assert_contains, token};

const ANALYST: &str = "[roles.analyst]\ntables = ['orders']\n";

fn send(service: &Service, claims: &Value, path: &str, body: &[u8]) -> Answer {
    service.send_as(&token(claims.clone()), if body.is_empty() { "GET" } else { "POST" }, path, body)
}

fn sql(service: &Service, route: &str, sql: &str) -> Answer {
    let body = if route == "/v1/jobs" { json!({"export": {"sql": sql}}) } else { json!({"sql": sql}) };
    let answer = send(service, &json!({"scope": "query", "roles": ["analyst"]}), route, body.to_string().as_bytes());
    if answer.status == 202 { service.outcome(&answer) } else { answer }
}

fn with_secrets(db: &Db) -> &Db {
    db.with_orders()
        .run("CREATE TABLE secrets (id int, word nvarchar(20)); INSERT INTO secrets VALUES (1, N'swordfish')");
    db
}

on_each_engine! {
    fn a_role_that_is_not_configured_grants_nothing(db) {
        let service = with_secrets(db).builder().config(ANALYST).start();
        for claims in [
            json!({"scope": "read", "roles": ["analyts"]}),
            json!({"scope": "read", "roles": "Analyst"}),
            json!({"scope": "read analyts"}),
            json!({"roles": ["admin", "removed"]}),
        ] {
            for path in ["/v1/tables", "/v1/tables/secrets", "/v1/tables/orders", "/v1/tables/orders/splits?count=2"] {
                send(&service, &claims, path, b"").problem(403, "not_granted", "is not configured");
            }
        }
        let null_roles = json!({"iss": "parqway", "aud": "parqway", "exp": 4_000_000_000_u64, "scope": "read", "roles": null});
        service.send_as(&crate::support::sign(&null_roles), "GET", "/v1/tables", b"").expect(403);
        send(&service, &json!({"scope": "read", "roles": []}), "/v1/tables", b"").expect(403);
        send(&service, &json!({"scope": "read", "roles": [7]}), "/v1/tables", b"").problem(401, "invalid_token", "`roles`");
        send(&service, &json!({"scope": "read", "roles": ["analyst", "other"]}), "/v1/tables/orders", b"").expect(200);
    }

    fn an_error_names_no_table_outside_the_grants(db) {
        db.with_orders().run("CREATE TABLE payroll (id int REFERENCES orders (id)); INSERT INTO payroll VALUES (1)");
        let service = db.builder().config(ANALYST).start();
        let replace = || send(&service, &json!({"scope": "write analyst"}), "/v1/tables/orders?mode=replace", &new_orders());
        assert!(!replace().problem(409, "constraint_violated", "").to_string().contains("payroll"));
        db.run("CREATE TABLE bonuses (id int REFERENCES orders (id) ON DELETE CASCADE)");
        assert!(!replace().problem(409, "replace_cascades", "another table").to_string().contains("bonuses"));
    }
}

#[test]
fn a_token_is_made_only_for_a_configured_role() {
    let mint = |role| Builder::new("token").args(["--scope", "read", "--role", role]).config(ANALYST).output();
    assert!(mint("analyst").0);
    let (is_made, printed) = mint("analyts");
    assert!(!is_made);
    assert_contains(&printed, "there is no role `analyts`");
}

#[test]
fn a_role_that_could_be_mistaken_for_something_else_is_refused() {
    for (config, cause) in [
        ("[roles.read]\ntables = ['orders']", "name of a scope"),
        ("[roles.email]\ntables = ['orders']", "ignored word"),
        ("[roles.analyst]\ntabels = ['orders']", "tabels"),
        (
            "[databases.default]\nurl = 'Server=x;User Id=u'\nrole_query_urls.gone = 'Server=x;User Id=u'",
            "no role `gone`",
        ),
    ] {
        assert_contains(&Builder::new("serve").config(config).refusal(), cause);
    }
}

#[test]
fn words_for_other_services_can_be_ignored() {
    let service = Builder::new("serve").config("[auth]\nignored_words = ['mail.send']").start();
    send(&service, &json!({"scope": "openid mail.send read"}), "/v1/tables", b"").expect(200);
}

#[test]
fn a_roles_sql_on_sqlite_reads_only_its_tables() {
    let db = Db::sqlite();
    with_secrets(&db).run("CREATE VIEW words AS SELECT word FROM secrets");
    let service = db.builder().config("[roles.analyst]\ntables = ['orders', 'words']").start();
    for route in ["/v1/query", "/v1/query/schema", "/v1/jobs"] {
        for hidden in [
            "SELECT * FROM secrets",
            "SELECT * FROM absent",
            "SELECT nope FROM main.SECRETS",
            "SELECT count(*) FROM orders WHERE id IN (SELECT id FROM secrets)",
            "WITH words AS (SELECT * FROM secrets) SELECT * FROM words",
            "SELECT count(*) FROM sqlite_master",
            "SELECT * FROM pragma_table_info('secrets')",
            "SELECT name FROM dbstat",
            "SELECT name FROM (SELECT 'secrets' AS name) NATURAL JOIN sqlite_schema",
            "SELECT name FROM (SELECT 'secrets' AS name) JOIN temp.dbstat USING (name)",
            "SELECT 1 FROM temp.sqlite_temp_master",
            "EXPLAIN SELECT * FROM words",
        ] {
            sql(&service, route, hidden).problem(403, "not_granted", "`query`");
        }
    }
    let granted = "WITH two AS (SELECT value FROM json_each('[1,2]')) SELECT count(*) AS n FROM orders, two, words";
    assert_eq!(sql(&service, "/v1/query", granted).file().rows(), ["8"]);
}

#[test]
fn a_roles_sql_on_sql_server_needs_a_login_of_its_own() {
    let db = Db::sql_server();
    let login = with_secrets(&db).reader(&["SELECT ON orders"]);
    let general = db.builder().env("PARQWAY_QUERY_DATABASE_URL", db.url()).config(ANALYST).start();
    for route in ["/v1/query", "/v1/query/schema", "/v1/jobs"] {
        sql(&general, route, "SELECT * FROM secrets").problem(403, "query_login_required", "role");
    }

    let config = format!("{ANALYST}[databases.default]\nrole_query_urls.analyst = '{login}'");
    let own = db.builder().env("PARQWAY_QUERY_DATABASE_URL", db.url()).config(&config).start();
    assert_eq!(sql(&own, "/v1/query", "SELECT count(*) AS n FROM orders").file().rows(), ["4"]);
    sql(&own, "/v1/query", "SELECT * FROM secrets").denial("secrets");

    let check = || Builder::new("check").env("PARQWAY_DATABASE_URL", db.url()).config(&config).output().1;
    assert_contains(&check(), "ok    database default, query login of role analyst");
    db.run("GRANT SELECT ON secrets TO parqway_test_reader");
    assert_contains(&check(), "it sees dbo.secrets, which the role does not list");
}

#[test]
fn a_jobs_result_is_hidden_once_its_token_no_longer_has_the_grants() {
    let (db, shared) = (Db::sqlite(), tempfile::TempDir::new().unwrap());
    let serve = |roles: &str| crate::jobs::replica_with(&db, &shared, roles);
    let (wide, analyst) = (json!({"scope": "read"}), json!({"scope": "read", "roles": ["analyst"]}));
    with_secrets(&db);
    let before = serve("[roles.analyst]\ntables = ['orders', 'secrets']");
    let result_of = |claims| {
        let done = before.outcome(&send(&before, claims, "/v1/jobs", br#"{"export": {"table": "secrets"}}"#)).json();
        format!("/v1/jobs/{}/result", done["id"].as_str().unwrap())
    };
    let (of_wide, of_analyst) = (result_of(&wide), result_of(&analyst));
    send(&before, &json!({"scope": "read", "roles": ["analyts"]}), &of_wide, b"").expect(404);

    let narrowed = serve(ANALYST);
    send(&narrowed, &analyst, &of_analyst, b"").expect(404);
    assert_eq!(send(&narrowed, &analyst, "/v1/jobs", b"").json()["jobs"], json!([]));
    send(&serve("[roles.analyst]\ntables = ['orders', 'secrets', 'more']"), &analyst, &of_analyst, b"").expect(200);
}

/// The catalog's answer about a table's security policies: 1 for some, and NULL if the login cannot see them.
fn row_security(db: &Db, found: Option<i64>) {
    let value = found.map_or(vec![0], |found| frames::short(&found.to_le_bytes()));
    db.proxy().on("AS row_security", Fault::Answer(frames::result(&[("", &[0x26, 8], &[value])])));
}

#[test]
fn replace_truncates_only_where_no_policy_can_hide_rows() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let truncations = || db.proxy().connections_of(|request| request.mentions("TRUNCATE")).len();
    for found in [Some(1), None] {
        row_security(&db, found);
        service.load("orders?mode=replace", &new_orders()).expect(200);
        assert_eq!(truncations(), 0);
    }
    service.load("orders?mode=replace", &new_orders()).expect(200);
    assert_eq!(truncations(), 1);
}

#[test]
fn replace_is_refused_where_a_cascade_within_the_table_could_reach_hidden_rows() {
    let db = Db::sql_server();
    db.run("CREATE TABLE tree (id int PRIMARY KEY); INSERT INTO tree VALUES (1), (2)");
    let service = db.serve();
    // Microsoft's server does not allow such a key, so the answer that the table refers to itself is made up.
    let nvarchar = [&[0xe7, 0, 1][..], &frames::LATIN1].concat();
    let [schema, name] = ["dbo", "tree"].map(|text| [frames::long(&frames::utf16(text))]);
    for _ in 0..4 {
        db.proxy().on(
            "delete_referential_action",
            Fault::Answer(frames::result(&[("", &nvarchar, &schema), ("", &nvarchar, &name)])),
        );
    }
    (0..2).for_each(|_| row_security(&db, Some(1)));
    service.load("tree?mode=replace", b"id\n7\n").problem(409, "replace_cascades", "row-level security");
    assert_eq!(db.rows("SELECT count(*) FROM tree"), ["2"]);
    service.load("tree?mode=replace", b"id\n7\n").expect(200);
}

#[test]
fn change_tracking_is_refused_where_a_policy_may_hide_rows() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    let start = |found| {
        crate::increments::tracked_versions(&db, 0, 5);
        row_security(&db, found);
        service.get("/v1/tables/orders?since=start&since_by=change_tracking")
    };
    start(Some(1)).problem(400, "invalid_option", "row-level security");
    start(None).problem(403, "permission_denied", "VIEW DEFINITION");
}

/// Shows the test login only the orders whose `customer` is its own name.
fn add_policy(db: &Db) {
    db.run("CREATE FUNCTION dbo.own(@name nvarchar(20)) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok WHERE USER_NAME() IN (@name, 'dbo')");
    db.run("CREATE SECURITY POLICY dbo.by_name ADD FILTER PREDICATE dbo.own(customer) ON dbo.orders");
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn replace_under_a_real_policy_keeps_hidden_rows() {
    let db = Db::sql_server();
    add_policy(db.with_orders());
    let service = Builder::serving(&db.reader(&["SELECT, INSERT, DELETE, ALTER ON orders"])).start();
    service.load("orders?mode=replace", &new_orders()).expect(200);
    assert_eq!(db.rows("SELECT count(*) FROM orders"), ["6"]);
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn change_tracking_under_a_real_policy_is_refused() {
    let db = Db::sql_server();
    add_policy(db.with_orders());
    db.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON");
    db.run("ALTER TABLE orders ENABLE CHANGE_TRACKING");
    db.serve().get("/v1/tables/orders?since=start&since_by=change_tracking").problem(
        400,
        "invalid_option",
        "row-level",
    );
}

#[test]
fn a_staging_table_is_denied_to_everyone_as_it_is_made() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    service.load("orders?parallel=2", &new_orders()).expect(200);
    crate::support::eventually("its connections were given back", || {
        db.proxy().connections_of(|request| request.resets).len() == 3
    });
    let denies = |request: &crate::support::tds::Request| {
        request.mentions("CREATE TABLE parqway_stage.") && request.mentions("DENY SELECT")
    };
    assert_eq!(db.proxy().connections_of(denies).len(), 1);
}

#[test]
#[ignore = "needs Microsoft's SQL Server"]
fn a_login_that_reads_the_whole_database_cannot_read_a_staging_table() {
    let db = Db::sql_server();
    let login = db.with_orders().reader(&[]);
    db.run("ALTER ROLE db_datareader ADD MEMBER parqway_test_reader");
    let service = db.builder().env("PARQWAY_QUERY_DATABASE_URL", login).start();
    db.proxy().on("ignore_dup_key", Fault::Delay(std::time::Duration::from_secs(5)));
    std::thread::scope(|scope| {
        scope.spawn(|| service.load("orders?parallel=2", &new_orders()).json());
        crate::support::eventually("the rows were staged", || {
            !db.proxy().connections_of(|request| request.mentions("ignore_dup_key")).is_empty()
        });
        let stage = db.rows("SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID('parqway_stage')").remove(0);
        service.query(&format!("SELECT * FROM parqway_stage.{stage}")).denial(&stage);
    });
}
