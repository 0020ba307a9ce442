//! A scan's filters, as a test of files' paths and a test of rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::PhysicalExpr;

use super::wanted::Wanted;
use crate::engine::Error;

pub struct Filter {
    /// The columns that it is about.
    pub wanted: Wanted,
    pub test: Arc<dyn PhysicalExpr>,
}

impl Filter {
    fn new(state: &dyn Session, all: &Wanted, filter: Expr) -> Result<Self, Error> {
        let named = filter.column_refs();
        let views = all.views.iter().filter(|view| named.iter().any(|column| column.name == *view.field.name()));
        let wanted = Wanted::new(all.table.clone(), views.cloned().collect());
        Ok(Self { test: state.create_physical_expr(filter, &DFSchema::try_from(wanted.schema.clone())?)?, wanted })
    }

    /// The positions of the files whose paths pass, and what is left to ask of their rows.
    pub fn split(state: &dyn Session, all: &Wanted, filters: &[Expr]) -> Result<(Vec<usize>, Option<Self>), Error> {
        let (count, mut left) = (all.table.files.len(), Vec::new());
        let mut keeps = BooleanBuffer::new_set(count);
        for filter in filters {
            let own = Self::new(state, all, filter.clone())?;
            let of_paths = || {
                let arrays = own
                    .wanted
                    .views
                    .iter()
                    .map(|view| own.wanted.constants(view, 0..count))
                    .collect::<Result<_, _>>()?;
                own.verdicts(&own.wanted.batch(arrays, count)?)
            };
            // What fails for one path is left to the rows, of which another filter may leave none.
            match own.wanted.views.iter().all(|view| all.table.columns[view.column].is_constant).then(of_paths) {
                Some(Ok(verdicts)) => keeps = &keeps & &verdicts,
                _ => left.push(filter.clone()),
            }
        }
        Ok((keeps.set_indices().collect(), conjunction(left).map(|filter| Self::new(state, all, filter)).transpose()?))
    }

    pub fn verdicts(&self, batch: &RecordBatch) -> Result<BooleanBuffer, Error> {
        let verdicts = self.test.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(match verdicts.as_boolean_opt() {
            Some(verdicts) => {
                verdicts.nulls().map_or_else(|| verdicts.values().clone(), |known| verdicts.values() & known.inner())
            }
            None => BooleanBuffer::new_unset(batch.num_rows()),
        })
    }
}
