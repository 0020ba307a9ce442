//! What a file holds, found by reading all of it, and the table that it would make.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{Float32Type, Float64Type};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};

use super::files::{Converted, Files};
use super::import_options::Nesting;
use super::{Error, Import, ImportOptions, Input, Intake, Ticket, Work, compute};
use crate::auth::Caller;
use crate::engine::Engine;
use crate::format::{self, Dialect, FileOptions, Format, Storage};
use crate::table::declared::{Declared, DeclaredSchema};
use crate::table::fit::Consent;
use crate::table::matching::Mode;
use crate::table::present::{self, Presenter, TypeOptions};
use crate::table::temporal::Moment;
use crate::table::value::Value;
use crate::table::{self, Batch, Column, Kind, SqlType, Table, TableName, incoming, name};

const MAX_ROWS: usize = 1000;
/// The first rows end before they pass this.
const PREVIEW_BYTES: usize = 4 << 20;
/// A longer minimum or maximum is cut.
const BOUND_CHARACTERS: usize = 200;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct InspectOptions {
    /// How many of the first rows to show, 10 by default.
    #[param(maximum = 1000)]
    limit: Option<usize>,
    /// The name for the table that it would make.
    table: Option<String>,
    /// That table's primary key.
    keys: Option<String>,
    /// `tables` shows the child tables that `nested=tables` would make.
    #[param(required = false)]
    nested: Nesting,
}

#[derive(Serialize, ToSchema)]
pub struct Inspection {
    format: Format,
    /// The program that wrote a Parquet file.
    writer: Option<String>,
    bytes: u64,
    rows: u64,
    /// Parquet's row groups, or Arrow's record batches.
    row_groups: Vec<RowGroup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dialect: Option<Dialect>,
    columns: Vec<InspectedColumn>,
    /// As `format=jsonl` writes them. A value that does not fit is null.
    #[schema(value_type = Vec<std::collections::BTreeMap<String, serde_json::Value>>)]
    first_rows: Vec<Box<RawValue>>,
    /// What the `schema` option takes.
    schema: DeclaredSchema,
    /// What `mode=create` would run.
    ddl: String,
}

#[derive(Serialize, ToSchema)]
struct RowGroup {
    rows: u64,
    bytes: u64,
}

#[derive(Serialize, ToSchema)]
struct InspectedColumn {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    /// Of Parquet.
    #[serde(skip_serializing_if = "Option::is_none")]
    storage: Option<Storage>,
    nulls: u64,
    /// Text is compared by its bytes, and cut at 200 characters. NaN is left aside.
    min: Option<String>,
    max: Option<String>,
    /// How many values do not fit the type.
    misfits: u64,
    /// Why the first does not, and the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_misfit: Option<String>,
}

pub struct Inspect {
    import: Import,
    rows: usize,
}

/// The least and the greatest of an exact array's values, if they have an order.
fn extremes(column: &Column, exact: &ArrayRef) -> Result<ArrayRef, Error> {
    let kind = column.ty.kind();
    let keys: ArrayRef = match kind {
        _ if column.nested.is_some() || matches!(kind, Kind::Vector(_)) => return Ok(exact.slice(0, 0)),
        Kind::Moment(_) => Arc::new(Int64Array::from_iter_values(
            present::moments(exact).iter().map(|bytes| Moment::from_bytes(*bytes).utc_ticks),
        )),
        _ => exact.clone(),
    };
    let is_nan = |row| match kind {
        Kind::F32 => exact.as_primitive::<Float32Type>().value(row).is_nan(),
        _ => kind == Kind::F64 && exact.as_primitive::<Float64Type>().value(row).is_nan(),
    };
    let (compare, rows) = (
        make_comparator(&keys, &keys, SortOptions::default())?,
        (0..exact.len()).filter(|row| exact.is_valid(*row) && !is_nan(*row)),
    );
    let ends =
        [rows.clone().min_by(|left, right| compare(*left, *right)), rows.max_by(|left, right| compare(*left, *right))];
    Ok(take(exact, &UInt32Array::from_iter_values(ends.into_iter().flatten().map(|row| row as u32)), None)?)
}

impl Inspect {
    /// The engine only spells the statement, and is not contacted.
    pub fn new(
        engine: Arc<dyn Engine>,
        caller: &Caller,
        InspectOptions { limit, table, keys, nested }: InspectOptions,
        intake: Intake,
    ) -> Result<Self, Error> {
        if limit.is_some_and(|rows| rows > MAX_ROWS) {
            return Err(table::Error::option(
                "`limit` is too large",
                "It is at most 1000. /v1/convert gives every row.",
            )
            .into());
        }
        let table = Table::new(TableName::parse(table.as_deref().unwrap_or("new_table"))?, Vec::new());
        let options = ImportOptions { mode: Mode::Create, keys, nested, ..ImportOptions::default() };
        Ok(Self { import: Import::new("", engine, caller, table, options, intake)?, rows: limit.unwrap_or(10) })
    }

    pub fn work() -> Work {
        Work { kind: "inspect", database: String::new(), object: "file".to_owned(), memory: 0 }
    }

    pub async fn run(self, input: Input, ticket: &Ticket) -> Result<Inspection, Error> {
        let (cancel, blob, read) = (CancellationToken::new(), input.blob.clone(), &self.import.intake.read);
        let (_cancel_on_drop, bytes) = (cancel.drop_guard_ref(), blob.length);
        let files = Files::open(vec![input], read.clone(), true, 0, &cancel, ticket).await?;
        // An import sizes a nested value by its own text, of which JSON's structs and lists keep nothing.
        let is_read_otherwise = files.facts().format == Format::Jsonl
            && self.import.options.nested == Nesting::Json
            && files.each[0].reader.columns().iter().any(|column| column.nested.is_some());
        let loaded = match is_read_otherwise {
            true => Files::open(vec![blob.into()], read.clone(), false, 0, &cancel, ticket).await?,
            false => Files::new(files.each.clone(), cancel.clone()),
        };
        compute(move || self.inspect(files, loaded, bytes)).await?
    }

    fn inspect(self, mut files: Files, loaded: Files, bytes: u64) -> Result<Inspection, Error> {
        let (mut pairs, plans) = (self.import.intake.columns(&mut files)?, self.import.plan(loaded)?);
        // Where the table has a column as it is, the table's type is the better one: its text is sized.
        for (_, column) in pairs.iter_mut().filter(|(_, column)| column.is_unsized) {
            let designed = &plans.each[0].load.table.columns;
            column.ty = name::find_column(designed, &column.name)
                .map_or(column.ty.clone(), |position| designed[position].ty.clone());
        }
        let schema = DeclaredSchema { columns: pairs.iter().map(|(_, column)| Declared::from(column)).collect() };
        let facts = files.facts();
        let blank = |(source, column): &(usize, Column)| InspectedColumn {
            name: column.name.clone(),
            ty: column.type_name(),
            storage: files.position(0, *source).and_then(|position| facts.storage.get(position).cloned()),
            nulls: 0,
            min: None,
            max: None,
            misfits: 0,
            first_misfit: None,
        };
        let (mut columns, mut ends): (Vec<_>, Vec<Option<ArrayRef>>) =
            pairs.iter().map(|pair| (blank(pair), None)).unzip();
        let nullable = pairs.iter().map(|(_, column)| Column { nullable: true, ..column.clone() }).collect();
        let jsonl = FileOptions::of(Format::Jsonl);
        let mut preview = format::writer(Presenter::all(nullable, &TypeOptions::default().as_text()), &jsonl)?;
        let (mut lines, mut left, mut room) = (Vec::new(), self.rows, PREVIEW_BYTES);

        files.read(&pairs, Consent { keeps_nan: true, ..self.import.intake.consent }, &mut |converted| {
            let Converted { exact, raw, misfits, .. } = &converted;
            for (((own, ends), (_, column)), exact) in columns.iter_mut().zip(&mut ends).zip(&pairs).zip(&exact.arrays)
            {
                own.nulls += exact.null_count() as u64;
                let own = extremes(column, exact)?;
                *ends = Some(if let Some(before) = ends { extremes(column, &concat(&[before, &own])?)? } else { own });
            }
            for misfit @ (position, at) in misfits {
                let own = &mut columns[*position];
                own.misfits += 1;
                own.nulls = own.nulls.saturating_sub(u64::from(
                    exact.arrays[*position].is_null(at.index) && raw.arrays[*position].is_valid(at.index),
                ));
                own.first_misfit.get_or_insert_with(|| format!("{}. {}", converted.error(misfit), at.misfit.remedy));
            }
            for row in 0..exact.rows.min(left) {
                let Batch { arrays, .. } = raw.slice(row, 1);
                let Some(rest) = room.checked_sub(arrays.iter().map(|array| incoming::weight(array)).sum()) else {
                    left = 0;
                    break;
                };
                (room, left) = (rest, left - 1);
                lines.extend(preview.write(&exact.slice(row, 1), 0)?);
            }
            Ok(())
        })?;
        lines.extend(preview.finish(&[])?);

        for ((own, ends), (_, column)) in columns.iter_mut().zip(ends).zip(&pairs) {
            let kind = column.ty.kind();
            let text = |ends: &ArrayRef, row| {
                Value::at(kind, ends, row).text(kind.time_scale()).chars().take(BOUND_CHARACTERS).collect()
            };
            (own.min, own.max) = ends
                .filter(|ends| !ends.is_empty() && column.ty != SqlType::Variant)
                .map(|ends| (text(&ends, 0), text(&ends, 1)))
                .unzip();
        }
        let first_rows = serde_json::Deserializer::from_slice(&lines.concat()).into_iter().collect::<Result<_, _>>();
        Ok(Inspection {
            format: facts.format,
            writer: facts.writer.clone(),
            bytes,
            rows: files.rows(),
            row_groups: facts.groups.iter().map(|&(rows, bytes)| RowGroup { rows, bytes }).collect(),
            dialect: facts.dialect.clone(),
            columns,
            first_rows: first_rows.map_err(|error| format::Error::Write(error.to_string()))?,
            schema,
            ddl: self.import.ddl(&plans),
        })
    }
}
