//! Read-only SQL over the files in a store. DataFusion plans and runs it, on rows from our own readers,
//! so that a file gives the values that an import of it would.

mod arithmetic;
mod budget;
mod catalog;
mod delta;
mod dialect;
mod error;
mod filter;
mod lineage;
mod outlines;
mod prune;
mod read;
mod result;
mod select;
mod session;
mod source;
mod spelling;
mod sql;
mod table;
mod view;
mod wanted;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::{Context, Engine, Error, Isolation, LakeSettings, Listed, Loader, Query, Rows, Scanned, Source, Tally};
use crate::table::present::InvalidText;
use crate::table::{Column, Link, Table, TableName};
use budget::Budget;
use catalog::Catalog;
use error::stopped;
use session::Session;

/// Queries compute on threads of their own, so that requests and stores never wait for them.
/// Plans are walked by recursion, and a stack takes memory only as deep as it is used.
static WORKERS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .thread_name("lake")
        .thread_stack_size(256 << 20)
        .enable_time()
        .build()
        .expect("threads can be started")
});

/// Dropping the future ends the task.
async fn on<T: Send + 'static>(
    runtime: &Handle,
    task: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    AbortOnDropHandle::new(runtime.spawn(task)).await.map_err(stopped)?
}

pub struct Lake {
    catalog: Arc<Catalog>,
    budget: Arc<Budget>,
}

impl Lake {
    pub fn new(settings: LakeSettings) -> Result<Self, String> {
        Ok(Self { budget: Arc::new(Budget::new(&settings)?), catalog: Arc::new(Catalog::new(settings)?) })
    }

    fn session(&self, tally: Arc<Tally>) -> Session {
        Session::new(self.catalog.clone(), self.budget.clone(), tally)
    }
}

#[async_trait]
impl Engine for Lake {
    async fn ping(&self) -> Result<(), Error> {
        self.catalog.names().await.map(drop)
    }

    async fn tables(&self) -> Result<Vec<Listed>, Error> {
        let listed = |name: String| Listed {
            estimated_rows: self.catalog.last(&name, Duration::MAX).and_then(|table| table.rows),
            name: TableName { schema: None, name },
            is_view: false,
        };
        Ok(self.catalog.names().await?.into_keys().map(listed).collect())
    }

    async fn table(&self, name: &TableName) -> Result<Table, Error> {
        Ok(self.catalog.table(name).await?.described())
    }

    fn has_aliases(&self) -> bool {
        false
    }

    async fn children(&self, _: &TableName) -> Result<Vec<Link>, Error> {
        Ok(Vec::new())
    }

    async fn describe(&self, query: &Query) -> Result<Vec<Column>, Error> {
        on(WORKERS.handle(), self.session(Arc::default()).describe(Source::Query(query.clone()))).await
    }

    async fn estimate(&self, source: Source) -> Result<Option<Scanned>, Error> {
        let tally = Arc::<Tally>::default();
        on(WORKERS.handle(), self.session(tally.clone()).estimate(source)).await?;
        Ok(tally.scanned())
    }

    async fn scan(&self, source: Source, _: InvalidText, context: &Context) -> Result<Rows, Error> {
        let session = self.session(context.tally.clone());
        Rows::fed(Isolation::Snapshot, |feed| {
            WORKERS.spawn(async move {
                let outcome = tokio::select! {
                    outcome = session.run(source, &feed) => outcome,
                    error = feed.abandoned() => Err(error),
                };
                feed.end(outcome).await;
            });
        })
        .await
    }

    /// In T-SQL, which is where a lake's rows are loaded.
    fn create_statement(&self, table: &Table) -> String {
        super::mssql::create_statement(table)
    }

    fn loader(&self) -> Result<&dyn Loader, Error> {
        Err(Error::ReadOnly)
    }
}
