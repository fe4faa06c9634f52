//! Barriers, named barriers and fences.
//!
//! A named barrier is a word in local memory, which counts the producers and the consumers that
//! have signalled, and the phases that are complete. A consumer notes the phase when it signals,
//! and waits by polling until that has passed.

use zemock_ir::ops::{Func, Width};
use zemock_ir::{AtomicOp, Local, Op, Scope, Semantics, Terminator, Value, Values};

use super::Call;
use crate::error::Result;
use crate::lower::{Lowering, one};

/// As many as a card has.
const NAMED_BARRIERS: u64 = 32;
/// Where the fields of a barrier's word start. The producers are at bit 0.
const CONSUMERS_SHIFT: u64 = 16;
const PHASE_SHIFT: u64 = 32;
/// A thread that signals in any other role is both.
const PRODUCER: u64 = 1;
const CONSUMER: u64 = 2;

/// The addresses of two arrays, with a word for each barrier.
#[derive(Clone, Copy)]
pub struct NamedBarriers {
    states: Value,
    /// In private memory: the phase in which the work-item last signalled.
    phases: Value,
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_sync(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let is_signal =
            |this: &Self| Ok::<_, crate::BuildError>(this.immediate(&call.take::<1>()?[0])? != 0);
        match call.name {
            // The first half of a split barrier need not do anything, if the second does it all.
            "sbarrier" if is_signal(self)? => {}
            "barrier" | "sbarrier" => {
                let ordering = self.full_ordering(Scope::Workgroup);
                self.f.barrier(ordering);
            }
            "fence" | "lsc.fence" => {
                let ordering = self.full_ordering(Scope::Device);
                self.f.push(Op::Fence, Width::W8, &ordering);
            }
            "nbarrier" => {
                let [_, id, threads] = call.take()?;
                let (id, threads) = (self.only(id)?, self.only(threads)?);
                if is_signal(self)? {
                    let both = self.f.constant(Width::W8, 0);
                    self.signal([id, both, threads, threads])?;
                } else {
                    self.wait(id);
                }
            }
            "nbarrier.arrive" => {
                let [id, role, producers, consumers] =
                    call.take::<4>()?.each_ref().map(|it| self.only(it));
                self.signal([id?, role?, producers?, consumers?])?;
            }
            // It only makes a card wait for a value.
            "dummy.mov" => {}
            "timestamp" => {
                let now = self.f.push(Op::Clock, Width::W64, &[]);
                let mut words = self.zero(call.ty)?;
                words.iter_mut().zip(self.f.halves(now)).for_each(|(word, half)| *word = half);
                return Ok(Some(words));
            }
            "lane.id" => return Ok(Some(one(self.index(self.simd.lane.unwrap_or(0))))),
            _ => return Ok(None),
        }
        Ok(Some(Values::new()))
    }

    fn full_ordering(&mut self, scope: Scope) -> [Value; 2] {
        let memory = Semantics::WORKGROUP_MEMORY | Semantics::CROSS_WORKGROUP_MEMORY;
        self.f.ordering(scope, Semantics::ACQUIRE_RELEASE | memory)
    }

    /// The addresses of one barrier's words.
    fn named_barrier(&mut self, id: Value) -> [Value; 2] {
        let all = self.simd.named_barriers.unwrap_or_else(|| NamedBarriers {
            states: self.local(Local::Zeroed { size: 8 * NAMED_BARRIERS }),
            phases: self.in_entry(|this| this.f.private(8 * NAMED_BARRIERS)),
        });
        self.simd.named_barriers = Some(all);
        let id = self.f.with_constant(Func::URem, id, NAMED_BARRIERS);
        [all.states, all.phases].map(|array| self.f.index(array, id, 8))
    }

    fn barrier_atomic(&mut self, atomic: AtomicOp, operands: &[Value]) -> Value {
        let args = [operands, &self.full_ordering(Scope::Workgroup)].concat();
        self.f.access(Op::Atomic(atomic), Width::W64, &args)
    }

    fn signal(&mut self, [id, role, producers, consumers]: [Value; 4]) -> Result<()> {
        let [state, phase] = self.named_barrier(id);
        let counts = |this: &mut Self, counts: [Value; 2]| {
            let [producers, consumers] = counts.map(|it| this.f.resize(it, Width::W64));
            let consumers = this.f.with_constant(Func::Shl, consumers, CONSUMERS_SHIFT);
            this.f.apply(Func::Or, [producers, consumers])
        };
        let roles =
            [CONSUMER, PRODUCER].map(|other| self.f.compare_constant(Func::Ne, role, other));
        let (own, needed) = (counts(self, roles), counts(self, [producers, consumers]));
        let before = self.barrier_atomic(AtomicOp::Update(Func::Add), &[state, own]);
        let f = &mut self.f;
        let (after, current) =
            (f.apply(Func::Add, [before, own]), f.with_constant(Func::LShr, before, PHASE_SHIFT));
        f.store_aligned(phase, current);

        let [was_complete, is_complete] = [before, after].map(|word| {
            let enough = [0, CONSUMERS_SHIFT].map(|shift| {
                let [wanted, found] = [needed, word].map(|it| {
                    let field = f.with_constant(Func::LShr, it, shift);
                    f.resize(field, Width::W16)
                });
                f.compare(Func::ULe, wanted, found)
            });
            f.apply(Func::And, enough)
        });
        let is_last = f.compare(Func::ULt, was_complete, is_complete);
        self.only_if(is_last, |this| {
            let next_phase = this.f.constant(Width::W64, 1 << PHASE_SHIFT);
            let change = this.f.apply(Func::Sub, [next_phase, needed]);
            this.barrier_atomic(AtomicOp::Update(Func::Add), &[state, change]);
            Ok(())
        })
    }

    fn wait(&mut self, id: Value) {
        let [state, phase] = self.named_barrier(id);
        let (signalled, again) =
            (self.f.load(phase, Width::W64, Width::W64.into()), self.f.block());
        self.f.terminate(Terminator::Jump(again.into()));
        self.f.current = again;
        let word = self.barrier_atomic(AtomicOp::Load, &[state]);
        let current = self.f.with_constant(Func::LShr, word, PHASE_SHIFT);
        let is_pending = self.f.compare(Func::Eq, current, signalled);
        self.f.branch_if(is_pending, again.into());
    }
}
