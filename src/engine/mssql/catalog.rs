//! The catalog lane: what tables there are, and what their columns and a query's are.

use std::collections::HashSet;

use tiberius::{ColumnData, Row, ToSql};

use super::catalog_login::{self, Client, cause};
use super::connection_string::ConnectionString;
use super::pool::Connection;
use super::row_security::RowSecurity;
use super::{object_id, server_error, stage};
use crate::engine::{Error, Isolation, Listed, Query};
use crate::table::code_page::CodePage;
use crate::table::{Column, Link, Origin, SqlType, Storage, Table, TableName, name};

pub struct Catalog(Client);

impl Connection for Catalog {
    async fn open(target: &ConnectionString, token: Option<String>) -> Result<Self, Error> {
        let mut client = catalog_login::connect(target, token).await?;
        // A table that a load has locked must not keep this lane's few connections waiting.
        client.simple_query("SET LOCK_TIMEOUT 5000").await?.into_results().await?;
        Ok(Self(client))
    }

    async fn check(&mut self) -> Result<(), Error> {
        self.0.simple_query("SELECT 1").await?.into_results().await?;
        Ok(())
    }
}

impl From<tiberius::error::Error> for Error {
    fn from(error: tiberius::error::Error) -> Self {
        match error {
            tiberius::error::Error::Server(error) => {
                server_error(error.code(), error.class().into(), error.message(), error.line())
            }
            other => Self::Lost(cause(other)),
        }
    }
}

// A load that creates or truncates a table keeps its rows in the catalog locked until it commits.
const TABLES: &str = "\
SELECT SCHEMA_NAME(t.schema_id), t.name, 0, \
(SELECT CAST(SUM(p.rows) AS bigint) FROM sys.partitions p WITH (READUNCOMMITTED) \
WHERE p.object_id = t.object_id AND p.index_id IN (0, 1)) \
FROM sys.tables t WITH (READUNCOMMITTED) WHERE t.is_ms_shipped = 0 \
UNION ALL SELECT SCHEMA_NAME(v.schema_id), v.name, 1, NULL FROM sys.views v WITH (READUNCOMMITTED) \
WHERE v.is_ms_shipped = 0 \
ORDER BY 1, 2";

/// One row of `sys.columns` as text. Those of all a table's columns are its [signature](Table::signature).
macro_rules! column_signature {
    () => {
        "CAST(CONCAT(object_id, ' ', column_id, ' ', name, ' ', user_type_id, ' ', max_length, ' ', precision, ' ', scale, ' ', \
         collation_name, ' ', CAST(is_nullable AS int), CAST(is_identity AS int), CAST(is_computed AS int), ';') AS nvarchar(400))"
    };
}

/// A batch whose rows, joined, are the table's signature now.
pub fn signature_query(table: &TableName) -> String {
    format!(
        "DECLARE @id int = {}; SELECT {} FROM sys.columns WHERE object_id = @id ORDER BY column_id",
        object_id(table),
        column_signature!()
    )
}

// A synonym stands for its base, if that is in this database. An alias type is named by its base. CLR types, json and vector share a system type with others.
const TABLE: &str = concat!(
    "\
DECLARE @id int = OBJECT_ID(@P1); \
SELECT @id = OBJECT_ID(base_object_name) FROM sys.synonyms WHERE object_id = @id \
AND PARSENAME(base_object_name, 4) IS NULL AND COALESCE(PARSENAME(base_object_name, 3), DB_NAME()) = DB_NAME(); \
SELECT OBJECT_SCHEMA_NAME(@id), OBJECT_NAME(@id), OBJECTPROPERTY(@id, 'IsView') \
WHERE OBJECTPROPERTY(@id, 'IsMSShipped') = 0 AND 1 IN (OBJECTPROPERTY(@id, 'IsUserTable'), OBJECTPROPERTY(@id, 'IsView')); \
SELECT name, TYPE_NAME(CASE WHEN user_type_id <= 255 OR system_type_id = 240 THEN user_type_id ELSE system_type_id END), \
max_length, precision, scale, is_nullable, collation_name, is_hidden, \
CAST(COLLATIONPROPERTY(collation_name, 'CodePage') AS int), is_identity, is_computed, generated_always_type, default_object_id, column_id, ",
    column_signature!(),
    " \
FROM sys.columns WHERE object_id = @id ORDER BY column_id; \
SELECT i.type, i.is_primary_key, k.column_id FROM sys.indexes i \
LEFT JOIN sys.index_columns k ON i.is_primary_key = 1 AND k.object_id = @id AND k.index_id = i.index_id AND k.key_ordinal > 0 \
WHERE i.object_id = @id AND (i.index_id < 2 OR i.is_primary_key = 1) ORDER BY i.index_id, k.key_ordinal"
);

const LINKS: &str = "\
SELECT OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id), constraint_object_id, \
COL_NAME(parent_object_id, parent_column_id), COL_NAME(referenced_object_id, referenced_column_id) \
FROM sys.foreign_key_columns WHERE referenced_object_id = OBJECT_ID(@P1) ORDER BY 1, 2, 3, constraint_column_id";

const COLUMN_DENIED: u32 = 230;
const LOCK_TIMEOUT: u32 = 1222;

impl Catalog {
    pub async fn tables(&mut self) -> Result<Vec<Listed>, Error> {
        let rows = self.0.simple_query(TABLES).await?.into_first_result().await?;
        let listed = |row: &Row| Listed {
            name: table_name(row),
            is_view: int(row, 2) == Some(1),
            estimated_rows: int(row, 3).and_then(|rows| rows.try_into().ok()),
        };
        Ok(rows.iter().map(listed).filter(|table| !stage::is_stage(&table.name)).collect())
    }

    pub async fn table(&mut self, wanted: &TableName) -> Result<Table, Error> {
        let results = self.0.query(TABLE, &[&wanted.quoted()]).await?.into_results().await?;
        let (Some(object), [_, rows, indexes]) = (
            results.first().and_then(|rows| rows.first()).filter(|row| !stage::is_stage(&table_name(row))),
            &results[..],
        ) else {
            return Err(Error::UnknownTable(wanted.clone()));
        };
        let (name, is_view) = (table_name(object), int(object, 2) == Some(1));
        let declared: Vec<_> = rows.iter().map(|row| column(row, is_view)).collect();
        let columns: Vec<_> = match self.starred(&name).await {
            Ok(names) => names.into_iter().map(|name| spelled(&declared, name)).collect(),
            // A login that is granted some columns can still ask for those.
            Err(error) if error.code() == Some(COLUMN_DENIED) => declared
                .iter()
                .zip(rows)
                .filter(|(_, row)| int(row, 7) != Some(1))
                .map(|(column, _)| column.clone())
                .collect(),
            Err(error) => return Err(error.into()),
        };
        let key_column = |index: &Row| text(rows.iter().find(|row| int(row, 13) == int(index, 2))?, 0);
        let storage = match indexes.first().and_then(|index| int(index, 0)) {
            _ if is_view => Storage::View,
            Some(0) => Storage::Heap,
            Some(1) => Storage::Clustered,
            Some(5) => Storage::Columnstore,
            _ => Storage::Other,
        };
        let listed: HashSet<_> = columns.iter().map(|column| column.name.to_lowercase()).collect();
        let unlisted = declared.into_iter().filter(|column| !listed.contains(&column.name.to_lowercase())).collect();
        let key = indexes.iter().filter_map(key_column).collect();
        let signature = rows.iter().filter_map(|row| text(row, 14)).collect();
        Ok(Table { name, columns, unlisted, key, storage, link: None, signature })
    }

    /// A hash of the names, types and flags of `SELECT *`, if the server gives them.
    pub async fn description(&mut self, table: &TableName) -> Result<Option<u64>, Error> {
        use tiberius::error::Error::{Io, Server};
        match self.0.column_metadata(&table.quoted(), &["*"]).await {
            Ok(columns) => Ok(Some(twox_hash::XxHash3_64::oneshot(format!("{columns:?}").as_bytes()))),
            Err(Server(error)) if error.code() == LOCK_TIMEOUT => Err(Server(error).into()),
            Err(lost @ Io { .. }) => Err(lost.into()),
            Err(_) => Ok(None),
        }
    }

    pub async fn children(&mut self, table: &TableName) -> Result<Vec<Link>, Error> {
        let column = |row: &Row| Some((table_name(row), int(row, 2)?, text(row, 3).zip(text(row, 4))?));
        Ok(crate::engine::links(table, self.rows(LINKS, &[&table.quoted()]).await?.iter().filter_map(column)))
    }

    pub async fn isolation(&mut self) -> Result<Isolation, Error> {
        let rows = self.rows("SELECT is_read_committed_snapshot_on, snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()", &[]).await?;
        // One statement reads one snapshot either way, and the first way also reaches other databases.
        Ok(match rows.first().map(|row| (int(row, 0), int(row, 1))) {
            Some((Some(1), _)) => Isolation::ReadCommittedSnapshot,
            Some((_, Some(1))) => Isolation::Snapshot,
            _ => Isolation::ReadCommitted,
        })
    }

    pub async fn settled_rowversion(&mut self) -> Result<Vec<u8>, Error> {
        // A readable secondary does not know of the primary's open transactions.
        let sql = "SELECT MIN_ACTIVE_ROWVERSION() WHERE DATABASEPROPERTYEX(DB_NAME(), 'Updateability') = 'READ_WRITE'";
        let rows = self.rows(sql, &[]).await?;
        let bytes = rows.first().ok_or(Error::NotPrimary)?.try_get::<&[u8], _>(0).ok().flatten();
        Ok(bytes.ok_or_else(|| Error::Failed("it gave no rowversion".to_owned()))?.to_vec())
    }

    pub async fn row_security(&mut self, table: &TableName) -> Result<RowSecurity, Error> {
        let rows = self.rows(&RowSecurity::query(table), &[]).await?;
        Ok(RowSecurity::from_answer(rows.first().and_then(|row| int(row, 0)).map(i64::unsigned_abs)))
    }

    pub async fn tracked_versions(&mut self, table: &TableName) -> Result<Option<(i64, i64)>, Error> {
        let sql = "SELECT CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID(@P1)), CHANGE_TRACKING_CURRENT_VERSION()";
        Ok(self.rows(sql, &[&table.quoted()]).await?.first().and_then(|row| int(row, 0).zip(int(row, 1))))
    }

    pub async fn new_name(&mut self, wanted: &TableName) -> Result<TableName, Error> {
        let sql = "SELECT COALESCE(SCHEMA_NAME(SCHEMA_ID(NULLIF(@P1, ''))), NULLIF(@P1, ''), SCHEMA_NAME())";
        let rows = self.rows(sql, &[&wanted.schema.clone().unwrap_or_default()]).await?;
        let name = TableName { schema: rows.first().and_then(|row| text(row, 0)), name: wanted.name.clone() };
        if stage::is_stage(&name) {
            Err(Error::Refused(format!("the schema {} is the service's own", stage::SCHEMA)))
        } else {
            Ok(name)
        }
    }

    pub async fn rows(&mut self, sql: &str, params: &[&dyn ToSql]) -> Result<Vec<Row>, Error> {
        Ok(self.0.query(sql, params).await?.into_first_result().await?)
    }

    /// The columns of `SELECT *`. The catalog also lists hidden, sparse and internal ones.
    async fn starred(&mut self, table: &TableName) -> tiberius::Result<Vec<String>> {
        let mut stream = self.0.simple_query(format!("SELECT TOP 0 * FROM {}", table.quoted())).await?;
        let names = stream.columns().await?.unwrap_or_default().iter().map(|column| column.name().to_owned()).collect();
        stream.into_results().await?;
        Ok(names)
    }

    pub async fn describe(&mut self, query: &Query) -> Result<Vec<Column>, Error> {
        let declarations: Vec<_> = query.params.iter().map(|(name, param)| format!("@{name} {}", param.ty)).collect();
        let declarations = declarations.join(", ");
        let rows = self.rows("EXEC sp_describe_first_result_set @P1, @P2", &[&query.sql, &declarations]).await?;
        let column = |row: &Row| {
            // system_type_name, or user_type_name for a CLR type.
            let declaration = text(row, 5).or_else(|| text(row, 13)).unwrap_or_default();
            let ty = sql_type(declaration.split('(').next().unwrap_or_default(), row, 6);
            Column::new(text(row, 2).unwrap_or_default(), ty)
        };
        let columns: Vec<_> = rows.iter().map(column).collect();
        if columns.is_empty() { Err(Error::NoResult) } else { Ok(columns) }
    }
}

fn column(row: &Row, is_view: bool) -> Column {
    let ty = sql_type(&text(row, 1).unwrap_or_default(), row, 2);
    let origin = match [9, 10, 11, 12].map(|index| int(row, index).unwrap_or(0) != 0) {
        _ if ty == SqlType::RowVersion => Origin::Generated("rowversion"),
        [_, true, ..] => Origin::Generated("computed"),
        [_, _, true, _] => Origin::Generated("period"),
        [true, ..] => Origin::Identity,
        [.., true] => Origin::Default,
        _ => Origin::None,
    };
    Column {
        // A view's nullability is as of its last refresh, so it is not relied on.
        nullable: is_view || int(row, 5) != Some(0),
        collation: text(row, 6),
        code_page: int(row, 8)
            .filter(|_| ty.is_narrow_text())
            .and_then(|number| CodePage::numbered(number.try_into().ok()?)),
        origin,
        ..Column::new(text(row, 0).unwrap_or_default(), ty)
    }
}

fn spelled(declared: &[Column], name: String) -> Column {
    match name::find_column(declared, &name) {
        Ok(index) => Column { name, ..declared[index].clone() },
        // Added between the two lookups. The scan takes its type from the result.
        Err(_) => Column::new(name, SqlType::Variant),
    }
}

pub fn table_name(row: &Row) -> TableName {
    TableName { schema: text(row, 0), name: text(row, 1).unwrap_or_default() }
}

/// A type whose size, precision and scale are in three cells from `first`.
fn sql_type(name: &str, row: &Row, first: usize) -> SqlType {
    let [bytes, precision, scale] = [0, 1, 2].map(|offset| int(row, first + offset).unwrap_or(0));
    SqlType::from_catalog(name, bytes, precision, scale)
}

pub fn text(row: &Row, index: usize) -> Option<String> {
    row.try_get::<&str, _>(index).ok().flatten().map(str::to_owned)
}

/// An integer or bit of any width.
pub fn int(row: &Row, index: usize) -> Option<i64> {
    match row.cells().nth(index)?.1 {
        ColumnData::Bit(value) => value.map(i64::from),
        ColumnData::U8(value) => value.map(i64::from),
        ColumnData::I16(value) => value.map(i64::from),
        ColumnData::I32(value) => value.map(i64::from),
        ColumnData::I64(value) => *value,
        _ => None,
    }
}
