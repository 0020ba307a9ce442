//! Runs the service until it is told to stop.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::net::TcpListener;

use crate::api::{self, App};
use crate::auth::{self, Keys};
use crate::config::{Config, DEFAULT_DATABASE};
use crate::engine::{self, Database};
use crate::jobs::Jobs;
use crate::table::named::NamedQuery;
use crate::transfer::Transfers;

/// Checks the settings against each other. Nothing outside is contacted.
pub fn assemble(
    config: &Config,
    auth: auth::Settings,
    databases: BTreeMap<String, engine::Settings>,
    home: &Path,
) -> Result<App> {
    for (role, names) in
        auth.policy.roles.iter().filter_map(|(name, role)| Some((name, role.limits.databases.as_ref()?)))
    {
        if let Some(name) = names.iter().find(|name| !databases.contains_key(*name)) {
            bail!("role `{role}`: there is no database `{name}`");
        }
    }
    let keys = Keys::new(auth).map_err(|error| anyhow!(error))?;
    let default_database = databases.keys().find(|name| *name == DEFAULT_DATABASE || databases.len() == 1).cloned();
    let settle = |name: &str, query: &NamedQuery| {
        ensure!(
            name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            "a name is letters, digits, _ and -"
        );
        let database =
            query.database.clone().or_else(|| default_database.clone()).filter(|name| databases.contains_key(name));
        ensure!(database.is_some(), "`database` must name one of the configured databases");
        for (name, declared) in &query.params {
            ensure!(
                !api::option_names().contains(name),
                "`{name}` is an option of every export, so it cannot be a parameter"
            );
            match declared.bind(name, None) {
                Err(error) if !declared.is_required() || !crate::table::param::is_name(name) => bail!(error),
                _ => {}
            }
        }
        Ok(NamedQuery { database, ..query.clone() })
    };
    let queries = config
        .queries
        .iter()
        .map(|(name, query)| Ok((name.clone(), settle(name, query).with_context(|| format!("query `{name}`"))?)));
    let queries = queries.collect::<Result<_>>()?;
    let open = |(name, settings): (String, _)| {
        Ok((name.clone(), Database::open(settings).map_err(|error| anyhow!("database `{name}`: {error}"))?))
    };
    let origin =
        |text: &String| text.trim_end_matches('/').parse().with_context(|| format!("`{text}` is not an origin"));
    Ok(App {
        queries,
        databases: databases.into_iter().map(open).collect::<Result<_>>()?,
        default_database,
        keys,
        jobs: Jobs::new(config.jobs.clone(), config.stores()?, home.join("parqway-jobs"))
            .map_err(|error| anyhow!(error))?,
        is_https: config.tls.is_some(),
        public_url: config.public_url.clone(),
        transfers: Transfers::new(config.limits.clone()),
        origins: config.cors.origins.iter().map(origin).collect::<Result<_>>()?,
    })
}

/// `announce` gets the scheme and the address.
pub fn run(config: &Config, app: App, announce: impl FnOnce(&str, SocketAddr)) -> Result<()> {
    let (tls, address, runtime) = (config.tls()?, config.listen(), tokio::runtime::Runtime::new()?);
    let outcome = runtime.block_on(async {
        let listener = TcpListener::bind(&address)
            .await
            .with_context(|| format!("cannot listen on {address} (PARQWAY_LISTEN)"))?;
        let signal = stop_signal()?;
        announce(if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        api::server::serve(Arc::new(app), listener, tls.map(Into::into), signal).await;
        Ok(())
    });
    // Transfers that outlasted the drain are dropped here, and cancel their queries.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
