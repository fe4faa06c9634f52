//! The printer. It prints the blocks that can be reached, and copes with invalid IR, which is when
//! it is needed most.

use std::fmt::{self, Display, Formatter, Write};

use super::matrix;
use super::names::{ORDERING, SCOPES, SEMANTICS, mnemonic};
use crate::address::Space;
use crate::analysis::{Cfg, LaneMode, Loops, Shape, Shapes};
use crate::function::{Block, Edge, Function, Line, Local, Terminator, TooLarge, Value};
use crate::op::{Input, Message, Op, PrintfArgument};
use crate::ops::Width;

/// Constants that are nearer to zero than this are printed in decimal.
const DECIMAL_LIMIT: u64 = 1 << 16;

impl Display for Function {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let all_blocks = || (0..self.block_count() as u32).map(Block).collect();
        let cfg = self.free_of_charge(|| Cfg::new(self));
        write_function(out, self, &cfg.map_or_else(|_| all_blocks(), |cfg| cfg.order), None)
    }
}

/// The function with its blocks in the order in which they run, and shapes as comments.
pub fn with_shapes(f: &Function, loops: &Loops, mode: LaneMode) -> Result<String, TooLarge> {
    let shapes = f.free_of_charge(|| Shapes::new(f, loops, mode))?;
    let mut text = format!("; lane mode: {}\n", shapes.mode.name());
    write_function(&mut text, f, &loops.order, Some(&shapes)).expect("a string takes any text");
    Ok(text)
}

fn write_function(
    out: &mut dyn Write,
    f: &Function,
    order: &[Block],
    shapes: Option<&Shapes>,
) -> fmt::Result {
    for (number, local) in f.locals.iter().enumerate() {
        match local {
            Local::Fixed { size } => writeln!(out, "local{number} = size({size})")?,
            Local::Zeroed { size } => writeln!(out, "local{number} = zeros({size})")?,
            Local::Argument { index } => writeln!(out, "local{number} = arg{index}")?,
        }
    }
    for (number, message) in f.messages.iter().enumerate() {
        match message {
            Message::Assert => writeln!(out, "message{number} = assert")?,
            Message::Printf(arguments) => writeln!(
                out,
                "message{number} = printf({})",
                list(arguments.iter().map(printf_type))
            )?,
        }
    }
    for (number, bytes) in f.constants.iter().enumerate() {
        writeln!(out, "constant{number} = bytes({})", list(bytes.iter()))?;
    }
    let comment = |values: &[Value]| match shapes {
        Some(shapes) if values.iter().any(|&value| f[value].op.has_result()) => {
            format!("  ; {}", list(values.iter().map(|&value| shape(shapes.of(value)))))
        }
        _ => String::new(),
    };
    for &block in order {
        let data = &f[block];
        let params = list(data.params.iter().map(|&param| format!("{param}: {}", f[param].width)));
        writeln!(out, "{block}{}:{}", parenthesised(params), comment(&data.params))?;
        for &value in &data.insts {
            writeln!(out, "    {}{}", instruction(f, value), comment(&[value]))?;
        }
        writeln!(out, "    {}", terminator(f, &data.terminator))?;
    }
    Ok(())
}

fn shape(shape: Shape) -> String {
    match shape {
        Shape::Uniform => "uniform".into(),
        Shape::Strided { stride } => format!("stride {}", stride as i64),
        Shape::Varying => "varying".into(),
    }
}

fn printf_type(&PrintfArgument { width, float, count }: &PrintfArgument) -> String {
    format!("{} {width} {count}", if float { "float" } else { "int" })
}

pub fn instruction(f: &Function, value: Value) -> String {
    let inst = &f[value];
    let mut words = Vec::new();
    if inst.op.has_result() {
        words.push(format!("{value}: {} =", inst.width));
    }
    words.push(mnemonic(inst.op));
    words.push(list(inst.data_args().iter().map(|&arg| operand(f, arg))));
    words.extend(attributes(inst.op));
    words.extend(ordering(f, inst.ordering_args()));
    words.extend(source(f, inst.line));
    words.retain(|word| !word.is_empty());
    words.join(" ")
}

fn attributes(op: Op) -> Vec<String> {
    let flag = |is_set: bool, name: &str| if is_set { name.to_owned() } else { String::new() };
    match op {
        Op::Private { size } => vec![format!("size({size})")],
        Op::Vector(op) => super::vector::attributes(op),
        Op::Load { non_private, volatile, align } => vec![
            format!("align({})", align.bytes()),
            flag(volatile, "volatile"),
            flag(non_private, "non_private"),
        ],
        Op::Store { volatile, align } => {
            vec![format!("align({})", align.bytes()), flag(volatile, "volatile")]
        }
        Op::Copy { target_align, source_align } => vec![
            format!("align({})", target_align.bytes()),
            format!("source_align({})", source_align.bytes()),
        ],
        Op::MatrixProduct(product) => matrix::product_attributes(product),
        Op::BlockAccess(block) => matrix::block_attributes(block),
        Op::Print(message) => vec![format!("message({message})")],
        _ => Vec::new(),
    }
}

pub fn terminator(f: &Function, terminator: &Terminator) -> String {
    let edge = |Edge { target, args }: &Edge| {
        format!("{target}{}", parenthesised(list(args.iter().map(|&arg| operand(f, arg)))))
    };
    match terminator {
        Terminator::Return => "return".into(),
        Terminator::Trap(code) => format!("trap {code}"),
        Terminator::Jump(next) => format!("jump {}", edge(next)),
        Terminator::Barrier { ordering: operands, line, next } => {
            let mut words = vec![format!("work_group.barrier {}", edge(next))];
            words.extend(ordering(f, operands).chain(source(f, *line)));
            words.join(" ")
        }
        Terminator::Branch(condition, [yes, no]) => {
            format!("branch {}, {}, {}", operand(f, *condition), edge(yes), edge(no))
        }
    }
}

/// Ordering operands, by name where they are constants that have one.
fn ordering(f: &Function, operands: &[Value]) -> impl Iterator<Item = String> {
    operands.iter().zip(ORDERING).map(|(&value, role)| {
        let bits = f.as_constant(value).filter(|_| f[value].width == Width::W32);
        let name = bits.and_then(if role == "scope" { scope_name } else { semantics_name });
        format!("{role}({})", name.unwrap_or_else(|| operand(f, value)))
    })
}

fn scope_name(bits: u64) -> Option<String> {
    SCOPES.iter().find(|(scope, _)| *scope as u64 == bits).map(|(_, name)| (*name).to_owned())
}

fn semantics_name(bits: u64) -> Option<String> {
    let set = SEMANTICS.iter().filter(|(flag, _)| bits & u64::from(flag.bits()) != 0);
    let named_bits: u64 = set.clone().map(|(flag, _)| u64::from(flag.bits())).sum();
    let names: Vec<&str> = set.map(|(_, name)| *name).collect();
    (named_bits == bits).then(|| if bits == 0 { "relaxed".into() } else { names.join("|") })
}

fn source(f: &Function, line: Line) -> Option<String> {
    let (file, number) = f.source(line)?;
    let file = file.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    Some(format!("@\"{file}\":{number}"))
}

fn operand(f: &Function, value: Value) -> String {
    let inst = &f[value];
    if inst.op.is_leaf() { leaf(inst.op, inst.width) } else { value.to_string() }
}

/// A leaf, which is written in place of an operand. Without a type it has 64 bits.
pub fn leaf(op: Op, width: Width) -> String {
    let name = match op {
        Op::Const(bits) => constant(bits, width),
        Op::Input(Input::Argument { index, offset: 0 }) => format!("arg{index}"),
        Op::Input(Input::Argument { index, offset }) => format!("arg{index}+{offset}"),
        _ => mnemonic(op),
    };
    if width == Width::W64 { name } else { format!("{name}:{width}") }
}

pub fn constant(bits: u64, width: Width) -> String {
    if let Some((Space::Local, variable)) = Space::of(bits) {
        match bits.wrapping_sub(Space::Local.address(variable)) {
            0 => return format!("local{variable}"),
            offset @ ..DECIMAL_LIMIT => return format!("local{variable}+{offset}"),
            _ => {}
        }
    }
    let negated = bits.wrapping_neg() & width.mask();
    if bits < DECIMAL_LIMIT {
        bits.to_string()
    } else if negated < DECIMAL_LIMIT {
        format!("-{negated}")
    } else {
        format!("{bits:#x}")
    }
}

/// Items with commas between them.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn parenthesised(text: String) -> String {
    if text.is_empty() { text } else { format!("({text})") }
}
