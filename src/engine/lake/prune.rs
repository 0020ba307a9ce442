//! Which files and row groups may hold rows that a scan's filters keep.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::read::{FileReader, Wanted};
use super::session::lift;
use super::view::View;
use crate::format::Part;
use crate::table::Kind;

/// The positions of the files whose paths pass those filters that are about paths alone.
pub fn files(state: &dyn Session, all: &Wanted, filters: &[Expr]) -> Result<Vec<usize>> {
    let count = all.table.files.len();
    let mut keeps = vec![true; count];
    for filter in filters.iter().filter(|filter| !filter.is_volatile()) {
        let named = filter.column_refs();
        let views = all.views.iter().filter(|view| named.iter().any(|column| column.name == *view.field.name()));
        let own = Wanted::new(all.table.clone(), views.cloned().collect());
        if own.views.iter().any(|view| !all.table.columns[view.column].is_constant) {
            continue;
        }
        let arrays =
            own.views.iter().map(|view| own.constants(view, 0..count)).collect::<Result<_, _>>().map_err(lift)?;
        let paths = RecordBatch::try_new_with_options(
            own.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(count)),
        )?;
        // What cannot be worked out here is left to the rows, of which another filter may leave none.
        let verdicts = state
            .create_physical_expr(filter.clone(), &DFSchema::try_from(own.schema)?)
            .and_then(|test| test.evaluate(&paths)?.into_array(count));
        if let Some(verdicts) = verdicts.as_ref().ok().and_then(|verdicts| verdicts.as_boolean_opt()) {
            keeps.iter_mut().zip(verdicts).for_each(|(keep, verdict)| *keep &= verdict == Some(true));
        }
    }
    Ok((0..count).filter(|file| keeps[*file]).collect())
}

/// The filters, as a test of a row group's statistics.
pub struct Pruner {
    all: Arc<Wanted>,
    predicate: Option<PruningPredicate>,
}

impl Pruner {
    pub fn new(state: &dyn Session, all: Arc<Wanted>, filters: &[Expr]) -> Self {
        let build = |filter| {
            let test = state.create_physical_expr(filter, &DFSchema::try_from(all.schema.clone())?)?;
            PruningPredicateBuilder::new().with_file_schema(all.schema.clone()).try_build(test)
        };
        Self { predicate: conjunction(filters.iter().cloned()).and_then(|filter| build(filter).ok()), all }
    }

    pub fn parts(&self, file: &FileReader) -> Vec<Part> {
        let statistics = Statistics { all: &self.all, file };
        let keeps = self
            .predicate
            .as_ref()
            .filter(|_| file.outline.parquet().is_some())
            .and_then(|predicate| predicate.prune(&statistics).ok());
        let mut parts = file.outline.parts();
        parts.retain(|part| keeps.as_ref().is_none_or(|keeps| keeps[part.index]));
        parts
    }
}

struct Statistics<'a> {
    all: &'a Wanted,
    file: &'a FileReader,
}

impl Statistics<'_> {
    fn view(&self, column: &Column) -> Option<&View> {
        self.all.views.iter().find(|view| *view.field.name() == column.name)
    }

    /// Bounds are converted as values are, wherever that keeps their order.
    fn bound(&self, column: &Column, is_greatest: bool) -> Option<ArrayRef> {
        let (view, parquet) = (self.view(column)?, self.file.outline.parquet()?);
        let Some((position, own)) = &self.file.found[view.column] else {
            let value = self.all.constants(view, self.file.index..self.file.index + 1).ok()?;
            return arrow::compute::take(&value, &UInt32Array::from(vec![0; self.num_containers()]), None).ok();
        };
        let (bounds, converter) = (parquet.bounds(*position)?, self.all.converter(view, Some(own)).ok()?);
        let mut raw = if is_greatest { bounds.greatest } else { bounds.least };
        if is_greatest && parquet.has_remainders(*position) {
            let tick = ScalarValue::DurationMicrosecond(Some(1)).to_scalar().ok()?;
            raw = arrow::compute::kernels::numeric::add(&raw, &tick).ok()?;
        }
        let is_text =
            matches!(raw.data_type(), DataType::Utf8View | DataType::BinaryView | DataType::FixedSizeBinary(_));
        match is_text || matches!(converter.column.ty.kind(), Kind::Text | Kind::Bytes) {
            _ if self.file.passes(view, &converter, &raw) => Some(raw),
            true => Some(raw)
                .filter(|raw| raw.data_type() == view.field.data_type() && converter.column.ty.kind() == Kind::Text),
            false => view.of_exact(&converter.convert(&raw).0).ok(),
        }
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, true)
    }

    fn num_containers(&self) -> usize {
        self.file.outline.facts().groups.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let (position, _) = self.file.found[self.view(column)?.column].as_ref()?;
        Some(Arc::new(self.file.outline.parquet()?.bounds(*position)?.nulls))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.file.outline.facts().groups.iter().map(|(rows, _)| *rows).collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
