//! An import's files, fetched from a store with what their paths say about them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use futures_util::StreamExt;
use object_store::path::Path;
use serde::Deserialize;
use utoipa::IntoParams;

use super::store_export::{MANIFEST, Manifest, Partition, is_part};
use super::{Error, Input, Ticket};
use crate::format::{self, Batches, Facts, Reader};
use crate::store::Place;
use crate::table::incoming::FileColumn;
use crate::table::value::Value;
use crate::table::{Batch, Column, SqlType, hive, name};

#[derive(Debug, Default, Deserialize, IntoParams)]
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

/// What the manifests of our own folders say. Only the parts that one lists are of a finished export.
#[derive(Default)]
struct Manifests {
    /// The folders that were looked in, and whether each has one.
    folders: HashMap<Path, bool>,
    listed: HashSet<String>,
    partitions: Vec<Partition>,
}

impl Manifests {
    async fn list(&mut self, place: &Place, part: &Path) -> Result<bool, Error> {
        let above =
            |folder: &Path| folder.parent().filter(|_| folder.filename().is_some_and(|name| name.contains('=')));
        let refuse = |detail, hint| Err(format::Error::Invalid { detail, hint }.into());
        let mut is_found = false;
        for folder in std::iter::successors(part.parent(), above).collect::<Vec<_>>().into_iter().rev() {
            if !self.folders.contains_key(&folder) {
                let bytes = Place { path: folder.clone(), ..place.clone() }.join(MANIFEST)?.read().await?;
                match bytes.as_deref().map(serde_json::from_slice) {
                    Some(Ok(Manifest { version: 1, files, partition_by, .. })) => {
                        self.listed.extend(
                            files
                                .iter()
                                .map(|file| format!("{folder}/{}", file.path).trim_start_matches('/').to_owned()),
                        );
                        self.partitions.extend(partition_by);
                    }
                    Some(_) => {
                        return refuse(
                            format!("{folder}/{MANIFEST} is damaged, or from a later parqway"),
                            "Export the folder again.",
                        );
                    }
                    None => {}
                }
                self.folders.insert(folder.clone(), bytes.is_some());
            }
            is_found |= self.folders[&folder];
            if self.listed.contains(part.as_ref()) {
                return Ok(true);
            }
        }
        if is_found {
            Ok(false)
        } else {
            refuse(
                format!("{part} is of an export that has no {MANIFEST}"),
                "Wait until that export is done, or copy its manifest too.",
            )
        }
    }
}

impl Origin {
    /// Puts every file on disk, so that the transaction waits for no network.
    pub async fn fetch(self, ticket: &Ticket) -> Result<Vec<Input>, Error> {
        let (spool, mut inputs) = (ticket.transfers.spool.create()?, Vec::<Input>::new());
        let mut manifests = Manifests::default();
        for file in self.place.files().await? {
            if is_part(&file.location)
                && file.location != self.place.path
                && !manifests.list(&self.place, &file.location).await?
            {
                continue;
            }
            let (path, place) = (file.location.to_string(), Place { path: file.location, ..self.place.clone() });
            let blob = spool
                .receive(place.stream(0..file.size, file.e_tag).map(|piece| Ok(piece?)), &ticket.transfers.limits)
                .await?;
            let named = self.options.file_column.clone().map(|name| (name, Some(path.clone())));
            let constants = hive::read_folders(&path).into_iter().chain(named).map(|(name, value)| Constant {
                name,
                ty: None,
                value,
            });
            inputs.push(Input { blob, name: Some(path), constants: constants.collect() });
        }

        let (found, names) =
            (inputs.iter().flat_map(|input| &input.name).collect::<HashSet<_>>(), self.place.matcher());
        if let Some(path) = manifests
            .listed
            .iter()
            .find(|path| !found.contains(path) && Path::parse(path).is_ok_and(|path| names(&path)))
        {
            return Err(crate::store::Error::NotFound(format!("{path}, which its manifest lists")).into());
        }
        if inputs.is_empty() {
            return Err(crate::store::Error::NotFound(self.place.to_string()).into());
        }
        let recorded = manifests.partitions;
        let mut types = HashMap::new();
        for Constant { name, .. } in inputs.iter().flat_map(|input| &input.constants) {
            types.entry(name.clone()).or_insert_with(|| {
                let values = inputs
                    .iter()
                    .flat_map(|input| &input.constants)
                    .filter(|other| other.name == *name)
                    .flat_map(|other| &other.value);
                // Only a type that gives the same text back, so that `007` stays as it is.
                let holds = |ty: &SqlType| {
                    values
                        .clone()
                        .all(|text| Value::parse(ty.kind(), text).is_ok_and(|value| value.to_string() == *text))
                };
                let own = recorded
                    .iter()
                    .find(|partition| partition.name == *name)
                    .and_then(|partition| partition.ty.parse().ok());
                own.or_else(|| {
                    [SqlType::BigInt, SqlType::Date].into_iter().find(|ty| values.clone().next().is_some() && holds(ty))
                })
            });
        }
        inputs
            .iter_mut()
            .flat_map(|input| &mut input.constants)
            .for_each(|constant| constant.ty = types[&constant.name].clone());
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
