//! `POST /v1/jobs`: from its JSON to a running job.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use futures_util::future::Either;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::App;
use super::extract::Options;
use super::job_schema::{JobExport, JobImport, JobSource, JobTarget};
use super::plan::{self, QueryRequest};
use super::problem::{Code, Problem};
use crate::auth::{Caller, Need, Scope};
use crate::format::Format;
use crate::jobs::{self, Failure, Jobs, Outcome, Record, Spec, Target};
use crate::store::Place;
use crate::table::{self, Quoted, TableName};
use crate::transfer::{self, Destination, Export, FolderOptions, Import, Input, Origin, Ticket};

pub const HINT: &str = r#"Send {"export": {"table": "sales"}} or {"import": {"table": "sales"}, "from": {"store": "lake", "path": "in/*.parquet"}}."#;

type Words = BTreeMap<String, Box<RawValue>>;

/// One of `export` and `import`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"export": {"table": "sales", "compression": "zstd"}}))]
pub struct JobRequest {
    #[schema(value_type = JobExport, required = false)]
    export: Option<Words>,
    #[schema(value_type = JobTarget, required = false)]
    to: Option<Words>,
    #[schema(value_type = JobImport, required = false)]
    import: Option<Words>,
    #[schema(value_type = JobSource, required = false)]
    from: Option<Words>,
}

fn malformed(detail: &str) -> Problem {
    Problem::new(Code::InvalidRequest, detail, HINT)
}

/// A job's JSON as the URL parameters that mean the same. Numbers keep their digits.
fn options(words: impl IntoIterator<Item = (String, Box<RawValue>)>) -> Options {
    let mut pairs = Vec::new();
    for (name, json) in words.into_iter().filter(|(_, json)| json.get() != "null") {
        match serde_json::from_str::<Vec<String>>(json.get()) {
            Ok(items) if items.is_empty() => {}
            Ok(filters) if name == "filter" => pairs.extend(filters.into_iter().map(|filter| (name.clone(), filter))),
            Ok(items) if matches!(name.as_str(), "order" | "rename") => pairs.push((name, items.join(","))),
            Ok(names) if names == ["*"] => pairs.push((name, "*".to_owned())),
            Ok(names) => {
                pairs.push((name, names.iter().map(|name| Quoted(name).to_string()).collect::<Vec<_>>().join(",")))
            }
            Err(_) => pairs.push((name, serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned()))),
        }
    }
    pairs.into()
}

fn place(app: &App, caller: &Caller, scope: Scope, words: &mut Options) -> Result<Place, Problem> {
    let (store, path) = words
        .take_one("store")?
        .zip(words.take_one("path")?)
        .ok_or_else(|| malformed("a place needs `store` and `path`"))?;
    caller.permit(scope, Need::Store(&store))?;
    let names = app.jobs.stores.keys().filter(|name| caller.may(scope, Need::Store(name))).cloned().collect::<Vec<_>>();
    let unknown = || {
        table::Error::option(format!("there is no store `{store}`"), format!("The stores are [{}].", names.join(", ")))
    };
    Ok(app.jobs.stores.get(&store).ok_or_else(unknown)?.place(&path)?)
}

/// An export's words, less its `params`.
fn export_options(mut words: Words, more: Option<Words>) -> Result<(Options, Option<Words>), Problem> {
    let params = words.remove("params").map(|json| serde_json::from_str::<Option<Words>>(json.get()));
    let params = params.transpose().map_err(|_| malformed("`params` is an object"))?.flatten();
    Ok((options(words.into_iter().chain(more.into_iter().flatten())), params))
}

async fn export(
    app: &App,
    caller: &Caller,
    (mut options, mut params): (Options, Option<Words>),
) -> Result<Export, Problem> {
    let source = [options.take_one("table")?, options.take_one("query")?, options.take_one("sql")?];
    // Only now, since a named query's parameter may have the name of one of a job's own words.
    options.extend(self::options(params.take_if(|_| source[2].is_none()).into_iter().flatten()));
    match source {
        [Some(table), None, None] => plan::table_export(app, caller, &TableName::parse(&table)?, options).await,
        [None, Some(name), None] => plan::named_export(app, caller, &name, options),
        [None, None, Some(sql)] => plan::sql_export(app, caller, QueryRequest { sql, params }, options),
        _ => Err(malformed("an export takes one of `table`, `query` and `sql`")),
    }
}

fn failure(error: transfer::Error) -> Failure {
    let problem = Problem::from(error);
    problem.log("failed");
    Failure { is_outcome_unknown: problem.code() == Code::OutcomeUnknown, problem: problem.into_json() }
}

pub fn key(headers: &HeaderMap) -> Option<Vec<u8>> {
    headers.get("idempotency-key").map(|key| key.as_bytes().to_vec()).filter(|key| !key.is_empty())
}

pub async fn run_import(
    import: Import,
    inputs: impl Future<Output = Result<Vec<Input>, transfer::Error>>,
    jobs: Arc<Jobs>,
    record: Record,
    ticket: Arc<Ticket>,
) -> Result<Outcome, Failure> {
    let load = async { import.run(inputs.await?, Some(jobs.result_place(&record)?), &ticket).await };
    let (report, file) = ticket.run(load).await.map_err(failure)?;
    Ok(Outcome { import: Some(report), file, ..Outcome::default() })
}

pub fn import_spec(import: &Import, id: String, fingerprint: String) -> Spec {
    Spec { id, fingerprint, work: import.work(), target: None, staged_in: import.staged_in() }
}

impl JobRequest {
    pub async fn start(self, app: &App, caller: &Caller, key: Option<Vec<u8>>) -> Result<Record, Problem> {
        if caller.require(Scope::Query).is_err() && caller.require(Scope::Write).is_err() {
            caller.require(Scope::Read)?;
        }
        let spelled = serde_json::json!([&self.export, &self.to, &self.import, &self.from]).to_string();
        let (fingerprint, (id, earlier)) =
            (jobs::hash(&[spelled.as_bytes()]), app.jobs.recall(caller, key.as_deref()).await?);
        if let Some(earlier) = earlier {
            return Ok(earlier.same_request(&fingerprint)?);
        }
        let turn = |work: &transfer::Work| {
            let (transfers, caller, work) = (app.transfers.clone(), caller.clone(), work.clone());
            async move { transfers.take_turn(&caller, work, &mut false).await }
        };
        match self {
            Self { export: Some(words), to, import: None, from: None } => {
                let (has_target, (mut options, params)) = (to.is_some(), export_options(words, to)?);
                let to = match has_target {
                    true => Some(Destination {
                        place: place(app, caller, Scope::Write, &mut options)?,
                        options: options.take()?,
                    }),
                    false => None,
                };
                let extension = to.as_ref().and_then(|to| to.place.path.extension());
                options.preferred = Format::ALL.into_iter().find(|format| Some(format.extension()) == extension);
                let export = export(app, caller, (options, params)).await?;
                if let Some(to) = &to {
                    to.check(&export).await?;
                }
                let target = |to: &Destination| Target {
                    store: to.place.store.name.clone(),
                    path: to.place.path.to_string(),
                    is_folder: to.options.is_folder(),
                };
                let (spec, jobs) = (
                    Spec { id, fingerprint, work: export.work(), target: to.as_ref().map(target), staged_in: None },
                    app.jobs.clone(),
                );
                let turn = turn(&spec.work);
                let run = move |record: Record, ticket: Arc<Ticket>| async move {
                    let (cursor, format) = (export.cursor.clone(), export.file.format());
                    let write = async {
                        let own = || {
                            Ok::<_, transfer::Error>(Destination {
                                place: jobs.result_place(&record)?,
                                options: FolderOptions::default(),
                            })
                        };
                        to.map_or_else(own, Ok)?.write(export, &record.tag(), &ticket).await
                    };
                    Ok(Outcome { file: Some(ticket.run(write).await.map_err(failure)?), format, cursor, import: None })
                };
                Ok(app.jobs.start(spec, turn, run).await?)
            }
            Self { export: None, to: None, import: Some(words), from: Some(from) } => {
                let (source, mut options) = match ["table", "query", "sql"].iter().any(|word| from.contains_key(*word))
                {
                    true => (Either::Left(export(app, caller, export_options(from, None)?).await?), options(words)),
                    false => {
                        let mut options = options(words.into_iter().chain(from));
                        (
                            Either::Right(Origin {
                                place: place(app, caller, Scope::Read, &mut options)?,
                                options: options.take()?,
                            }),
                            options,
                        )
                    }
                };
                let table = options.take_one("table")?.ok_or_else(|| malformed("`import` needs `table`"))?;
                let import = plan::import(app, caller, &TableName::parse(&table)?, options).await?;
                let mut spec = import_spec(&import, id, fingerprint);
                if let Either::Left(Export { database, object, cursor, file, .. }) = &source {
                    spec.work.object += &format!(" from {database}: {object}");
                    if file.format() != Format::Parquet || cursor.is_some() {
                        return Err(Problem::new(
                            Code::InvalidOption,
                            "`from` takes no `format` and no `since`",
                            "Leave them out.",
                        ));
                    }
                }
                let (turn, jobs) = (turn(&spec.work), app.jobs.clone());
                let run = |record, ticket: Arc<Ticket>| async move {
                    let inputs = async {
                        match source {
                            Either::Left(export) => Ok(vec![export.spool(&ticket).await?]),
                            Either::Right(origin) => origin.fetch(&ticket).await,
                        }
                    };
                    run_import(import, inputs, jobs, record, ticket.clone()).await
                };
                Ok(app.jobs.start(spec, turn, run).await?)
            }
            _ => Err(malformed("a job has `export` and perhaps `to`, or `import` and `from`")),
        }
    }
}
