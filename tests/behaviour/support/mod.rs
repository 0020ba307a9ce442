//! What the tests share. A test makes a [`Db`], serves it, and sends requests.

mod answer;
mod db;
mod file;
mod live;
mod mock;
mod service;
pub mod tds;

use std::time::{Duration, Instant};

pub use answer::Answer;
pub use db::Db;
pub use file::{File, array, parquet, parquet_with};
pub use mock::Mock;
pub use service::{Builder, SECRET, Service, encode, parqway, sign, token};

/// Declares tests that run once on SQLite and once on SQL Server.
macro_rules! on_each_engine {
    ($($(#[$note:meta])* fn $name:ident($db:ident) $body:block)*) => {$(
        $(#[$note])*
        mod $name {
            use super::*;

            fn run($db: &Db) $body

            #[test]
            fn sqlite() {
                run(&Db::sqlite())
            }

            #[test]
            fn sql_server() {
                run(&Db::sql_server())
            }
        }
    )*};
}

/// Waits for something that another process does in its own time.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
