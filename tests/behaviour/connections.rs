//! Reaching SQL Server, and what happens to a connection afterwards. A table's export uses both lanes.

use std::net::{TcpListener, UdpSocket};

use crate::support::tds::{Certificate, Fault, Front, Request, frames};
use crate::support::{Builder, Db, assert_contains, eventually};

fn at(db: &Db, server: &str, more: &str) -> Builder {
    Builder::serving(&format!("Server={server};{};{more}", db.login()))
}

fn exports(builder: Builder) {
    assert_eq!(builder.start().get("/v1/tables/orders?columns=id&order=id").file().rows(), ["1", "2", "3", "4"]);
}

/// Both lanes must refuse: a query uses only the rows lane, and the list only the catalog's.
fn refuses(builder: Builder, cause: &str) {
    let service = builder.start();
    service.get("/v1/tables").problem(503, "database_unavailable", cause);
    service.query("SELECT 1").problem(503, "database_unavailable", cause);
}

fn trusting(builder: Builder, certificate: &Certificate) -> Builder {
    builder.file("ca.pem", certificate.pem()).env("SSL_CERT_FILE", "ca.pem")
}

#[test]
fn the_certificate_is_verified_by_default() {
    let db = Db::sql_server();
    let certificate = Certificate::of("localhost");
    let server = format!("localhost,{}", db.with_orders().proxy().listen(Front::Tls(certificate.clone())));

    refuses(at(&db, &server, ""), "certificate");
    exports(trusting(at(&db, &server, ""), &certificate));
    exports(at(&db, &server, "TrustServerCertificate=true"));
}

#[test]
fn the_certificate_must_name_the_host() {
    let db = Db::sql_server();
    let certificate = Certificate::of("db.example");
    let server = format!("localhost,{}", db.with_orders().proxy().listen(Front::Tls(certificate.clone())));

    refuses(trusting(at(&db, &server, ""), &certificate), "certificate");
    exports(trusting(at(&db, &server, "HostNameInCertificate=db.example"), &certificate));
}

#[test]
fn a_server_that_will_not_encrypt_gets_no_password() {
    let db = Db::sql_server();
    refuses(at(&db, &format!("127.0.0.1,{}", db.proxy().port), "TrustServerCertificate=true"), "ncrypt");
    assert_eq!(db.proxy().connections_of(Request::is_login), [0; 0]);
}

#[test]
fn strict_starts_with_tls_and_always_verifies() {
    let db = Db::sql_server();
    let certificate = Certificate::of("localhost");
    let server = format!("localhost,{}", db.with_orders().proxy().listen(Front::Strict(certificate.clone())));

    refuses(at(&db, &server, "Encrypt=Strict;TrustServerCertificate=true"), "certificate");
    exports(trusting(at(&db, &server, "Encrypt=Strict"), &certificate));
}

#[test]
fn a_gateways_redirect_is_followed() {
    let db = Db::sql_server();
    let gateway = db.with_orders().proxy().listen(Front::Redirect(db.proxy().port));
    exports(at(&db, &format!("127.0.0.1,{gateway}"), "Encrypt=false"));
}

#[test]
fn a_named_instance_is_found_through_sql_browser() {
    let db = Db::sql_server();
    let port = db.with_orders().proxy().port;
    let browser = UdpSocket::bind("127.0.0.1:1434").unwrap();
    std::thread::spawn(move || {
        let mut request = [0; 64];
        while let Ok((length, client)) = browser.recv_from(&mut request) {
            if request[..length].starts_with(b"\x04SHOP") {
                let text = format!("ServerName;HOST;InstanceName;SHOP;IsClustered;No;Version;16.0.1000.6;tcp;{port};;");
                browser
                    .send_to(&[&[5][..], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat(), client)
                    .unwrap();
            }
        }
    });
    exports(at(&db, r"127.0.0.1\SHOP", "Encrypt=false"));
}

#[test]
fn application_intent_reaches_the_server_on_both_lanes() {
    let db = Db::sql_server();
    exports(Builder::serving(&format!("{};ApplicationIntent=ReadOnly", db.with_orders().url())));
    assert_eq!(db.proxy().connections_of(Request::is_read_only_login).len(), 2);
}

#[test]
fn a_dead_database_is_a_503_that_names_it() {
    // Bound, so that no other test takes the port, but every connection is closed at once.
    let dead = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = dead.local_addr().unwrap().port();
    std::thread::spawn(move || dead.incoming().for_each(drop));
    let url = format!("Server=127.0.0.1,{port};User Id=u;Password=hunter2");
    refuses(Builder::serving(&url), &port.to_string());

    let service = Builder::serving(&url).env("PARQWAY_LOG", "trace").start();
    service.request("GET", "/healthz", &[], b"").expect(200);
    service.request("GET", "/readyz", &[], b"").problem(503, "database_unavailable", "does not answer");
    assert!(!service.log().contains("hunter2"));
}

#[test]
fn a_refused_login_names_the_user() {
    let db = Db::sql_server();
    refuses(Builder::serving(&format!("{};User Id=nobody_known", db.url())), "nobody_known");
}

#[test]
fn a_connection_is_reset_and_then_used_again() {
    let db = Db::sql_server();
    let service = db.builder().config("[databases.default]\nmax_connections = 1").start();
    // The recording server's reset keeps the session context, and Microsoft's clears it.
    db.proxy().on("IF SESSION_CONTEXT(N'parqway reset')", Fault::Answer(frames::done(0, 0)));
    service.query("SELECT 1 AS first").expect(200);
    service.query("SELECT 2 AS second").expect(200);

    let connections = |text| db.proxy().connections_of(|request| request.mentions(text));
    assert_eq!(connections("AS first"), connections("AS second"));
    assert!(db.proxy().connections_of(|request| request.resets).contains(&connections("AS first")[0]));
}

#[test]
fn a_connection_that_failed_is_not_used_again() {
    let db = Db::sql_server();
    let service = db.serve();
    service.query("SELECT 1 / 0 AS first").problem(400, "sql_error", "zero");
    let connection = db.proxy().connections_of(|request| request.mentions("AS first"))[0];
    eventually("the connection was closed", || !db.proxy().is_open(connection));
}

#[test]
fn connections_that_died_while_idle_are_replaced() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    service.get("/v1/tables/orders").expect(200);
    db.proxy().await_silence();
    db.proxy().cut_all();
    assert_eq!(service.get("/v1/tables/orders").file().batch.num_rows(), 4);
}

#[test]
fn a_client_that_leaves_cancels_its_query() {
    let db = Db::sql_server();
    let service = db.with_orders().serve();
    // Before the first byte of the reply, and in the middle of a row.
    for (case, bytes) in [0, 150].into_iter().enumerate() {
        let scan = |request: &Request| request.mentions("SELECT [id]");
        db.proxy().on("SELECT [id]", Fault::Stall(bytes));
        let client = service.open("GET /v1/tables/orders HTTP/1.1", "");
        eventually("the scan began", || db.proxy().connections_of(scan).len() > case);
        drop(client);

        let connection = db.proxy().connections_of(scan)[case];
        eventually("it was cancelled", || db.proxy().connections_of(Request::is_attention).contains(&connection));
        eventually("its connection was closed", || !db.proxy().is_open(connection));
    }
    service.get("/v1/tables/orders").expect(200);
}

#[test]
fn the_catalog_answers_while_every_transfer_connection_is_busy() {
    let db = Db::sql_server();
    let service = db.with_orders().builder().config("[databases.default]\nmax_connections = 1").start();
    db.proxy().on("SELECT [id]", Fault::Stall(0));
    let _busy = service.open("GET /v1/tables/orders HTTP/1.1", "");
    eventually("the scan began", || !db.proxy().connections_of(|request| request.mentions("SELECT [id]")).is_empty());

    assert_contains(&service.get("/v1/tables").expect(200).text(), "orders");
    service.request("GET", "/readyz", &[], b"").expect(200);
}
