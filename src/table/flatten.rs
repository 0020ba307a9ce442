//! `nested=tables`: a struct's fields as columns, and a list's or a map's entries as rows of a child table.
//!
//! Each nested value leaves a marker, a bit column that is 0 where it was NULL. The markers' names
//! are all that [`embed`](super::embed) needs to put the record together again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, UInt32Array};
use arrow::compute::{is_not_null, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::incoming::FileColumn;
use super::nest::{self, Layout, Shell};
use super::{Batch, Column, Error, name};

/// The key of a table whose records came with none.
pub const ROW_ID: &str = "row$id";
/// The marker of a list's element that is a struct.
pub const ROW_PRESENT: &str = "row$present";
/// The column of a list's element that is not a struct.
pub const VALUE: &str = "value";

/// What stands between a struct's name and its fields'. One underscore would take `address_id` for a field of `address`.
pub const JOINT: &str = "__";

/// A nested value, as a marker's name tells of it: `tags$list` or `address$struct`.
pub struct Marker<'a> {
    pub name: &'a str,
    pub layout: Layout,
}

impl<'a> Marker<'a> {
    pub fn parse(column: &'a str) -> Option<Self> {
        let (name, suffix) = column.rsplit_once('$')?;
        Some(Self { name, layout: Layout::ALL.into_iter().find(|layout| layout.name() == suffix)? })
    }

    /// What the names of a struct's fields begin with.
    pub fn prefix(&self) -> String {
        format!("{}{JOINT}", self.name)
    }
}

/// The positions that lead from a table's own values, through structs, to one value.
type Path = Vec<usize>;

/// One table's share of a file's columns.
#[derive(Debug, Default, Clone)]
pub struct Level {
    pub columns: Vec<FileColumn>,
    /// For each column, its value, and whether it only tells if that is there.
    picks: Vec<(Path, bool)>,
    /// Each list and map, by its name in this table.
    pub children: Vec<(String, Path, Level)>,
}

impl Level {
    pub fn new(values: &[FileColumn]) -> Result<Self, Error> {
        let mut this = Self::default();
        this.add(values, values.iter().map(|value| value.field.name().clone()).collect(), "", &[])?;
        Ok(this)
    }

    fn of_entries(layout: Layout, values: &[FileColumn]) -> Result<Self, Error> {
        let mut this = Self::default();
        match (layout, &values[0].nested) {
            (Layout::List, Some((Layout::Struct, fields))) => {
                this.mark(ROW_PRESENT, vec![0]);
                this.add(fields, fields.iter().map(|field| field.field.name().clone()).collect(), "", &[0])?;
            }
            (Layout::List, _) => this.add(values, vec![VALUE.to_owned()], "", &[])?,
            _ => this.add(values, vec!["key".to_owned(), VALUE.to_owned()], "", &[])?,
        }
        Ok(this)
    }

    fn mark(&mut self, name: &str, path: Path) {
        // A row that is inserted by other means need not know of it.
        self.columns.push(FileColumn::plain(name, DataType::Boolean, true));
        self.picks.push((path, true));
    }

    /// `within` is the path of the struct that has these values, if any.
    fn add(&mut self, values: &[FileColumn], names: Vec<String>, prefix: &str, within: &[usize]) -> Result<(), Error> {
        let names = name::distinct(names);
        for (position, (value, own)) in values.iter().zip(&names).enumerate() {
            let (name, path) = (format!("{prefix}{own}"), [within, &[position]].concat());
            let Some((layout, fields)) = &value.nested else {
                let nullable = value.field.is_nullable() || !within.is_empty();
                let field = Arc::new((*value.field).clone().with_name(name).with_nullable(nullable));
                let recorded = value
                    .recorded
                    .clone()
                    .map(|column| Column { nullable: column.nullable || !within.is_empty(), ..column });
                self.columns.push(FileColumn { field, recorded, ..value.clone() });
                self.picks.push((path, false));
                continue;
            };
            let marker = Marker { name: &name, layout: *layout };
            let passes_for_field =
                |other: &&String| *other != own && format!("{other}{JOINT}").starts_with(&format!("{own}{JOINT}"));
            if let Some(other) = names.iter().find(passes_for_field).filter(|_| *layout == Layout::Struct) {
                return Err(Error::mismatch(
                    other,
                    format!("`{other}` could not be told from a field of the struct `{own}`"),
                    "Rename it in the file, or use nested=json.",
                ));
            }
            self.mark(&format!("{name}${}", layout.name()), path.clone());
            match layout {
                Layout::Struct => self.add(
                    fields,
                    fields.iter().map(|field| field.field.name().clone()).collect(),
                    &marker.prefix(),
                    &path,
                )?,
                _ => self.children.push((name, path, Self::of_entries(*layout, fields)?)),
            }
        }
        Ok(())
    }

    /// Which of the table's own values a column comes from.
    pub fn source_of(&self, column: usize) -> usize {
        self.picks[column].0[0]
    }

    pub fn column(&self, values: &[ArrayRef], column: usize) -> Result<ArrayRef, ArrowError> {
        let (path, is_marker) = &self.picks[column];
        let value = follow(values, path);
        Ok(if *is_marker { Arc::new(is_not_null(&value)?) } else { value })
    }

    /// A child's own values, and then `inherited` for each of its rows, and then the row's position in its list.
    pub fn entries(
        &self,
        values: &[ArrayRef],
        child: usize,
        inherited: &[ArrayRef],
    ) -> Result<(Vec<ArrayRef>, Batch), ArrowError> {
        let Some((Shell { offsets: Some(offsets), .. }, own)) = Shell::open(&follow(values, &self.children[child].1))
        else {
            unreachable!("a child is a list or a map")
        };
        let parents = offsets.lengths().enumerate().flat_map(|(row, length)| std::iter::repeat_n(row as u32, length));
        let parents = UInt32Array::from_iter_values(parents);
        let mut arrays = inherited.iter().map(|array| take(array, &parents, None)).collect::<Result<Vec<_>, _>>()?;
        arrays.push(Arc::new(Int32Array::from_iter_values(offsets.lengths().flat_map(|length| 0..length as i32))));
        Ok((own, Batch { arrays, rows: parents.len() }))
    }
}

fn follow(values: &[ArrayRef], path: &[usize]) -> ArrayRef {
    let field = |array: ArrayRef, position: &usize| nest::struct_field(array.as_struct(), *position);
    path[1..].iter().fold(values[path[0]].clone(), field)
}
