//! Every error is problem+json, the router's own too.

use crate::support::{Db, assert_contains};

#[test]
fn an_unknown_route_or_method_is_a_problem() {
    let db = Db::sqlite();
    let service = db.serve();
    service.get("/v2/tables").problem(404, "unknown_route", "/v2/tables");
    service.get("/docs/missing.js").problem(404, "unknown_route", "missing.js");
    let answer = service.send("DELETE", "/v1/query", b"");
    answer.problem(405, "method_not_allowed", "DELETE");
    assert_eq!(answer.header("allow"), "POST");
}

#[test]
fn a_malformed_url_is_a_problem() {
    let db = Db::sqlite();
    let service = db.with_orders().serve();
    service.get("/v1/tables/%FF").problem(400, "invalid_table_name", "UTF-8");
    service.get("/v1/tables/%5Borders").problem(400, "invalid_table_name", "bracket");
    service.get("/v1/tables/orders?filter=customer:eq:Zo%EB").problem(400, "invalid_option", "UTF-8");
}

#[test]
fn a_malformed_body_is_a_problem() {
    let db = Db::sqlite();
    let service = db.serve();
    for (body, cause) in [
        (&b"SELECT 1"[..], "not a query in JSON"),
        (b"", "not a query in JSON"),
        (br#"{"query": "SELECT 1"}"#, "unknown field `query`"),
        (br#"{"sql": " "}"#, "empty"),
        (b"{\"sql\": \"SELECT '\xe9'\"}", "not UTF-8"),
    ] {
        service.send("POST", "/v1/query", body).problem(400, "invalid_request", cause);
    }
    service.send("POST", "/v1/query", &vec![b' '; (2 << 20) + 1]).problem(413, "body_too_large", "2 MiB");
}

#[test]
fn a_problems_id_is_in_the_log_and_its_values_are_not() {
    let db = Db::sqlite();
    let service = db.with_orders().builder().env("PARQWAY_LOG", "trace").start();
    let problem = service.get("/v1/tables/orders?filter=id:eq:hunter2").problem(400, "invalid_option", "hunter2");
    assert_contains(&service.log(), problem["request_id"].as_str().unwrap());
    assert!(!service.log().contains("hunter2"));
}

#[test]
fn a_refused_upload_says_that_its_connection_closes() {
    let db = Db::sqlite();
    let service = db.serve();
    assert_eq!(service.load("absent", b"a\n1\n").expect(404).header("connection"), "close");
    assert_eq!(service.get("/v1/tables/absent").expect(404).header("connection"), "");
}
