//! Columns as JSON, which is how files record them, callers declare them and `inspect` prints them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::nest::Layout;
use super::{Column, Error, SqlType, name};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DeclaredColumn)]
pub struct Declared {
    pub name: String,
    /// A SQL Server type, or `struct`, `list` or `map`.
    #[serde(rename = "type", alias = "sql_type")]
    #[schema(example = "decimal(10,2)")]
    ty: String,
    #[serde(default = "yes")]
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    collation: Option<String>,
    /// Of a spatial column that was written as WKB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub srid: Option<i32>,
    /// A struct's fields, a list's element, or a map's key and value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub fields: Vec<Declared>,
    /// Taken and left aside, so that a table's schema can be declared as it was served.
    #[serde(default, skip_serializing, rename = "parquet_type")]
    #[schema(ignore)]
    _parquet_type: Option<String>,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredSchema {
    pub columns: Vec<Declared>,
}

impl From<&Column> for Declared {
    fn from(column: &Column) -> Self {
        Self {
            name: column.name.clone(),
            ty: column.type_name(),
            nullable: column.nullable,
            collation: column.collation.clone(),
            srid: None,
            fields: column.nested.iter().flat_map(|nested| &nested.fields).map(Self::from).collect(),
            _parquet_type: None,
        }
    }
}

impl Declared {
    pub fn column(&self) -> Result<Column, String> {
        let refuse = |reason: &str| Err(format!("column `{}` {reason}", self.name));
        let is_word = |name: &String| {
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let layout = Layout::ALL.into_iter().find(|layout| layout.name().eq_ignore_ascii_case(&self.ty));
        let column = match (layout, self.fields.len(), self.ty.parse::<SqlType>()) {
            _ if !self.collation.iter().all(is_word) => return refuse("has a collation that is not one word"),
            (Some(layout @ Layout::Struct), 1.., _)
            | (Some(layout @ Layout::List), 1, _)
            | (Some(layout @ Layout::Map), 2, _) => {
                Column::nesting(&self.name, layout, self.fields.iter().map(Self::column).collect::<Result<_, _>>()?)
            }
            (None, 0, Ok(ty)) => Column::new(&self.name, ty),
            (None, 0, Err(error)) => return refuse(&format!("has no known type: {error}")),
            _ => return refuse("has the wrong `fields`: a struct has some, a list one, a map two, and others none"),
        };
        Ok(Column { nullable: self.nullable, collation: self.collation.clone(), ..column })
    }
}

/// Reads the `schema` option.
pub fn parse(json: &str) -> Result<Vec<Column>, Error> {
    let refuse = |reason: String| {
        Error::option(
            format!("`schema`: {reason}"),
            r#"Send {"columns": [{"name": "id", "type": "int", "nullable": false}]}, as /v1/inspect prints it."#,
        )
    };
    let DeclaredSchema { columns } = serde_json::from_str(json).map_err(|error| refuse(error.to_string()))?;
    self::columns(&columns).map_err(refuse)
}

pub fn columns(declared: &[Declared]) -> Result<Vec<Column>, String> {
    let names: Vec<_> = declared.iter().map(|column| column.name.clone()).collect();
    if names.is_empty() || name::distinct(names.clone()) != names {
        return Err("it has no columns, or a name is empty or repeated".to_owned());
    }
    declared.iter().map(Declared::column).collect()
}
