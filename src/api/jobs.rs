//! `/v1/jobs`. A job is reached by its owner's token, or by a link that was signed for one route.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{self, BaseUrl, Options};
use super::job_request::{self, JobRequest};
use super::problem::{Code, Problem};
use super::respond::{self, File, MEDIA_TYPE};
use super::{App, Shared};
use crate::auth::Caller;
use crate::engine::Scanned;
use crate::jobs::{Record, State as JobState};
use crate::transfer::Report;

const LISTED: usize = 200;

#[derive(Serialize, ToSchema)]
pub struct Job {
    id: String,
    state: JobState,
    #[schema(example = "export")]
    kind: String,
    /// The table or the query.
    object: String,
    #[schema(format = DateTime)]
    created: String,
    rows: u64,
    bytes: u64,
    /// An estimate, where the number of rows is known beforehand.
    percent: Option<u8>,
    /// Of the file, or of a folder's manifest.
    sha256: Option<String>,
    /// Needs no token, and lasts for `link_lifetime`. A folder has none, and an import only its rejects.
    download_url: Option<String>,
    /// Of the file or the manifest, in the store that `to` named.
    path: Option<String>,
    /// For the next `since`.
    cursor: Option<String>,
    isolation: Option<String>,
    /// Of a lake.
    scan: Option<Scanned>,
    pub import: Option<Report>,
}

#[derive(Serialize, ToSchema)]
pub struct JobList {
    jobs: Vec<Job>,
}

/// The parts of a signed link.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Link {
    /// Part of a signed link, which needs no token.
    signature: Option<String>,
    /// Part of a signed link.
    expires: Option<i64>,
}

/// What a link's signature covers, beside the job whose secret makes it.
fn signed_words(is_result: bool, expires: i64) -> String {
    format!("GET {} {expires}", if is_result { "result" } else { "status" })
}

/// The job in the path, if the request may have it.
pub struct Reached(Record);

impl FromRequestParts<Arc<App>> for Reached {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let mut options = Options::from_request_parts(parts, app).await?;
        let Link { signature, expires } = options.take()?;
        let id = Path::<String>::from_request_parts(parts, app).await.map(|Path(id)| id).unwrap_or_default();
        let Some(signature) = signature.filter(|_| matches!(parts.method, Method::GET | Method::HEAD)) else {
            let caller = Caller::from_request_parts(parts, app).await?;
            if parts.method == Method::DELETE {
                options.take::<DeleteOptions>()?;
            }
            options.finish()?;
            return Ok(Self(app.jobs.get_own(&caller, &id).await?));
        };
        let record = app.jobs.get(&id).await?;
        let (is_result, expires) = (parts.uri.path().ends_with("/result"), expires.unwrap_or(0));
        // A status link also lasts as long as its job runs, and a while more.
        let is_expired = expires < chrono::Utc::now().timestamp()
            && (is_result || (record.state.is_over() && app.jobs.age(&record) > app.jobs.settings.link_lifetime));
        let refuse = |detail| {
            Err(Problem::new(Code::InvalidLink, detail, "GET /v1/jobs/{id} with the token gives a new download_url."))
        };
        match record.has_signed(&signed_words(is_result, expires), &signature) {
            false => refuse("the link's signature does not match"),
            true if is_expired => refuse("the link has expired"),
            true => Ok(Self(record)),
        }
    }
}

fn has_download(record: &Record) -> bool {
    record.outcome.file.is_some() && record.target.as_ref().is_none_or(|target| !target.is_folder)
}

fn link(app: &App, base: &BaseUrl, record: &Record, is_result: bool) -> String {
    let expires = chrono::Utc::now().timestamp() + app.jobs.settings.link_lifetime.as_secs() as i64;
    let (route, signature) = (if is_result { "/result" } else { "" }, record.sign(&signed_words(is_result, expires)));
    format!("{}/v1/jobs/{}{route}?expires={expires}&signature={signature}", base.0, record.id)
}

pub fn describe(app: &App, base: &BaseUrl, record: Record) -> Job {
    let estimate =
        record.counts.expected_rows.map(|expected| (100 * record.counts.rows / expected.max(1)).min(99) as u8);
    let download_url = has_download(&record).then(|| link(app, base, &record, true));
    Job {
        percent: if record.state == JobState::Done { Some(100) } else { estimate },
        sha256: record.outcome.file.as_ref().map(|file| file.sha256.clone()),
        path: record.target.and(record.outcome.file).map(|file| file.path),
        id: record.id,
        state: record.state,
        kind: record.kind,
        object: record.object,
        created: record.created.to_rfc3339(),
        rows: record.counts.rows,
        bytes: record.counts.bytes,
        cursor: record.outcome.cursor,
        isolation: record.counts.isolation,
        scan: record.counts.scan,
        import: record.outcome.import.map(|report| report.linking(download_url.clone())),
        download_url,
    }
}

/// The problem of a job that is over and not done.
pub fn unless_failed(record: Record) -> Result<Record, Problem> {
    Err(match (record.problem.clone().and_then(Problem::from_json), record.state) {
        (Some(problem), _) => problem,
        (_, JobState::Cancelled) => Problem::new(Code::JobCancelled, "the job was cancelled", "It changed nothing."),
        (_, JobState::Lost | JobState::Failed) => Problem::new(
            Code::JobLost,
            "the replica that ran the job stopped, or could not reach the jobs' store",
            "It changed nothing. Start it again.",
        ),
        (_, JobState::Unknown) => Problem::new(
            Code::OutcomeUnknown,
            "the replica that ran the job stopped while it committed",
            "Look at the table or the store before you start it again.",
        ),
        _ => return Ok(record),
    })
}

fn accepted(app: &App, base: &BaseUrl, record: Record) -> Response {
    let location = link(app, base, &record, false);
    (
        StatusCode::ACCEPTED,
        [(header::LOCATION, location), (header::RETRY_AFTER, "1".to_owned())],
        Json(describe(app, base, record)),
    )
        .into_response()
}

/// Start a job
///
/// It needs the scopes of its own work. Writing to a store needs `write`, and reading from one `read`.
#[utoipa::path(post, path = "/v1/jobs", operation_id = "start_job", tag = "jobs", security(("token" = [])), request_body = JobRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a repeat of this request return the same job.")),
    responses((status = ACCEPTED, description = "It has begun.", body = Job, headers(("Location" = String, description = "Where to poll, with no token.")))))]
pub async fn start(
    State(app): Shared,
    caller: Caller,
    base: BaseUrl,
    options: Options,
    request: Request,
) -> Result<Response, Problem> {
    options.finish()?;
    let key = job_request::key(request.headers());
    let job: JobRequest = extract::json(&app, request, "a job", job_request::HINT).await?;
    Ok(accepted(&app, &base, job.start(&app, &caller, key).await?))
}

/// List your jobs
#[utoipa::path(get, path = "/v1/jobs", operation_id = "list_jobs", tag = "jobs", security(("token" = [])),
    responses((status = OK, description = "The caller's newest 200.", body = JobList)))]
pub async fn list(
    State(app): Shared,
    caller: Caller,
    base: BaseUrl,
    options: Options,
) -> Result<Json<JobList>, Problem> {
    options.finish()?;
    Ok(Json(JobList {
        jobs: app.jobs.list(&caller, LISTED).await?.into_iter().map(|record| describe(&app, &base, record)).collect(),
    }))
}

/// Poll a job
///
/// A job that has failed answers with its problem's own status, but never with a 503, which means to poll again.
#[utoipa::path(get, path = "/v1/jobs/{id}", operation_id = "get_job", tag = "jobs", security(("token" = []), ()), params(("id" = String, Path), Link),
    responses((status = OK, description = "It is done.", body = Job), (status = ACCEPTED, description = "It is not done yet.", body = Job)))]
pub async fn status(State(app): Shared, base: BaseUrl, Reached(record): Reached) -> Result<Response, Problem> {
    let record = unless_failed(record).map_err(Problem::into_final)?;
    Ok(if record.state.is_over() {
        Json(describe(&app, &base, record)).into_response()
    } else {
        accepted(&app, &base, record)
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeleteOptions {
    /// Forgets a job that is over, with its result and its idempotency key.
    #[serde(default)]
    #[param(required = false)]
    forget: bool,
}

/// Cancel a job, or forget one that is over
///
/// Without `forget`, a job that is over is a 409, and stays as it is.
#[utoipa::path(delete, path = "/v1/jobs/{id}", operation_id = "delete_job", tag = "jobs", security(("token" = [])), params(("id" = String, Path), DeleteOptions),
    responses((status = ACCEPTED, description = "It was asked to stop. Poll it to learn whether it did.", body = Job), (status = NO_CONTENT, description = "It and its result are gone.")))]
pub async fn delete(
    State(app): Shared,
    base: BaseUrl,
    Reached(record): Reached,
    mut options: Options,
) -> Result<Response, Problem> {
    let DeleteOptions { forget } = options.take()?;
    if forget && record.state.is_over() {
        app.jobs.forget(&record.id).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(accepted(&app, &base, app.jobs.cancel(&record.id).await?))
}

/// One range of bytes. Any other kind of range is ignored, as HTTP allows.
fn wanted_range(header: &str, length: u64) -> Option<std::ops::Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => length.saturating_sub(last.parse().ok()?)..length,
        (first, "") => first.parse().ok()?..length,
        (first, last) => first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(length),
    })
}

/// Download a job's file
///
/// It takes `HEAD` and `Range`.
#[utoipa::path(get, path = "/v1/jobs/{id}/result", operation_id = "get_job_result", tag = "jobs", security(("token" = []), ()), params(("id" = String, Path), Link),
    responses((status = OK, description = "The file.", body = inline(File), content_type = MEDIA_TYPE),
        (status = PARTIAL_CONTENT, description = "A range of it.", body = inline(File), content_type = MEDIA_TYPE),
        (status = NOT_MODIFIED, description = "The client has it.")))]
pub async fn result(State(app): Shared, Reached(record): Reached, headers: HeaderMap) -> Result<Response, Problem> {
    let record = unless_failed(record).map_err(Problem::into_final)?;
    let none = || {
        Problem::new(
            Code::NoJobResult,
            "the job has no file to download",
            "Wait until it is done. A folder has none, and an import only its rejects.",
        )
    };
    let (file, place) = (
        record.outcome.file.as_ref().filter(|_| has_download(&record)).ok_or_else(none)?,
        app.jobs.result_place(&record)?,
    );
    // Only a file in a named store can be replaced. A job's own keeps its content, though not its tag, when its store is moved.
    let stored_tag = file.e_tag.clone().filter(|_| record.target.is_some());
    if file.bytes > 0 {
        place.range(0..1, stored_tag.clone()).await?;
    }

    let (e_tag, given) =
        (format!("\"{}\"", file.sha256), |name| headers.get(name).and_then(|value| value.to_str().ok()));
    let range = given(header::RANGE)
        .filter(|_| given(header::IF_RANGE).is_none_or(|tag| tag == e_tag))
        .and_then(|range| wanted_range(range, file.bytes));
    let text = |text: String| HeaderValue::try_from(text).expect("it is digits and ASCII");
    let mut response = match range.clone().unwrap_or(0..file.bytes) {
        _ if given(header::IF_NONE_MATCH).is_some_and(|tags| tags.contains(&e_tag)) => {
            StatusCode::NOT_MODIFIED.into_response()
        }
        part if part.is_empty() && range.is_some() => {
            let problem = Problem::new(
                Code::InvalidRange,
                format!("the file has {} bytes", file.bytes),
                "Ask for bytes within it.",
            );
            ([(header::CONTENT_RANGE, format!("bytes */{}", file.bytes))], problem).into_response()
        }
        part => {
            let body = Body::from_stream(place.stream(part.clone(), stored_tag).map_err(|_| "the store failed"));
            let mut response =
                respond::attachment(&record.object, record.outcome.format, Some(part.end - part.start), body);
            if range.is_some() {
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
                response.headers_mut().insert(
                    header::CONTENT_RANGE,
                    text(format!("bytes {}-{}/{}", part.start, part.end - 1, file.bytes)),
                );
            }
            response
        }
    };
    let modified = record.updated.format("%a, %d %b %Y %H:%M:%S GMT").to_string();
    response.headers_mut().extend([
        (header::ETAG, text(e_tag)),
        (header::ACCEPT_RANGES, text("bytes".to_owned())),
        (header::LAST_MODIFIED, text(modified)),
    ]);
    Ok(response)
}
