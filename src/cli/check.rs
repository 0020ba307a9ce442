//! `parqway check`: tries everything that the service will depend on.

use anyhow::{Result, ensure};

use crate::api::{App, explain};
use crate::config::Config;
use crate::engine::{Context, Database, Engine, Query, Source};
use crate::store;
use crate::table::present::InvalidText;

#[derive(Default)]
struct Findings {
    faults: usize,
}

impl Findings {
    fn note(&mut self, what: &str, outcome: Result<String, String>) {
        self.faults += usize::from(outcome.is_err());
        match outcome {
            Ok(detail) => println!("ok    {what}: {detail}"),
            Err(detail) => println!("FAIL  {what}: {detail}"),
        }
    }
}

pub fn run(config: &Config, app: App) -> Result<()> {
    let mut findings = Findings::default();
    let scheme = |tls: Option<_>| if tls.is_some() { "HTTPS" } else { "plain HTTP" }.to_owned();
    findings.note("listener", config.tls().map(scheme).map_err(|error| format!("{error:#}")));
    let (folder, spooled) = (std::env::temp_dir().display().to_string(), app.transfers.spool.create());
    findings.note(
        "spool",
        spooled.map(|_| folder.clone()).map_err(|error| format!("{folder}: {error}. Point TMPDIR at a writable disk.")),
    );
    tokio::runtime::Runtime::new()?.block_on(async {
        for issuer in &app.keys.issuers {
            let keys = issuer.refresh().await.map(|count| format!("{count} keys"));
            findings.note(
                &format!("issuer {}", issuer.names[0]),
                keys.map_err(|error| format!("{error:#}. Check its entry under [auth].")),
            );
        }
        for (name, store) in &app.jobs.stores {
            let listed = store.objects.list_with_delimiter(None).await.map(|_| "it can be listed".to_owned());
            findings.note(
                &format!("store {name}"),
                listed.map_err(|error| format!("{}. Check its entry under [stores].", store::Error::from(error))),
            );
        }
        let probe = async {
            let place = app.jobs.home()?.join("probe")?;
            place.write("", true).await.and(place.delete().await).map(|()| "their store can be written".to_owned())
        };
        findings.note("jobs", probe.await.map_err(|error| format!("{error}. Name a writable store under [jobs].")));
        for (name, Database { engine, query_engine }) in &app.databases {
            findings.note(&format!("database {name}"), login(&**engine).await);
            let boundary = match query_engine {
                Some(engine) => query_login(&**engine).await,
                None => Ok("there is none, so only admin may send SQL".to_owned()),
            };
            findings.note(&format!("database {name}, query login"), boundary);
        }
    });
    ensure!(findings.faults == 0, "{} of the checks failed", findings.faults);
    Ok(())
}

/// Uses both lanes.
async fn login(engine: &dyn Engine) -> Result<String, String> {
    let tables = engine.tables().await.map_err(explain)?.len();
    let probe = Source::Query(Query { sql: "SELECT 1".to_owned(), params: Vec::new() });
    let isolation =
        engine.scan(probe, InvalidText::Error, &Context::default()).await.map_err(explain)?.isolation.name();
    let advice = if tables == 0 { " (on SQL Server, GRANT SELECT makes one visible)" } else { "" };
    Ok(format!("it sees {tables} tables and views{advice}, and reads at {isolation}"))
}

async fn query_login(engine: &dyn Engine) -> Result<String, String> {
    let seen = login(engine).await?;
    match engine.writable().await.map_err(explain)? {
        Some(object) => Err(format!(
            "it can write to {object}, and so can any token with the query scope. Use a login that holds only SELECT."
        )),
        None => Ok(seen),
    }
}
