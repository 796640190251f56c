//! What can be known of an expression before it runs: its variables, and how much it can build.
//!
//! A limit on iterations does not bound memory, as each of a few nested loops can double a value.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr};

use super::ENVIRONMENT;

/// Sizes are counted in literals. Any part of the input counts as this many.
const INPUT: u32 = 100;
const MAX_SIZE: u32 = 16 * INPUT;

/// Evaluation takes stack in proportion. The parser limits each sort of nesting only by itself.
const MAX_TREE_DEPTH: usize = 32;

/// The functions whose result can be as large as an argument. Others give a number or the like.
const CARRIERS: [&str; 12] = [
    INDEX,
    OPT_INDEX,
    OPT_SELECT,
    "bytes",
    "dyn",
    "of",
    "ofNonZeroValue",
    "or",
    "orValue",
    "string",
    "unwrap",
    "value",
];
/// Names that look like variables.
const TYPES: [&str; 12] = [
    "bool",
    "bytes",
    "double",
    "google",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "string",
    "type",
    "uint",
];

/// The expression's variables. Refuses an unknown function, and a value that may grow too large.
pub fn variables(tree: &IdedExpr) -> Result<BTreeSet<String>, String> {
    let mut survey = Survey::default();
    survey.size(tree)?;
    Ok(survey.variables)
}

#[derive(Default)]
struct Survey<'a> {
    variables: BTreeSet<String>,
    /// The loops' variables with their sizes, innermost last.
    bound: Vec<(&'a str, u32)>,
    /// Where in `bound` the innermost loop that builds a list begins.
    builder: Option<usize>,
    depth: usize,
}

impl<'a> Survey<'a> {
    /// A bound on the size of a node's value. It exceeds the limit only as an error, or for a name
    /// that a list would repeat in each item.
    fn size(&mut self, node: &'a IdedExpr) -> Result<u32, String> {
        self.depth += 1;
        if self.depth > MAX_TREE_DEPTH {
            return Err("the expression is nested too deeply; split it into several".to_owned());
        }
        let size = match &node.expr {
            Expr::Ident(name) => Ok(self.name(name)),
            Expr::Select(select) => Ok(self.size(&select.operand)? * u32::from(!select.test)),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(looped) => self.comprehension(looped),
            Expr::List(list) => self.total(&list.elements),
            Expr::Map(map) => self.total(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })),
            Expr::Struct(_) => Err("the expression cannot build a message".to_owned()),
            Expr::Literal(_) | Expr::Unspecified => Ok(1),
        };
        self.depth -= 1;
        size
    }

    fn name(&mut self, name: &str) -> u32 {
        let place = self.bound.iter().rposition(|(bound, _)| *bound == name);
        if place.is_none() && !TYPES.contains(&name) {
            self.variables.insert(name.trim_start_matches('.').to_owned());
        }
        if place < self.builder {
            return MAX_SIZE + 1;
        }
        place.map_or(INPUT, |place| self.bound[place].1)
    }

    fn total(&mut self, parts: impl IntoIterator<Item = &'a IdedExpr>) -> Result<u32, String> {
        let total = parts.into_iter().map(|part| self.size(part)).sum::<Result<u32, _>>()?;
        if total > MAX_SIZE {
            return Err("the expression could build a value many times as large as its input; \
                        join fewer values, and in `map` use only the item"
                .to_owned());
        }
        Ok(total)
    }

    fn call(&mut self, CallExpr { func_name, target, args }: &'a CallExpr) -> Result<u32, String> {
        let name = func_name.as_str();
        let is_known = [name.to_owned(), format!("optional.{name}")]
            .iter()
            .any(|name| ENVIRONMENT.function(name).is_some());
        if name.starts_with(char::is_alphabetic) && !is_known && !CARRIERS.contains(&name) {
            return Err(format!("CEL has no function `{name}`"));
        }
        if name == ADD {
            return self.total(args);
        }
        let parts = target.as_deref().into_iter().chain(args);
        let sizes = parts.map(|part| self.size(part)).collect::<Result<Vec<_>, _>>()?;
        let carried = match name {
            CONDITIONAL => sizes.get(1..).unwrap_or_default(),
            _ if CARRIERS.contains(&name) => &sizes,
            _ => &[],
        };
        Ok(carried.iter().copied().max().unwrap_or(1))
    }

    fn comprehension(&mut self, looped: &'a ComprehensionExpr) -> Result<u32, String> {
        let (range, start) = (self.size(&looped.iter_range)?, self.size(&looped.accu_init)?);
        let (depth, outer_builder) = (self.bound.len(), self.builder);
        if matches!(looped.accu_init.expr, Expr::List(_)) {
            self.builder = Some(depth);
        }
        self.bound.extend([(&*looped.accu_var, start), (&*looped.iter_var, range)]);
        self.size(&looped.loop_cond)?;
        let size = self.size(&looped.loop_step)?.max(self.size(&looped.result)?);
        self.bound.truncate(depth);
        self.builder = outer_builder;
        Ok(size)
    }
}
