//! Makes nested records of the rows of an [`Embedding`]'s join. It holds one unfinished record at most.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, concat};
use arrow::error::ArrowError;

use super::embed::{Embedding, Fold};
use super::nest::Shell;
use super::{Batch, Column};

/// One member's rows that are not yet in a record, each of them once.
#[derive(Default)]
struct Held {
    pieces: Vec<Batch>,
    /// For each row, its parent's position among the rows that are held of that.
    parents: Vec<usize>,
}

pub struct Assembler {
    embedding: Embedding,
    held: Vec<Held>,
    /// The last row of the join so far.
    last: Option<Batch>,
    records: u64,
}

impl Assembler {
    pub fn new(embedding: Embedding) -> Self {
        Self { held: embedding.members.iter().map(|_| Held::default()).collect(), embedding, last: None, records: 0 }
    }

    /// How many records come before the unfinished one, and its bytes.
    pub fn unfinished(&self) -> (u64, usize) {
        let arrays = self.held.iter().flat_map(|held| &held.pieces).flat_map(|piece| &piece.arrays);
        (self.records, arrays.map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum())
    }

    /// Takes rows of the join, and returns the records that they finish.
    pub fn add(&mut self, batch: &Batch) -> Result<Option<Batch>, ArrowError> {
        // For each member and row of the join: whether it begins one of the member's, and how many of those are held by then.
        let (mut first, mut seen): (_, Vec<Vec<(bool, usize)>>) = (0, Vec::new());
        for (member, held) in self.embedding.members.iter().zip(&mut self.held) {
            let own = Batch { arrays: batch.arrays[first..][..member.columns.len()].to_vec(), rows: batch.rows };
            let mut differs = vec![member.identity.is_empty(); batch.rows];
            for position in member.identity.iter().map(|position| first + position) {
                let (key, compare) = (&batch.arrays[position], |other: &ArrayRef| {
                    make_comparator(&batch.arrays[position], other, SortOptions::default())
                });
                let (within, before) =
                    (compare(key)?, self.last.as_ref().map(|last| compare(&last.arrays[position])).transpose()?);
                for (row, differs) in differs.iter_mut().enumerate() {
                    let order = if row > 0 {
                        within(row, row - 1)
                    } else {
                        before.as_ref().map_or(Ordering::Less, |before| before(0, 0))
                    };
                    *differs |= order.is_ne() || key.is_null(row);
                }
            }
            let parent = member.parent.as_ref().map(|(parent, _)| &seen[*parent]);
            let mut each = Vec::with_capacity(batch.rows);
            for (row, differs) in differs.into_iter().enumerate() {
                let (is_new_parent, parents) = parent.map_or((false, 1), |parent| parent[row]);
                let is_new = (differs || is_new_parent) && (parent.is_none() || own.arrays[0].is_valid(row));
                held.parents.extend(is_new.then(|| parents - 1));
                each.push((is_new, held.parents.len()));
            }
            held.pieces.push(own.filter(&BooleanBuffer::collect_bool(batch.rows, |row| each[row].0).into())?);
            seen.push(each);
            first += member.columns.len();
        }
        self.last = batch.rows.checked_sub(1).map(|last| batch.slice(last, 1)).or(self.last.take());
        self.take(self.held[0].parents.len().saturating_sub(1))
    }

    /// The last record.
    pub fn finish(&mut self) -> Result<Option<Batch>, ArrowError> {
        self.take(self.held[0].parents.len())
    }

    fn take(&mut self, records: usize) -> Result<Option<Batch>, ArrowError> {
        if records == 0 {
            return Ok(None);
        }
        self.records += records as u64;
        let mut taken: Vec<(Batch, Vec<usize>)> = Vec::new();
        for (member, held) in self.embedding.members.iter().zip(&mut self.held) {
            let parents = member.parent.as_ref().map(|(parent, _)| taken[*parent].0.rows);
            let rows = parents.map_or(records, |parents| held.parents.partition_point(|parent| *parent < parents));
            let column = |index: usize| {
                concat(&held.pieces.iter().map(|piece| piece.arrays[index].as_ref()).collect::<Vec<_>>())
            };
            let all = Batch {
                arrays: (0..member.columns.len()).map(column).collect::<Result<_, _>>()?,
                rows: held.parents.len(),
            };
            taken.push((all.slice(0, rows), held.parents.drain(..rows).collect()));
            held.parents.iter_mut().for_each(|parent| *parent -= parents.unwrap_or(0));
            held.pieces = vec![all.slice(rows, all.rows - rows)];
        }
        let each = self.embedding.columns.iter().zip(&self.embedding.folds);
        Ok(Some(Batch { arrays: each.map(|(column, fold)| build(column, fold, 0, &taken)).collect(), rows: records }))
    }
}

/// A value is NULL where its marker does not say that it is there, unless there is something in it all the same.
fn build(column: &Column, fold: &Fold, member: usize, taken: &[(Batch, Vec<usize>)]) -> ArrayRef {
    let own = &taken[member].0;
    let (marker, source, folds) = match fold {
        Fold::Column(position) => return own.arrays[*position].clone(),
        Fold::Struct { marker, fields } => (marker, member, fields),
        Fold::Entries { marker, member, fields } => (marker, *member, fields),
    };
    let columns = column.nested.iter().flat_map(|nested| &nested.fields);
    let fields: Vec<_> = columns.zip(folds).map(|(column, fold)| build(column, fold, source, taken)).collect();
    let mut lengths = vec![0; own.rows];
    if source != member {
        taken[source].1.iter().for_each(|parent| lengths[*parent] += 1);
    }
    let has_content =
        |row: usize| if source == member { fields.iter().any(|field| field.is_valid(row)) } else { lengths[row] > 0 };
    let is_there = |marks: &BooleanArray| {
        BooleanBuffer::collect_bool(own.rows, |row| (marks.is_valid(row) && marks.value(row)) || has_content(row))
    };
    let nulls = marker.map(|marker| NullBuffer::new(is_there(own.arrays[marker].as_boolean())));
    Shell { offsets: (source != member).then(|| OffsetBuffer::from_lengths(lengths)), nulls }
        .close(&column.data_type(), fields)
}
