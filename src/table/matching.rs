//! Which of a file's columns goes into which of a table's.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::name::{self, take_name};
use super::{Column, Error, Origin, Table};

/// What a load does with the rows that are there.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Append,
    Create,
    Replace,
    Upsert,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Which of a file's columns load, and under what names.
#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Naming {
    /// The file's columns to load. By default, all of them.
    pub columns: Option<String>,
    /// `FILE_COLUMN:TABLE_COLUMN`, with commas between pairs.
    pub rename: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub file_column: String,
    #[schema(example = "computed")]
    pub reason: String,
}

/// A file's column, by its position among the file's names, and the name that it loads under.
pub type Chosen = (usize, String);

impl Naming {
    pub fn choose(&self, names: &[String], skipped: &mut Vec<Skipped>) -> Result<Vec<Chosen>, Error> {
        let find = |wanted: &str| name::find(names.iter().map(String::as_str), wanted);
        let mut renamed: Vec<_> = names.iter().cloned().enumerate().collect();
        let mut rest = self.rename.as_deref();
        while let Some(pair) = rest {
            let parts = take_name(pair, ':').and_then(|(old, after)| Some((old, take_name(after?, ',')?)));
            let (old, (new, after)) = parts.filter(|(_, (new, _))| !new.is_empty()).ok_or_else(|| {
                Error::option(
                    format!("`rename={pair}` is not FILE_COLUMN:TABLE_COLUMN"),
                    "Put a name that holds : or , in brackets.",
                )
            })?;
            renamed[find(&old)?].1 = new;
            rest = after;
        }
        if let Some(list) = &self.columns {
            return name::list("columns", list)?.iter().map(|wanted| Ok(renamed[find(wanted)?].clone())).collect();
        }
        let indexes = renamed.extract_if(.., |(_, name)| name.starts_with("__index_level_") && name.ends_with("__"));
        skipped.extend(indexes.map(|(_, file_column)| Skipped { file_column, reason: "pandas index".to_owned() }));
        Ok(renamed)
    }
}

/// Pairs the chosen columns with the table's, in the table's order.
pub fn pair(
    names: &[String],
    chosen: &[Chosen],
    table: &Table,
    skipped: &mut Vec<Skipped>,
) -> Result<Vec<(usize, Column)>, Error> {
    let all = || table.columns.iter().chain(&table.unlisted);
    let mut sources = vec![None; all().count()];
    for (source, wanted) in chosen {
        let position = name::position(all().map(|column| column.name.as_str()), wanted).ok_or_else(|| {
            let known = table.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
            Error::mismatch(
                wanted,
                format!("the file has a column `{wanted}`, and {} has no one column of that name", table.name),
                format!("Use `rename`, or leave it out with `columns`. The table's columns are {known}."),
            )
        })?;
        if let Some(other) = sources[position].replace(*source) {
            let detail =
                format!("the file's columns `{}` and `{}` would load into one column", names[other], names[*source]);
            return Err(Error::mismatch(wanted, detail, "Choose one with `columns`."));
        }
    }
    let mut pairs = Vec::new();
    for (source, column) in sources.into_iter().zip(all()) {
        match (source, column.origin) {
            (Some(source), Origin::Generated(reason)) => {
                skipped.push(Skipped { file_column: names[source].clone(), reason: reason.to_owned() });
            }
            (Some(source), _) => pairs.push((source, column.clone())),
            (None, _) => {}
        }
    }
    if pairs.is_empty() {
        let detail = format!("the file has no column that can be loaded into {}", table.name);
        return Err(Error::Mismatch { detail, hint: "Check the file, and `columns`.".to_owned(), column: None });
    }
    Ok(pairs)
}

/// Refuses a file that lacks a column that every new row needs.
pub fn check_required(table: &Table, loaded: &[Column]) -> Result<(), Error> {
    let required = |column: &&Column| !column.nullable && column.origin == Origin::None;
    match table.columns.iter().filter(required).find(|column| loaded.iter().all(|other| other.name != column.name)) {
        Some(Column { name, .. }) => Err(Error::mismatch(
            name,
            format!("the file has no column `{name}`, which is NOT NULL and has no default"),
            "Add it to the file, use `rename`, or give the column a default.",
        )),
        None => Ok(()),
    }
}

/// Finds the key's columns among those that are loaded, and makes NULL an error in them.
pub fn mark_keys(loaded: &mut [Column], keys: &[String]) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for key in keys {
        let position = name::find_column(loaded, key).map_err(|_| {
            Error::mismatch(
                key,
                format!("the key `{key}` is not among the columns that load"),
                "Add it to the file, or name others in `keys`.",
            )
        })?;
        loaded[position].nullable = false;
        if !names.contains(&loaded[position].name) {
            names.push(loaded[position].name.clone());
        }
    }
    Ok(names)
}
