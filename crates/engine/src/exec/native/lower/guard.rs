//! One check for many accesses. Unrolled loops, stencils and vectors reach addresses that are a
//! fixed distance apart, so a run of steps is compiled twice: without their checks, behind a guard
//! on the whole extent, and as usual for when the guard fails.

use rustc_hash::FxHashMap;

use super::Lowering;
use super::values::Value;
use crate::exec::code::{Kind, Role, Spaces, Step};
use crate::exec::native::layout::{gate, header};
use crate::exec::native::listing::{Item, Label};
use crate::exec::native::x86::*;
use crate::exec::native::{Guard, Member};
use crate::lanes::Register;

/// Fewer accesses than this do not repay the second copy.
const MIN_GUARDED: usize = 3;
const MAX_STEPS: usize = 512;

/// What the accesses under one guard have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Family {
    base: Register,
    variable: Option<usize>,
    is_store: bool,
}

/// An access that may be guarded, by its place among the steps.
struct Candidate {
    index: usize,
    addend: Option<Register>,
    span: u64,
}

impl Lowering<'_> {
    pub fn steps_of_block(&mut self, mut steps: &[Step]) {
        while let [step, ..] = steps {
            let families = self.candidate(step, 0).map_or(Vec::new(), |_| self.families(steps));
            let done = if families.iter().map(|family| family.1.len()).sum::<usize>() < MIN_GUARDED
            {
                self.step(step);
                1
            } else {
                self.guarded(steps, &families)
            };
            steps = &steps[done..];
        }
    }

    fn candidate(&self, step: &Step, index: usize) -> Option<(Family, Candidate)> {
        let Kind::Access(addressing, Spaces::Global | Spaces::Any) = step.kind else { return None };
        let Role::Plain(access) = self.draft.code.sites[step.site].role else { return None };
        let span =
            self.pattern(step, addressing).filter(|_| !addressing.is_indexed())?.span(step.width);
        let (base, variable) =
            (step.operands.args[0], self.named_variable(step).map(|named| named.0));
        // Adding a pointer would lead to another allocation.
        let sum =
            self.facts(base).sum.filter(|sum| variable.is_some() || self.facts(sum[1]).is_scaled);
        let (base, addend) = sum.map_or((base, None), |[base, addend]| (base, Some(addend)));
        let family = Family { base, variable, is_store: access == crate::Access::Write };
        (self.is_defined(base) && (variable.is_some() || !self.variant.is_observed))
            .then_some((family, Candidate { index, addend, span }))
    }

    /// Those with several members, among the steps before the next that is sure to be a stop.
    fn families(&self, steps: &[Step]) -> Vec<(Family, Vec<Candidate>)> {
        let (mut families, mut numbers) =
            (Vec::<(Family, Vec<Candidate>)>::new(), FxHashMap::default());
        let run = steps.iter().take(MAX_STEPS).take_while(|step| step.kind != Kind::Other);
        for (family, candidate) in
            run.enumerate().filter_map(|(index, step)| self.candidate(step, index))
        {
            let number = *numbers.entry(family).or_insert_with(|| {
                families.push((family, Vec::new()));
                families.len() - 1
            });
            let members = &mut families[number].1;
            let offset = |member: &Candidate| steps[member.index].offset;
            let distance =
                members.first().map_or(0, |first| offset(&candidate).wrapping_sub(offset(first)));
            if (distance as i64).unsigned_abs() < 1 << 30 {
                members.push(candidate);
            }
        }
        families.retain(|family| family.1.len() > 1);
        families
    }

    /// Lowers the steps up to the last member, or to a stop. Returns how many that was.
    fn guarded(&mut self, steps: &[Step], families: &[(Family, Vec<Candidate>)]) -> usize {
        let (checked, done) = (self.out.label(), self.out.label());
        let mut places = FxHashMap::default();
        for (family, members) in families {
            let (host, first) =
                (self.guard(steps, *family, members, checked), steps[members[0].index].offset);
            let first_member = &members[0];
            if family.variable.is_none()
                && first_member.addend.is_none()
                && first_member.span > size_of::<u64>() as u64
            {
                self.prefetch(host.at(0));
            }
            for member in members {
                let place = host.at(steps[member.index].offset.wrapping_sub(first) as i64);
                places.insert(member.index, (place, member.addend));
            }
        }
        let mut count = 0;
        for (index, step) in
            steps.iter().enumerate().take(places.keys().max().map_or(0, |last| last + 1))
        {
            match (places.get(&index), step.kind) {
                (Some(&(place, None)), _) => self.unchecked(step, place),
                (Some(&(place, Some(addend))), _) => {
                    let addend = self.scalar(addend);
                    self.unchecked(step, place.indexed(addend, 1));
                }
                (None, Kind::Pure(func)) => match self.pure(step, func) {
                    Some(value) => self.define(step.operands.result, value),
                    None => break,
                },
                (None, _) => self.step(step),
            }
            count += 1;
        }

        let defining =
            steps[..count].iter().filter(|step| step.kind != Kind::Move { spares: true });
        let results = defining.map(|step| step.operands.result.offset as usize);
        let quick: Vec<_> =
            results.filter_map(|index| Some((index, self.values[index].take()?))).collect();
        self.variables.clear();
        self.cold(checked, done, |this| {
            steps[..count].iter().for_each(|step| this.step(step));
            for (index, value) in quick {
                let careful =
                    this.values[index].replace(value).into_iter().flat_map(Value::registers);
                let copies = value.registers().zip(careful).map(|(to, from)| Item::Merge(to, from));
                this.out.items.extend(copies);
            }
        });
        self.variables.clear();
        self.out.place(done);
        count
    }

    /// Returns where the base and the first member's offset lead on the host.
    fn guard(
        &mut self,
        steps: &[Step],
        family: Family,
        members: &[Candidate],
        otherwise: Label,
    ) -> Reg {
        let member = |&Candidate { index, addend, span }: &Candidate| Member {
            site: steps[index].site,
            addend: addend.map(|addend| self.places[addend.offset as usize]),
            offset: steps[index].offset,
            span,
        };
        let gate = self.draft.code.sites.len() + self.guards.len();
        let members = members.iter().map(member).collect();
        self.guards.push(Guard { gate, variable: family.variable, members });

        let base = self.scalar(family.base);
        let offset = self.out.copy(Bank::General, base);
        self.out.push(SUB.on(offset, gate!(gate, start)));
        self.out.push(CMP.on(offset, gate!(gate, whole)));
        self.out.jump_if(Cond::AboveOrEqual, otherwise);
        self.out.push(ADD.on(offset, gate!(gate, host)));
        if family.variable.is_some() {
            self.out.push(ADD.on(offset, header!(local)));
        }
        offset
    }
}
