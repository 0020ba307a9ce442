//! The parts of a request as checked values. Whatever is refused here is a [`Problem`].

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::header::{ACCEPT, AUTHORIZATION};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::App;
use super::problem::{Code, Problem};
use crate::auth::{self, Caller};
use crate::engine::Database;
use crate::format::{FileOptions, Format};
use crate::table::present::TypeOptions;
use crate::table::{self, TableName};
use crate::transfer::{self, Intake};

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let credentials = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(auth::Error::NoToken)?;
        let caller = app.keys.verify(token.trim()).await?;
        tracing::Span::current().record("caller", &caller.subject);
        Ok(caller)
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TablePath {
    /// `Sales`, `dbo.Sales` or `[my schema].[Order Details]`.
    #[param(value_type = String, example = "sales")]
    pub table: TableName,
}

impl<S: Send + Sync> FromRequestParts<S> for TablePath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Ok(Path(name)) = Path::<String>::from_request_parts(parts, state).await else {
            return Err(table::Error::TableName {
                name: parts.uri.path().to_owned(),
                reason: "it is not percent-encoded UTF-8",
            }
            .into());
        };
        Ok(Self { table: TableName::parse(&name)? })
    }
}

/// The options that choose what is read or written, and whose absence chooses something else.
const SELECTING: [&str; 5] = ["columns", "db", "keys", "limit", "since"];

/// A request's URL parameters. A handler takes each group that it knows, then finishes, which
/// refuses the rest.
pub struct Options {
    given: Vec<(String, String)>,
    known: Vec<String>,
    /// The format of a file, where no option names one.
    pub preferred: Option<Format>,
}

impl<S: Sync> FromRequestParts<S> for Options {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = parts.uri.query().unwrap_or_default();
        // The form decoder would put U+FFFD into a filter's value, and the filter would match nothing.
        percent_encoding::percent_decode_str(query).decode_utf8().map_err(|_| {
            table::Error::option("the URL's parameters are not percent-encoded UTF-8", "Write a literal % as %25.")
        })?;
        let preferred = parts.headers.get(ACCEPT).and_then(|value| Format::accepted(value.to_str().ok()?));
        Ok(Self { preferred, ..form_urlencoded::parse(query.as_bytes()).into_owned().collect::<Vec<_>>().into() })
    }
}

impl From<Vec<(String, String)>> for Options {
    fn from(given: Vec<(String, String)>) -> Self {
        Self { given, known: Vec::new(), preferred: None }
    }
}

/// The service's address as this request's client knows it, for links that go back to that client alone.
pub struct BaseUrl(pub String);

impl FromRequestParts<Arc<App>> for BaseUrl {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let first = |name: &str| parts.headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim);
        let forwarded = |key: &str| {
            first("forwarded")?.split(';').find_map(|pair| Some(pair.trim().strip_prefix(key)?.trim_matches('"')))
        };
        let scheme =
            forwarded("proto=").or(first("x-forwarded-proto")).unwrap_or(if app.is_https { "https" } else { "http" });
        let host = forwarded("host=")
            .or(first("x-forwarded-host"))
            .or(first("host"))
            .or(parts.uri.authority().map(|authority| authority.as_str()));
        let own =
            || format!("{scheme}://{}{}", host.unwrap_or("localhost"), first("x-forwarded-prefix").unwrap_or_default());
        Ok(Self(app.public_url.clone().unwrap_or_else(own).trim_end_matches('/').to_owned()))
    }
}

impl Options {
    /// The group's names come from its OpenAPI entry, so the spec and the parser cannot differ.
    pub fn take<T: IntoParams + DeserializeOwned>(&mut self) -> Result<T, table::Error> {
        let names: Vec<_> = T::into_params(|| None).into_iter().map(|parameter| parameter.name).collect();
        let own: Vec<_> = self.given.extract_if(.., |(name, _)| names.contains(name)).collect();
        self.known.extend(names);
        // A variable that is not set leaves an option empty. That must not pass for all columns, or for no limit.
        if let Some((name, _)) = own.iter().find(|(name, value)| value.is_empty() && SELECTING.contains(&name.as_str()))
        {
            return Err(table::Error::option(format!("`{name}` is empty"), "Give it a value, or leave it out."));
        }
        let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(&own).finish();
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(encoded.as_bytes())).map_err(
            |error| {
                let name = error.path().to_string();
                let detail = match own.iter().filter(|(given, _)| *given == name).collect::<Vec<_>>()[..] {
                    [(_, value)] => format!("`{name}={value}`: {}", error.inner()),
                    [] => error.inner().to_string(),
                    _ => format!("`{name}` is given more than once"),
                };
                table::Error::option(detail, "/docs describes each option.")
            },
        )
    }

    /// The options for writing a file.
    pub fn output(&mut self) -> Result<(FileOptions, TypeOptions), table::Error> {
        let (mut file, types): (FileOptions, TypeOptions) = (self.take()?, self.take()?);
        file.format = file.format.or(self.preferred);
        file.check()?;
        let is_text = file.format().is_text();
        Ok((file, if is_text { types.as_text() } else { types }))
    }

    /// The `format` option, which stays to be taken with the others.
    pub fn asked_format(&self) -> Result<Option<Format>, table::Error> {
        Ok(Self::from(self.given.clone()).take::<FileOptions>()?.format)
    }

    /// The options for reading one.
    pub fn intake(&mut self) -> Result<Intake, table::Error> {
        Intake::new(self.take()?, self.take()?, self.take()?)
    }

    pub fn extend(&mut self, more: Self) {
        self.given.extend(more.given);
    }

    pub fn finish(self) -> Result<(), table::Error> {
        match self.given.first() {
            Some((name, _)) => Err(table::Error::option(
                format!("`{name}` is not an option here"),
                match self.known.is_empty() {
                    true => "This route takes no options in its URL.".to_owned(),
                    false => format!("The options are {}.", self.known.join(", ")),
                },
            )),
            None => Ok(()),
        }
    }

    /// A parameter that is not in any group.
    pub fn take_one(&mut self, name: &str) -> Result<Option<String>, table::Error> {
        self.known.push(name.to_owned());
        let mut values: Vec<_> = self.given.extract_if(.., |(given, _)| given == name).collect();
        match values.pop() {
            Some(_) if !values.is_empty() => {
                Err(table::Error::option(format!("`{name}` is given more than once"), "Give it once."))
            }
            value => Ok(value.map(|(_, value)| value)),
        }
    }

    pub fn database<'a>(
        &mut self,
        app: &'a App,
        is_visible: impl Fn(&str) -> bool,
    ) -> Result<(&'a str, &'a Database), table::Error> {
        let name = self.take::<DatabaseOption>()?.db.or_else(|| app.default_database.clone());
        let found = name.as_ref().and_then(|name| app.databases.get_key_value(name));
        found.map(|(name, database)| (name.as_str(), database)).ok_or_else(|| {
            let detail = name.map_or("there are several databases and no default".to_owned(), |name| {
                format!("there is no database `{name}`")
            });
            let names: Vec<_> = app.databases.keys().map(String::as_str).filter(|name| is_visible(name)).collect();
            table::Error::option(detail, format!("`db` is one of {}.", names.join(", ")))
        })
    }
}

/// Reads a body as JSON whatever its content type, since `curl -d` sends a form's.
pub async fn json<T: DeserializeOwned>(app: &App, request: Request, what: &str, hint: &str) -> Result<T, Problem> {
    let body = tokio::time::timeout(app.transfers.limits.stall, Bytes::from_request(request, &()))
        .await
        .map_err(|_| transfer::Error::Stalled)??;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&body);
    if damaged {
        return Err(Problem::new(Code::InvalidRequest, "the body is not UTF-8", hint));
    }
    serde_json::from_str(&text)
        .map_err(|error| Problem::new(Code::InvalidRequest, format!("the body is not {what} in JSON: {error}"), hint))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DatabaseOption {
    /// Which of the configured databases to use.
    db: Option<String>,
}
