//! Structs, lists and maps, taken apart and put together alike.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef};

use super::{Column, Length, SqlType, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    Struct,
    /// It has one field, its element.
    List,
    /// It has two fields, the key and the value.
    Map,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Nested {
    pub layout: Layout,
    pub fields: Vec<Column>,
}

impl Layout {
    pub const ALL: [Self; 3] = [Self::Struct, Self::List, Self::Map];

    pub fn name(self) -> &'static str {
        ["struct", "list", "map"][self as usize]
    }

    /// A VARIANT is stored as a struct, and is one value all the same.
    pub fn of(field: &Field) -> Option<(Self, Vec<FieldRef>)> {
        match field.data_type() {
            DataType::Struct(fields) if !fields.is_empty() && !json::is_variant(field) => {
                Some((Self::Struct, fields.to_vec()))
            }
            DataType::List(element) => Some((Self::List, vec![element.clone()])),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                Some((Self::Map, pair.to_vec()))
            }
            _ => None,
        }
    }

    /// What the field at this position is called, where the layout decides that.
    pub fn field_name(self, position: usize) -> Option<&'static str> {
        match self {
            Self::Struct => None,
            Self::List => Some("element"),
            Self::Map => Some(["key", "value"][position]),
        }
    }

    /// Every field may hold NULL, but a map's key.
    pub fn data_type(self, fields: impl IntoIterator<Item = Field>) -> DataType {
        let nullable =
            |(position, field): (usize, Field)| Arc::new(field.with_nullable((self, position) != (Self::Map, 0)));
        let fields: Vec<_> = fields.into_iter().enumerate().map(nullable).collect();
        match self {
            Self::Struct => DataType::Struct(fields.into()),
            Self::List => DataType::List(fields[0].clone()),
            Self::Map => DataType::Map(Arc::new(Field::new_struct("key_value", fields, false)), false),
        }
    }
}

impl Column {
    pub fn nesting(name: impl Into<String>, layout: Layout, mut fields: Vec<Column>) -> Self {
        for (position, field) in fields.iter_mut().enumerate() {
            field.nullable = (layout, position) != (Layout::Map, 0);
            if let Some(name) = layout.field_name(position) {
                field.name = name.to_owned();
            }
        }
        Self { nested: Some(Nested { layout, fields }), ..Self::new(name, SqlType::NVarChar(Length::Max)) }
    }

    /// The type of its exact arrays.
    pub fn data_type(&self) -> DataType {
        match &self.nested {
            Some(Nested { layout, fields }) => {
                layout.data_type(fields.iter().map(|field| Field::new(&field.name, field.data_type(), true)))
            }
            None => self.ty.kind().data_type(),
        }
    }

    /// The most fractional digits of any timestamp in it.
    #[cfg(feature = "lake")]
    pub fn timestamp_scale(&self) -> Option<u8> {
        match (&self.nested, self.ty.kind()) {
            (Some(nested), _) => nested.fields.iter().filter_map(Self::timestamp_scale).max(),
            (_, super::Kind::Timestamp(scale) | super::Kind::Moment(scale)) => Some(scale),
            _ => None,
        }
    }

    /// Its type as a schema spells it.
    pub fn type_name(&self) -> String {
        self.nested.as_ref().map_or_else(|| self.ty.to_string(), |nested| nested.layout.name().to_owned())
    }
}

/// A nested array without its fields' values.
pub struct Shell {
    /// Where each row's entries are. A struct has none.
    pub offsets: Option<OffsetBuffer<i32>>,
    pub nulls: Option<NullBuffer>,
}

impl Shell {
    /// The shell and the fields' values, with nothing in them that no row has: a NULL list has no
    /// entries, and a NULL struct's fields are NULL.
    pub fn open(array: &dyn Array) -> Option<(Self, Vec<ArrayRef>)> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        let (offsets, fields) = match array.data_type() {
            DataType::Struct(_) => {
                let fields = (0..array.as_struct().num_columns())
                    .map(|position| struct_field(array.as_struct(), position))
                    .collect();
                return Some((Self { offsets: None, nulls }, fields));
            }
            DataType::List(_) => {
                (array.as_list::<i32>().offsets(), std::slice::from_ref(array.as_list::<i32>().values()))
            }
            DataType::Map(..) => (array.as_map().offsets(), array.as_map().entries().columns()),
            _ => return None,
        };
        let span =
            |row: usize| offsets[row] as u32..if array.is_null(row) { offsets[row] } else { offsets[row + 1] } as u32;
        let compact = OffsetBuffer::<i32>::from_lengths((0..array.len()).map(|row| span(row).len()));
        let (first, count) = (offsets[0] as usize, compact[array.len()] as usize);
        let gather = |field: &ArrayRef| match offsets[array.len()] as usize - first == count {
            true => field.slice(first, count),
            false => take(field, &UInt32Array::from_iter_values((0..array.len()).flat_map(span)), None)
                .expect("the offsets were validated"),
        };
        Some((Self { offsets: Some(compact), nulls }, fields.iter().map(gather).collect()))
    }

    /// `ty` is a [`Layout::data_type`] of these fields.
    pub fn close(self, ty: &DataType, fields: Vec<ArrayRef>) -> ArrayRef {
        match (ty, self.offsets) {
            (DataType::Struct(types), _) => Arc::new(StructArray::new(types.clone(), fields, self.nulls)),
            (DataType::List(element), Some(offsets)) => {
                Arc::new(ListArray::new(element.clone(), offsets, fields[0].clone(), self.nulls))
            }
            (DataType::Map(entries, _), Some(offsets)) if let DataType::Struct(pair) = entries.data_type() => {
                Arc::new(MapArray::new(
                    entries.clone(),
                    offsets,
                    StructArray::new(pair.clone(), fields, None),
                    self.nulls,
                    false,
                ))
            }
            _ => unreachable!("the type and the shell are of one layout"),
        }
    }

    /// The row that holds the fields' value at this index.
    pub fn row_of(&self, index: usize) -> usize {
        self.offsets.as_ref().map_or(index, |offsets| offsets.partition_point(|offset| *offset as usize <= index) - 1)
    }
}

/// A struct's field, which is NULL wherever the struct is.
pub fn struct_field(array: &StructArray, position: usize) -> ArrayRef {
    let masked = |nulls: &NullBuffer| {
        nullif(array.column(position), &BooleanArray::from(!nulls.inner())).expect("the lengths were validated")
    };
    array.nulls().map_or_else(|| array.column(position).clone(), masked)
}

/// The array with each of its leaves replaced, in their order.
pub fn map_leaves<E>(array: &ArrayRef, leaf: &mut impl FnMut(&ArrayRef) -> Result<ArrayRef, E>) -> Result<ArrayRef, E> {
    let Some(((layout, types), (shell, fields))) =
        Layout::of(&Field::new("", array.data_type().clone(), true)).zip(Shell::open(array))
    else {
        return leaf(array);
    };
    let fields = fields.iter().map(|field| map_leaves(field, leaf)).collect::<Result<Vec<_>, E>>()?;
    let retyped = types.iter().zip(&fields).map(|(ty, field)| (**ty).clone().with_data_type(field.data_type().clone()));
    Ok(shell.close(&layout.data_type(retyped), fields))
}
