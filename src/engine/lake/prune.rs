//! Which row groups may hold rows that a scan's filter keeps.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::filter::Filter;
use super::read::FileReader;
use super::view::View;
use super::wanted::Wanted;
use crate::format::Part;
use crate::table::{Kind, SqlType};

/// A filter, as a test of a row group's statistics.
pub struct Pruner(Option<(Arc<Filter>, PruningPredicate)>);

impl Pruner {
    pub fn new(filter: Option<Arc<Filter>>) -> Self {
        let build = |filter: &Filter| {
            PruningPredicateBuilder::new().with_file_schema(filter.wanted.schema.clone()).try_build(filter.test.clone())
        };
        Self(filter.and_then(|filter| build(&filter).ok().map(|predicate| (filter, predicate))))
    }

    pub fn parts(&self, file: &FileReader) -> Vec<Part> {
        let prune = |(filter, predicate): &(Arc<Filter>, PruningPredicate)| {
            predicate.prune(&Statistics { all: &filter.wanted, file }).ok()
        };
        let (keeps, mut parts) =
            (self.0.as_ref().filter(|_| file.outline.parquet().is_some()).and_then(prune), file.outline.parts());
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
            _ if self.all.passes(view, &converter, &raw) => Some(raw),
            true => Some(raw).filter(|raw| {
                raw.data_type() == view.field.data_type()
                    && converter.column.ty.kind() == Kind::Text
                    && converter.column.ty != SqlType::Variant
            }),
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
