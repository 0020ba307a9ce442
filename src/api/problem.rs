//! Errors as RFC 9457 problem+json. This is the one file that knows their statuses.

use axum::body::Body;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// What went wrong, for programs. A code never changes its meaning.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ProblemCode)]
pub enum Code {
    InvalidRequest,
    InvalidOption,
    InvalidTableName,
    InvalidParameter,
    UnknownColumn,
    SqlError,
    NoResult,
    MultipleResults,
    InvalidFile,
    InvalidPath,
    MissingToken,
    InvalidToken,
    InsufficientScope,
    NotGranted,
    InvalidLink,
    QueryLoginRequired,
    PermissionDenied,
    UnknownRoute,
    UnknownTable,
    UnknownQuery,
    UnknownJob,
    UnknownFile,
    MethodNotAllowed,
    ClientStalled,
    TableExists,
    ConstraintViolated,
    ReplaceCascades,
    FileExists,
    JobCancelled,
    JobFinished,
    TableChanged,
    NoJobResult,
    CursorExpired,
    InvalidRange,
    IdempotencyKeyReused,
    BodyTooLarge,
    FileTooLarge,
    UnsupportedFile,
    ColumnMismatch,
    EmptyFile,
    InvalidValue,
    TooManyTransfers,
    InternalError,
    JobLost,
    StoreFailed,
    DatabaseError,
    DatabaseConnectionLost,
    OutcomeUnknown,
    DatabaseUnavailable,
    DatabaseBusy,
    ServiceBusy,
    KeysUnavailable,
    JobsUnavailable,
    TimedOut,
    SpoolFailed,
}

impl Code {
    fn status(self) -> StatusCode {
        use Code::*;
        match self {
            InvalidRequest | InvalidOption | InvalidTableName | InvalidParameter | UnknownColumn | SqlError
            | NoResult | MultipleResults | InvalidFile | InvalidPath => StatusCode::BAD_REQUEST,
            MissingToken | InvalidToken => StatusCode::UNAUTHORIZED,
            InsufficientScope | NotGranted | InvalidLink | QueryLoginRequired | PermissionDenied => {
                StatusCode::FORBIDDEN
            }
            UnknownRoute | UnknownTable | UnknownQuery | UnknownJob | UnknownFile => StatusCode::NOT_FOUND,
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            ClientStalled => StatusCode::REQUEST_TIMEOUT,
            TableExists | ConstraintViolated | ReplaceCascades | FileExists | JobCancelled | JobFinished
            | TableChanged | NoJobResult => StatusCode::CONFLICT,
            CursorExpired => StatusCode::GONE,
            InvalidRange => StatusCode::RANGE_NOT_SATISFIABLE,
            BodyTooLarge | FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            UnsupportedFile => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            IdempotencyKeyReused | ColumnMismatch | EmptyFile | InvalidValue => StatusCode::UNPROCESSABLE_ENTITY,
            InternalError | JobLost => StatusCode::INTERNAL_SERVER_ERROR,
            StoreFailed | DatabaseError | DatabaseConnectionLost | OutcomeUnknown => StatusCode::BAD_GATEWAY,
            DatabaseUnavailable | DatabaseBusy | ServiceBusy | KeysUnavailable | JobsUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            TooManyTransfers => StatusCode::TOO_MANY_REQUESTS,
            TimedOut => StatusCode::GATEWAY_TIMEOUT,
            SpoolFailed => StatusCode::INSUFFICIENT_STORAGE,
        }
    }
}

/// An error, as RFC 9457 describes it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub struct Details {
    /// The status's own phrase.
    title: String,
    status: u16,
    code: Code,
    /// The cause.
    pub detail: String,
    /// What to do about it.
    pub hint: String,
    /// Also in `X-Request-Id`, and on the service's log lines for this request.
    request_id: String,
    /// The row at fault, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// The column at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Problem(pub(super) Box<Details>);

impl Problem {
    pub fn new(code: Code, detail: impl ToString, hint: impl Into<String>) -> Self {
        let status = code.status();
        Self(Box::new(Details {
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            code,
            detail: detail.to_string(),
            hint: hint.into(),
            request_id: String::new(),
            row: None,
            column: None,
        }))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    /// For a job's failure. A 503 asks the client to send the same request again, which would not help.
    pub fn into_final(mut self) -> Self {
        if self.status() == StatusCode::SERVICE_UNAVAILABLE {
            self.0.status = StatusCode::BAD_GATEWAY.as_u16();
            self.0.title = StatusCode::BAD_GATEWAY.canonical_reason().unwrap_or_default().to_owned();
        }
        self
    }

    fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).unwrap_or(self.0.code.status())
    }

    pub fn into_json(self) -> serde_json::Value {
        serde_json::json!(self.0)
    }

    pub fn from_json(json: serde_json::Value) -> Option<Self> {
        serde_json::from_value(json).ok().map(Self)
    }

    pub fn internal(detail: impl ToString) -> Self {
        Self::new(
            Code::InternalError,
            detail,
            "This is a fault in parqway. The service's log has more, under the request id.",
        )
    }

    /// Only the service's own and the connection's faults are logged in words: the rest can
    /// quote a row's values.
    pub fn log(&self, what: &str) {
        let Details { status, code, detail, row, column, .. } = &*self.0;
        let name = serde_json::json!(code);
        match code {
            _ if *status >= 500 && *code != Code::DatabaseError => {
                tracing::error!(status, code = name.as_str(), detail, "{what}")
            }
            _ => tracing::info!(status, code = name.as_str(), row, column, "{what}"),
        }
    }
}

/// An error's cause and remedy, as a client would get them.
pub fn explain(error: impl Into<Problem>) -> String {
    let Details { detail, hint, .. } = *error.into().0;
    format!("{detail}. {hint}")
}

/// The body is written by [`render`], which knows the request id.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status(), axum::Extension(self)).into_response()
    }
}

/// Makes problem+json of every error response, the router's own included.
pub fn render(
    mut response: Response,
    request_id: &str,
    method: &Method,
    path: &str,
    sign_in: Option<&str>,
) -> Response {
    let mut problem = match (response.extensions_mut().remove::<Problem>(), response.status()) {
        (Some(problem), _) => problem,
        (None, StatusCode::NOT_FOUND) => Problem::new(
            Code::UnknownRoute,
            format!("there is no route {path}"),
            "/docs lists the routes. A / in a table's name is %2F.",
        ),
        (None, StatusCode::METHOD_NOT_ALLOWED) => Problem::new(
            Code::MethodNotAllowed,
            format!("{path} does not take {method}"),
            match *method {
                Method::PUT => "Use POST. With curl -T, add -X POST.",
                _ => "The Allow header lists the methods that it takes.",
            },
        ),
        (None, status) if status.is_client_error() => {
            Problem::new(Code::InvalidRequest, "the request is malformed", "/docs describes each route.")
        }
        (None, status) if status.is_server_error() => Problem::internal("the request's handler failed"),
        (None, _) => return response,
    };
    problem.log("refused");
    problem.0.request_id = request_id.to_owned();
    let challenge = |error: Option<&str>| {
        let parameters = [("authorization_uri", sign_in), ("error", error)]
            .map(|(key, value)| Some(format!(r#" {key}="{}""#, value?)));
        Some((
            header::WWW_AUTHENTICATE,
            format!("Bearer{}", parameters.into_iter().flatten().collect::<Vec<_>>().join(",")),
        ))
    };
    let extra = match (problem.0.code, problem.0.status) {
        (Code::MissingToken, _) => challenge(None),
        (Code::InvalidToken, _) => challenge(Some("invalid_token")),
        (Code::InsufficientScope, _) => challenge(Some("insufficient_scope")),
        (_, 429 | 503) => Some((header::RETRY_AFTER, "5".to_owned())),
        _ => None,
    };
    let (mut parts, _) = response.into_parts();
    parts.status = problem.status();
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    parts.headers.extend(extra.and_then(|(name, value)| Some((name, value.try_into().ok()?))));
    Response::from_parts(parts, Body::from(serde_json::to_vec(&problem.0).expect("a problem is strings and numbers")))
}
