//! A table of a lake: its files, and the columns that they have together.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use tokio::runtime::Handle;

use super::outlines::{Access, Outlines};
use super::{delta, view};
use crate::engine::Error;
use crate::format::{self, Outline, ReadOptions};
use crate::store::{Constants, Dataset};
use crate::table::fit::Consent;
use crate::table::incoming::{self, FileColumn};
use crate::table::{self, Column, Table, TableName, design, name};

/// The columns that a table has only when they are asked for.
pub const FILE_NAME: &str = "_file_name";
pub const FILE_PATH: &str = "_file_path";
const OPENED_AT_ONCE: usize = 8;

/// What the config says about a table.
#[derive(Default, Clone)]
pub struct Definition {
    pub declared: Option<Vec<Column>>,
    pub read: ReadOptions,
    pub round: bool,
}

pub struct DataFile {
    pub meta: ObjectMeta,
    pub constants: Constants,
    pub deleted: Option<delta_kernel::scan::state::DvInfo>,
}

pub struct LakeColumn {
    pub column: Column,
    /// Its values come from its files' paths, and from no file itself.
    pub is_constant: bool,
    pub is_listed: bool,
    /// Every file has it just as SQL takes it.
    pub is_plain: bool,
    /// Its timestamps may have a seventh digit, which SQL must see.
    pub needs_nanos: bool,
}

pub struct LakeTable {
    pub name: String,
    pub files: Vec<DataFile>,
    pub columns: Vec<LakeColumn>,
    pub rows: Option<u64>,
    pub definition: Definition,
    pub delta: Option<delta::Mapping>,
    pub outlines: Arc<Outlines>,
    /// The one that waits for stores.
    pub runtime: Handle,
}

impl LakeColumn {
    /// Of which only its type is known.
    pub fn new(column: Column, is_constant: bool) -> Self {
        Self { needs_nanos: column.timestamp_scale() == Some(7), column, is_constant, is_listed: true, is_plain: false }
    }

    /// SQL has less room than a file for seventh digits, and for NaN's sign.
    pub fn can_be_plain(&self) -> bool {
        self.column.nested.is_none() && !self.needs_nanos && !self.column.data_type().is_floating()
    }
}

fn text(name: &str) -> Column {
    design::unsized_column(name.to_owned(), &FileColumn::plain(name, DataType::Utf8View, true))
}

/// It is the same for two files whose columns are.
fn kind_of(outline: &Outline) -> String {
    let times = |file: &format::parquet::ParquetFile| {
        (0..file.columns.len())
            .map(|column| (file.has_remainders(column), file.has_whole_micros(column)))
            .collect::<Vec<_>>()
    };
    format!("{:?}", (outline.columns(), outline.parquet().map(times)))
}

impl DataFile {
    /// The value that its folders or its log give a column, if they name that column. The value may be NULL.
    pub fn partition_value(&self, column: &str) -> Option<Option<&str>> {
        let position = name::position(self.constants.iter().map(|(name, _)| name.as_str()), column)?;
        Some(self.constants[position].1.as_deref())
    }

    pub fn constant(&self, column: &LakeColumn) -> Option<&str> {
        match column.column.name.as_str() {
            FILE_NAME if !column.is_listed => self.meta.location.filename(),
            FILE_PATH if !column.is_listed => Some(self.meta.location.as_ref()),
            wanted => self.partition_value(wanted).flatten(),
        }
    }
}

impl LakeTable {
    /// It has no columns yet.
    pub fn new(name: String, files: Vec<DataFile>, definition: Definition, outlines: Arc<Outlines>) -> Self {
        Self {
            name,
            files,
            columns: Vec::new(),
            rows: None,
            definition,
            delta: None,
            outlines,
            runtime: Handle::current(),
        }
    }

    /// Opens every file, unless the columns are declared.
    pub async fn of_files(
        name: String,
        dataset: Dataset,
        definition: Definition,
        outlines: Arc<Outlines>,
    ) -> Result<Self, Error> {
        // Spark writes a text file of no bytes for a task that had no rows.
        let files =
            dataset.files.into_iter().filter(|(meta, _)| meta.size > 0 || meta.location.extension() == Some("parquet"));
        let files = files.map(|(meta, constants)| DataFile { meta, constants, deleted: None });
        let mut this = Self::new(name, files.collect(), definition, outlines);
        let is_folder =
            |wanted: &str| name::position(dataset.partitions.iter().map(|(name, _)| name.as_str()), wanted).is_some();
        match &this.definition.declared {
            Some(declared) => {
                this.columns =
                    declared.iter().map(|column| LakeColumn::new(column.clone(), is_folder(&column.name))).collect()
            }
            None => this.infer().await?,
        }
        for (name, ty) in dataset.partitions {
            this.add_constant(ty.map_or_else(|| text(&name), |ty| Column::new(&name, ty)), true);
        }
        this.finish()
    }

    fn add_constant(&mut self, column: Column, is_listed: bool) {
        if self.columns.iter().all(|known| known.column.name.to_lowercase() != column.name.to_lowercase()) {
            self.columns.push(LakeColumn { is_listed, ..LakeColumn::new(column, true) });
        }
    }

    pub fn finish(mut self) -> Result<Self, Error> {
        if self.columns.is_empty() {
            return Err(
                self.refuse(table::Error::option("its files have no columns", "Declare the table's `columns`."))
            );
        }
        for name in [FILE_NAME, FILE_PATH] {
            self.add_constant(text(name), false);
        }
        Ok(self)
    }

    pub fn refuse(&self, error: table::Error) -> Error {
        Error::File(self.name.clone(), Box::new(error.into()))
    }

    async fn infer(&mut self) -> Result<(), Error> {
        let open = async |access: Access| Ok::<_, Error>((self.outlines.get(access.clone()).await?, access));
        let each: Vec<_> = self.files.iter().map(|file| open(self.access(file))).collect();
        let mut opened = stream::iter(each).buffered(OPENED_AT_ONCE);
        // Files are mostly alike, and one of each kind is enough.
        let (mut kinds, mut seen, mut rows) = (Vec::<Arc<Outline>>::new(), HashSet::new(), 0);
        while let Some((outline, access)) = opened.try_next().await? {
            if kinds.first().is_some_and(|first| first.facts().format != outline.facts().format) {
                let detail = format!("it is of another format than {}", self.files[0].meta.location);
                return Err(access
                    .explain(format::Error::Invalid { detail, hint: "Give the table a `path` such as sales/*.csv." }));
            } else if let Some((detail, hint)) = outline.facts().doubt.clone() {
                return Err(access.explain(format::Error::Invalid { detail, hint }));
            }
            rows = outline.parts().last().map_or(0, |part| part.rows.end).saturating_add(rows);
            let is_as_last = kinds
                .last()
                .and_then(|last| last.parquet())
                .zip(outline.parquet())
                .is_some_and(|(last, file)| last.is_like(file));
            if !is_as_last && seen.insert(kind_of(&outline)) {
                kinds.push(outline);
            }
        }
        drop(opened);

        let (names, positions) = incoming::merge_names(kinds.iter().map(|outline| outline.columns()));
        for (index, name) in names.into_iter().enumerate() {
            let places = kinds.iter().zip(&positions).map(|(outline, found)| Some((outline, found[index]?)));
            let each: Vec<_> =
                places.clone().map(|place| place.map(|(outline, position)| &outline.columns()[position])).collect();
            let column = design::merged_column(name, &each).map_err(|error| self.refuse(error))?;
            let all = |test: &dyn Fn(&format::parquet::ParquetFile, usize) -> bool| {
                places
                    .clone()
                    .flatten()
                    .all(|(outline, position)| outline.parquet().is_some_and(|file| test(file, position)))
            };
            let mut column = LakeColumn::new(column, false);
            column.needs_nanos &= !all(&|file, position| file.has_whole_micros(position));
            let ty = view::sql_type(&column, self.definition.round);
            column.is_plain = column.can_be_plain()
                && all(&|file, position| {
                    *file.columns[position].field.data_type() == ty && !file.has_remainders(position)
                });
            self.columns.push(column);
        }
        self.rows = Some(rows);
        Ok(())
    }

    pub fn access(&self, file: &DataFile) -> Access {
        self.outlines.access(&file.meta, &self.definition.read, &self.runtime)
    }

    pub fn consent(&self) -> Consent {
        let drops_fields = self.definition.declared.is_some() || self.delta.is_some();
        Consent { round: self.definition.round, keeps_nan: true, drops_fields, ..Consent::default() }
    }

    /// For each of the table's columns, where a file has it and what it is there.
    pub fn find_in(&self, outline: &Outline) -> Result<Vec<Option<(usize, FileColumn)>>, table::Error> {
        let (own, names) = (outline.columns(), incoming::names(outline.columns()));
        let has_no_names = self.definition.declared.is_some()
            && outline.facts().dialect.as_ref().is_some_and(|dialect| dialect.header == 0);
        let mut positions = 0..own.len();
        let find = |LakeColumn { column, is_constant, .. }: &LakeColumn| {
            let position = match &self.delta {
                _ if *is_constant => None,
                Some(mapping) => return mapping.find(&column.name, own),
                None if has_no_names => positions.next(),
                None => name::position(names.iter().map(String::as_str), &column.name),
            };
            position.map(|position| (position, own[position].clone()))
        };
        let found: Vec<_> = self.columns.iter().map(find).collect();
        if self.definition.declared.is_some() && !own.is_empty() && found.iter().all(Option::is_none) {
            let hint =
                "Declare the names that the file has. For CSV with no header, set header = 0 under `read`.".to_owned();
            return Err(table::Error::Mismatch {
                detail: format!("it has none of the declared columns, but {}", names.join(", ")),
                hint,
                column: None,
            });
        }
        Ok(found)
    }

    pub fn described(&self) -> Table {
        let columns = |is_listed| {
            self.columns
                .iter()
                .filter(|column| column.is_listed == is_listed)
                .map(|column| column.column.clone())
                .collect()
        };
        Table {
            unlisted: columns(false),
            ..Table::new(TableName { schema: None, name: self.name.clone() }, columns(true))
        }
    }
}
