//! A Delta table's log, as `delta_kernel` reads and writes it. Its functions block.

use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::schema::{MetadataValue, SchemaRef, StructField};
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSize, FileSlice, JsonHandler,
    KernelError, KernelResult, KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, Snapshot,
    SnapshotRef, StorageHandler,
};
use delta_kernel_default_engine::DefaultEngine;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::path::Path;
use reqwest::Url;
use tokio::runtime::Handle;

use super::{Error, Place};
use crate::table::incoming::{self, FileColumn};
use crate::table::{Column, design};

/// The kernel sees a store that holds the table alone, under this name.
pub const ROOT: &str = "memory:///";
/// In a field's metadata: the column as a footer records it, where Delta's type says too little.
pub const COLUMN_KEY: &str = "parqway.column";

pub struct Log {
    pub place: Place,
    engine: DefaultEngine<TokioMultiThreadExecutor>,
}

impl Log {
    pub fn new(place: Place, runtime: Handle) -> Self {
        let executor = Arc::new(TokioMultiThreadExecutor::new(runtime));
        Self { engine: DefaultEngine::builder(place.as_store().objects).with_task_executor(executor).build(), place }
    }

    pub fn root() -> Url {
        ROOT.parse().expect("it is a URL")
    }

    /// The newest version, unless one is named.
    pub fn snapshot(&self, version: Option<u64>) -> Result<SnapshotRef, Error> {
        let builder =
            version.into_iter().fold(Snapshot::builder_for(ROOT), |builder, version| builder.at_version(version));
        builder.build(self).map_err(|error| match (error, version) {
            (KernelError::MissingVersion(_) | KernelError::EmptyLog, Some(version)) => {
                Error::NotFound(format!("version {version} of {}", self.place.path))
            }
            (error, _) => self.explain(error),
        })
    }

    /// Where in the store a path from the log leads.
    pub fn locate(&self, path: &str) -> Result<Path, Error> {
        let is_relative = Url::parse(path).is_err() && !path.starts_with('/');
        let inner = Path::from_url_path(path).ok().filter(|_| is_relative).ok_or_else(|| self.explain(outside()))?;
        Ok(self.place.path.parts().chain(inner.parts()).collect())
    }

    pub fn explain(&self, error: KernelError) -> Error {
        let detail =
            |error: &dyn std::fmt::Display| format!("the Delta table {}: {error}", self.place.path).replace(ROOT, "");
        match error {
            KernelError::Backtraced { source, .. } => self.explain(*source),
            KernelError::ObjectStore(error) => error.into(),
            KernelError::Unsupported(_) => Error::Unsupported(detail(&error)),
            _ => {
                Error::Invalid { detail: detail(&error), hint: "Check the version, and that the table's log is whole." }
            }
        }
    }
}

/// The column that a field of a table's schema is.
pub fn column(field: &StructField) -> KernelResult<Column> {
    let recorded = match field.metadata.get(COLUMN_KEY) {
        Some(MetadataValue::String(json)) => serde_json::from_str(json).ok(),
        _ => None,
    };
    let arrow = incoming::plain(&field.try_into_arrow()?, &mut |leaf| leaf);
    Ok(design::unsized_column(field.name.clone(), &FileColumn::new(Arc::new(arrow), recorded.as_slice())))
}

fn outside() -> KernelError {
    KernelError::unsupported(
        "its log names a file by an absolute path, or one outside its folder, as a shallow clone's does",
    )
}

impl Engine for Log {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.engine.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(Confined(self.engine.storage_handler()))
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        self.engine.json_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(Confined(self.engine.parquet_handler()))
    }
}

/// The default handlers would fetch any signed web address that a log names.
struct Confined<H>(H);

fn confine(location: &Url) -> KernelResult<()> {
    location.as_str().starts_with(ROOT).ok_or_else(outside)
}

impl StorageHandler for Confined<Arc<dyn StorageHandler>> {
    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        files.iter().try_for_each(|(location, _)| confine(location))?;
        self.0.read_files(files)
    }

    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        // The kernel counts on a cloud's order, which a local folder lacks.
        let mut files = self.0.list_from(path)?.collect::<KernelResult<Vec<_>>>()?;
        files.sort_by(|left, right| left.location.cmp(&right.location));
        Ok(Box::new(files.into_iter().map(Ok)))
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> KernelResult<()> {
        self.0.copy_atomic(from, to)
    }

    fn put(&self, path: &Url, data: Bytes, overwrite: bool) -> KernelResult<()> {
        self.0.put(path, data, overwrite)
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        self.0.head(path)
    }

    fn delete(&self, path: &Url) -> KernelResult<()> {
        self.0.delete(path)
    }
}

impl ParquetHandler for Confined<Arc<dyn ParquetHandler>> {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        files.iter().try_for_each(|file| confine(&file.location))?;
        self.0.read_parquet_files(files, schema, predicate)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        confine(&file.location)?;
        self.0.read_parquet_footer(file)
    }

    fn write_parquet_file(
        &self,
        location: Url,
        data: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<FileSize> {
        self.0.write_parquet_file(location, data)
    }
}
