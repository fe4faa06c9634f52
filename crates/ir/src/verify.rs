//! The verifier, which checks the rules that passes and code generators take for granted.
//!
//! Only reachable blocks are checked. The rules are:
//!
//! - each value is defined once, and its definition dominates its uses;
//! - each operation has the number and the widths of operands that it needs;
//! - each edge passes a value of the right width for each parameter of its target;
//! - each vector has one size, and is not used as a scalar;
//! - the entry block has no parameters and no predecessors.

use crate::analysis::Cfg;
use crate::function::{Block, Function, Inst, Terminator, Value};
use crate::op::{AtomicOp, Op};
use crate::ops::Width::{self, W8, W32, W64};
use crate::ops::{self, Func};
use crate::text;
use crate::vector::Type;

/// The first broken rule. `at` is the block, and the text of the instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("{at}: the definition of {value} does not dominate this use")]
    Dominance { at: String, value: Value },
    #[error("{at}: {problem}")]
    Malformed { at: String, problem: String },
}

/// A place in a block.
#[derive(Clone, Copy)]
enum Point {
    Params,
    Inst(usize),
    Terminator,
}

impl Point {
    /// Orders the points of one block.
    fn time(self) -> usize {
        match self {
            Self::Params => 0,
            Self::Inst(index) => 1 + index,
            Self::Terminator => usize::MAX,
        }
    }
}

/// Checks a function. One that is too large to analyse passes, since it is about to be refused.
pub fn verify(f: &Function) -> Result<(), VerifyError> {
    let Ok(cfg) = f.free_of_charge(|| Cfg::new(f)) else { return Ok(()) };
    let mut verifier = Verifier { f, cfg: &cfg, definitions: vec![None; f.value_count()] };
    if !f[Block::ENTRY].params.is_empty() || !cfg.preds[Block::ENTRY.index()].is_empty() {
        let problem = "the entry block has parameters or predecessors";
        return Err(verifier.malformed(Block::ENTRY, Point::Params, problem));
    }
    cfg.order.iter().try_for_each(|&block| verifier.collect_definitions(block))?;
    cfg.order.iter().try_for_each(|&block| verifier.check_block(block))?;
    verifier.check_vectors()
}

struct Verifier<'a> {
    f: &'a Function,
    cfg: &'a Cfg,
    /// By value.
    definitions: Vec<Option<(Block, Point)>>,
}

impl Verifier<'_> {
    fn collect_definitions(&mut self, block: Block) -> Result<(), VerifyError> {
        let data = &self.f[block];
        let params = data.params.iter().map(|&param| (param, Point::Params));
        let insts = data.insts.iter().enumerate().map(|(i, &value)| (value, Point::Inst(i)));
        for (value, point) in params.chain(insts) {
            let op = self.f[value].op;
            if op.is_leaf() || (op == Op::Param) != matches!(point, Point::Params) {
                return Err(self.malformed(block, point, format!("{value} does not belong here")));
            }
            if self.definitions[value.index()].replace((block, point)).is_some() {
                return Err(self.malformed(block, point, format!("{value} is defined twice")));
            }
        }
        Ok(())
    }

    fn check_block(&self, block: Block) -> Result<(), VerifyError> {
        let (f, data) = (self.f, &self.f[block]);
        for (index, &value) in data.insts.iter().enumerate() {
            let (inst, point) = (&f[value], Point::Inst(index));
            inst.args.iter().try_for_each(|&arg| self.check_use(block, point, arg))?;
            let expected =
                operand_widths(f, inst).map_err(|problem| self.malformed(block, point, problem))?;
            self.check_widths(block, point, "the operands", &inst.args, &expected)?;
        }

        let (terminator, point) = (&data.terminator, Point::Terminator);
        terminator.uses().try_for_each(|&value| self.check_use(block, point, value))?;
        let expected: &[Width] = match terminator {
            Terminator::Return | Terminator::Trap(_) | Terminator::Jump(_) => &[],
            Terminator::Barrier { .. } => &[W32, W32],
            Terminator::Branch(..) => &[W8],
        };
        self.check_widths(block, point, "the operands", terminator.operands(), expected)?;
        for edge in terminator.edges() {
            let params: Vec<_> = f[edge.target].params.iter().map(|&it| f[it].width).collect();
            self.check_widths(block, point, "the block arguments", &edge.args, &params)?;
        }
        Ok(())
    }

    fn check_vectors(&self) -> Result<(), VerifyError> {
        let (f, sizes) = (self.f, crate::analysis::vector_sizes(self.f, &self.cfg.order));
        let has_size = |value: Value, bytes: Option<u32>| {
            f.as_constant(value) == Some(0) || sizes.get(&value).copied() == bytes
        };
        for &block in self.cfg.order.iter().filter(|_| !sizes.is_empty()) {
            for (index, &value) in f[block].insts.iter().enumerate() {
                let (result, operands) = match f[value].op {
                    Op::Vector(op) => (op.result(), op.operands()),
                    _ => Default::default(),
                };
                let types = operands.into_iter().map(Some).chain(std::iter::repeat(None));
                let mut typed = f[value].args.iter().copied().zip(types).chain([(value, result)]);
                if let Some((wrong, _)) =
                    typed.find(|it| !has_size(it.0, it.1.and_then(Type::bytes)))
                {
                    let problem = format!("{wrong} is not of one size wherever it is used");
                    return Err(self.malformed(block, Point::Inst(index), problem));
                }
            }
        }
        Ok(())
    }

    fn check_use(&self, block: Block, point: Point, value: Value) -> Result<(), VerifyError> {
        let op = self.f[value].op;
        if !op.has_result() {
            return Err(self.malformed(block, point, format!("{value} has no result")));
        }
        let is_available = match self.definitions[value.index()] {
            None => op.is_leaf(),
            Some((home, defined)) if home == block => defined.time() < point.time(),
            Some((home, _)) => self.cfg.dominates(home, block),
        };
        if is_available {
            Ok(())
        } else {
            Err(VerifyError::Dominance { at: self.describe(block, point), value })
        }
    }

    fn check_widths(
        &self,
        block: Block,
        point: Point,
        what: &str,
        values: &[Value],
        expected: &[Width],
    ) -> Result<(), VerifyError> {
        let found = values.iter().map(|&value| self.f[value].width);
        if found.clone().eq(expected.iter().copied()) {
            return Ok(());
        }
        let (found, expected) = (text::list(found), text::list(expected));
        Err(self.malformed(block, point, format!("{what} are ({found}), not ({expected})")))
    }

    fn malformed(&self, block: Block, point: Point, problem: impl Into<String>) -> VerifyError {
        VerifyError::Malformed { at: self.describe(block, point), problem: problem.into() }
    }

    fn describe(&self, block: Block, point: Point) -> String {
        let data = &self.f[block];
        match point {
            Point::Params => block.to_string(),
            Point::Inst(i) => format!("{block}, `{}`", text::instruction(self.f, data.insts[i])),
            Point::Terminator => {
                format!("{block}, `{}`", text::terminator(self.f, &data.terminator))
            }
        }
    }
}

/// The widths of the operands that an instruction must have, or why none would do.
fn operand_widths(f: &Function, inst: &Inst) -> Result<Vec<Width>, String> {
    let width = inst.width;
    let parameters = |func: Func, first: Width| {
        let definition = ops::definition(func, first, width).filter(|it| it.result == width);
        let params =
            definition.ok_or_else(|| format!("{func} cannot give {width} from {first}"))?;
        Ok::<Vec<Width>, String>(params.params.into_iter().flatten().collect())
    };
    if let Op::Atomic(AtomicOp::Update(func)) | Op::Scan(_, func, _) = inst.op
        && parameters(func, width)? != [width; 2]
    {
        return Err(format!("{func} does not combine two values of {width}"));
    }
    let result = match inst.op {
        Op::Private { .. } | Op::Clock => W64,
        Op::Vector(op) => op.result().map_or(width, Type::width),
        Op::Print(_) | Op::Image(_) => W32,
        _ => width,
    };
    if width != result {
        return Err(format!("the result is {width}, not {result}"));
    }
    let mut widths = match inst.op {
        Op::Const(_) | Op::Input(_) | Op::WorkItemId(_) | Op::Param | Op::Private { .. } => vec![],
        Op::Pure(func) => parameters(func, inst.args.first().map_or(width, |&arg| f[arg].width))?,
        Op::Load { .. } | Op::Atomic(AtomicOp::Load) => vec![W64],
        Op::Store { .. } | Op::Atomic(AtomicOp::Exchange | AtomicOp::Update(_)) => vec![W64, width],
        Op::Atomic(AtomicOp::CompareExchange) => vec![W64, width, width],
        Op::Copy { .. } => vec![W64; 3],
        Op::MatrixProduct(product) => product.validate().map(|()| vec![W64; 3])?,
        Op::BlockAccess(block) => block.validate().map(|()| vec![W64; 3])?,
        Op::Clock | Op::Fence | Op::SubGroupBarrier => vec![],
        Op::Shuffle(_) => vec![width, W32],
        Op::Broadcast { .. } => vec![width],
        Op::Vector(op) => op
            .validate(&f.constants)
            .map(|()| op.operands().into_iter().map(Type::width))?
            .collect(),
        Op::Scan(..) => vec![width, width, W32],
        Op::Print(message) if message as usize >= f.messages.len() => {
            return Err(format!("there is no message{message}"));
        }
        Op::Print(_) => vec![W64],
        Op::Image(op) => vec![W64; 1 + usize::from(op.has_operand_block())],
    };
    widths.extend(std::iter::repeat_n(W32, inst.op.ordering_operands()));
    Ok(widths)
}
