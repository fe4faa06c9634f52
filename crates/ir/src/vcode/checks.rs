//! What vector code that is built for checking carries besides: the promises that the program makes
//! at each site, and what can be seen beforehand of where an access leads and whether it can race.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::address::Access;
use crate::align::Align;
use crate::analysis::{
    Bases, Counter, Loops, Origins, Provenance, RaceHints, find_counters,
    groups_use_local_memory_alike,
};
use crate::function::{Function, Line, TooLarge, Value};
use crate::op::{GroupScope, Input, Op, Scope, Semantics};
use crate::vector::{VectorKind, VectorOp};

/// An instruction that only a checker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Fence,
    /// That of a work-group comes just before the terminator that waits.
    Barrier(GroupScope),
    /// Takes the divisor of an integer division.
    Divisor,
    /// Takes the condition of the block's branch.
    Branch,
    /// Writes an entry of native code's access log. Only the JIT adds these, to its own copy.
    Log,
}

/// The work-items that a memory scope has, as far as a launch can tell them apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    SubGroup,
    Group,
    Launch,
}

/// What an atomic, a fence or a barrier orders. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryOrder {
    pub reach: Reach,
    pub acquires: bool,
    pub releases: bool,
    pub covers_local: bool,
    pub covers_global: bool,
}

impl MemoryOrder {
    /// Of an atomic. An operand that is not a constant counts as the strongest.
    fn of_atomic(f: &Function, ordering: &[Value]) -> Self {
        let [scope, semantics, ..] = *ordering else { return Self::default() };
        let semantics = f.as_constant(semantics).map_or(u32::MAX, |bits| bits as u32);
        let has = |flags: Semantics| semantics & flags.bits() != 0;
        let both = Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT;
        let reach = match f.as_constant(scope) {
            _ if f.may_span_groups(scope) => Reach::Launch,
            Some(scope) if scope == Scope::Workgroup as u64 => Reach::Group,
            _ => Reach::SubGroup,
        };
        Self {
            reach,
            acquires: has(Semantics::ACQUIRE | both),
            releases: has(Semantics::RELEASE | both),
            covers_local: has(Semantics::WORKGROUP_MEMORY),
            covers_global: has(Semantics::CROSS_WORKGROUP_MEMORY),
        }
    }

    /// Of a fence or a barrier. OpenCL C 1.2 names the memory and no order, and means both.
    pub fn of_fence(f: &Function, ordering: &[Value]) -> Self {
        let order = Self::of_atomic(f, ordering);
        let is_plain = !order.acquires && !order.releases;
        // The barrier of a collective operation names nothing, and in SYCL orders everything.
        let is_bare = is_plain && !order.covers_local && !order.covers_global;
        Self {
            reach: order.reach,
            acquires: order.acquires || is_plain,
            releases: order.releases || is_plain,
            covers_local: order.covers_local || is_bare,
            covers_global: order.covers_global || is_bare,
        }
    }
}

/// A load or a store of a scalar, in the IR.
#[derive(Clone, Copy)]
pub struct ScalarAccess {
    pub address: Value,
    pub size: u64,
    /// That of its block.
    pub rank: usize,
}

/// What a checker needs to know of a site.
#[derive(Clone, Copy)]
pub struct SiteFacts {
    /// An index into [`CheckTables::sources`].
    pub source: u32,
    pub align: Align,
    pub order: MemoryOrder,
    pub bases: Bases,
    pub scalar: Option<ScalarAccess>,
    /// Whether it is an atomic that promises to meet only those of its own work-group.
    pub has_narrow_scope: bool,
    /// Whether its accesses to allocations, and to local memory, must be compared with others.
    pub may_race_globally: bool,
    pub may_race_locally: bool,
}

#[derive(Clone, Default)]
pub struct CheckTables {
    pub sites: Vec<SiteFacts>,
    /// The files and lines that the sites have, each once. The first is none.
    pub sources: Vec<Option<(Arc<str>, u32)>>,
    /// What the bits of [`Bases::arguments`] stand for.
    pub arguments: Vec<Input>,
    pub counters: FxHashMap<Value, Counter>,
    /// Whether the kernel has no private variables, and reaches memory only by loads, stores and atomics
    /// of scalars. All its undefined values then come from allocations or from local memory.
    pub is_plain: bool,
    /// Whether it has an instruction that orders the accesses of a sub-group.
    pub orders_sub_groups: bool,
    /// See [`groups_use_local_memory_alike`].
    pub groups_are_alike: bool,
}

/// Fills in the tables while the vectoriser makes sites.
pub(super) struct TableBuilder<'a> {
    f: &'a Function,
    origins: Origins<'a>,
    hints: RaceHints,
    source_numbers: FxHashMap<(Arc<str>, u32), u32>,
    tables: CheckTables,
}

impl<'a> TableBuilder<'a> {
    pub fn new(f: &'a Function, loops: &Loops, provenance: &Provenance) -> Result<Self, TooLarge> {
        let origins = Origins::new(f, loops, provenance)?;
        let hints = RaceHints::new(f, loops, &origins)?;
        let (arguments, counters) = (origins.arguments().to_vec(), find_counters(f, loops));
        let groups_are_alike = groups_use_local_memory_alike(f, loops, &origins)?;
        let tables = CheckTables {
            sources: vec![None],
            arguments,
            counters,
            groups_are_alike,
            ..CheckTables::default()
        };
        Ok(Self { f, origins, hints, source_numbers: FxHashMap::default(), tables })
    }

    /// Adds a site that reaches no memory.
    pub fn add_check(&mut self, line: Line, order: MemoryOrder) -> &mut SiteFacts {
        let CheckTables { sites, sources, .. } = &mut self.tables;
        let source = self.f.source(line).map_or(0, |source| {
            *self.source_numbers.entry(source.clone()).or_insert_with(|| {
                sources.push(Some(source));
                sources.len() as u32 - 1
            })
        });
        let index = sites.len();
        sites.push(SiteFacts {
            source,
            align: Align::BYTE,
            order,
            bases: Bases::NONE,
            scalar: None,
            has_narrow_scope: false,
            may_race_globally: true,
            may_race_locally: true,
        });
        &mut sites[index]
    }

    /// Adds a site of an instruction in the block at `rank`. A copy has one for each `access`.
    pub fn add_access(&mut self, value: Value, access: Option<Access>, rank: usize) {
        let inst = &self.f[value];
        let (address, align) = match inst.op {
            Op::Load { align, .. } | Op::Store { align, .. } => (0, align),
            Op::Copy { source_align, .. } if access == Some(Access::Read) => (1, source_align),
            Op::Copy { target_align, .. } => (0, target_align),
            Op::Vector(VectorOp {
                kind: VectorKind::Load(align) | VectorKind::Store(align),
                ..
            }) => (0, align),
            _ => (0, Align::BYTE),
        };
        let bases = self.origins.of(inst.args[address]);
        let may_race_globally = !self.hints.tests_before_setting(value);
        let may_race_locally = may_race_globally && self.hints.may_meet_local_writes(rank);
        let is_scalar = matches!(inst.op, Op::Load { .. } | Op::Store { .. });
        let scalar = is_scalar.then(|| ScalarAccess {
            address: inst.args[0],
            size: inst.width.bytes(),
            rank,
        });
        let order = MemoryOrder::of_atomic(self.f, inst.ordering_args());
        // The atomics of OpenCL C 1.2 have no scope, but are given that of a work-group and no memory.
        let has_narrow_scope =
            order.reach < Reach::Launch && order.covers_global && !bases.is_variable();
        let facts = self.add_check(inst.line, order);
        *facts = SiteFacts {
            align,
            bases,
            scalar,
            has_narrow_scope,
            may_race_globally,
            may_race_locally,
            ..*facts
        };
    }

    /// Whether the latest site orders or promises anything that depends on a work-item's group.
    pub fn depends_on_groups(&self) -> bool {
        self.tables
            .sites
            .last()
            .is_some_and(|it| it.order.acquires || it.order.releases || it.has_narrow_scope)
    }

    pub fn finish(self, is_plain: bool, orders_sub_groups: bool) -> CheckTables {
        CheckTables { is_plain, orders_sub_groups, ..self.tables }
    }
}
