//! parqway moves tables between SQL Server and Parquet over HTTP.
//!
//! Every request is source -> Arrow batches -> sink. A module imports only from those after it:
//! `cli` and `config`; `api`; `jobs`; `transfer`; `engine`; `format`, `store` and `auth`; `table`.
//! The HTTP API and the command line are the stable interfaces, and this library is not.

// The driver nests its futures deeply.
#![recursion_limit = "256"]

mod api;
mod auth;
pub mod cli;
mod config;
mod engine;
mod format;
mod jobs;
mod store;
mod table;
mod transfer;

/// Property tests run the same cases every time, unless `PROPTEST_RNG_SEED` picks others.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};

    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1433);
    }
    config
}
