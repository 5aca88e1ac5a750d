//! Turns comparisons and lookups into calls of the functions in [`compare`](super::compare).
//!
//! This is done to the tree and not to the instructions, since the compiler works out whatever holds only
//! literals by its own rules.

use minijinja::Value;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, UnaryOpKind};

use super::compare::{COMPARISONS, Operand};
use super::decimal::Decimal;

/// The names of the functions that are called. No expression can spell them.
pub(super) const COMPARE: &str = "a < b";
pub(super) const PREVIOUS: &str = "< c";
pub(super) const JOINED: &str = "a + b";
pub(super) const LOOKUP: &str = "a[b]";

pub(super) fn rewrite<'s>(tree: &Expr<'s>, source: &str) -> Expr<'s> {
    Rewriter { source }.expression(tree)
}

struct Rewriter<'a> {
    source: &'a str,
}

impl Rewriter<'_> {
    fn expression<'s>(&self, expr: &Expr<'s>) -> Expr<'s> {
        let span = expr.span();
        let inner = |expr: &Expr<'s>| self.expression(expr);
        let optional = |expr: &Option<Expr<'s>>| expr.as_ref().map(inner);
        let each = |items: &[Expr<'s>]| Vec::from_iter(items.iter().map(inner));
        macro_rules! node {
            ($kind:ident { $($fields:tt)* }) => { Expr::$kind(Spanned::new(ast::$kind { $($fields)* }, span)) };
        }
        match expr {
            Expr::Var(it) => node!(Var { id: it.id }),
            Expr::Const(it) => constant(it.value.clone(), span),
            Expr::Slice(it) => node!(Slice {
                expr: inner(&it.expr),
                start: optional(&it.start),
                stop: optional(&it.stop),
                step: optional(&it.step),
            }),
            Expr::UnaryOp(it) => {
                let op = if matches!(it.op, UnaryOpKind::Not) { UnaryOpKind::Not } else { UnaryOpKind::Neg };
                node!(UnaryOp { op, expr: inner(&it.expr) })
            }
            Expr::BinOp(it) => self.binary(it),
            Expr::Compare(it) => self.chain(it),
            Expr::IfExpr(it) => node!(IfExpr {
                test_expr: inner(&it.test_expr),
                true_expr: inner(&it.true_expr),
                false_expr: optional(&it.false_expr),
            }),
            Expr::Filter(it) => {
                let compares = matches!(it.name, "select" | "selectattr" | "reject" | "rejectattr")
                    && it.args.iter().any(names_comparison);
                node!(Filter {
                    name: it.name,
                    expr: optional(&it.expr),
                    args: self.arguments(&it.args, compares)
                })
            }
            Expr::Test(it) => {
                let compares = is_comparison(it.name);
                let expr = if compares { self.operand(&it.expr) } else { inner(&it.expr) };
                node!(Test { name: it.name, expr, args: self.arguments(&it.args, compares) })
            }
            Expr::GetAttr(it) => node!(GetAttr { expr: inner(&it.expr), name: it.name }),
            Expr::GetItem(it) => call(LOOKUP, [inner(&it.expr), inner(&it.subscript_expr)], span),
            Expr::Call(it) => node!(Call { expr: inner(&it.expr), args: self.arguments(&it.args, false) }),
            Expr::List(it) => node!(List { items: each(&it.items) }),
            Expr::Tuple(it) => node!(Tuple { items: each(&it.items) }),
            Expr::Map(it) => node!(Map { keys: each(&it.keys), values: each(&it.values) }),
        }
    }

    fn binary<'s>(&self, binary: &Spanned<ast::BinOp<'s>>) -> Expr<'s> {
        let span = binary.span();
        let sign = match binary.op {
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::In => "in",
            op => {
                let (left, right) = (self.expression(&binary.left), self.expression(&binary.right));
                // The compiler would repeat it, and make "55" of "5" * 2.
                if matches!(op, BinOpKind::Mul) && (spells_number(&left) || spells_number(&right)) {
                    return call("*", [left, right], span);
                }
                return Expr::BinOp(Spanned::new(ast::BinOp { op, left, right }, span));
            }
        };
        comparison(self.operand(&binary.left), sign, self.operand(&binary.right), span)
    }

    /// `a < b < c` is `a < b and b < c`, with `b` evaluated once.
    fn chain<'s>(&self, chain: &Spanned<ast::Compare<'s>>) -> Expr<'s> {
        let (span, mut first) = (chain.span(), Some(self.operand(&chain.expr)));
        let links = chain.ops.iter().map(|link| {
            let sign = match link.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
            };
            let left = first.take().unwrap_or_else(|| call(PREVIOUS, [], span));
            comparison(left, sign, self.operand(&link.expr), span)
        });
        all(links.collect(), span)
    }

    /// An expression whose value goes straight into a comparison.
    fn operand<'s>(&self, expr: &Expr<'s>) -> Expr<'s> {
        let span = expr.span();
        let each = |items: &[Expr<'s>]| Vec::from_iter(items.iter().map(|item| self.operand(item)));
        match expr {
            Expr::BinOp(it) if matches!(it.op, BinOpKind::Add) => call(JOINED, [self.binary(it)], span),
            Expr::List(it) => Expr::List(Spanned::new(ast::List { items: each(&it.items) }, span)),
            Expr::Tuple(it) => Expr::Tuple(Spanned::new(ast::Tuple { items: each(&it.items) }, span)),
            _ => self.long_literal(expr).map_or_else(|| self.expression(expr), |it| constant(it, span)),
        }
    }

    fn long_literal(&self, expr: &Expr<'_>) -> Option<Value> {
        let (sign, literal) = match expr {
            Expr::UnaryOp(it) if matches!(it.op, UnaryOpKind::Neg) => ("-", &it.expr),
            _ => ("", expr),
        };
        let Expr::Const(literal) = literal else { return None };
        let written =
            self.source.get(literal.span().start_offset as usize..literal.span().end_offset as usize)?;
        let written = format!("{sign}{}", written.replace('_', ""));
        let (exact, float) = (Decimal::parse(&written)?, written.parse().ok()?);
        let is_long = !literal.value.is_integer() && Decimal::from_float(float)? != exact;
        is_long.then(|| Value::from_object(Operand::Long(exact, float)))
    }

    fn arguments<'s>(&self, arguments: &[CallArg<'s>], are_compared: bool) -> Vec<CallArg<'s>> {
        let each = arguments.iter().map(|argument| match argument {
            CallArg::Pos(expr) if are_compared => CallArg::Pos(self.operand(expr)),
            CallArg::Pos(expr) => CallArg::Pos(self.expression(expr)),
            CallArg::Kwarg(name, expr) => CallArg::Kwarg(name, self.expression(expr)),
            CallArg::PosSplat(expr) => CallArg::PosSplat(self.expression(expr)),
            CallArg::KwargSplat(expr) => CallArg::KwargSplat(self.expression(expr)),
        });
        each.collect()
    }
}

/// Joins by halves, so that a long chain does not make a deep tree.
fn all(mut conditions: Vec<Expr<'_>>, span: Span) -> Expr<'_> {
    if conditions.len() == 1 {
        return conditions.remove(0);
    }
    let right = all(conditions.split_off(conditions.len() / 2), span);
    Expr::BinOp(Spanned::new(ast::BinOp { op: BinOpKind::ScAnd, left: all(conditions, span), right }, span))
}

fn comparison<'s>(left: Expr<'s>, sign: &str, right: Expr<'s>, span: Span) -> Expr<'s> {
    call(COMPARE, [left, constant(sign.into(), span), right], span)
}

fn call<'s, const N: usize>(function: &'static str, arguments: [Expr<'s>; N], span: Span) -> Expr<'s> {
    let expr = Expr::Var(Spanned::new(ast::Var { id: function }, span));
    Expr::Call(Spanned::new(ast::Call { expr, args: arguments.map(CallArg::Pos).into() }, span))
}

fn constant<'s>(value: Value, span: Span) -> Expr<'s> {
    Expr::Const(Spanned::new(ast::Const { value }, span))
}

fn spells_number(expr: &Expr<'_>) -> bool {
    expr.as_const().is_some_and(|value| value.as_str().and_then(Decimal::parse).is_some())
}

fn is_comparison(test: &str) -> bool {
    COMPARISONS.iter().any(|(name, _)| *name == test)
}

fn names_comparison(argument: &CallArg<'_>) -> bool {
    matches!(argument, CallArg::Pos(Expr::Const(name)) if name.value.as_str().is_some_and(is_comparison))
}
