//! A direct import that runs as a job, for the sake of an `Idempotency-Key` or of what it may leave behind.

use std::io::Read;

use axum::extract::Request;

use super::extract::Options;
use super::job_request::{Submission, run_import};
use super::problem::Problem;
use super::{App, plan, upload};
use crate::auth::{Caller, Scope};
use crate::format::Blob;
use crate::jobs::{self, Attempt, Record, Spec, Started};
use crate::table::TableName;
use crate::transfer::{self, Import, Ticket};

async fn start_upload(
    app: &App,
    submission: Submission<'_>,
    import: Import,
    blob: Blob,
    ticket: Ticket,
) -> Result<Started, Problem> {
    let spec = Spec { staged_in: import.staged_in(), ..submission.spec(&import.work(), vec![Scope::Write]) };
    let run = |attempt: Attempt| async move {
        let ticket = attempt.supervise(ticket);
        run_import(import, std::future::ready(Ok(vec![blob.into()])), attempt, &ticket).await
    };
    Ok(app.jobs.start(spec, run).await?)
}

/// Loads a request's body once, however often it is sent. The load goes on if the client leaves.
pub async fn import_once(
    app: &App,
    caller: &Caller,
    key: &[u8],
    table: &TableName,
    options: Options,
    request: Request,
) -> Result<Record, Problem> {
    caller.require(Scope::Write)?;
    let uri = request.uri().to_string();
    // A repeat is not planned: the table that it would create is there by now.
    let next = match app.jobs.find_by_idempotency_key(caller, key).await? {
        Some(earlier) => Err(earlier),
        None => match plan::import(app, caller, table, options).await {
            Ok(import) => Ok(import),
            // A twin under the same key may have just created it.
            Err(problem) => Err(app.jobs.find_by_idempotency_key(caller, key).await?.ok_or(problem)?),
        },
    };
    let repeat = |earlier: &Record| transfer::Work {
        kind: "repeat",
        database: String::new(),
        object: earlier.object.clone(),
        memory: 0,
    };
    let work = next.as_ref().map_or_else(repeat, Import::work);
    let ticket = app.transfers.admit(caller, work).await?;
    let blob = upload::receive(&app.transfers, request).await?;
    let hashed = blob.clone();
    let content = tokio::task::spawn_blocking(move || sha256(hashed))
        .await
        .map_err(|_| transfer::Error::Stopped)?
        .map_err(transfer::Error::Spool)?;
    let fingerprint = jobs::hash(&[uri.as_bytes(), content.as_ref()]);
    let started = match next {
        Err(earlier) => {
            ticket.run(std::future::ready(Ok(()))).await?;
            drop(ticket);
            earlier.repeated_by(caller, &fingerprint)?.into()
        }
        Ok(import) => {
            start_upload(app, Submission { caller, key: Some(key), fingerprint }, import, blob, ticket).await?
        }
    };
    Ok(app.jobs.wait(started).await?)
}

/// Loads a request's body as a job, for the sake of its record. It is cancelled if the client leaves.
pub async fn import_attended(app: &App, caller: &Caller, import: Import, request: Request) -> Result<Record, Problem> {
    let ticket = app.transfers.admit(caller, import.work()).await?;
    let blob = upload::receive(&app.transfers, request).await?;
    let started =
        start_upload(app, Submission { caller, key: None, fingerprint: String::new() }, import, blob, ticket).await?;
    let id = started.record.id.clone();
    let ((is_over, left), jobs) = (tokio::sync::oneshot::channel::<()>(), app.jobs.clone());
    tokio::spawn(async move { if left.await.is_err() { jobs.cancel(&id).await.map(drop) } else { Ok(()) } });
    let record = app.jobs.wait(started).await?;
    let _ = is_over.send(());
    Ok(record)
}

fn sha256(mut blob: Blob) -> std::io::Result<ring::digest::Digest> {
    let (mut digest, mut chunk) = (ring::digest::Context::new(&ring::digest::SHA256), vec![0; 256 << 10]);
    while let read @ 1.. = Read::read(&mut blob, &mut chunk)? {
        digest.update(&chunk[..read]);
    }
    Ok(digest.finish())
}
