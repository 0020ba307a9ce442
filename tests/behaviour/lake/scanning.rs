//! What a lake reads, and what it says that it read.

use serde_json::{Value, json};

use super::{lake, put, rows};
use crate::support::Service;

/// Four partitions of five row groups, whose ids rise.
fn with_parts(service: &Service) {
    for part in 0..4 {
        let sql = format!(
            "SELECT value AS id, repeat(CAST(value AS varchar), 20) AS wide FROM range({}, {})",
            part * 5000,
            part * 5000 + 5000
        );
        let file = service.post("/v1/query?row_group_rows=1000&compression=none", json!({"sql": sql}));
        put(service, &format!("t/part={part}/a.parquet"), &file.expect(200).body);
    }
}

fn share(scan: &Value) -> f64 {
    let [scanned, skipped] = ["bytes_scanned", "bytes_skipped"].map(|name| scan[name].as_f64().unwrap());
    scanned / (scanned + skipped)
}

#[test]
fn only_the_needed_columns_partitions_and_row_groups_are_read() {
    let service = lake("");
    with_parts(&service);
    for (options, export, rows, files, shares) in [
        ("", json!({}), 20_000, 4, 0.95..1.001),
        ("columns=id", json!({"columns": "id"}), 20_000, 4, 0.05..0.15),
        ("filter=part:eq:2", json!({"filter": "part:eq:2"}), 5000, 1, 0.2..0.3),
        ("filter=id:in:6500,6600", json!({"filter": "id:in:6500,6600"}), 2, 1, 0.01..0.07),
        ("limit=100", json!({"limit": 100}), 100, 1, 0.01..0.07),
        ("columns=part", json!({"columns": "part"}), 20_000, 0, 0.0..0.001),
    ] {
        let (mut export, estimate) = (export, service.get(&format!("/v1/tables/t/schema?{options}")).json());
        export["table"] = "t".into();
        let done = service.job(json!({"export": export})).json();
        assert_eq!(done["rows"], rows);
        for scan in [&estimate["scan"], &done["scan"]] {
            assert_eq!(
                (&scan["files_scanned"], &scan["files_skipped"]),
                (&files.into(), &(4 - files).into()),
                "{options}"
            );
            assert!(shares.contains(&share(scan)), "{options}: {scan}");
        }
    }
}

#[test]
fn the_audit_line_and_the_metrics_have_the_figures() {
    let service = lake("");
    with_parts(&service);
    let sql = "SELECT count(*), max(id) FROM t WHERE part % 2 = 1 AND _file_name = 'a.parquet'";
    assert_eq!(service.post("/v1/query/schema", json!({"sql": sql})).json()["scan"]["files_scanned"], 2);
    assert_eq!(rows(&service, sql), ["10000|19999"]);
    crate::support::eventually("it is counted", || service.metric(r#"lake_files_total{state="skipped"}"#) == 2);
    let line = service.audit().pop().unwrap();
    assert_eq!((&line["files_scanned"], &line["files_skipped"]), (&2.into(), &2.into()));
    assert_eq!(line["bytes_scanned"], service.metric(r#"lake_bytes_total{state="scanned"}"#));
}
