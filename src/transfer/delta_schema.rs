//! An export's columns as a Delta table's: those of a new one, and their place in one that exists.

use std::mem::discriminant;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::schema::{self, StructField, StructType};

use crate::store::delta::{self, COLUMN_KEY};
use crate::table::present::{self, Presenter};
use crate::table::{Column, Error, Kind, SqlType, incoming, name};

/// Whether Delta's type would read back as another kind of value, or with fewer digits.
fn needs_record(column: &Column) -> bool {
    column.timestamp_scale() == Some(7)
        || matches!(column.ty.kind(), Kind::Uuid | Kind::Time(_))
        || column.ty == SqlType::Variant
}

/// Every column may hold NULL, as Spark has it.
fn field(presenter: &Presenter) -> Result<StructField, Error> {
    let mut is_known = true;
    let plain = incoming::plain(&presenter.field, &mut |leaf| {
        is_known &=
            !matches!(leaf.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::FixedSizeBinary(_));
        leaf.clone().with_data_type(incoming::widened(leaf.data_type()))
    });
    let ty = schema::DataType::try_from_arrow(plain.data_type()).ok().filter(|_| is_known).ok_or_else(|| {
        Error::option(
            format!("Delta has no type for column `{}`", plain.name()),
            "Leave out uuid=typed, time=typed and timestamps=nanos.",
        )
    })?;
    let recorded = presenter.recorded().filter(|_| needs_record(&presenter.column));
    Ok(StructField::nullable(plain.name(), ty)
        .with_metadata(recorded.map(|declared| (COLUMN_KEY, serde_json::json!(declared).to_string()))))
}

pub fn of_new_table(presenters: &[Presenter]) -> Result<StructType, Error> {
    if let Some(name) =
        presenters.iter().map(|presenter| presenter.field.name()).find(|name| name.contains(present::is_unsafe))
    {
        return Err(Error::option(format!("Delta does not take the column name `{name}`"), "Add column_names=safe."));
    }
    StructType::try_new(presenters.iter().map(field).collect::<Result<Vec<_>, _>>()?)
        .map_err(|error| Error::option(error.to_string(), "Leave that column out."))
}

pub fn find<'a>(schema: &'a StructType, name: &str) -> Result<&'a StructField, Error> {
    let fields: Vec<_> = schema.fields().collect();
    Ok(fields[name::find(fields.iter().map(|field| field.name.as_str()), name)?])
}

/// Gives the presenters a table's own names, or refuses them.
pub fn suit_table(schema: &StructType, presenters: &mut [Presenter]) -> Result<(), Error> {
    for presenter in presenters.iter_mut() {
        let (given, name) = (field(presenter)?, presenter.field.name());
        let refuse = |detail: String, hint: &str| Error::mismatch(name, detail, hint);
        let target = find(schema, name)
            .map_err(|_| refuse(format!("the table has no column `{name}`"), "Leave it out with `columns`."))?;
        let own = delta::column(target).map_err(|error| refuse(error.to_string(), "Leave it out with `columns`."))?;
        let (kind, own_kind) = (presenter.column.ty.kind(), own.ty.kind());
        let reads_back = match needs_record(&own) {
            true => discriminant(&kind) == discriminant(&own_kind) && kind.time_scale() <= own_kind.time_scale(),
            false => presenter.column.timestamp_scale() != Some(7) || own.timestamp_scale().is_none(),
        };
        if !reads_back || !suits(&given.data_type, &target.data_type) {
            let own = if needs_record(&own) { own.type_name() } else { target.data_type.to_string() };
            let detail = format!("column `{name}` is {}, and the table's is {own}", presenter.column.type_name());
            return Err(refuse(detail, "Export a query that casts it."));
        }
        presenter.column.nullable &= own.nullable;
        presenter.field = Arc::new(Field::clone(&presenter.field).with_name(own.name));
    }
    let is_missing = |field: &&StructField| {
        !field.nullable && presenters.iter().all(|presenter| *presenter.field.name() != field.name)
    };
    schema.fields().find(is_missing).map_or(Ok(()), |field| {
        Err(Error::mismatch(&field.name, format!("the table needs a column `{}`", field.name), "Export it too."))
    })
}

/// Whether a file of the one type is one of the other, wherever it has NULL.
fn suits(given: &schema::DataType, own: &schema::DataType) -> bool {
    use schema::DataType::*;
    match (given, own) {
        (Struct(given), Struct(own)) => {
            own.fields().all(|own| own.nullable)
                && given
                    .fields()
                    .all(|given| own.field(&given.name).is_some_and(|own| suits(&given.data_type, &own.data_type)))
        }
        (Array(given), Array(own)) => {
            own.contains_null >= given.contains_null && suits(&given.element_type, &own.element_type)
        }
        (Map(given), Map(own)) => {
            own.value_contains_null
                && suits(&given.key_type, &own.key_type)
                && suits(&given.value_type, &own.value_type)
        }
        _ => given == own,
    }
}
