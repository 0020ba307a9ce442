//! A lake shows only the tables that are granted, and only the files that are in it.

use serde_json::json;

use super::{lake, put, with_sales};
use crate::filters::{VISITS, WHOLE_DAYS, ids};
use crate::support::token;

#[test]
fn a_roles_sql_reads_only_its_tables() {
    let service = lake("[roles.analyst]\nscopes = ['query']\ntables = ['sales']");
    put(with_sales(&service), "secrets.csv", "word\nswordfish\n");
    put(&service, "damaged.parquet", "PAR1");
    let send = |route: &str, sql: &str| {
        service.send_as(
            &token(json!({"roles": ["analyst"]})),
            "POST",
            route,
            json!({"sql": sql}).to_string().as_bytes(),
        )
    };
    for route in ["/v1/query", "/v1/query/schema"] {
        for hidden in [
            "SELECT * FROM secrets",
            "SELECT * FROM absent",
            "SELECT * FROM damaged",
            "SELECT * FROM sales WHERE EXISTS (SELECT 1 FROM dbo.[SECRETS])",
            "WITH sales AS (SELECT * FROM secrets) SELECT * FROM sales",
        ] {
            send(route, hidden).problem(403, "not_granted", "`query`");
        }
    }
    let granted = "WITH secrets AS (SELECT * FROM sales) SELECT count(*) FROM secrets, generate_series(1, 2)";
    assert_eq!(send("/v1/query", granted).file().rows(), ["8"]);
}

#[test]
fn a_link_that_leads_out_of_the_lakes_prefix_is_refused() {
    let service = lake("prefix = 'open'");
    put(&service, "open/own.csv", "word\nhello\n");
    put(&service, "closed/secrets.csv", "word\nswordfish\n");
    std::os::unix::fs::symlink("../closed", service.folder.path().join("lake/open/linked")).unwrap();
    service.get("/v1/tables/linked").problem(400, "invalid_path", "symbolic link");
    service.get("/v1/tables/own").expect(200);
}

#[test]
fn a_date_in_a_filter_means_the_whole_day() {
    let service = lake("");
    put(&service, "visits.csv", VISITS);
    for (filter, expected) in WHOLE_DAYS {
        assert_eq!(ids(&service, filter), expected, "{filter}");
    }
}
