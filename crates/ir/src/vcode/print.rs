//! Prints vector code, for dumps and for the annotations of native code. Nothing parses it.

use std::fmt::{self, Display, Formatter};

use super::{Class, Kind, Uniform, VCode, VEdge, VInst, VReg, VTerminator};
use crate::analysis::Polling;
use crate::op::Op;
use crate::ops::Width;
use crate::text::{constant, leaf, list, mnemonic};

impl VCode {
    /// A register's name starts with its class: `u`niform, per `c`hunk or per `l`ane.
    fn name(&self, register: VReg) -> String {
        let class = match self[register].class {
            Class::Uniform => 'u',
            Class::PerChunk => 'c',
            Class::PerLane => 'l',
        };
        format!("{class}{}", register.index())
    }

    /// One instruction as text.
    pub fn describe(&self, inst: &VInst) -> String {
        let operation = match inst.kind {
            Kind::Pure(func) => func.to_string(),
            Kind::Move { masked: true } => "move.masked".into(),
            Kind::Move { masked: false } => "move".into(),
            Kind::Access(addressing, _) => {
                format!("{}.{addressing:?}", mnemonic(inst.op)).to_lowercase()
            }
            Kind::AtomicSum { .. } | Kind::Other => mnemonic(inst.op),
            Kind::Check(check) => format!("check.{check:?}").to_lowercase(),
        };
        let mut text = String::new();
        if inst.result != VReg::NONE && inst.op.has_result() {
            text += &format!("{}: {} = ", self.name(inst.result), inst.width);
        }
        let args = inst.args.into_iter().filter(|&arg| arg != VReg::NONE);
        text += format!("{operation} {}", list(args.map(|arg| self.name(arg)))).trim_end();
        if let crate::Op::Vector(op) = inst.op {
            let slots = &self.vectors.slots[inst.offset as usize][..=op.operands().len()];
            return format!("{text} slots({})", list(slots.iter().map(|slot| format!("{slot:?}"))));
        }
        let is_indexed =
            matches!(inst.kind, Kind::Access(addressing, _) if addressing.is_indexed());
        let stride = if is_indexed { "shift" } else { "stride" };
        for (name, bits) in [(stride, inst.stride), ("offset", inst.offset)] {
            if bits != 0 {
                text += &format!(" {name}({})", constant(bits, Width::W64));
            }
        }
        text
    }

    fn write_edge(&self, out: &mut Formatter, label: &str, edge: &VEdge) -> fmt::Result {
        match edge.target {
            Some(rank) if edge.polling == Polling::Yes => {
                writeln!(out, "    {label} rank{rank}, polling")?
            }
            Some(rank) if edge.polling == Polling::Perhaps => {
                writeln!(out, "    {label} rank{rank}, perhaps polling")?
            }
            Some(rank) => writeln!(out, "    {label} rank{rank}")?,
            None => writeln!(out, "    {label} return")?,
        }
        edge.moves.iter().try_for_each(|inst| writeln!(out, "        {}", self.describe(inst)))
    }
}

impl Display for VCode {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let uniforms = self.uniforms.iter().map(|&(register, uniform)| match uniform {
            Uniform::Constant(bits) => (register, Op::Const(bits)),
            Uniform::Input(input) => (register, Op::Input(input)),
        });
        let ids = self.work_item_ids.iter().map(|&(register, id)| (register, Op::WorkItemId(id)));
        writeln!(out, "prologue:")?;
        for (register, op) in uniforms.chain(ids) {
            writeln!(out, "    {} = {}", self.name(register), leaf(op, self[register].width))?;
        }
        self.prologue.iter().try_for_each(|inst| writeln!(out, "    {}", self.describe(inst)))?;
        for (rank, block) in self.blocks.iter().enumerate() {
            writeln!(out, "rank{rank}:")?;
            block.insts.iter().try_for_each(|inst| writeln!(out, "    {}", self.describe(inst)))?;
            match &block.terminator {
                VTerminator::Trap(code) => writeln!(out, "    trap {code}")?,
                VTerminator::Jump(edge) => self.write_edge(out, "jump", edge)?,
                VTerminator::Barrier(edge, _) => self.write_edge(out, "barrier, then", edge)?,
                VTerminator::Branch { condition, edges: [yes, no], .. } => {
                    self.write_edge(out, &format!("if {}", self.name(*condition)), yes)?;
                    self.write_edge(out, "else", no)?;
                }
            }
        }
        Ok(())
    }
}
