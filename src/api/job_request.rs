//! `POST /v1/jobs`: from its JSON to a running job.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use futures_util::FutureExt;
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
use crate::jobs::{self, Attempt, Failure, Outcome, Record, Spec, Started, Target};
use crate::store::{Place, Upload};
use crate::table::{self, Quoted, TableName};
use crate::transfer::{self, Destination, Export, FolderOptions, Import, Input, Origin, Ticket, Work};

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
            // Leaving these out means all columns, and the primary key. So an empty list is passed on, to be refused.
            Ok(items) if items.is_empty() && !matches!(name.as_str(), "columns" | "keys") => {}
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

/// Also returns the path as the caller wrote it.
fn place(app: &App, caller: &Caller, scope: Scope, words: &mut Options) -> Result<(Place, String), Problem> {
    let (store, path) = words
        .take_one("store")?
        .zip(words.take_one("path")?)
        .ok_or_else(|| malformed("a place needs `store` and `path`"))?;
    caller.permit(scope, Need::Store(&store))?;
    let names = app.jobs.stores.keys().filter(|name| caller.may(scope, Need::Store(name))).cloned().collect::<Vec<_>>();
    let unknown = || {
        table::Error::option(format!("there is no store `{store}`"), format!("The stores are [{}].", names.join(", ")))
    };
    Ok((app.jobs.stores.get(&store).ok_or_else(unknown)?.place(&path)?, path))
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
    attempt: Attempt,
    ticket: &Arc<Ticket>,
) -> Result<Outcome, Failure> {
    let load = async {
        let rejects = Upload::staged(attempt.place?, &attempt.tag)?;
        import.run(inputs.await?, Some(rejects), ticket).await
    };
    let (report, file) = ticket.run(load).await.map_err(failure)?;
    Ok(Outcome { import: Some(report), file, ..Outcome::default() })
}

/// Who sent a request for a job, and what tells a repeat of it.
pub struct Submission<'a> {
    pub caller: &'a Caller,
    pub key: Option<&'a [u8]>,
    pub fingerprint: String,
}

impl Submission<'_> {
    pub fn spec(&self, work: &Work, scopes: Vec<Scope>) -> Spec {
        Spec {
            caller: self.caller.clone(),
            scopes,
            idempotency_key: self.key.map(<[u8]>::to_vec),
            fingerprint: self.fingerprint.clone(),
            kind: work.kind,
            object: work.object.clone(),
            target: None,
            staged_in: None,
            check: None,
        }
    }

    /// The job that has its key already, if any.
    async fn earlier(&self, app: &App) -> Result<Option<Record>, Problem> {
        let Some(key) = self.key else { return Ok(None) };
        let earlier = app.jobs.find_by_idempotency_key(self.caller, key).await?;
        Ok(earlier.map(|earlier| earlier.repeated_by(self.caller, &self.fingerprint)).transpose()?)
    }

    /// Waits for the transfer's admission, however long that takes.
    fn admission(&self, app: &App, work: Work) -> impl Future<Output = Ticket> + use<> {
        let (transfers, caller) = (app.transfers.clone(), self.caller.clone());
        async move { transfers.take_turn(&caller, work, &mut false).await }
    }
}

/// The scopes by which an export may have been allowed.
fn scopes_of(export: &Export) -> Vec<Scope> {
    if export.is_callers_sql { vec![Scope::Query, Scope::Admin] } else { vec![Scope::Read] }
}

impl JobRequest {
    pub async fn start(self, app: &App, caller: &Caller, key: Option<Vec<u8>>) -> Result<Record, Problem> {
        if caller.require(Scope::Query).is_err() && caller.require(Scope::Write).is_err() {
            caller.require(Scope::Read)?;
        }
        let spelled = serde_json::json!([&self.export, &self.to, &self.import, &self.from]).to_string();
        let submission = Submission { caller, key: key.as_deref(), fingerprint: jobs::hash(&[spelled.as_bytes()]) };
        if let Some(earlier) = submission.earlier(app).await? {
            return Ok(earlier);
        }
        let started = match self {
            Self { export: Some(words), to, import: None, from: None } => {
                start_export(app, &submission, words, to).await
            }
            Self { export: None, to: None, import: Some(words), from: Some(from) } => {
                start_import(app, &submission, words, from).await
            }
            _ => Err(malformed("a job has `export` and perhaps `to`, or `import` and `from`")),
        };
        match started {
            Ok(started) => Ok(started.record),
            // A twin under the same key may have just created the table that this one would.
            Err(problem) => submission.earlier(app).await.ok().flatten().ok_or(problem),
        }
    }
}

async fn start_export(
    app: &App,
    submission: &Submission<'_>,
    words: Words,
    to: Option<Words>,
) -> Result<Started, Problem> {
    let has_target = to.is_some();
    let (mut options, params) = export_options(words, to)?;
    let mut destination = None;
    if has_target {
        let (place, path) = place(app, submission.caller, Scope::Write, &mut options)?;
        let to = destination.insert(Destination::new(place, &path, options.take()?));
        let name = to.place.path.filename().unwrap_or_default();
        options.preferred = Format::for_name(name, options.asked_format()?, to.is_folder)?;
    }
    let export = export(app, submission.caller, (options, params)).await?;
    let mut spec = submission.spec(&export.work(), scopes_of(&export));
    if let Some(to) = destination.clone() {
        to.check_options(export.file.format())?;
        spec.scopes.push(Scope::Write);
        spec.target = Some(Target {
            store: to.place.store.name.clone(),
            path: to.place.path.to_string(),
            is_folder: to.is_folder,
        });
        spec.check = Some(Box::new(move || to.clone().check_place().boxed()));
    }
    let admission = submission.admission(app, export.work());
    let run = move |attempt: Attempt| async move {
        let ticket = attempt.supervise(admission.await);
        let (cursor, format) = (export.cursor.clone(), export.file.format());
        let write = async {
            let (options, is_folder) =
                destination.map_or((FolderOptions::default(), false), |to| (to.options, to.is_folder));
            Destination { place: attempt.place?, options, is_folder }.write(export, &attempt.tag, &ticket).await
        };
        Ok(Outcome { file: Some(ticket.run(write).await.map_err(failure)?), format, cursor, import: None })
    };
    Ok(app.jobs.start(spec, run).await?)
}

/// What an import job loads.
enum ImportSource {
    Export(Box<Export>),
    Files(Origin),
}

async fn start_import(app: &App, submission: &Submission<'_>, words: Words, from: Words) -> Result<Started, Problem> {
    let caller = submission.caller;
    let (source, mut options) = if ["table", "query", "sql"].iter().any(|word| from.contains_key(*word)) {
        let export = export(app, caller, export_options(from, None)?).await?;
        if export.file.format() != Format::Parquet || export.cursor.is_some() {
            return Err(Problem::new(
                Code::InvalidOption,
                "`from` takes no `format` and no `since`",
                "Leave them out.",
            ));
        }
        (ImportSource::Export(Box::new(export)), options(words))
    } else {
        let mut options = options(words.into_iter().chain(from));
        let (place, _) = place(app, caller, Scope::Read, &mut options)?;
        (ImportSource::Files(Origin { place, options: options.take()? }), options)
    };
    let table = options.take_one("table")?.ok_or_else(|| malformed("`import` needs `table`"))?;
    let import = plan::import(app, caller, &TableName::parse(&table)?, options).await?;

    let (mut work, mut scopes) = (import.work(), vec![Scope::Read]);
    if let ImportSource::Export(export) = &source {
        work.object += &format!(" from {}: {}", export.database, export.object);
        scopes = scopes_of(export);
    }
    scopes.push(Scope::Write);
    let spec = Spec { staged_in: import.staged_in(), ..submission.spec(&work, scopes) };
    let admission = submission.admission(app, work);
    let run = move |attempt: Attempt| async move {
        let ticket = attempt.supervise(admission.await);
        let inputs = async {
            match source {
                ImportSource::Export(export) => Ok(vec![export.spool(&ticket).await?]),
                ImportSource::Files(origin) => origin.fetch(&ticket).await,
            }
        };
        run_import(import, inputs, attempt, &ticket).await
    };
    Ok(app.jobs.start(spec, run).await?)
}
