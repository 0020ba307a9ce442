//! The spec, and the pages that the service serves.

use crate::support::{Db, assert_contains};

#[test]
fn the_committed_spec_is_the_served_one() {
    let served = Db::sqlite().serve().request("GET", "/openapi.json", &[], b"").json();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json");
    if std::env::var_os("PARQWAY_TEST_RECORD").is_some() {
        std::fs::write(path, format!("{served:#}\n")).unwrap();
    }
    let committed: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(committed == served, "openapi/openapi.json is stale: run this test with PARQWAY_TEST_RECORD=1");
}

#[test]
fn swagger_ui_needs_nothing_from_another_host() {
    let db = Db::sqlite();
    let service = db.serve();
    let get = |path: &str| service.request("GET", &format!("/docs/{path}"), &[], b"").expect(200).text();
    let page = get("");
    let links: Vec<_> = ["src=\"", "href=\""].iter().flat_map(|start| page.split(start).skip(1)).collect();
    assert!(links.len() >= 4, "{page}");
    for link in links {
        get(link.split('"').next().unwrap().trim_start_matches("./"));
    }
    assert_contains(&get("swagger-initializer.js"), r#""validatorUrl": "none""#);
}

#[test]
fn every_file_of_the_console_is_served_under_its_policy() {
    let service = Db::sqlite().serve();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/api/console")).unwrap() {
        let (name, content) = file.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())).unwrap();
        let path = if name == "index.html" { "/".to_owned() } else { format!("/console/{}", name.display()) };
        let answer = service.request("GET", &path, &[], b"");
        assert_eq!(answer.expect(200).body, content, "{path}");
        assert_contains(answer.header("content-security-policy"), "default-src 'none'");
    }
}
