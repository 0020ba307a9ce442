//! Where DataFusion's own arithmetic would give a wrong number and no error.

use std::sync::Arc;

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion::physical_expr_common::datum;

/// Each node is rewritten after its inputs, whose types may have changed.
pub fn checked(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| {
        let (input, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let each = |node: LogicalPlan, rewrite: fn(Expr, &DFSchema) -> Result<Transformed<Expr>>| {
            let named = |expr: Expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(|inner| rewrite(inner, &input))?.update_data(|expr| name.restore(expr)))
            };
            node.map_expressions(|expr| {
                if matches!(expr, Expr::GroupingSet(_)) { expr.map_children(named) } else { named(expr) }
            })?
            .data
            .recompute_schema()
        };
        let node = each(node, with_checks)?;
        let narrow = node.schema().clone();
        Ok(Transformed::yes(match node {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => cast_back(each(node, with_wide_sum)?, &narrow)?,
            other => other,
        }))
    };
    Ok(plan.transform_up_with_subqueries(rewrite)?.data)
}

fn with_checks(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let ty = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let checked = |operator, left: Expr, right: Expr, ty: DataType| {
        let function = Operation { operator, signature: Signature::any(2, Volatility::Immutable) };
        ScalarUDF::new_from_impl(function).call(vec![cast(left, ty.clone()), cast(right, ty)])
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            make_alike(vec![left, right], op.supports_propagation(), ty)
        }
        Expr::Between(between) => make_alike(vec![&mut between.expr, &mut between.low, &mut between.high], true, ty),
        Expr::InList(list) => make_alike(list.list.iter_mut().chain([&mut *list.expr]).collect(), true, ty),
        Expr::Case(case) => {
            let (tests, values): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(test, value)| (&mut **test, &mut **value)).unzip();
            make_alike(tests.into_iter().chain(case.expr.as_deref_mut()).collect(), true, ty);
            make_alike(values.into_iter().chain(case.else_expr.as_deref_mut()).collect(), false, ty);
        }
        Expr::ScalarFunction(call)
            if ["coalesce", "greatest", "least", "nullif", "nvl", "make_array"].contains(&call.name()) =>
        {
            make_alike(call.args.iter_mut().collect(), false, ty);
        }
        Expr::Negative(inner) if ty(inner).is_signed_integer() => {
            expr = checked(Operator::Minus, lit(0), (**inner).clone(), ty(inner))
        }
        _ => return Ok(Transformed::no(expr)),
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else { return Ok(Transformed::yes(expr)) };
    Ok(Transformed::yes(match (op, ty(left), ty(right)) {
        // Integers would wrap around.
        (Operator::Plus | Operator::Minus | Operator::Multiply, own, other)
            if own.is_integer() && other.is_integer() =>
        {
            checked(*op, (**left).clone(), (**right).clone(), ty(&expr))
        }
        // A quotient has only four more places than its dividend.
        (Operator::Divide, own, other)
            if (own.is_decimal() || other.is_decimal())
                && let Some(((precision, scale), (_, places))) = digits(&own).zip(digits(&other)) =>
        {
            let more = (34 - precision as i8 - places).clamp(0, 6);
            cast((**left).clone(), DataType::Decimal128(precision + more as u8, scale + more)) / (**right).clone()
        }
        _ => expr,
    }))
}

fn digits(ty: &DataType) -> Option<(u8, i8)> {
    match *ty {
        DataType::Decimal128(precision, scale @ 0..) => Some((precision, scale)),
        _ => ty.is_integer().then_some((20, 0)),
    }
}

/// Casts the operands that DataFusion would bring to a common type that has less room.
fn make_alike(operands: Vec<&mut Expr>, are_compared: bool, ty: impl Fn(&Expr) -> DataType) {
    let types: Vec<_> = operands.iter().map(|operand| ty(operand)).collect();
    let float = [DataType::Float64, DataType::Float32].into_iter().find(|float| types.contains(float));
    let micros = types.iter().find(|ty| are_compared && matches!(ty, DataType::Timestamp(TimeUnit::Microsecond, _)));
    let has_few_digits = |text: &str| {
        text.rsplit_once('.').is_none_or(|(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count() <= 6)
    };
    for (operand, own) in operands.into_iter().zip(&types) {
        let to = match (own, &*operand) {
            // The float would be cut to 15 places.
            _ if own.is_decimal() => float.clone(),
            // Only a row's number is unsigned. Beside a signed integer it would become a decimal.
            (DataType::UInt64, _) => Some(DataType::Int64),
            // Both would become nanoseconds, which end in 2262.
            (DataType::Date32, _) => micros.cloned(),
            (_, Expr::Literal(value, _)) if value.try_as_str().flatten().is_some_and(has_few_digits) => micros.cloned(),
            _ => None,
        };
        *operand = to.into_iter().fold(std::mem::take(operand), cast);
    }
}

/// On two integers of one type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Operation {
    operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Operation {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        datum::apply(&call.args[0], &call.args[1], kernel)
    }
}

/// A sum would wrap around, so it is taken in a wider type.
fn with_wide_sum(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let arguments = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args[..],
        Expr::WindowFunction(call) if call.fun.name() == "sum" => &mut call.params.args[..],
        _ => &mut [],
    };
    let [argument] = arguments else { return Ok(Transformed::no(expr)) };
    let wide = match argument.get_type(schema) {
        Ok(DataType::Int64) => DataType::Decimal128(20, 0),
        Ok(DataType::Decimal128(precision @ 29.., scale)) => DataType::Decimal256(precision, scale),
        _ => return Ok(Transformed::no(expr)),
    };
    *argument = cast(argument.clone(), wide);
    Ok(Transformed::yes(expr))
}

fn cast_back(wide: LogicalPlan, narrow: &DFSchema) -> Result<LogicalPlan> {
    if **wide.schema() == *narrow {
        return Ok(wide);
    }
    let column = |position: usize| {
        let (qualifier, field) = narrow.qualified_field(position);
        match Expr::from((qualifier, field)) {
            column if field.data_type() == wide.schema().field(position).data_type() => column,
            column => cast(column, field.data_type().clone()).alias_qualified(qualifier.cloned(), field.name()),
        }
    };
    Projection::try_new((0..narrow.fields().len()).map(column).collect(), Arc::new(wide)).map(LogicalPlan::Projection)
}
