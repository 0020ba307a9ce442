//! `parqway check`: tries everything that the service will depend on.

use anyhow::{Result, ensure};

use crate::api::{App, explain};
use crate::auth::{Need, Role};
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
        let probe = async { takes_conditional_writes(app.jobs.home()?.join("probe")?).await };
        let outcome = match probe.await {
            Ok(true) => Ok("their store can be written".to_owned()),
            Ok(false) => Err("their store ignores the conditions of writes. Name another under [jobs].".to_owned()),
            Err(error) => Err(format!("{error}. Name a writable store under [jobs].")),
        };
        findings.note("jobs", outcome);
        for (name, Database { engine, query_logins }) in &app.databases {
            findings.note(&format!("database {name}"), login(&**engine).await);
            let general = match query_logins.as_ref().map(|logins| &logins.general) {
                Some(Some(engine)) => query_login(&**engine).await,
                Some(None) => Ok("there is none, so only admin may send SQL".to_owned()),
                None => Ok("none is needed, since parqway checks each table that SQL names".to_owned()),
            };
            findings.note(&format!("database {name}, query login"), general);
            for (role, engine) in query_logins.iter().flat_map(|logins| &logins.by_role) {
                let outcome = role_login(&**engine, name, &app.keys.policy.roles[role]).await;
                findings.note(&format!("database {name}, query login of role {role}"), outcome);
            }
        }
    });
    ensure!(findings.faults == 0, "{} of the checks failed", findings.faults);
    Ok(())
}

/// Jobs are safe only if a write that expects an earlier version of a file, or none, is refused.
async fn takes_conditional_writes(probe: store::Place) -> Result<bool, store::Error> {
    probe.write("first").await?;
    let first = probe.read_versioned().await?.map(|(_, version)| version);
    let is_kept = probe.write_if("second".into(), first.clone()).await?.is_some()
        && probe.write_if("stale".into(), first).await?.is_none()
        && probe.write_if("new".into(), None).await?.is_none();
    probe.delete().await.map(|()| is_kept)
}

/// Uses both lanes.
async fn login(engine: &dyn Engine) -> Result<String, String> {
    let tables = engine.tables().await.map_err(explain)?.len();
    let probe = Source::Query(Query::new("SELECT 1".to_owned(), Vec::new()));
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

async fn role_login(engine: &dyn Engine, database: &str, role: &Role) -> Result<String, String> {
    let summary = query_login(engine).await?;
    let tables = engine.tables().await.map_err(explain)?;
    match tables.iter().find(|table| !role.limits.reaches(Need::Table(database, &table.name, None))) {
        Some(table) => {
            Err(format!("it sees {}, which the role does not list. Revoke its permissions on that.", table.name))
        }
        None => Ok(summary),
    }
}
