//! The SQL type for a file's column, where no table says what it is.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, TimeUnit};

use super::incoming::{self, FileColumn};
use super::name::MAX_NAME_UNITS;
use super::{Column, Error, Kind, Length, SqlType};

/// The most UTF-16 units in an index key.
const KEY_UNITS: usize = 450;

/// A column's type so far. Text, bytes and very wide decimals are sized by seeing their values.
#[derive(Debug, Clone)]
pub struct Draft {
    pub column: Column,
    sizing: Option<Sizing>,
}

#[derive(Debug, Clone, Copy)]
enum Sizing {
    Length(usize),
    /// The most digits before and after the point.
    Digits(usize, usize),
}

fn natural(file: &FileColumn) -> SqlType {
    use DataType::*;
    let field = &file.field;
    let scale = |unit: &TimeUnit| [0, 3, 6, 7][*unit as usize];
    match field.data_type() {
        _ if let Some(ty) = file.reading.as_ref().and_then(|reading| reading.inferred.clone()) => ty,
        Boolean => SqlType::Bit,
        UInt8 => SqlType::TinyInt,
        Int8 | Int16 => SqlType::SmallInt,
        UInt16 | Int32 => SqlType::Int,
        UInt32 | Int64 => SqlType::BigInt,
        UInt64 => SqlType::Decimal(20, 0),
        Float16 | Float32 => SqlType::Real,
        Float64 => SqlType::Float,
        &(Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale))
            if precision <= 38 && (0..=precision as i8).contains(&scale) =>
        {
            SqlType::Decimal(precision, scale as u8)
        }
        FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => SqlType::UniqueIdentifier,
        FixedSizeBinary(width @ 1..=8000) => SqlType::Binary(*width as u16),
        FixedSizeBinary(_) | BinaryView => SqlType::VarBinary(Length::Max),
        Date32 | Date64 => SqlType::Date,
        Time32(unit) | Time64(unit) => SqlType::Time(scale(unit)),
        Timestamp(unit, None) => SqlType::DateTime2(scale(unit)),
        Timestamp(unit, Some(_)) => SqlType::DateTimeOffset(scale(unit)),
        _ => SqlType::NVarChar(Length::Max),
    }
}

/// A type that holds the values of both, if there is one.
fn common(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    let digits = |ty: &SqlType| match (ty, ty.kind()) {
        (_, Kind::Decimal(precision, scale)) => Some((precision - scale, scale)),
        (_, Kind::I16 | Kind::I32 | Kind::I64) => Some((ty.range()?.end().ilog10() as u8 + 1, 0)),
        _ => None,
    };
    let is_number = |ty: &SqlType| digits(ty).is_some() || matches!(ty.kind(), Kind::Bool | Kind::F32 | Kind::F64);
    let time_scale = left.kind().time_scale().max(right.kind().time_scale());
    Some(match (left.kind(), right.kind()) {
        _ if left == right => left.clone(),
        (Kind::Text, _) | (_, Kind::Text) => NVarChar(Length::Max),
        (Kind::Bytes, Kind::Bytes) => VarBinary(Length::Max),
        (Kind::I16 | Kind::I32 | Kind::I64, Kind::I16 | Kind::I32 | Kind::I64) => {
            std::cmp::max_by_key(left, right, |ty| digits(ty)).clone()
        }
        (Kind::F32 | Kind::F64, _) | (_, Kind::F32 | Kind::F64) if is_number(left) && is_number(right) => Float,
        (Kind::Time(_), Kind::Time(_)) => Time(time_scale),
        (Kind::Date | Kind::Timestamp(_), Kind::Date | Kind::Timestamp(_)) => DateTime2(time_scale),
        (Kind::Date | Kind::Timestamp(_) | Kind::Moment(_), Kind::Date | Kind::Timestamp(_) | Kind::Moment(_)) => {
            DateTimeOffset(time_scale)
        }
        _ => {
            let ((left_whole, left_scale), (right_whole, right_scale)) = (digits(left)?, digits(right)?);
            let scale = left_scale.max(right_scale);
            Decimal((left_whole.max(right_whole) + scale).min(38), scale)
        }
    })
}

/// The column that a file's own becomes in another file: nested as it is, and with no need to see its values.
pub fn unsized_column(name: String, file: &FileColumn) -> Column {
    let column = match (&file.recorded, &file.nested) {
        (Some(recorded), _) => return Column { name, ..recorded.clone() },
        (_, Some((layout, fields))) => {
            let names = incoming::names(fields);
            Column::nesting(
                name,
                *layout,
                names.into_iter().zip(fields).map(|(name, field)| unsized_column(name, field)).collect(),
            )
        }
        _ => {
            let ty = natural(file);
            Column { is_unsized: matches!(ty, SqlType::NVarChar(_) | SqlType::VarBinary(_)), ..Column::new(name, ty) }
        }
    };
    Column { nullable: file.field.is_nullable(), ..column }
}

/// As [`unsized_column`], for a column as each of several files has it. `None` is a file without it.
#[cfg(feature = "lake")]
pub fn merged_column(name: String, each: &[Option<&FileColumn>]) -> Result<Column, Error> {
    let nullable = each.iter().any(|file| file.is_none_or(|file| file.field.is_nullable()));
    let typed: Vec<_> = each.iter().flatten().filter(|file| file.has_values() || file.recorded.is_some()).collect();
    let nested = typed.iter().map(|file| file.nested.as_ref()).collect::<Option<Vec<_>>>();
    if let Some(nested @ [(layout, _), ..]) = nested.as_deref()
        && nested.iter().all(|(other, _)| other == layout)
    {
        let (names, positions) = match layout.field_name(0) {
            None => incoming::merge_names(nested.iter().map(|(_, fields)| &fields[..])),
            Some(_) => (incoming::names(&nested[0].1), vec![vec![Some(0), Some(1)]; nested.len()]),
        };
        let field = |(index, name)| {
            let own = nested
                .iter()
                .zip(&positions)
                .map(|((_, fields), found): (_, &Vec<Option<usize>>)| Some(&fields[(*found.get(index)?)?]));
            merged_column(name, &own.collect::<Vec<_>>())
        };
        let fields = names.into_iter().enumerate().map(field).collect::<Result<_, _>>()?;
        return Ok(Column { nullable, ..Column::nesting(name, *layout, fields) });
    }
    let mut columns = typed.iter().map(|file| Column { nullable, ..unsized_column(name.clone(), file) });
    let first =
        columns.next().unwrap_or_else(|| unsized_column(name.clone(), &FileColumn::plain("", DataType::Null, true)));
    columns.try_fold(first, |merged, other| {
        let detail = || format!("column `{name}` is {} in one file and {} in another", merged.ty, other.ty);
        let ty = common(&merged.ty, &other.ty)
            .ok_or_else(|| Error::mismatch(&name, detail(), "Declare the table's `columns`."))?;
        let is_unsized = matches!(ty, SqlType::NVarChar(Length::Max) | SqlType::VarBinary(Length::Max));
        Ok(if merged == other { merged } else { Column { nullable, is_unsized, ..Column::new(&name, ty) } })
    })
}

impl Draft {
    /// From the column as each file has it. `None` is a file without it.
    pub fn new<'a>(name: String, each: impl Iterator<Item = Option<&'a FileColumn>> + Clone) -> Result<Self, Error> {
        let refuse = |why: String, hint: &str| Error::Mismatch {
            detail: format!("column `{name}` {why}"),
            hint: hint.to_owned(),
            column: Some(name.clone()),
        };
        if name.encode_utf16().count() > MAX_NAME_UNITS || name.contains('\0') {
            return Err(refuse("has a name of more than 128 characters, or with a NUL".to_owned(), "Use `rename`."));
        }
        let may_be_null =
            |file: &FileColumn| file.recorded.as_ref().map_or(file.field.is_nullable(), |recorded| recorded.nullable);
        let nullable = each.clone().any(|file| file.is_none_or(may_be_null));
        let typed = each.flatten().filter(|file| file.has_values() || file.recorded.is_some());
        let first = typed.clone().next();
        if let Some(recorded) = first.and_then(|file| file.recorded.as_ref())
            && typed.clone().all(|file| file.recorded.as_ref() == Some(recorded))
        {
            // The server would make its own values for a rowversion.
            let ty = if recorded.ty == SqlType::RowVersion { SqlType::Binary(8) } else { recorded.ty.clone() };
            return Ok(Self { column: Column { name, ty, nullable, ..recorded.clone() }, sizing: None });
        }
        let mut ty = first.map_or(SqlType::NVarChar(Length::Max), natural);
        for other in typed.clone().map(natural) {
            ty = common(&ty, &other).ok_or_else(|| {
                refuse(format!("is {ty} in one file and {other} in another"), "Create the table first.")
            })?;
        }
        let sizing = match ty {
            SqlType::NVarChar(_)
                if first.is_some() && typed.clone().all(|file| file.field.data_type().is_numeric()) =>
            {
                Some(Sizing::Digits(0, 0))
            }
            SqlType::NVarChar(_) | SqlType::VarBinary(_) => Some(Sizing::Length(0)),
            _ => None,
        };
        Ok(Self { column: Column { nullable, ..Column::new(name, ty) }, sizing })
    }

    pub fn needs_values(&self) -> bool {
        self.sizing.is_some()
    }

    /// Takes values that were converted for [`column`](Self::column).
    pub fn see(&mut self, exact: &ArrayRef) {
        match (&mut self.sizing, exact.as_string_opt::<i32>()) {
            (Some(Sizing::Length(most)), Some(texts)) => {
                for text in texts.iter().flatten() {
                    if text.len() > *most {
                        *most = simdutf::utf16_length_from_utf8(text.as_bytes()).max(*most);
                    }
                }
            }
            (Some(Sizing::Length(most)), None) => {
                *most = exact.as_binary::<i32>().offsets().lengths().fold(*most, usize::max)
            }
            (Some(Sizing::Digits(before, after)), texts) => {
                for number in texts.into_iter().flatten().flatten() {
                    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
                    *before = whole.trim_start_matches(['-', '0']).len().max(*before);
                    *after = fraction.trim_end_matches('0').len().max(*after);
                }
            }
            (None, _) => {}
        }
    }

    /// Text and bytes get room for twice their longest value, as far as that keeps them off `(max)`.
    pub fn finish(&self, is_key: bool) -> Column {
        let length = |longest: usize, limit: usize, key_limit: usize| {
            let limit = if is_key && longest <= key_limit { key_limit } else { limit };
            let roomy = if longest == 0 { 256 } else { (2 * longest).next_power_of_two().max(16) };
            if longest <= limit { Length::Of(roomy.min(limit) as u16) } else { Length::Max }
        };
        let ty = match (self.sizing, &self.column.ty) {
            (Some(Sizing::Length(longest)), SqlType::VarBinary(_)) => {
                SqlType::VarBinary(length(longest, 8000, 2 * KEY_UNITS))
            }
            (Some(Sizing::Digits(before, after)), _) if before + after <= 38 => SqlType::Decimal(38, after as u8),
            // Numbers that no decimal holds keep their digits as text.
            (Some(Sizing::Digits(before, after)), _) => SqlType::NVarChar(length(before + after + 2, 4000, KEY_UNITS)),
            (Some(Sizing::Length(longest)), _) => SqlType::NVarChar(length(longest, 4000, KEY_UNITS)),
            (None, ty) => ty.clone(),
        };
        Column { ty, ..self.column.clone() }
    }
}
