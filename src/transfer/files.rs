//! Files' rows as exact batches for chosen columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::store_import::{Constant, WithConstants};
use super::{Error, Ticket, compute};
use crate::engine;
use crate::format::{self, Blob, Facts, Opening, ReadOptions, Reader};
use crate::table::buffer;
use crate::table::convert::Converter;
use crate::table::design::Draft;
use crate::table::fit::Consent;
use crate::table::incoming::{self, FileColumn};
use crate::table::matching::Chosen;
use crate::table::{self, Batch, Column, MisfitAt, name};

/// For the batches on their way, beside what the files' readers hold.
const BATCHES_MEMORY: usize = 24 << 20;

/// A file on disk.
pub struct Input {
    pub(super) blob: Blob,
    /// For messages, where there may be several.
    pub(super) name: Option<String>,
    pub(super) constants: Vec<Constant>,
}

impl From<Blob> for Input {
    fn from(blob: Blob) -> Self {
        Self { blob, name: None, constants: Vec::new() }
    }
}

#[derive(Clone)]
pub struct File {
    pub reader: Arc<dyn Reader>,
    /// Its position among the inputs.
    pub index: usize,
    pub label: Option<String>,
}

/// A file's position among the inputs, and a record's in the file, from 1.
pub type Record = (usize, u64);

/// Files that are read as one, their columns matched by name.
pub struct Files {
    pub each: Vec<File>,
    pub names: Vec<String>,
    /// For each file, where it has each name.
    positions: Vec<Vec<Option<usize>>>,
    pub cancel: CancellationToken,
}

/// Some rows of one file, as they were and as they became.
pub struct Converted<'a> {
    pub file: &'a File,
    pub raw: Batch,
    /// It has NULL where a value did not fit.
    pub exact: Batch,
    pub converters: &'a [Converter],
    /// With their columns' positions, by row.
    pub misfits: Vec<(usize, MisfitAt)>,
    rows_before: u64,
    records: Option<ArrayRef>,
}

impl Converted<'_> {
    pub fn record(&self, row: usize) -> Record {
        let own = self.rows_before + row as u64;
        (
            self.file.index,
            1 + self.records.as_ref().map_or(own, |records| records.as_primitive::<Int64Type>().value(row) as u64),
        )
    }

    pub fn error(&self, (column, MisfitAt { index, misfit }): &(usize, MisfitAt)) -> Error {
        misfit.clone().at(0).locate(self.record(*index).1 - 1, &self.converters[*column].column.name).into()
    }
}

impl Files {
    /// Opens them under the ticket's memory, of which `more` is for other work.
    pub async fn open(
        inputs: Vec<Input>,
        options: ReadOptions,
        is_nested: bool,
        more: usize,
        cancel: &CancellationToken,
        ticket: &Ticket,
    ) -> Result<Self, Error> {
        let how = Opening {
            options,
            page_limit: ticket.transfers.limits.page_bytes.0 as usize,
            is_nested,
            cancel: cancel.clone(),
        };
        let open = move |(index, Input { blob, name, constants }): (usize, Input)| {
            let how = Opening { options: how.options.for_file(name.as_deref().unwrap_or_default()), ..how.clone() };
            let file = format::open(blob, &how).map_err(|error| Error::from(error).in_file(&name))?;
            Ok::<_, Error>(File { reader: Arc::new(WithConstants::new(file, constants)), index, label: name })
        };
        ticket.hold_memory(BATCHES_MEMORY).await;
        let each = compute(move || inputs.into_iter().enumerate().map(open).collect::<Result<Vec<_>, _>>()).await??;
        // Any text passes for CSV, so a stray note in a folder would load as rows.
        if let Some([first, other]) =
            each.array_windows().find(|[first, other]| first.reader.facts().format != other.reader.facts().format)
        {
            let detail = format!("it is of another format than {}", first.label.as_deref().unwrap_or_default());
            return Err(Error::from(format::Error::Invalid {
                detail,
                hint: "Name the files of one format, as in in/*.csv.",
            })
            .in_file(&other.label));
        }
        // They are read one after another.
        let memory = each.iter().map(|file| file.reader.memory()).max().unwrap_or(0);
        ticket.hold_memory(memory.saturating_add(BATCHES_MEMORY + more)).await;
        Ok(Self::new(each, cancel.clone()))
    }

    pub fn new(each: Vec<File>, cancel: CancellationToken) -> Self {
        let (names, positions) = incoming::merge_names(each.iter().map(|file| file.reader.columns()));
        Self { each, names, positions, cancel }
    }

    pub fn rows(&self) -> u64 {
        self.each.iter().fold(0, |rows, file| rows.saturating_add(file.reader.rows()))
    }

    /// Of the first file.
    pub fn facts(&self) -> &Facts {
        self.each[0].reader.facts()
    }

    /// Refuses files whose own word for their columns cannot be taken.
    pub fn check_doubts(&self) -> Result<(), Error> {
        self.each.iter().try_for_each(|file| match file.reader.facts().doubt.clone() {
            Some((detail, hint)) => Err(Error::from(format::Error::Invalid { detail, hint }).in_file(&file.label)),
            None => Ok(()),
        })
    }

    /// A name that no file has, so that its column is all NULL.
    pub fn add_absent(&mut self, name: String) -> usize {
        self.positions.iter_mut().for_each(|found| found.push(None));
        self.names.push(name);
        self.names.len() - 1
    }

    /// Where a file, by its position in [`each`](Self::each), has one of the names.
    pub fn position(&self, file: usize, source: usize) -> Option<usize> {
        self.positions[file][source]
    }

    pub fn each_file(&self, source: usize) -> impl Iterator<Item = Option<&FileColumn>> + Clone {
        self.each.iter().zip(&self.positions).map(move |(file, found)| Some(&file.reader.columns()[found[source]?]))
    }

    /// Refuses a column that only some of the records have, since an upsert would write NULL for the others.
    pub fn check_present(&self, source: usize) -> Result<(), Error> {
        for (file, column) in self.each.iter().zip(self.each_file(source)).filter(|(file, _)| file.reader.rows() > 0) {
            let (name, lack) = match column.map(FileColumn::absent_key) {
                None => (self.names[source].clone(), "the file lacks"),
                Some(Some(key)) => (key, "some records leave out"),
                Some(None) => continue,
            };
            let mismatch = table::Error::mismatch(
                &name,
                format!("{lack} `{name}`, which others have, so the upsert would overwrite stored values with NULL"),
                "Upsert the records with each set of columns apart, or leave it out with `columns`. If absent means NULL, add absent=null.",
            );
            return Err(Error::from(mismatch).in_file(&file.label));
        }
        Ok(())
    }

    /// Columns that suit the chosen ones. Any that are sized by their values are read through.
    pub fn design(&self, chosen: &[Chosen], keys: &[String], consent: Consent) -> Result<Vec<(usize, Column)>, Error> {
        let draft = |(source, name): &Chosen| Ok((*source, Draft::new(name.clone(), self.each_file(*source))?));
        let mut drafts = chosen.iter().map(draft).collect::<Result<Vec<_>, Error>>()?;
        let mut unsized_drafts: Vec<_> = drafts.iter_mut().filter(|(_, draft)| draft.needs_values()).collect();
        let pairs: Vec<_> = unsized_drafts
            .iter()
            .map(|(source, draft)| (*source, Column { nullable: true, ..draft.column.clone() }))
            .collect();
        if !pairs.is_empty() {
            self.read(&pairs, consent, &mut |Converted { exact: batch, .. }| {
                unsized_drafts.iter_mut().zip(&batch.arrays).for_each(|((_, draft), exact)| draft.see(exact));
                Ok(())
            })?;
        }
        let is_key = |draft: &Draft| name::position(keys.iter().map(String::as_str), &draft.column.name).is_some();
        Ok(drafts.iter().map(|(source, draft)| (*source, draft.finish(is_key(draft)))).collect())
    }

    /// Reads each source, a position among the names, into its column, but for the records to `skip`.
    /// A value that does not fit is an error. Returns how many rows were taken.
    pub fn convert(
        &self,
        pairs: &[(usize, Column)],
        consent: Consent,
        skip: &BTreeSet<Record>,
        take: &mut dyn FnMut(Batch) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let mut rows = 0;
        self.read(pairs, consent, &mut |converted| {
            let is_kept = |row: usize| !skip.contains(&converted.record(row));
            if let Some(misfit) = converted.misfits.iter().find(|(_, misfit)| is_kept(misfit.index)) {
                return Err(converted.error(misfit));
            }
            let batch = match skip.is_empty() {
                true => converted.exact,
                false => converted.exact.filter(&BooleanBuffer::collect_bool(converted.exact.rows, is_kept).into())?,
            };
            rows += batch.rows as u64;
            take(batch)
        })?;
        Ok(rows)
    }

    /// As [`convert`](Self::convert), but it is for `take` to judge what does not fit.
    pub fn read(
        &self,
        pairs: &[(usize, Column)],
        consent: Consent,
        take: &mut dyn FnMut(Converted) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut each = self.each.iter().zip(&self.positions);
        each.try_for_each(|(file, found)| {
            self.read_file(file, found, pairs, consent, take).map_err(|error| error.in_file(&file.label))
        })
    }

    fn read_file(
        &self,
        file: &File,
        found: &[Option<usize>],
        pairs: &[(usize, Column)],
        consent: Consent,
        take: &mut dyn FnMut(Converted) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (reader, mut rows_before) = (&file.reader, 0);
        let converter = |(source, column): &(usize, Column)| {
            Converter::new(found[*source].map(|position| &reader.columns()[position]), column.clone(), consent)
        };
        let converters = &pairs.iter().map(converter).collect::<Result<Vec<_>, _>>()?;
        let present: Vec<_> =
            pairs.iter().filter_map(|(source, _)| found[*source]).chain(reader.record_column()).collect();
        for batch in reader.batches(&present) {
            let Batch { arrays, rows } = batch?;
            let mut given = arrays.into_iter();
            let each = pairs.iter().map(|(source, _)| found[*source].and_then(|_| given.next()));
            let mut arrays: Vec<_> =
                each.map(|array| array.unwrap_or_else(|| new_null_array(&DataType::Null, rows))).collect();
            arrays.extend(given);
            for (mut raw, weights) in incoming::pieces(Batch { arrays, rows }) {
                if self.cancel.is_cancelled() {
                    return Err(engine::Error::Cancelled.into());
                }
                let mut row_bytes = 0;
                for (weight, converter) in weights.into_iter().zip(converters) {
                    row_bytes += weight;
                    buffer::check_length(row_bytes)
                        .map_err(|misfit| misfit.at(0).locate(rows_before, &converter.column.name))?;
                }
                let (rows, records) = (raw.rows, raw.arrays.split_off(pairs.len()).pop());
                let work = converters.par_iter().zip(&raw.arrays).map(|(converter, array)| converter.convert(array));
                let (arrays, misfits): (Vec<_>, Vec<_>) = format::contained(|| Ok(work.unzip()))?;
                let mut misfits: Vec<_> = misfits
                    .into_iter()
                    .enumerate()
                    .flat_map(|(column, own)| own.into_iter().map(move |misfit| (column, misfit)))
                    .collect();
                misfits.sort_by_key(|(_, misfit)| misfit.index);
                take(Converted {
                    file,
                    raw,
                    exact: Batch { arrays, rows },
                    converters,
                    misfits,
                    rows_before,
                    records,
                })?;
                rows_before += rows as u64;
            }
        }
        Ok(())
    }
}
