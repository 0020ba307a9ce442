//! `/v1/jobs`: polling, links, cancelling, idempotency and replicas.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::import::new_orders;
use crate::support::tds::{Fault, Request};
use crate::support::{Answer, Db, Service, assert_contains, eventually, token};

fn export() -> Value {
    json!({"export": {"table": "orders"}})
}

pub fn id(accepted: &Answer) -> String {
    serde_json::from_slice::<Value>(&accepted.expect(202).body).unwrap()["id"].as_str().unwrap().to_owned()
}

fn with_key(service: &Service, key: &str, path: &str, body: &[u8]) -> Answer {
    service.request(
        "POST",
        path,
        &[("authorization", &format!("Bearer {}", token(json!({"scope": "admin"})))), ("idempotency-key", key)],
        body,
    )
}

/// One of any number that share this folder.
pub fn replica(db: &Db, shared: &TempDir) -> Service {
    replica_with(db, shared, "lease = '3s'")
}

/// `more_config` goes on from `[jobs]`.
pub fn replica_with(db: &Db, shared: &TempDir, more_config: &str) -> Service {
    let folder = shared.path().display();
    db.builder()
        .config(format!("[stores.shared]\nfolder = '{folder}'\n[jobs]\nstore = 'shared'\n{more_config}"))
        .start()
}

on_each_engine! {
    fn a_job_takes_the_direct_routes_words_and_gives_the_same_file(db) {
        let service = db.with_orders().serve();
        let words = json!({"table": "orders", "columns": ["id", "amount"], "filter": ["id:gt:1", "id:lt:4"], "order": "-id", "limit": 5, "delta": true});
        let done = service.job(json!({"export": words})).json();
        let file = service.follow(done["download_url"].as_str().unwrap(), &[]).file();
        assert!(file.bytes == service.get("/v1/tables/orders?columns=id,amount&filter=id:gt:1&filter=id:lt:4&order=-id&limit=5&delta=true").body);
        assert_eq!([&done["rows"], &done["bytes"], &done["percent"]], [&json!(2), &json!(file.bytes.len()), &json!(100)]);
        assert_eq!(done["sha256"], hex::encode(openssl::sha::sha256(&file.bytes)));

        let by_sql = json!({"export": {"sql": "SELECT id FROM orders WHERE amount > @least", "params": {"least": 12.3}}});
        assert_eq!(service.job(by_sql).json()["rows"], 1);
        service.job(json!({"export": {"sql": "SELECT nope FROM orders"}})).problem(400, "sql_error", "nope");
    }
}

#[test]
fn a_job_that_could_never_run_is_refused_at_once() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    for (job, status, code, cause) in [
        (json!({}), 400, "invalid_request", "`export`"),
        (json!({"export": {"table": "orders", "sql": "SELECT 1"}}), 400, "invalid_request", "one of"),
        (json!({"export": {"table": "absent"}}), 404, "unknown_table", "absent"),
        (json!({"export": {"table": "orders", "partition_by": "id"}}), 400, "invalid_option", "partition_by"),
        (
            json!({"export": {"table": "orders"}, "to": {"store": "absent", "path": "a"}}),
            400,
            "invalid_option",
            "no store",
        ),
    ] {
        service.post("/v1/jobs", job).problem(status, code, cause);
    }
    service.send_as(&token(json!({"scope": "write"})), "POST", "/v1/jobs", export().to_string().as_bytes()).problem(
        403,
        "insufficient_scope",
        "read",
    );
}

#[test]
fn a_result_takes_ranges_and_conditions() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let link = service.job(export()).json()["download_url"].as_str().unwrap().to_owned();
    let whole = service.follow(&link, &[]);
    let (length, e_tag) = (whole.body.len(), whole.header("etag"));
    for (range, part) in [("0-3", 0..4), ("-8", length - 8..length), ("10-", 10..length), ("5-999999", 5..length)] {
        let answer = service.follow(&link, &[("range", &format!("bytes={range}")), ("if-range", e_tag)]);
        assert_eq!(
            answer.expect(206).header("content-range"),
            format!("bytes {}-{}/{length}", part.start, part.end - 1)
        );
        assert_eq!(answer.body, whole.body[part]);
    }
    service.follow(&link, &[("range", &format!("bytes={length}-"))]).problem(416, "invalid_range", "bytes");
    service.follow(&link, &[("range", "bytes=0-3"), ("if-range", "\"other\"")]).expect(200);
    service.follow(&link, &[("if-none-match", e_tag)]).expect(304);
    assert_eq!(
        service.request("HEAD", &link[link.find("/v1/").unwrap()..], &[], b"").header("content-length"),
        length.to_string()
    );
}

#[test]
fn a_link_opens_one_thing_for_a_while_and_a_job_is_its_callers_own() {
    let db = Db::sqlite();
    let service = db.with_orders().builder().env("PARQWAY_LOG", "trace").config("[jobs]\nlink_lifetime = '2s'").start();
    let (first, second) = (service.post("/v1/jobs", export()), service.post("/v1/jobs", export()));
    let (status, link) =
        (first.header("location"), service.outcome(&first).json()["download_url"].as_str().unwrap().to_owned());
    for forged in [
        status.replace('?', "/result?"),
        link.replace("/result", ""),
        link.replace("expires=", "expires=9"),
        link.replace(&id(&first), &id(&second)),
    ] {
        service.follow(&forged, &[]).problem(403, "invalid_link", "signature");
    }
    service.request("DELETE", &status[status.find("/v1/").unwrap()..], &[], b"").expect(401);
    eventually("the links expired", || [&link, status].map(|link| service.follow(link, &[]).status) == [403; 2]);
    assert!(!service.log().contains(link.rsplit('=').next().unwrap()));

    let (path, other) = (format!("/v1/jobs/{}", id(&first)), token(json!({"sub": "other", "scope": "admin"})));
    service.send_as(&other, "GET", &path, b"").problem(404, "unknown_job", "no such job");
    assert_eq!(service.send_as(&other, "GET", "/v1/jobs", b"").json()["jobs"], json!([]));
    // The same subject with fewer rights.
    service.send_as(&token(json!({"scope": "metrics"})), "GET", &path, b"").expect(404);
    assert_eq!(service.get("/v1/jobs").json()["jobs"].as_array().unwrap().len(), 2);
    service.get(&format!("{path}/result")).file();
    service.send("DELETE", &format!("{path}?forget=true"), b"").expect(204);
    service.get(&path).expect(404);
}

#[test]
fn links_are_right_behind_a_proxy() {
    let db = Db::sqlite();
    let bearer = format!("Bearer {}", token(json!({"scope": "read"})));
    let headers = [
        ("authorization", bearer.as_str()),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-host", "data.example"),
        ("x-forwarded-prefix", "/pq"),
    ];
    for (config, start) in [
        ("", "https://data.example/pq/v1/jobs/"),
        ("public_url = 'https://set.example/'", "https://set.example/v1/jobs/"),
    ] {
        db.run("CREATE TABLE IF NOT EXISTS orders (id int)");
        let answer =
            db.builder().config(config).start().request("POST", "/v1/jobs", &headers, export().to_string().as_bytes());
        assert!(answer.header("location").starts_with(start), "{}", answer.header("location"));
    }
}

#[test]
fn a_job_and_its_result_are_forgotten_in_time() {
    let db = Db::sqlite();
    let service = db.with_orders().builder().config("[jobs]\nkeep = '1s'").start();
    let accepted = service.post("/v1/jobs", export());
    service.outcome(&accepted).expect(200);
    eventually("its files were deleted", || {
        service.folder.path().join("parqway-jobs").read_dir().unwrap().count() == 0
    });
    service.follow(accepted.header("location"), &[]).expect(404);
}

#[test]
fn a_key_makes_a_job_or_an_import_run_once() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let start = |job: Value| with_key(&service, "a", "/v1/jobs", job.to_string().as_bytes());
    assert_eq!(id(&start(export())), id(&start(export())));
    start(json!({"export": {"table": "orders", "limit": 1}})).problem(422, "idempotency_key_reused", "another request");

    // A try that changed nothing does not use the key up.
    db.run("CREATE TABLE t (id int CHECK (id > 9), amount real)");
    with_key(&service, "b", "/v1/tables/t", &new_orders()).problem(409, "constraint_violated", "CHECK");
    db.run("DROP TABLE t; CREATE TABLE t (id int, amount real)");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(with_key(&service, "b", "/v1/tables/t", &new_orders()).json()["rows"], 2));
        }
    });
    // Nor does forgetting that try free it.
    for job in service.get("/v1/jobs").json()["jobs"].as_array().unwrap().iter().filter(|job| job["state"] == "failed")
    {
        service.send("DELETE", &format!("/v1/jobs/{}?forget=true", job["id"].as_str().unwrap()), b"").expect(204);
    }
    with_key(&service, "b", "/v1/tables/t", &new_orders()).expect(200);
    assert_eq!(db.rows("SELECT count(*) FROM t"), ["2"]);
    with_key(&service, "b", "/v1/tables/t", b"other").problem(422, "idempotency_key_reused", "another request");
    for _ in 0..2 {
        with_key(&service, "c", "/v1/tables/fresh?mode=create", &new_orders()).expect(200);
    }
}

#[test]
fn any_replica_can_cancel_a_job_and_a_dead_ones_job_fails() {
    let (db, shared) = (Db::sql_server(), TempDir::new().unwrap());
    let (mut runner, other) = (replica(db.with_orders(), &shared), replica(&db, &shared));
    let stalled = |count| {
        db.proxy().on("SELECT [id]", Fault::Stall(0));
        let accepted = runner.post("/v1/jobs", export());
        eventually("the scan began", || {
            db.proxy().connections_of(|request| request.mentions("SELECT [id]")).len() == count
        });
        accepted
    };
    let accepted = stalled(1);
    eventually("the other saw it run", || other.follow(accepted.header("location"), &[]).text().contains("running"));
    other.send("DELETE", &format!("/v1/jobs/{}", id(&accepted)), b"").expect(202);
    other.outcome(&accepted).problem(409, "job_cancelled", "cancelled");
    eventually("its query was cancelled", || !db.proxy().connections_of(Request::is_attention).is_empty());

    let accepted = stalled(2);
    runner.child.kill().unwrap();
    other.outcome(&accepted).problem(500, "job_lost", "stopped");
}

#[test]
fn a_replica_that_dies_while_it_commits_leaves_the_outcome_unknown_and_the_key_used() {
    let (db, shared) = (Db::sql_server(), TempDir::new().unwrap());
    std::fs::write(shared.path().join("new.parquet"), new_orders()).unwrap();
    let (mut runner, other) = (replica(db.with_orders(), &shared), replica(&db, &shared));
    let job = json!({"import": {"table": "orders"}, "from": {"store": "shared", "path": "new.parquet"}}).to_string();
    db.proxy().on("COMMIT TRANSACTION", Fault::Stall(0));
    let accepted = with_key(&runner, "once", "/v1/jobs", job.as_bytes());
    eventually("the commit was sent", || {
        !db.proxy().connections_of(|request| request.mentions("COMMIT TRANSACTION")).is_empty()
    });
    runner.child.kill().unwrap();

    assert_contains(
        &other.outcome(&accepted).problem(502, "outcome_unknown", "committed").to_string(),
        "Look at the table",
    );
    assert_eq!(id(&with_key(&other, "once", "/v1/jobs", job.as_bytes())), id(&accepted));
}

#[test]
fn a_jobs_own_words_do_not_take_a_querys_parameters_and_an_empty_list_is_none() {
    let db = Db::sqlite();
    let service =
        db.builder().config("[queries.echo]\nsql = 'SELECT @table AS t'\nparams.table = { type = 'int' }").start();
    let done = service.job(json!({"export": {"query": "echo", "params": {"table": 7}, "order": []}})).json();
    assert_eq!(service.follow(done["download_url"].as_str().unwrap(), &[]).file().rows(), ["7"]);
}

#[test]
fn a_table_is_copied_by_an_import_from_a_query() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let job =
        json!({"import": {"table": "copy", "mode": "create"}, "from": {"table": "orders", "filter": ["id:lt:3"]}});
    assert_eq!(service.job(job).json()["scan"], json!(null));
    assert_eq!(db.rows("SELECT id, customer FROM copy"), ["1|Ada", "2|Zoë"]);
}

#[test]
fn an_empty_list_of_columns_is_an_error_and_not_all_of_them() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let copy = |mut words: Value| {
        words["table"] = json!("orders");
        json!({"import": words, "from": {"table": "orders"}})
    };
    for job in [
        json!({"export": {"table": "orders", "columns": []}}),
        json!({"export": {"table": "orders", "columns": [], "embed": "*"}}),
        json!({"export": {"sql": "SELECT * FROM orders", "columns": []}}),
        copy(json!({"columns": [], "mode": "replace"})),
        copy(json!({"keys": [], "mode": "upsert"})),
    ] {
        service.post("/v1/jobs", job).problem(400, "invalid_option", "is empty");
    }
    // As a shell leaves an option whose variable is not set.
    for option in ["columns", "limit", "since", "db", "filter"] {
        service.get(&format!("/v1/tables/orders?{option}=")).problem(400, "invalid_option", "");
    }
}

#[test]
fn a_late_cancel_forgets_neither_the_result_nor_the_key() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    let job = json!({"import": {"table": "copy", "mode": "create"}, "from": {"table": "orders"}}).to_string();
    let start = || with_key(&service, "once", "/v1/jobs", job.as_bytes());
    let accepted = start();
    service.outcome(&accepted).expect(200);
    let path = format!("/v1/jobs/{}", id(&accepted));
    service.send("DELETE", &path, b"").problem(409, "job_finished", "is over");
    assert_eq!(id(&start()), id(&accepted));

    service.send("DELETE", &format!("{path}?forget=true"), b"").expect(204);
    service.follow(accepted.header("location"), &[]).expect(404);
    start().problem(409, "table_exists", "copy");
}

#[test]
fn a_key_holds_whatever_scopes_its_retry_has() {
    let db = Db::sqlite();
    db.run("CREATE TABLE t (id int, amount real)");
    let service = db.builder().config("[roles.loader]\ntables = ['t']").start();
    let load = |scope: &str| {
        let headers =
            [("authorization", &*format!("Bearer {}", token(json!({"scope": scope})))), ("idempotency-key", "k")];
        service.request("POST", "/v1/tables/t", &headers, &new_orders())
    };
    for scope in ["read write", "write", "admin"] {
        assert_eq!(load(scope).json()["rows"], 2);
    }
    load("write loader").problem(422, "idempotency_key_reused", "grants that this one lacks");
    assert_eq!(db.rows("SELECT count(*) FROM t"), ["2"]);
}

#[test]
fn a_key_holds_although_its_failed_first_try_expires_during_the_second() {
    use std::io::Write;

    let db = Db::sqlite();
    db.run("CREATE TABLE t (id int)");
    let service = db.builder().config("[jobs]\nkeep = '3s'").start();
    with_key(&service, "k", "/v1/tables/t", b"id\nx\n").expect(422);
    let mut second =
        service.open("POST /v1/tables/t HTTP/1.1", "Idempotency-Key: k\r\nConnection: close\r\nContent-Length: 5\r\n");
    let records = service.folder.path().join("parqway-jobs");
    eventually("the first try was deleted", || crate::stores::files(&records).is_empty());
    second.write_all(b"id\n1\n").unwrap();
    assert_contains(&std::io::read_to_string(second).unwrap(), "200 OK");
    with_key(&service, "k", "/v1/tables/t", b"id\n1\n").expect(200);
    assert_eq!(db.rows("SELECT count(*) FROM t"), ["1"]);
}

#[test]
fn a_load_gets_its_true_outcome_while_the_jobs_store_is_down() {
    let (db, shared) = (Db::sql_server(), TempDir::new().unwrap());
    let service = replica_with(db.with_orders(), &shared, "");
    let (records, away) = (shared.path().join("_parqway_jobs/records"), shared.path().join("away"));
    db.proxy().on("COMMIT TRANSACTION", Fault::Delay(std::time::Duration::from_millis(500)));
    let (answer, listed) = std::thread::scope(|scope| {
        let loading = scope.spawn(|| service.load("orders?max_rejects=1", &new_orders()));
        eventually("the commit was sent", || {
            !db.proxy().connections_of(|request| request.mentions("COMMIT TRANSACTION")).is_empty()
        });
        let listed = service.get("/v1/jobs").json();
        // A link to itself fails every call.
        std::fs::rename(&records, &away).unwrap();
        std::os::unix::fs::symlink("records", &records).unwrap();
        (loading.join().unwrap(), listed)
    });
    assert_eq!(answer.json()["rows"], 2);

    let path = format!("/v1/jobs/{}", listed["jobs"][0]["id"].as_str().unwrap());
    service.get(&path).problem(503, "jobs_unavailable", "cannot be read");
    std::fs::remove_file(&records).unwrap();
    std::fs::rename(&away, &records).unwrap();
    eventually("its end was recorded", || service.get(&path).status == 200);
}

#[test]
fn a_failed_job_is_never_polled_as_a_503() {
    let db = Db::sql_server();
    let service = db.serve();
    db.proxy().on("AS once", Fault::Answer(crate::support::tds::frames::error(40613, 17, "not currently available")));
    let answer = service.job(json!({"export": {"sql": "SELECT 1 AS once"}}));
    answer.problem(502, "database_unavailable", "not currently available");
    assert_eq!(answer.header("retry-after"), "");
}
