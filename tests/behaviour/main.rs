//! The behaviour suite: the real process over a real socket, on each engine. `docs/testing.md`
//! says how it runs live and how tapes are recorded.

#[macro_use]
mod support;

mod access;
mod auth;
mod check;
mod cli;
mod connections;
mod convert;
mod csv;
mod cuts;
mod export;
mod export_failures;
mod export_options;
mod export_types;
mod filters;
mod formats;
mod grants;
mod import;
mod import_damage;
mod import_failures;
mod import_modes;
mod import_safety;
mod import_types;
mod increments;
mod inspect;
mod issuers;
mod jobs;
mod json;
#[cfg(feature = "lake")]
mod lake;
mod limits;
mod named_queries;
mod nested;
mod observing;
mod openapi;
mod parallel;
mod problems;
mod query;
mod rejects;
mod round_trip;
mod sessions;
mod sign_in;
mod spec_frames;
mod splits;
mod store_safety;
mod stored_formats;
mod stores;
mod tables;
