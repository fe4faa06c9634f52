//! Guards: one bounds check for many accesses.
//!
//! Unrolled loops, stencils and vectors reach addresses that are a fixed distance apart. So a run
//! of instructions is compiled twice: without their checks, behind a guard on the whole extent, and
//! as usual for when the guard fails.

use rustc_hash::FxHashMap;
use zemock_ir::Access;
use zemock_ir::vcode::{Kind, SiteKind, SpaceHint, VInst, VReg};

use super::Lowering;
use super::values::Value;
use crate::code::{Guard, GuardedAccess};
use crate::x64::buffer::{Item, Label};
use crate::x64::operands::{bounds, header};
use crate::x64::x86::*;

/// Fewer accesses than this do not repay the second copy.
const MIN_GUARDED: usize = 3;
/// The most instructions that are compiled twice.
const MAX_RUN: usize = 512;
/// The distance between two accesses becomes a displacement.
const MAX_DISTANCE: u64 = 1 << 30;

/// What the accesses under one guard have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GuardKey {
    base: VReg,
    variable: Option<usize>,
    is_store: bool,
}

/// An access that may be guarded, by its place among the instructions.
struct Candidate {
    index: usize,
    addend: Option<VReg>,
    span: u64,
}

/// The accesses that one guard covers.
struct Group {
    key: GuardKey,
    members: Vec<Candidate>,
}

impl Lowering<'_> {
    /// Lowers instructions that follow one another, with guards where they pay.
    pub fn straight_line(&mut self, mut insts: &[VInst]) {
        while let [inst, ..] = insts {
            if let Some(loads) = self.neighbouring_fields(insts) {
                self.gather_fields(&loads);
            }
            if let Some(count) = self.interleaved_run(insts) {
                self.interleave(&insts[..count]);
                insts = &insts[count..];
                continue;
            }
            let groups =
                if self.candidate(inst, 0).is_some() { self.groups(insts) } else { Vec::new() };
            let accesses: usize = groups.iter().map(|group| group.members.len()).sum();
            let done = if accesses >= MIN_GUARDED {
                self.guarded(insts, &groups)
            } else {
                self.instruction(inst);
                1
            };
            insts = &insts[done..];
        }
    }

    /// An instruction as an access that a guard could cover: a plain one, whose lanes have a known
    /// pattern, and whose base is computed already.
    fn candidate(&self, inst: &VInst, index: usize) -> Option<(GuardKey, Candidate)> {
        let Kind::Access(_, SpaceHint::Global | SpaceHint::Any) = inst.kind else {
            return None;
        };
        let SiteKind::Plain(access) = self.code.sites[inst.site].kind else { return None };
        let span = self.pattern(inst)?.span(inst.width, self.code.lanes);
        let (base, variable) =
            (inst.args[0], self.named_variable(inst, inst.args[0]).map(|named| named.0));
        // Adding a pointer would lead to another allocation.
        let sum =
            self.facts(base).sum.filter(|sum| variable.is_some() || self.facts(sum[1]).is_scaled);
        let (base, addend) = sum.map_or((base, None), |[base, addend]| (base, Some(addend)));
        let key = GuardKey { base, variable, is_store: access == Access::Write };
        (self.is_defined(base) && !self.fields.contains_key(&inst.result))
            .then_some((key, Candidate { index, addend, span }))
    }

    /// The groups of several accesses, among the instructions before the next sure sync point.
    fn groups(&self, insts: &[VInst]) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let mut numbers = FxHashMap::default();
        for (index, inst) in insts.iter().enumerate().take(MAX_RUN) {
            if matches!(inst.kind, Kind::Other | Kind::AtomicSum { .. })
                || self.interleaved_run(&insts[index..]).is_some()
                || self.neighbouring_fields(&insts[index..]).is_some()
            {
                break;
            }
            let Some((key, candidate)) = self.candidate(inst, index) else { continue };
            let number = *numbers.entry(key).or_insert_with(|| {
                groups.push(Group { key, members: Vec::new() });
                groups.len() - 1
            });
            let members = &mut groups[number].members;
            let first_offset =
                members.first().map_or(inst.offset, |first| insts[first.index].offset);
            if (inst.offset.wrapping_sub(first_offset) as i64).unsigned_abs() < MAX_DISTANCE {
                members.push(candidate);
            }
        }
        groups.retain(|group| group.members.len() > 1);
        groups
    }

    /// Lowers the instructions up to the last member, or to a sync point. Returns how many that was.
    fn guarded(&mut self, insts: &[VInst], groups: &[Group]) -> usize {
        let [failed, checked, done] = [(); 3].map(|()| self.out.label());
        self.annotate(|_| "guard".into());
        // By instruction: the memory operand of a guarded access, and the register to add to it.
        let mut operands = FxHashMap::default();
        for Group { key, members } in groups {
            let (host, first) = (self.guard(insts, *key, members, failed), &members[0]);
            for member in members {
                let distance = insts[member.index].offset.wrapping_sub(insts[first.index].offset);
                operands.insert(member.index, (host.at(distance as i64), member.addend));
            }
        }
        let last = operands.keys().copied().max().unwrap_or(0);
        // The use of the last load can then take it from memory.
        let is_used_next = insts.get(last + 1).is_some_and(|next| {
            matches!(next.kind, Kind::Pure(_)) && next.args.contains(&insts[last].result)
        });
        let end = last + 1 + usize::from(is_used_next);
        let (unchecked_start, older) = (self.out.items.len(), self.out.classes.len());
        let mut count = 0;
        for (index, inst) in insts[..end].iter().enumerate() {
            self.begin(inst, "guarded: ");
            match (operands.get(&index), inst.kind) {
                (Some(&(place, None)), _) => self.unchecked(inst, place),
                (Some(&(place, Some(addend))), _) => {
                    let addend = self.scalar(addend);
                    self.unchecked(inst, place.indexed(addend, 1));
                }
                (None, Kind::Pure(func)) => match self.pure(inst, func) {
                    Some(value) => self.define(inst.result, value),
                    None => break,
                },
                (None, _) => self.instruction(inst),
            }
            count += 1;
        }

        // The checked copy defines the same registers, and ends by copying them to this one's.
        let defining =
            insts[..count].iter().filter(|inst| inst.kind != Kind::Move { masked: true });
        let results = defining.map(|inst| inst.result.index());
        let unchecked: Vec<_> =
            results.filter_map(|index| Some((index, self.values[index].take()?))).collect();
        self.available = Default::default();
        let checked_start = self.out.items.len();
        self.cold(checked, done, |this| {
            insts[..count].iter().for_each(|inst| this.instruction(inst));
            for (index, value) in unchecked {
                let checked =
                    this.values[index].replace(value).into_iter().flat_map(Value::registers);
                let copies = value.registers().zip(checked).map(|(to, from)| Item::Merge(to, from));
                this.out.items.extend(copies);
            }
        });
        // The checked copy comes second, so the vectors that it reads would hold their registers
        // through all of the first. It reads copies instead, which are made when the guard fails.
        let copies = self.out.read_copies(checked_start, older);
        let way_in = [Item::BeginCold, Item::Label(failed)].into_iter().chain(copies);
        let way_in = way_in.chain([Item::Jump(None, checked), Item::EndCold]);
        self.out.items.splice(unchecked_start..unchecked_start, way_in);
        self.available = Default::default();
        self.out.place(done);
        count
    }

    /// Emits the check of one group. Returns where the base and the first member's offset lead on
    /// the host.
    fn guard(
        &mut self,
        insts: &[VInst],
        key: GuardKey,
        members: &[Candidate],
        otherwise: Label,
    ) -> Reg {
        let member = |&Candidate { index, addend, span }: &Candidate| GuardedAccess {
            site: insts[index].site,
            addend,
            offset: insts[index].offset,
            span,
        };
        let cache = self.code.sites.len() + self.guards.len();
        let members = members.iter().map(member).collect();
        self.guards.push(Guard { cache, variable: key.variable, accesses: members });

        let base = self.scalar(key.base);
        let offset = self.out.copy(RegClass::General, base);
        self.out.push(SUB.on(offset, bounds!(cache, start)));
        self.out.push(CMP.on(offset, bounds!(cache, chunk_limit)));
        self.out.jump_if(Cond::AboveOrEqual, otherwise);
        self.out.push(ADD.on(offset, bounds!(cache, host)));
        if key.variable.is_some() {
            self.out.push(ADD.on(offset, header!(local)));
        }
        offset
    }
}
