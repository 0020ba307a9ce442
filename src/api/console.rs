//! The web console's files. It is a client of the public API like any other.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// No script can come from data, and no data can go to another host.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [("/", include_str!("console/index.html")), $((concat!("/console/", $name), include_str!(concat!("console/", $name)))),*]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files![
        "api.js",
        "catalog.js",
        "chart.js",
        "column-picker.js",
        "console.css",
        "criteria.js",
        "curl.js",
        "databases.js",
        "dialog.js",
        "dom.js",
        "downloads.js",
        "exact-json.js",
        "export-form.js",
        "export-request.js",
        "export-view.js",
        "file-options.js",
        "grid.js",
        "icon.svg",
        "inspection.js",
        "job-row.js",
        "job.js",
        "jobs-view.js",
        "load-form.js",
        "load-job.js",
        "load-options.js",
        "load-view.js",
        "main.js",
        "preview.js",
        "problem.js",
        "progress.js",
        "report.js",
        "roving.js",
        "session.js",
        "sign-in.js",
        "slot.js",
        "sources.js",
        "words.js"
    ];
    files.into_iter().fold(Router::new(), |router, (path, content)| {
        let media_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [(CONTENT_TYPE, media_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")];
        router.route(path, get((headers, content)))
    })
}
