//! `max_rejects`: a pass through the files, before the load, for the records that it will leave out.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use super::files::{Converted, Files, Record};
use super::import_plan::Plan;
use crate::table::fit::Consent;
use crate::table::{Batch, Column, Length, SqlType, json};

const LISTED: usize = 10;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reject {
    /// In its file, counted from 1.
    row: u64,
    column: String,
    reason: String,
    table: String,
    /// Of an import from a store.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

#[derive(Default)]
pub struct Rejects {
    pub records: BTreeSet<Record>,
    pub first: Vec<Reject>,
}

/// The columns of the file of rejects.
pub fn columns() -> Vec<Column> {
    let texts = ["column", "reason", "table", "file", "values"]
        .map(|name| Column { is_unsized: true, ..Column::new(name, SqlType::NVarChar(Length::Max)) });
    [Column::new("row", SqlType::BigInt)].into_iter().chain(texts).collect()
}

impl Rejects {
    /// Hands a row to `take` for each value that does not fit. A record with such a value is left out of every table.
    pub fn find(
        plans: &[Plan],
        consent: Consent,
        most: u64,
        take: &mut dyn FnMut(Batch) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (mut this, mut first_error) = (Self::default(), None);
        for plan in plans {
            let outcome = plan.files.read(&plan.pairs, consent, &mut |converted| {
                let Some(first) = converted.misfits.first() else { return Ok(()) };
                first_error.get_or_insert_with(|| converted.error(first).in_file(&converted.file.label));
                this.records.extend(converted.misfits.iter().map(|(_, misfit)| converted.record(misfit.index)));
                if this.records.len() as u64 > most { Err(Error::Stopped) } else { take(this.list(&converted, plan)) }
            });
            if let Some(first) = first_error.take_if(|_| this.records.len() as u64 > most) {
                return Err(Error::TooManyRejects(most, Box::new(first)));
            }
            outcome?;
        }
        Ok(this)
    }

    fn list(&mut self, converted: &Converted, plan: &Plan) -> Batch {
        let Converted { misfits, converters, raw, file, .. } = converted;
        let reject = |(column, misfit): &(usize, crate::table::MisfitAt)| Reject {
            row: converted.record(misfit.index).1,
            column: converters[*column].column.name.clone(),
            reason: misfit.misfit.reason.clone(),
            table: plan.load.table.name.to_string(),
            file: file.label.clone(),
        };
        let rejects: Vec<_> = misfits.iter().map(reject).collect();
        self.first.extend(rejects.iter().take(LISTED - self.first.len()).cloned());

        let lenient = Consent { keeps_nan: true, ..Consent::default() };
        let each = plan.pairs.iter().zip(*converters).zip(&raw.arrays);
        let write = json::object(each.map(|(((source, _), converter), array)| {
            (plan.files.names[*source].as_str(), json::writer(&converter.field, array, lenient))
        }));
        // Only a row's first line has them, since a wide row may have many.
        let values = misfits.iter().enumerate().map(|(line, (_, misfit))| {
            let (is_first, mut json) = (line == 0 || misfits[line - 1].1.index != misfit.index, Vec::new());
            (is_first && write(misfit.index, &mut json).is_ok()).then(|| String::from_utf8(json).ok())?
        });
        let texts = |text: fn(&Reject) -> Option<&String>| {
            Arc::new(rejects.iter().map(text).collect::<StringArray>()) as ArrayRef
        };
        let arrays = vec![
            Arc::new(Int64Array::from_iter_values(rejects.iter().map(|reject| reject.row as i64))) as ArrayRef,
            texts(|reject| Some(&reject.column)),
            texts(|reject| Some(&reject.reason)),
            texts(|reject| Some(&reject.table)),
            texts(|reject| reject.file.as_ref()),
            Arc::new(values.collect::<StringArray>()),
        ];
        Batch { arrays, rows: rejects.len() }
    }

    /// A row's number among all the files' rows, from its number among those that were loaded.
    pub fn renumber(&self, files: &Files, row: u64) -> u64 {
        let before = |file: usize| files.each[..file].iter().map(|file| file.reader.rows()).sum::<u64>();
        self.records.iter().fold(row, |row, (file, record)| row + u64::from(before(*file) + record <= row))
    }
}
