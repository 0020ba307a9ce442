//! `nested=tables`: one table's share of some files, read as if it were files of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use arrow::datatypes::DataType;

use super::files::{File, Files};
use crate::format::{self, Batches, Facts, Reader};
use crate::table::flatten::{Level, ROW_ID};
use crate::table::incoming::FileColumn;
use crate::table::{self, Batch, Column, name};

/// What a child's files call its rows' positions in their lists.
pub const POSITION: &str = "row$position";

/// What a child's files call a column that they have from the parent.
pub fn inherited_name(position: usize) -> String {
    format!("parent${}", position + 1)
}

/// Its columns are its level's, then those that the level is given, and last its rows' records.
#[derive(Clone)]
struct Unnested {
    file: Arc<dyn Reader>,
    /// The file's columns that are the root's values.
    sources: Vec<usize>,
    root: Arc<Level>,
    /// The way down from the root: a child, and the parent's columns that it has.
    route: Vec<(usize, Vec<usize>)>,
    columns: Vec<FileColumn>,
    /// Where records are numbered: the last number in the table, and the records of the files before this one.
    numbering: Option<(Arc<AtomicU64>, u64)>,
}

impl Unnested {
    fn level(&self) -> &Level {
        self.route.iter().fold(&self.root, |level, (child, _)| &level.children[*child].2)
    }

    /// The rows that some records make, given the root's values.
    fn rows_of(
        &self,
        mut values: Vec<ArrayRef>,
        records: std::ops::Range<i64>,
        columns: &[usize],
    ) -> Result<Batch, format::Error> {
        let numbers = |after: u64| {
            Arc::new(Int64Array::from_iter_values(records.clone().map(|record| record + after as i64))) as ArrayRef
        };
        let ids = self.numbering.iter().map(|(last, before)| numbers(last.load(Relaxed) + before + 1));
        let (mut level, mut given) =
            (&*self.root, Batch { arrays: ids.chain([numbers(0)]).collect(), rows: records.clone().count() });
        let pick = |level: &Level, values: &[ArrayRef], given: &Batch, column: usize| match column
            .checked_sub(level.columns.len())
        {
            Some(position) => Ok(given.arrays[position].clone()),
            None => level.column(values, column),
        };
        for (child, inherited) in &self.route {
            let wanted = inherited.iter().copied().chain([level.columns.len() + given.arrays.len() - 1]);
            let inherited = wanted.map(|column| pick(level, &values, &given, column)).collect::<Result<Vec<_>, _>>()?;
            (values, given) = level.entries(&values, *child, &inherited)?;
            given.arrays.swap(inherited.len() - 1, inherited.len());
            level = &level.children[*child].2;
        }
        Ok(Batch {
            arrays: columns.iter().map(|column| pick(level, &values, &given, *column)).collect::<Result<_, _>>()?,
            rows: given.rows,
        })
    }
}

impl Reader for Unnested {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    /// Its records, which for a child are an estimate of its rows.
    fn rows(&self) -> u64 {
        self.file.rows()
    }

    fn memory(&self) -> usize {
        self.file.memory()
    }

    fn facts(&self) -> &Facts {
        self.file.facts()
    }

    fn record_column(&self) -> Option<usize> {
        Some(self.columns.len())
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let (columns, list) = (columns.to_vec(), self.route.first().map(|(child, _)| self.root.children[*child].1[0]));
        let of_root = self
            .route
            .first()
            .map_or(&columns, |(_, inherited)| inherited)
            .iter()
            .filter(|column| **column < self.root.columns.len());
        let needed: std::collections::BTreeSet<_> =
            of_root.map(|column| self.root.source_of(*column)).chain(list).collect();
        let (batches, mut done) =
            (self.file.batches(&needed.iter().map(|value| self.sources[*value]).collect::<Vec<_>>()), 0);
        let each = batches.map(move |batch| {
            let Batch { arrays, rows } = batch?;
            let mut values = vec![new_null_array(&DataType::Null, rows); self.sources.len()];
            needed.iter().zip(arrays).for_each(|(value, array)| values[*value] = array);
            done += rows as i64;
            format::contained(|| self.rows_of(values, done - rows as i64..done, &columns))
        });
        Box::new(each.filter(|batch| !matches!(batch, Ok(Batch { rows: 0, .. }))))
    }
}

/// One table's share of each file that has any.
pub struct Tier {
    each: Vec<(File, Arc<Unnested>)>,
    cancel: tokio_util::sync::CancellationToken,
}

impl Tier {
    /// `sources` are the chosen among the files' names. With `last_id`, the records are numbered.
    pub fn root(
        files: &Files,
        sources: &[usize],
        schema: &[Column],
        last_id: Option<&Arc<AtomicU64>>,
    ) -> Result<Self, table::Error> {
        let mut before = 0;
        let unnest = |(index, file): (usize, &File)| {
            let sources: Vec<_> = sources.iter().filter_map(|source| files.position(index, *source)).collect();
            let mut values: Vec<_> = sources.iter().map(|source| file.reader.columns()[*source].clone()).collect();
            for value in &mut values {
                if let Ok(position) = name::find_column(schema, value.field.name()) {
                    value.declare(&schema[position]);
                }
            }
            let root = Arc::new(Level::new(&values)?);
            let numbering =
                last_id.filter(|_| !files.names.iter().any(|name| name == ROW_ID)).map(|last| (last.clone(), before));
            let id = numbering.iter().map(|_| FileColumn::plain(ROW_ID, DataType::Int64, false));
            let columns = root.columns.iter().cloned().chain(id).collect();
            before += file.reader.rows();
            Ok((
                file.clone(),
                Arc::new(Unnested { file: file.reader.clone(), sources, root, route: Vec::new(), columns, numbering }),
            ))
        };
        Ok(Self {
            each: files.each.iter().enumerate().map(unnest).collect::<Result<_, _>>()?,
            cancel: files.cancel.clone(),
        })
    }

    pub fn files(&self) -> Files {
        Files::new(
            self.each.iter().map(|(file, reader)| File { reader: reader.clone(), ..file.clone() }).collect(),
            self.cancel.clone(),
        )
    }

    /// The names of its lists and maps.
    pub fn fields(&self) -> Vec<String> {
        let mut fields: Vec<String> = Vec::new();
        for (field, ..) in self.each.iter().flat_map(|(_, reader)| &reader.level().children) {
            if name::position(fields.iter().map(String::as_str), field).is_none() {
                fields.push(field.clone());
            }
        }
        fields
    }

    /// `inherited` are among the names of `files`, which are this tier's.
    pub fn child(&self, files: &Files, field: &str, inherited: &[usize]) -> Result<Self, table::Error> {
        let mut each = Vec::new();
        for (index, (file, parent)) in self.each.iter().enumerate() {
            let children = &parent.level().children;
            let Some(child) = name::position(children.iter().map(|(name, ..)| name.as_str()), field) else { continue };
            let position = |source: &usize| {
                let name = &files.names[*source];
                files
                    .position(index, *source)
                    .ok_or_else(|| table::Error::mismatch(name, format!("a file lacks the key `{name}`"), "Add it."))
            };
            let inherited = inherited.iter().map(position).collect::<Result<Vec<_>, _>>()?;
            let renamed = |(position, column): (usize, &usize)| {
                let column = &parent.columns[*column];
                FileColumn {
                    field: Arc::new((*column.field).clone().with_name(inherited_name(position))),
                    ..column.clone()
                }
            };
            let given =
                inherited.iter().enumerate().map(renamed).chain([FileColumn::plain(POSITION, DataType::Int32, false)]);
            let columns = children[child].2.columns.iter().cloned().chain(given).collect();
            let route = [parent.route.clone(), vec![(child, inherited)]].concat();
            each.push((file.clone(), Arc::new(Unnested { route, columns, ..(**parent).clone() })));
        }
        Ok(Self { each, cancel: self.cancel.clone() })
    }
}
