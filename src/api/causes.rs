//! Each module's errors as problems: their code, and what to do about them.

use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;

use super::problem::{Code, Problem};
use crate::{auth, engine, format, jobs, store, table, transfer};

impl From<BytesRejection> for Problem {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Self::new(
                Code::BodyTooLarge,
                "the body is larger than 2 MiB",
                "Put long SQL in a view or a stored procedure.",
            ),
            _ => Self::new(Code::InvalidRequest, "the body did not arrive whole", "Send the request again."),
        }
    }
}

const CREATE_QUERY_LOGIN: &str = "Only database permissions can hold SQL to reading. Run: \
    CREATE LOGIN parqway_query WITH PASSWORD = '...'; CREATE USER parqway_query FOR LOGIN parqway_query; \
    GRANT SELECT ON SCHEMA::dbo TO parqway_query; then put its connection string in PARQWAY_QUERY_DATABASE_URL. \
    Until then only a token with the admin scope may send SQL.";

impl From<auth::Error> for Problem {
    fn from(error: auth::Error) -> Self {
        const GET_TOKEN: &str = "Send `Authorization: Bearer TOKEN`. `parqway token --scope read` prints one.";
        match &error {
            auth::Error::NoToken => Self::new(Code::MissingToken, &error, GET_TOKEN),
            auth::Error::InvalidToken(_) => Self::new(Code::InvalidToken, &error, GET_TOKEN),
            auth::Error::LacksScope(scope) => Self::new(
                Code::InsufficientScope,
                &error,
                format!("`parqway token --scope {scope}` prints one that has it."),
            ),
            auth::Error::NoKeys(_) => {
                Self::new(Code::KeysUnavailable, &error, "Try again shortly. `parqway check` names the cause.")
            }
            auth::Error::NotGranted(_) => {
                Self::new(Code::NotGranted, &error, "The operator grants it under [roles] in parqway.toml.")
            }
            auth::Error::NoQueryLogin => Self::new(Code::QueryLoginRequired, &error, CREATE_QUERY_LOGIN),
            auth::Error::NoRoleLogin => Self::new(
                Code::QueryLoginRequired,
                &error,
                "The operator makes a login that can read only the role's tables, and names it under the database's `role_query_urls` in parqway.toml.",
            ),
            auth::Error::UnknownRole(_) => Self::new(
                Code::NotGranted,
                &error,
                "The operator adds it under [roles] in parqway.toml, or to `ignored_words` under [auth] if it is meant for another service.",
            ),
        }
    }
}

impl From<table::Error> for Problem {
    fn from(error: table::Error) -> Self {
        match &error {
            table::Error::TableName { .. } => Self::new(
                Code::InvalidTableName,
                &error,
                "Write Sales, dbo.Sales or [my schema].[Order Details], percent-encoded. `db` picks the database.",
            ),
            table::Error::UnknownColumn { name, known } => {
                let mut problem =
                    Self::new(Code::UnknownColumn, &error, format!("The columns are {}.", known.join(", ")));
                problem.0.column = Some(name.clone());
                problem
            }
            table::Error::Mismatch { hint, column, .. } => {
                let mut problem = Self::new(Code::ColumnMismatch, &error, hint);
                problem.0.column = column.clone();
                problem
            }
            table::Error::Option { hint, .. } => Self::new(Code::InvalidOption, &error, hint),
            table::Error::Parameter { .. } => Self::new(
                Code::InvalidParameter,
                &error,
                r#"With `sql`, a parameter is a JSON scalar or {"type": "date", "value": "2024-01-31"}. GET /v1/queries lists a named query's."#,
            ),
        }
    }
}

impl From<table::ValueError> for Problem {
    fn from(error: table::ValueError) -> Self {
        let mut problem = Self::new(Code::InvalidValue, &error, error.misfit.remedy);
        (problem.0.row, problem.0.column) = (Some(error.row), Some(error.column));
        problem
    }
}

impl From<engine::Error> for Problem {
    fn from(error: engine::Error) -> Self {
        use engine::Error::*;
        let (code, hint) = match error {
            Value(error) => return error.into(),
            Store(error) => return error.into(),
            #[cfg(feature = "lake")]
            File(name, error) => {
                let mut problem = Self::from(*error);
                problem.0.detail = format!("{name}: {}", problem.0.detail);
                if problem.0.hint.contains('=') {
                    problem.0.hint += " A lake's table takes its options in parqway.toml.";
                }
                return problem;
            }
            #[cfg(feature = "lake")]
            ReadOnly => {
                (Code::PermissionDenied, "Name another database in `db`. A job can export to the lake's store.")
            }
            #[cfg(feature = "lake")]
            TooLarge(_) => {
                (Code::SqlError, "Ask for less, or raise `lake_memory_bytes` or `spool_bytes` under [limits].")
            }
            RepeatedKey { keys, first, second } => {
                let misfit = table::Misfit::new(
                    format!("row {first} has the same key"),
                    "An upsert takes one row for each key. Remove the others.",
                );
                return misfit.at(0).locate(second - 1, &keys.join(", ")).into();
            }
            AmbiguousKey { keys, row } => {
                let misfit = table::Misfit::new(
                    "several of the table's rows have this key",
                    "An upsert updates one row for each key. Name columns in `keys` that tell the table's rows apart.",
                );
                return misfit.at(0).locate(row - 1, &keys.join(", ")).into();
            }
            NotGranted(_) => (Code::NotGranted, "The operator grants it under [roles] in parqway.toml."),
            TableChanged(_) => {
                (Code::TableChanged, "Nothing was loaded. Send the file again. For a view, run sp_refreshview first.")
            }
            NotPrimary => (Code::InvalidOption, "Connect to the primary, without ApplicationIntent=ReadOnly."),
            Internal(detail) => return Self::internal(detail),
            Cancelled => return Self::internal(error),
            Lacks { ref grant, .. } => return Self::new(Code::PermissionDenied, &error, format!("Run: {grant};")),
            CursorExpired => (Code::CursorExpired, "Begin again with since=start."),
            Exists(_) => (Code::TableExists, "Use mode=append, replace or upsert, or another name."),
            Constraint(_) | Conflict(_) => {
                (Code::ConstraintViolated, "Nothing was loaded. Mend the rows that the message names.")
            }
            Cascades { .. } => (Code::ReplaceCascades, "Use mode=upsert, or make that foreign key NO ACTION."),
            OutcomeUnknown(_) => (Code::OutcomeUnknown, "Look at the table or the store before you try again."),
            Connect { hint, .. } => (Code::DatabaseUnavailable, hint),
            Transient(_) => {
                (Code::DatabaseUnavailable, "Try again shortly. If it lasts, check Database in the connection string.")
            }
            NoSnapshot(_) => (Code::SqlError, "Begin the SQL with SET TRANSACTION ISOLATION LEVEL READ COMMITTED."),
            Busy(_) => (Code::DatabaseBusy, "Try again shortly."),
            Lost(_) => (Code::DatabaseConnectionLost, "Try again. If it keeps happening, see the database's own log."),
            Failed(_) => (Code::DatabaseError, "See the database's own log."),
            UnknownTable(_) => (
                Code::UnknownTable,
                "GET /v1/tables lists those that the service can see. A name with a dot goes in brackets.",
            ),
            Denied(_) => (
                Code::PermissionDenied,
                "The database login lacks a permission. Reading needs GRANT SELECT, and a procedure GRANT EXECUTE.",
            ),
            Refused(_) => (Code::SqlError, "The message is the database's own. Mend the SQL, the filter or the view."),
            NoResult => (Code::NoResult, "End the SQL with a SELECT, or call a procedure that returns rows."),
            SecondResult => (Code::MultipleResults, "Send one request for each result."),
        };
        Self::new(code, error, hint)
    }
}

impl From<format::Error> for Problem {
    fn from(error: format::Error) -> Self {
        match error {
            format::Error::Request(error) => error.into(),
            format::Error::Value(error) => error.into(),
            format::Error::Invalid { detail, hint } => Self::new(Code::InvalidFile, detail, hint),
            format::Error::Unsupported { detail, hint } => Self::new(Code::UnsupportedFile, detail, hint),
            format::Error::TooLarge { detail, hint } => Self::new(Code::FileTooLarge, detail, hint),
            format::Error::Io(_) | format::Error::Write(_) | format::Error::Cancelled => Self::internal(error),
        }
    }
}

impl From<transfer::Error> for Problem {
    fn from(error: transfer::Error) -> Self {
        match error {
            transfer::Error::Request(error) => error.into(),
            transfer::Error::Store(error) => error.into(),
            transfer::Error::InFile(name, error) => {
                let mut problem = Self::from(*error);
                problem.0.detail = format!("{name}: {}", problem.0.detail);
                problem
            }
            transfer::Error::TooManyRejects(most, first) => {
                let mut problem = Self::from(*first);
                problem.0.detail =
                    format!("more than {most} rows do not fit, so nothing was loaded. The first: {}", problem.0.detail);
                problem
            }
            transfer::Error::Auth(error) => error.into(),
            transfer::Error::Value(error) => error.into(),
            transfer::Error::CallerBusy(_) => Self::new(Code::TooManyTransfers, error, "Try again when one has ended."),
            transfer::Error::Busy => Self::new(Code::ServiceBusy, error, "Try again shortly."),
            transfer::Error::TimedOut(_) => {
                Self::new(Code::TimedOut, error, "Move less at a time, or raise `transfer_time` under [limits].")
            }
            transfer::Error::Upload(_) => {
                Self::new(Code::InvalidRequest, error, "Nothing was loaded. Send the file again.")
            }
            transfer::Error::TooLarge(_) => {
                Self::new(Code::BodyTooLarge, error, "Split the file, or raise `upload_bytes` under [limits].")
            }
            transfer::Error::EmptyReplace | transfer::Error::EmptyOverwrite(_) => {
                Self::new(Code::EmptyFile, error, "If that is what you want, add allow_empty=true.")
            }
            transfer::Error::Engine(error) => error.into(),
            transfer::Error::Format(error) => error.into(),
            transfer::Error::Stalled => {
                Self::new(Code::ClientStalled, error, "Try again, or raise `stall` under [limits].")
            }
            transfer::Error::Spool(_) => Self::new(
                Code::SpoolFailed,
                error,
                "Free space in the service's TMPDIR, or raise `spool_bytes` under [limits].",
            ),
            transfer::Error::Stopped => Self::internal(error),
        }
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        let (code, hint) = match error {
            store::Error::Path { .. } => {
                (Code::InvalidPath, "Write it from the store's own root, as in sales/2024.parquet.")
            }
            store::Error::Exists(_) => (
                Code::FileExists,
                "Use another path. In `to`, `overwrite` replaces a file or an earlier export, and delta_table=append adds to a Delta table.",
            ),
            store::Error::Foreign { .. } => (
                Code::FileExists,
                "`overwrite` deletes only the files that the folder's manifest lists. Move the others away, or use another path.",
            ),
            store::Error::NotFound(_) => (Code::UnknownFile, "Paths are case-sensitive, and a * stands for one level."),
            store::Error::Invalid { hint, .. } => (Code::InvalidFile, hint),
            #[cfg(feature = "lake")]
            store::Error::Unsupported(_) => {
                (Code::UnsupportedFile, "Copy the table with its own writer, without that feature.")
            }
            store::Error::Failed(_) => (Code::StoreFailed, "`parqway check` tries each store."),
        };
        Self::new(code, error, hint)
    }
}

impl From<jobs::Error> for Problem {
    fn from(error: jobs::Error) -> Self {
        let (code, hint) = match error {
            jobs::Error::Refused(error) => return (*error).into(),
            jobs::Error::Store(_) | jobs::Error::Contended => {
                (Code::JobsUnavailable, "This says nothing of how a job has ended. Try again shortly.")
            }
            jobs::Error::Finished => (
                Code::JobFinished,
                "Poll it to learn how it ended. forget=true forgets it, with its result and its key.",
            ),
            jobs::Error::KeyOfWiderToken => {
                (Code::IdempotencyKeyReused, "Nothing was started. Repeat the request with the first token.")
            }
            jobs::Error::Unknown => {
                (Code::UnknownJob, "A job is its caller's own, and is forgotten some time after it ends.")
            }
            jobs::Error::KeyReused => (Code::IdempotencyKeyReused, "Give each request a key of its own."),
            jobs::Error::Claimed(_) => (Code::FileExists, "Wait for that job, or use another path."),
            jobs::Error::TooMany => (Code::ServiceBusy, "Try again when some have ended."),
        };
        Self::new(code, error, hint)
    }
}
