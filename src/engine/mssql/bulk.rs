//! Sends batches by the bulk protocol, as rows that are encoded here and not by the driver.

use std::time::Duration;

use async_trait::async_trait;
use mssql_tds::connection::bulk_copy::{BulkCopy, BulkLoadRow};
use mssql_tds::connection::tds_client::{ResultSet, TdsClient};
use mssql_tds::core::TdsResult;
use mssql_tds::datatypes::bulk_copy_metadata::{BulkCopyColumnMetadata, SqlDbType as Declared, TypeLength};
use mssql_tds::datatypes::sqldatatypes::TdsDataType as Tds;
use mssql_tds::message::bulk_load::StreamingBulkLoadWriter;
use mssql_tds::query::metadata::ColumnMetadata;
use mssql_tds::test_client_support::MetadataRetriever;
use tokio_util::sync::CancellationToken;

use super::encode::{self, Encoder};
use super::wire;
use crate::engine::{Batches, Error};
use crate::table::{Batch, Column, Kind, Length, Quoted, SqlType};

pub struct WireType {
    declared: Declared,
    nullable: Tds,
    /// As a `sql_variant` names it.
    pub base: Tds,
    bytes: Option<usize>,
}

/// The type in which a column's values travel. The server converts the old and the CLR types from it.
pub fn carrier(ty: &SqlType) -> SqlType {
    match (ty, ty.kind()) {
        _ if ty.capacity().is_some() || *ty == SqlType::Variant => ty.clone(),
        _ if ty.is_narrow_text() => SqlType::VarChar(Length::Max),
        (_, Kind::Text) => SqlType::NVarChar(Length::Max),
        (_, Kind::Bytes) => SqlType::VarBinary(Length::Max),
        _ => ty.clone(),
    }
}

pub fn wire_type(ty: &SqlType) -> WireType {
    let sized = |declared, nullable, base, bytes| WireType { declared, nullable, base, bytes: Some(bytes) };
    let plain = |declared, tds, bytes| WireType { declared, nullable: tds, base: tds, bytes };
    let (narrow, wide) = (ty.capacity(), ty.capacity().map(|units| 2 * units));
    match *ty {
        SqlType::Bit => sized(Declared::Bit, Tds::BitN, Tds::Bit, 1),
        SqlType::TinyInt => sized(Declared::TinyInt, Tds::IntN, Tds::Int1, 1),
        SqlType::SmallInt => sized(Declared::SmallInt, Tds::IntN, Tds::Int2, 2),
        SqlType::Int => sized(Declared::Int, Tds::IntN, Tds::Int4, 4),
        SqlType::BigInt => sized(Declared::BigInt, Tds::IntN, Tds::Int8, 8),
        SqlType::Real => sized(Declared::Real, Tds::FltN, Tds::Flt4, 4),
        SqlType::Float => sized(Declared::Float, Tds::FltN, Tds::Flt8, 8),
        SqlType::SmallMoney => sized(Declared::SmallMoney, Tds::MoneyN, Tds::Money4, 4),
        SqlType::Money => sized(Declared::Money, Tds::MoneyN, Tds::Money, 8),
        SqlType::SmallDateTime => sized(Declared::SmallDateTime, Tds::DateTimeN, Tds::DateTim4, 4),
        SqlType::DateTime => sized(Declared::DateTime, Tds::DateTimeN, Tds::DateTime, 8),
        SqlType::Decimal(..) => plain(Declared::Decimal, Tds::DecimalN, Some(encode::DECIMAL_BYTES)),
        SqlType::Numeric(..) => plain(Declared::Numeric, Tds::NumericN, Some(encode::DECIMAL_BYTES)),
        SqlType::UniqueIdentifier => plain(Declared::UniqueIdentifier, Tds::Guid, Some(16)),
        SqlType::Date => plain(Declared::Date, Tds::DateN, Some(3)),
        SqlType::Time(_) => plain(Declared::Time, Tds::TimeN, Some(5)),
        SqlType::DateTime2(_) => plain(Declared::DateTime2, Tds::DateTime2N, Some(8)),
        SqlType::DateTimeOffset(_) => plain(Declared::DateTimeOffset, Tds::DateTimeOffsetN, Some(10)),
        SqlType::Variant => plain(Declared::Variant, Tds::SsVariant, Some(8016)),
        SqlType::Vector(dimensions) => plain(Declared::Vector, Tds::Vector, Some(8 + 4 * usize::from(dimensions))),
        SqlType::Char(_) => plain(Declared::Char, Tds::BigChar, narrow),
        SqlType::NChar(_) => plain(Declared::NChar, Tds::NChar, wide),
        SqlType::Binary(_) => plain(Declared::Binary, Tds::BigBinary, narrow),
        _ if ty.is_narrow_text() => plain(Declared::VarChar, Tds::BigVarChar, narrow),
        _ if ty.kind() == Kind::Text => plain(Declared::NVarChar, Tds::NVarChar, wide),
        _ => plain(Declared::VarBinary, Tds::BigVarBinary, narrow),
    }
}

/// Where a bulk load goes.
pub struct Target<'a> {
    /// Delimited.
    pub table: &'a str,
    /// The table's names for the columns.
    pub names: Vec<String>,
    pub columns: &'a [Column],
    pub lock_table: bool,
    /// Without it, a NULL becomes its column's default.
    pub keep_nulls: bool,
}

pub type Described = (Vec<Encoder>, Vec<BulkCopyColumnMetadata>);

/// The columns as the server has them now.
async fn metadata(client: &mut TdsClient, table: &str, names: &[String]) -> Result<Vec<ColumnMetadata>, Error> {
    let list = names.iter().map(|name| Quoted(name).to_string()).collect::<Vec<_>>().join(", ");
    client.execute(format!("SELECT TOP 0 {list} FROM {table}"), ()).await?;
    let actual = client.get_metadata().to_vec();
    client.close_query().await?;
    (actual.len() == names.len()).then_some(actual).ok_or_else(|| Error::Failed(format!("{table} was not described")))
}

/// The catalog keeps a view's types as they were at its last refresh. Refuses one whose table now keeps less of a value.
pub async fn check_view(client: &mut TdsClient, view: &str, columns: &[Column]) -> Result<(), Error> {
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    for (column, actual) in columns.iter().zip(metadata(client, view, &names).await?) {
        let (declared, actual) = (&column.ty, wire::column(&actual)?.ty);
        let keeps_less = match (declared.kind(), actual.kind()) {
            (Kind::Decimal(_, declared), Kind::Decimal(_, actual)) => actual < declared,
            (Kind::Text, Kind::Text) => actual.is_narrow_text() && !declared.is_narrow_text(),
            // Not every server has a seventh digit, whatever its catalog says.
            (Kind::Time(declared), Kind::Time(actual))
            | (Kind::Timestamp(declared), Kind::Timestamp(actual))
            | (Kind::Moment(declared), Kind::Moment(actual)) => actual < declared.min(6),
            (declared, actual) => declared != actual,
        };
        if keeps_less {
            return Err(Error::TableChanged(format!("column `{}`", column.name)));
        }
    }
    Ok(())
}

/// Asks the server how it has each column, since that decides the bytes.
pub async fn describe(client: &mut TdsClient, target: &Target<'_>) -> Result<Described, Error> {
    let actual = metadata(client, target.table, &target.names).await?;
    let database_collation = client.get_collation();
    let describe = |((column, name), actual): ((&Column, &String), _)| {
        let ty = match (column.ty.kind(), wire::column(actual)?.ty) {
            (Kind::Time(_), ty @ SqlType::Time(_))
            | (Kind::Timestamp(_), ty @ SqlType::DateTime2(_))
            | (Kind::Moment(_), ty @ SqlType::DateTimeOffset(_)) => ty,
            (kind, ty) if kind == ty.kind() => carrier(&column.ty),
            _ => return Err(Error::TableChanged(format!("column `{}`", column.name))),
        };
        let (WireType { declared, nullable, bytes, .. }, collation) =
            (wire_type(&ty), actual.get_collation().unwrap_or(database_collation));
        let (length, framing) =
            bytes.map_or((-1, TypeLength::Plp), |bytes| (bytes as i32, TypeLength::Variable(bytes as i32)));
        let (precision, scale) = if let Kind::Decimal(precision, scale) = ty.kind() {
            (precision, scale)
        } else {
            (0, ty.kind().time_scale())
        };
        let pads_micros = ty == SqlType::Time(6);
        let mut metadata = BulkCopyColumnMetadata::new(name, declared, nullable as u8)
            .with_length(length, framing)
            .with_precision_scale(precision, scale + u8::from(pads_micros))
            .with_collation(collation)
            .with_nullable(actual.is_nullable())
            .with_identity(actual.is_identity());
        metadata.collation_name = column.collation.clone();
        Ok((Encoder { ty, collation: wire::collation_bytes(collation), pads_micros }, metadata))
    };
    target.columns.iter().zip(&target.names).zip(&actual).map(describe).collect()
}

/// Each batch with the number of rows before it.
pub fn numbered(batches: Batches<'_>) -> impl Iterator<Item = Result<(u64, Batch), Error>> + Send {
    let mut rows = 0;
    batches.map(move |batch| {
        let (before, batch) = (rows, batch?);
        rows += batch.rows as u64;
        Ok((before, batch))
    })
}

/// After an error the connection is in the middle of a message, and can only be closed.
pub async fn send(
    client: &mut TdsClient,
    target: &Target<'_>,
    (encoders, metadata): Described,
    batches: impl Iterator<Item = Result<(u64, Batch), Error>> + Send,
) -> Result<(), Error> {
    let (mut failure, failed) = (None, CancellationToken::new());
    let mut encode = |(rows_before, Batch { arrays, rows }): (u64, Batch)| {
        let each = encoders.iter().zip(&arrays).zip(target.columns);
        let cells = each.map(|((encoder, exact), column)| {
            encoder.cells(exact).map_err(|misfit| misfit.locate(rows_before, &column.name))
        });
        Ok::<_, Error>(encode::rows(&cells.collect::<Result<Vec<_>, _>>()?, rows))
    };
    let items = batches.filter(|batch| !matches!(batch, Ok((_, Batch { rows: 0, .. })))).map(|batch| {
        let bytes = batch.and_then(&mut encode).map_err(|error| (failure = Some(error), failed.cancel())).ok();
        Encoded { bytes, columns: target.columns.len() }
    });
    // The protocol's own defaults are a 30 s limit, no constraints and no triggers.
    let mut copy = BulkCopy::with_retriever(client, target.table, Box::new(Known(metadata)))
        .timeout(Duration::ZERO)
        .check_constraints(true)
        .fire_triggers(true)
        .keep_nulls(target.keep_nulls)
        .keep_identity(true)
        .table_lock(target.lock_table);
    let outcome = failed.run_until_cancelled(copy.write_to_server_zerocopy(items)).await;
    match (failure, outcome) {
        (None, Some(outcome)) => Ok(outcome.map(drop)?),
        (failure, _) => Err(failure.unwrap_or(Error::Cancelled)),
    }
}

struct Known(Vec<BulkCopyColumnMetadata>);

#[async_trait]
impl MetadataRetriever for Known {
    async fn retrieve_metadata(
        &mut self,
        _: &mut TdsClient,
        _: &str,
        _: u32,
    ) -> TdsResult<Vec<BulkCopyColumnMetadata>> {
        Ok(self.0.clone())
    }
}

/// Many rows, which the driver takes for one. It writes the first one's token itself.
struct Encoded {
    /// `None` after a failure.
    bytes: Option<Vec<u8>>,
    columns: usize,
}

#[async_trait]
impl BulkLoadRow for Encoded {
    async fn write_to_packet(
        &self,
        writer: &mut StreamingBulkLoadWriter<'_>,
        column_index: &mut usize,
    ) -> TdsResult<()> {
        *column_index = self.columns;
        match &self.bytes {
            Some(bytes) => writer.write_raw_bytes(&bytes[1..]).await,
            // Ending the rows would complete the load, so it is left unfinished.
            None => std::future::pending().await,
        }
    }
}
