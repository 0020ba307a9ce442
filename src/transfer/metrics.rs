//! The numbers behind `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::engine::{Database, QueryLogins, Scanned};

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub ended: Family<Labels, Counter>,
    pub rows: Family<Labels, Counter>,
    pub bytes: Family<Labels, Counter>,
    pub seconds: Family<Labels, Histogram>,
    pub turned_away: Counter,
    pub running: Gauge,
    pub queued: Gauge,
    pub memory: Gauge,
    pub spool: Gauge,
    connections: Family<Labels, Gauge>,
    lake_files: Family<Labels, Counter>,
    lake_bytes: Family<Labels, Counter>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("parqway");
        macro_rules! registered {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let (counters, histogram) =
            (Family::<Labels, Counter>::default, || Histogram::new(exponential_buckets(0.01, 4.0, 11)));
        Self {
            ended: registered!("transfers", "Transfers that have ended", counters()),
            rows: registered!("transfer_rows", "Their rows", counters()),
            bytes: registered!("transfer_bytes", "Their files' bytes", counters()),
            seconds: registered!(
                "transfer_seconds",
                "How long they ran",
                Family::<Labels, Histogram>::new_with_constructor(histogram)
            ),
            turned_away: registered!("transfers_turned_away", "Requests that got no turn", Counter::<u64>::default()),
            running: registered!("transfers_running", "Transfers that hold a place", Gauge::<i64>::default()),
            queued: registered!("transfers_queued", "Requests that wait for one", Gauge::<i64>::default()),
            memory: registered!("memory_reserved_bytes", "Of the memory budget", Gauge::<i64>::default()),
            spool: registered!("spool_bytes", "In files that wait on disk", Gauge::<i64>::default()),
            connections: registered!(
                "pool_connections",
                "Pooled connections, and those who wait for one",
                Family::<Labels, Gauge>::default()
            ),
            lake_files: registered!("lake_files", "The files of the lake tables that transfers read", counters()),
            lake_bytes: registered!("lake_bytes", "Their stored bytes", counters()),
            registry,
        }
    }
}

impl Metrics {
    pub fn see_pools(&self, name: &str, database: &Database) {
        let mut logins = vec![("own".to_owned(), &database.engine)];
        if let Some(QueryLogins { general, by_role }) = &database.query_logins {
            logins.extend(general.iter().map(|engine| ("query".to_owned(), engine)));
            logins.extend(by_role.iter().map(|(role, engine)| (format!("role {role}"), engine)));
        }
        for (login, (lane, status)) in
            logins.iter().flat_map(|(login, engine)| std::iter::repeat(login).zip(engine.pools()))
        {
            for (state, count) in
                [("idle", status.available), ("busy", status.size - status.available), ("waiting", status.waiting)]
            {
                let labels = [("database", name), ("login", login), ("lane", lane), ("state", state)]
                    .map(|(key, value)| (key, escaped(value)));
                self.connections.get_or_create(&labels.into()).set(count as i64);
            }
        }
    }

    pub fn see_scan(&self, scan: &Scanned) {
        for (state, files, bytes) in
            [("scanned", scan.files_scanned, scan.bytes_scanned), ("skipped", scan.files_skipped, scan.bytes_skipped)]
        {
            let labels = vec![("state", state.to_owned())];
            self.lake_files.get_or_create(&labels).inc_by(files);
            self.lake_bytes.get_or_create(&labels).inc_by(bytes);
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}

fn escaped(value: &str) -> String {
    value.replace(['"', '\\', '\n'], "_")
}
