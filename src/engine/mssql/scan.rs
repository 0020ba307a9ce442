//! Runs one statement on the rows lane and feeds its result on in batches.

use mssql_tds::connection::tds_client::{BufferedRowPoll, CursorPoll, ResultSet, StatementResult, TdsClient};
use mssql_tds::core::TdsResult;
use mssql_tds::datatypes::row_writer::RowWriter;

use super::decode::Decoder;
use super::pool::Lease;
use super::session::Session;
use super::wire;
use crate::engine::rows::Feed;
use crate::engine::{Error, Isolation, PendingCommit, Query, Rows, Source};
use crate::table::param::Param;
use crate::table::present::InvalidText;
use crate::table::select::{CHANGE_COLUMN, Select, Shape};
use crate::table::value::Value;
use crate::table::{Column, Length, Quoted, SqlType, TableName, embed};

/// The transaction is nested several times, so that a query's own stray COMMIT commits nothing. After a ROLLBACK,
/// which ends every level, what the query does next opens an implicit transaction, and so does not last either.
pub const BEGIN_QUERY: &str = "BEGIN TRAN; BEGIN TRAN; BEGIN TRAN; BEGIN TRAN; SET IMPLICIT_TRANSACTIONS ON";
const CHECK_QUERY: &str = "IF @@TRANCOUNT <> 4 THROW 51000, 'the SQL ended the transaction that it runs in, or left one open, so it was rolled back', 1";
const COMMIT_QUERY: &str = "COMMIT; COMMIT; COMMIT; COMMIT";

/// With `in_transaction`, the session has run [`BEGIN_QUERY`], whose transaction lasts until the rows' [`PendingCommit`] is used or dropped.
pub async fn start(
    mut lease: Lease<Session>,
    source: Source,
    invalid_text: InvalidText,
    isolation: Isolation,
    in_transaction: bool,
) -> Result<Rows, Error> {
    let runtime = tokio::runtime::Handle::current();
    let is_query = matches!(source, Source::Query(_));
    let (pending_commit, commit_request) = in_transaction.then(PendingCommit::new).unzip();
    let mut rows = Rows::start(isolation, move |feed| {
        // Decoding is CPU work, so the driver's futures are polled here and not by the runtime.
        runtime.block_on(async {
            let mut outcome = tokio::select! {
                outcome = Box::pin(read(&mut lease.client, source, invalid_text, &feed)) => outcome,
                error = feed.abandoned() => Err(error),
            };
            if in_transaction && outcome.is_ok() {
                outcome = lease.run(CHECK_QUERY).await;
            }
            let mut is_clean = outcome.is_ok();
            let is_running = matches!(outcome, Err(Error::Internal(_) | Error::Value(_) | Error::SecondResult));
            feed.end(outcome).await;
            if let Some(request) = commit_request.filter(|_| is_clean)
                && let Ok(reply) = request.await
            {
                let committed = lease.commit(COMMIT_QUERY).await;
                is_clean = committed.is_ok();
                let _ = reply.send(committed);
            }
            // Both a reset and closing the connection roll back what was not committed.
            if is_clean && is_query {
                lease.finish_after_query().await;
            } else if is_clean {
                lease.finish().await;
            } else if is_running {
                lease.cancel().await;
            }
        })
    })
    .await?;
    rows.pending_commit = pending_commit.unwrap_or_default();
    Ok(rows)
}

/// The right side of a comparison. The driver binds only ASCII as `varchar`, so the server converts other
/// text, in the column's own code page.
fn comparand(column: &Column, param: &Param, marker: String) -> String {
    match &column.collation {
        Some(collation) if param.is_narrow_non_ascii() => format!("CAST({marker} COLLATE {collation} AS {})", param.ty),
        _ => marker,
    }
}

fn statement(select: &Select) -> Query {
    let quoted = |column: &Column| Quoted(&column.name).to_string();
    let top = select.limit.map(|limit| format!("TOP ({limit}) ")).unwrap_or_default();
    let list = select.columns.iter().map(quoted).collect::<Vec<_>>().join(", ");
    let (clauses, mut params) = select.clauses(quoted, comparand);
    for (_, param) in params.iter_mut().filter(|(_, param)| param.is_narrow_non_ascii()) {
        *param = Param::new(param.value.clone());
    }
    // Servers agree on what a datetime's text means, and not on how its 300ths of a second round.
    for (_, param) in params.iter_mut().filter(|(_, param)| param.ty == SqlType::DateTime) {
        *param = Param { ty: SqlType::VarChar(Length::Of(23)), value: Value::Text(param.value.text(3)) };
    }
    let from = select.table.quoted() + &clauses;
    let sql = match &select.shape {
        Shape::Rows => format!("SELECT {top}{list} FROM {from}"),
        // Masked bounds could come in any order, and their ranges overlap.
        Shape::SplitPoints(parts) => {
            let names = [("table", select.table.quoted()), ("column", select.columns[0].name.clone())];
            params.extend(names.map(|(name, value)| (name.to_owned(), Param::new(Value::Text(value)))));
            "IF EXISTS (SELECT 1 FROM sys.columns WHERE object_id = OBJECT_ID(@table) AND name = @column AND is_masked = 1) \
             THROW 51000, 'a masked column cannot be split', 1; ".to_owned() + &Select::split_points(&list, &list, &from, *parts, "COUNT_BIG")
        }
        Shape::Joined(members) => {
            let root = statement(&select.of_root(members)).sql;
            embed::join(select, members, &root, TableName::quoted, |name| Quoted(name).to_string(), quoted)
        }
        Shape::Changes { since, key } => return changes(select, *since, key),
    };
    Query::new(sql, params)
}

fn changes(select: &Select, since: Option<i64>, key: &[String]) -> Query {
    let (table, columns) = (select.table.quoted(), &select.columns[..select.columns.len() - 1]);
    let side = |column: &Column| if since.is_some() && key.contains(&column.name) { "c" } else { "t" };
    let list = columns
        .iter()
        .map(|column| format!("{}.{}", side(column), Quoted(&column.name)))
        .collect::<Vec<_>>()
        .join(", ");
    let Some(since) = since else {
        return Query::new(format!("SELECT {list}, N'I' AS {CHANGE_COLUMN} FROM {table} t"), Vec::new());
    };
    let same_key = key.iter().map(|name| format!("t.{0} = c.{0}", Quoted(name))).collect::<Vec<_>>().join(" AND ");
    // Clean-up may run while the changes are read, so the version is checked again after them.
    let sql = format!(
        "SELECT {list}, CASE WHEN t.{} IS NULL THEN N'D' WHEN c.SYS_CHANGE_OPERATION = N'I' THEN N'I' ELSE N'U' END AS {CHANGE_COLUMN} \
         FROM CHANGETABLE(CHANGES {table}, @since) c LEFT JOIN {table} t ON {same_key}; \
         IF @since < CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID(@name)) THROW 51410, 'the changes were cleaned up', 1",
        Quoted(&key[0])
    );
    let since = Param { ty: SqlType::BigInt, value: Value::Int(since) };
    Query::new(sql, vec![("since".to_owned(), since), ("name".to_owned(), Param::new(Value::Text(table)))])
}

async fn read(client: &mut TdsClient, source: Source, invalid_text: InvalidText, feed: &Feed) -> Result<(), Error> {
    let (query, declared) = match source {
        Source::Table(select) => (statement(&select), select.columns),
        Source::Query(query) => (query, Vec::new()),
    };
    let params = query.params.iter().map(|(name, param)| wire::parameter(name, param)).collect::<Result<_, _>>()?;
    let first = client.execute_sp_executesql(query.sql, params, ()).await?;
    if first != StatementResult::Rows && !client.advance_to_rows().await? {
        return Err(Error::NoResult);
    }

    let metadata = client.get_metadata();
    let mut columns = metadata.iter().map(wire::column).collect::<Result<Vec<_>, _>>()?;
    let mut decoder = Decoder::new(&columns, metadata, invalid_text);
    let mut long = LongColumns {
        positions: (0..metadata.len()).filter(|index| metadata[*index].is_plp()).collect(),
        count: metadata.len(),
        scratch: vec![0; 32 << 10],
    };
    // The catalog knows more than the result does, but the result says what the bytes are.
    for (column, declared) in columns.iter_mut().zip(declared) {
        if column.ty.kind() == declared.ty.kind() {
            *column = declared;
        }
    }
    feed.columns(columns).await?;

    loop {
        let buffered = match long.positions.is_empty() {
            true => client.try_next_buffered_row_into(&mut decoder)?,
            false => long.try_next_row(client, &mut decoder)?,
        };
        match buffered {
            BufferedRowPoll::Complete => {}
            BufferedRowPoll::Partial => client.finish_row_into(&mut decoder).await?,
            BufferedRowPoll::Pending if client.next_row_into(&mut decoder).await? => {}
            BufferedRowPoll::Pending | BufferedRowPoll::Exhausted => break,
        }
        if decoder.complete_row() {
            feed.batch(decoder.take()?).await?;
        }
    }
    if !decoder.is_empty() {
        feed.batch(decoder.take()?).await?;
    }
    // Reading to the very end also surfaces an error raised after the last row.
    if client.advance_to_rows().await? {
        return Err(Error::SecondResult);
    }
    Ok(())
}

/// A result's `(max)`, xml and CLR columns. With any of them the driver decodes every row through
/// futures and allocates each long value, though most lie whole in its buffer.
struct LongColumns {
    positions: Vec<usize>,
    count: usize,
    scratch: Vec<u8>,
}

impl LongColumns {
    /// Decodes as much of the next row as is buffered.
    fn try_next_row(&mut self, client: &mut TdsClient, decoder: &mut Decoder) -> TdsResult<BufferedRowPoll> {
        match client.try_next_row_cursor()? {
            CursorPoll::Ready(true) => {}
            CursorPoll::Ready(false) => return Ok(BufferedRowPoll::Exhausted),
            CursorPoll::Pending => return Ok(BufferedRowPoll::Pending),
        }
        let mut next = 0;
        for &position in &self.positions {
            if position > next && !client.try_finish_row_prefix_into(position, decoder)? {
                return Ok(BufferedRowPoll::Partial);
            }
            match client.try_read_row_plp_complete(position, &mut self.scratch)? {
                CursorPoll::Ready(Some(chunk)) => decoder.write_long(position, &self.scratch[..chunk.read]),
                CursorPoll::Ready(None) => decoder.write_null(position),
                CursorPoll::Pending => return Ok(BufferedRowPoll::Partial),
            }
            next = position + 1;
        }
        let complete = next == self.count || client.try_finish_row_into(decoder)?;
        Ok(if complete { BufferedRowPoll::Complete } else { BufferedRowPoll::Partial })
    }
}
