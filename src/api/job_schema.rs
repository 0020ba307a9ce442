//! The parts of a job's request in the spec. They are made from the URL options that they stand for.

use serde_json::{Value, json};
use utoipa::openapi::path::Parameter;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::extract::DatabaseOption;
use crate::format::{FileOptions, ReadOptions};
use crate::table::matching::Naming;
use crate::table::present::TypeOptions;
use crate::table::select::{Criteria, Projection};
use crate::transfer::{Embed, FitOptions, FolderOptions, ImportOptions, Increment, OriginOptions, Parallel};

/// A URL separates these with commas.
const LISTS: [&str; 5] = ["order", "embed", "bloom", "rename", "partition_by"];

fn object(mut schema: Value, own: &[&str], options: Vec<Parameter>) -> RefOr<Schema> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let members = json!({
        "table": text("`Sales`, `dbo.Sales` or `[my schema].[Order Details]`."),
        "query": text("A named query."),
        "sql": text("SQL that returns one result."),
        "params": {"type": "object", "additionalProperties": true, "description": "The values of the query's or the SQL's parameters."},
        "store": text("One of the configured stores."),
        "path": text("From the store's root. An import's may be a folder or a wildcard."),
    });
    own.iter().for_each(|name| schema["properties"][name] = members[name].clone());
    for Parameter { name, schema: given, description, .. } in options {
        let mut member = match name.as_str() {
            "schema" => json!({"$ref": "#/components/schemas/DeclaredSchema"}),
            // A generated client sends an empty list for one that was not set, unless it may be null.
            "columns" | "keys" => json!({"type": ["array", "null"], "items": {"type": "string"}, "minItems": 1}),
            name if LISTS.contains(&name) => json!({"type": "array", "items": {"type": "string"}}),
            _ => json!(given),
        };
        member["description"] = description.unwrap_or_default().into();
        schema["properties"][name] = member;
    }
    (schema["type"], schema["additionalProperties"]) = ("object".into(), false.into());
    serde_json::from_value(schema).expect("it is a schema")
}

macro_rules! part {
    ($name:ident, $own:expr, [$($group:ty),*], $schema:tt) => {
        pub struct $name;

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                object(json!($schema), &$own, [$(<$group>::into_params(|| None)),*].concat())
            }
        }
    };
}

part!(JobExport, ["table", "query", "sql", "params"], [DatabaseOption, Projection, Criteria, Increment, Embed, Parallel, FileOptions, TypeOptions], {
    "description": "One of `table`, `query` and `sql`, and an export's options.",
    "example": {"table": "sales", "columns": ["SaleID", "Amount"], "filter": ["Store:eq:Oslo"]},
});

part!(JobTarget, ["store", "path"], [FolderOptions], {
    "description": "Where an export goes. Without it, the job keeps the file for download.",
    "required": ["store", "path"],
    "example": {"store": "lake", "path": "sales", "partition_by": ["Store"]},
});

part!(JobImport, ["table"], [DatabaseOption, ImportOptions, Naming, FitOptions, ReadOptions], {
    "description": "The table to load, and an import's options.",
    "required": ["table"],
    "example": {"table": "sales_copy", "mode": "create"},
});

part!(JobSource, ["store", "path", "table", "query", "sql", "params"], [OriginOptions, DatabaseOption, Projection, Criteria], {
    "description": "What an import loads: `store` and `path`, or one of `table`, `query` and `sql`.",
    "example": {"store": "lake", "path": "in/*.parquet"},
});
