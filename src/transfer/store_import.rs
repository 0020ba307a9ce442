//! An import's files, fetched from a store with what their paths say about them.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use futures_util::StreamExt;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Error, Input, Ticket};
use crate::format::{Batches, Facts, Reader};
use crate::store::{Dataset, Place};
use crate::table::incoming::FileColumn;
use crate::table::{Batch, Column, SqlType, name};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OriginOptions {
    /// The column that gets each row's file's path.
    file_column: Option<String>,
}

pub struct Origin {
    pub place: Place,
    pub options: OriginOptions,
}

/// A column that has one value in all of a file's rows.
#[derive(Clone)]
pub struct Constant {
    name: String,
    /// For a table that is created from it. `None` is text.
    ty: Option<SqlType>,
    value: Option<String>,
}

impl Origin {
    /// Puts every file on disk, so that the transaction waits for no network.
    pub async fn fetch(self, ticket: &Ticket) -> Result<Vec<Input>, Error> {
        let (spool, Dataset { files, partitions }) = (ticket.transfers.spool.create()?, self.place.dataset().await?);
        let mut inputs = Vec::new();
        for (file, constants) in files {
            let (path, place) = (file.location.to_string(), Place { path: file.location, ..self.place.clone() });
            let blob = spool
                .receive(place.stream(0..file.size, file.e_tag).map(|piece| Ok(piece?)), &ticket.transfers.limits)
                .await?;
            let named = self.options.file_column.clone().map(|name| (name, Some(path.clone())));
            let constants = constants.into_iter().chain(named).map(|(name, value)| Constant {
                ty: partitions.iter().find(|(partition, _)| *partition == name).and_then(|(_, ty)| ty.clone()),
                name,
                value,
            });
            inputs.push(Input { blob, name: Some(path), constants: constants.collect() });
        }
        Ok(inputs)
    }
}

/// A file with constant columns after its own. Where it has a column of that name, its own wins.
pub(super) struct WithConstants {
    file: Box<dyn Reader>,
    columns: Vec<FileColumn>,
    values: Vec<Option<String>>,
}

impl WithConstants {
    pub fn new(file: Box<dyn Reader>, constants: Vec<Constant>) -> Self {
        let (mut columns, mut values) = (file.columns().to_vec(), Vec::new());
        for Constant { name, ty, value } in constants {
            if name::position(columns.iter().map(|column| column.field.name().as_str()), &name).is_none() {
                columns.push(FileColumn {
                    recorded: ty.map(|ty| Column::new(&name, ty)),
                    ..FileColumn::plain(&name, DataType::Utf8View, true)
                });
                values.push(value);
            }
        }
        Self { file, columns, values }
    }
}

impl Reader for WithConstants {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.file.rows()
    }

    fn memory(&self) -> usize {
        self.file.memory()
    }

    fn facts(&self) -> &Facts {
        self.file.facts()
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let (own, columns) = (self.file.columns().len(), columns.to_vec());
        let batches = self.file.batches(&columns.iter().copied().filter(|column| *column < own).collect::<Vec<_>>());
        Box::new(batches.map(move |batch| {
            let Batch { arrays, rows } = batch?;
            let mut arrays = arrays.into_iter();
            let constant = |index: usize| {
                Arc::new(std::iter::repeat_n(self.values[index].as_deref(), rows).collect::<StringViewArray>())
                    as ArrayRef
            };
            let each =
                columns.iter().filter_map(|column| column.checked_sub(own).map(constant).or_else(|| arrays.next()));
            Ok(Batch { arrays: each.collect(), rows })
        }))
    }
}
