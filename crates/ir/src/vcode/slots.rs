//! The allocator that gives each vector a *slot* in its work-item's private memory.
//!
//! A work-item only ever touches its own slots, so plain liveness is exact however the lanes of a
//! chunk diverge. Values are coalesced where one is a changed copy of another, or is passed to it
//! on an edge, unless both are live at once. That lets a region be written in place. A linear scan
//! then shares slots among the classes of coalesced values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::take;

use rustc_hash::FxHashMap;

use crate::analysis::Loops;
use crate::chunk::LANES;
use crate::function::{Edge, Function, TooLarge, Value};
use crate::op::Op;
use crate::ops::Width;
use crate::vector::{Type, VectorKind, VectorOp};

/// Slots start at multiples of this.
pub const SLOT_ALIGN: u64 = 64;
const MAX_CONSTANT_BYTES: u64 = 1 << 26;

/// Where a vector is. It has room for its elements, rounded up to a multiple of [`LANES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// So many bytes into the work-item's own slots.
    Private(u32),
    /// So many bytes into [`Vectors::constants`].
    Constant(u32),
}

impl Slot {
    /// It also stands for an operand that is not a vector.
    pub const ZEROS: Self = Self::Constant(0);
}

/// The vectors of a kernel.
#[derive(Clone, Default)]
pub struct Vectors {
    /// For each vector instruction, the slots of its result and of its operands.
    pub slots: Vec<[Slot; 4]>,
    /// Where the slots start in a work-item's private memory.
    pub start: u64,
    /// The bytes that all work-items share.
    pub constants: Vec<u8>,
}

#[derive(Default)]
pub struct Allocation {
    sizes: FxHashMap<Value, u32>,
    slots: FxHashMap<Value, Slot>,
    /// The end of the slots of values. Those after it serve the moves of one edge.
    scratch: u64,
    /// The bytes of all of a work-item's slots.
    pub size: u64,
    pub constants: Vec<u8>,
}

/// Values that share a slot.
#[derive(Default)]
struct Class {
    members: Vec<Value>,
    /// The times at which one of them is live, as ends by their starts.
    live: BTreeMap<u32, u32>,
    room: u64,
}

/// What the code does with one vector. Each instruction takes two units of time: it reads in the
/// first, and writes in the second.
#[derive(Default)]
struct Usage {
    /// Ranks of blocks, each with a time in it.
    definition: Option<(usize, u32)>,
    needed_until: Vec<(usize, u32)>,
    room: u64,
}

/// What a walk over the code finds.
#[derive(Default)]
struct Survey {
    usages: BTreeMap<Value, Usage>,
    /// The pairs that had best share a slot, the most important first.
    affinities: Vec<[Value; 2]>,
    /// By rank: when each block starts, and then when the last ends.
    starts: Vec<u32>,
    predecessors: Vec<Vec<usize>>,
    largest_room: u64,
}

/// The bytes that an instruction may touch in a slot.
fn room(ty: Type) -> Option<u64> {
    let Type::Vector(element, count) = ty else { return None };
    Some(u64::from(count).next_multiple_of(LANES as u64) * element.bytes())
}

/// Whether the result may overwrite an operand as it is read.
fn may_overwrite(op: VectorOp, position: usize, operand: Type) -> bool {
    let is_in_step = matches!(op.kind, VectorKind::Map(..)) && Some(operand) == op.result();
    is_in_step || op.updated_operand() == Some(position)
}

impl Survey {
    fn new(f: &Function, loops: &Loops, sizes: &FxHashMap<Value, u32>) -> Self {
        let predecessors = vec![Vec::new(); loops.order.len()];
        let mut this = Self { predecessors, ..Self::default() };
        for (&value, &bytes) in sizes {
            this.usage(value, u64::from(bytes).next_multiple_of(SLOT_ALIGN));
        }
        let (mut time, mut passed) = (0, Vec::new());
        for (rank, &block) in loops.order.iter().enumerate() {
            this.starts.push(time);
            for &param in f[block].params.iter().filter(|param| sizes.contains_key(param)) {
                this.usage(param, 0).definition = Some((rank, time));
            }
            time += 1;
            for &value in &f[block].insts {
                if let Op::Vector(op) = f[value].op {
                    this.instruction(op, value, &f[value].args, (rank, time));
                    time += 2;
                }
            }
            for edge in f[block].terminator.edges() {
                this.predecessors[loops.rank(edge.target)].push(rank);
                let pairs = f[edge.target].params.iter().zip(&edge.args);
                for (&param, &arg) in pairs.filter(|(param, _)| sizes.contains_key(param)) {
                    this.usage(arg, 0).needed_until.push((rank, time));
                    passed.push((Reverse(loops.around(rank).count()), [param, arg]));
                }
            }
        }
        this.starts.push(time);
        passed.sort_unstable();
        this.affinities.extend(passed.into_iter().map(|(_, pair)| pair));
        this
    }

    fn usage(&mut self, value: Value, room: u64) -> &mut Usage {
        self.largest_room = self.largest_room.max(room);
        let usage = self.usages.entry(value).or_default();
        usage.room = usage.room.max(room);
        usage
    }

    fn instruction(&mut self, op: VectorOp, value: Value, args: &[Value], at: (usize, u32)) {
        let (rank, time) = at;
        for (position, (&arg, ty)) in args.iter().zip(op.operands()).enumerate() {
            if let Some(room) = room(ty) {
                let until = time + if may_overwrite(op, position, ty) { 1 } else { 2 };
                self.usage(arg, room).needed_until.push((rank, until));
            }
        }
        if let Some(room) = op.result().and_then(room) {
            self.usage(value, room).definition = Some((rank, time + 1));
        }
        self.affinities.extend(op.updated_operand().map(|position| [value, args[position]]));
    }

    /// Walks back from each use of a value to its definition.
    fn live_ranges(&self, f: &Function, usage: Usage) -> Result<BTreeMap<u32, u32>, TooLarge> {
        let (home, born) = usage.definition.unwrap_or_default();
        let mut ends = FxHashMap::from_iter([(home, born + 1)]);
        let mut work = usage.needed_until;
        while let Some((rank, until)) = work.pop() {
            f.charge(2)?;
            let end = ends.entry(rank).or_insert_with(|| {
                work.extend(self.predecessors[rank].iter().map(|&it| (it, self.starts[it + 1])));
                until
            });
            *end = until.max(*end);
        }
        let start = |rank| if rank == home { born } else { self.starts[rank] };
        Ok(ends.into_iter().map(|(rank, end)| (start(rank), end)).collect())
    }
}

impl Class {
    fn overlaps(&self, other: &Self) -> bool {
        self.live.iter().any(|(&start, &end)| {
            other.live.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start)
        })
    }

    /// From the first time at which it is live, to the last.
    fn span(&self) -> Option<(u32, u32)> {
        Some((*self.live.first_key_value()?.0, *self.live.last_key_value()?.1))
    }
}

/// Merges the classes of each pair, unless they are live together.
fn coalesce(f: &Function, classes: &mut [Class], pairs: &[[Value; 2]]) -> Result<(), TooLarge> {
    let mut class_of: FxHashMap<Value, usize> =
        classes.iter().enumerate().map(|(index, class)| (class.members[0], index)).collect();
    for pair in pairs {
        let [Some(&a), Some(&b)] = pair.each_ref().map(|value| class_of.get(value)) else {
            continue;
        };
        let (small, large) =
            if classes[a].live.len() < classes[b].live.len() { (a, b) } else { (b, a) };
        if small == large {
            continue;
        }
        f.charge(classes[small].live.len())?;
        if !classes[small].overlaps(&classes[large]) {
            let (merged, class) = (take(&mut classes[small]), &mut classes[large]);
            class_of.extend(merged.members.iter().map(|&member| (member, large)));
            class.members.extend(merged.members);
            class.live.extend(merged.live);
            class.room = class.room.max(merged.room);
        }
    }
    Ok(())
}

impl Allocation {
    pub fn new(f: &Function, loops: &Loops) -> Result<Self, TooLarge> {
        if !f.has_vectors() {
            return Ok(Self::default());
        }
        let sizes = crate::analysis::vector_sizes(f, &loops.order);
        let mut survey = Survey::new(f, loops, &sizes);
        let constants = vec![0; survey.largest_room.next_multiple_of(SLOT_ALIGN) as usize];
        let mut this = Self { sizes, constants, ..Self::default() };
        let (mut classes, mut pooled) = (Vec::new(), FxHashMap::default());
        for (value, usage) in take(&mut survey.usages) {
            let room = usage.room.next_multiple_of(SLOT_ALIGN);
            match f[value].op {
                op if op.is_leaf() => {}
                Op::Vector(VectorOp { kind: VectorKind::Constant(index), .. }) => {
                    let add = || this.add_constant(&f.constants[index as usize], room);
                    let slot = *pooled.entry((index, room)).or_insert_with(add);
                    this.slots.insert(value, slot);
                }
                _ => {
                    let live = survey.live_ranges(f, usage)?;
                    classes.push(Class { members: vec![value], live, room });
                }
            }
            if this.constants.len() as u64 > MAX_CONSTANT_BYTES {
                let what = "the size of the kernel's constant vectors";
                return Err(TooLarge { what, limit: MAX_CONSTANT_BYTES });
            }
        }
        coalesce(f, &mut classes, &survey.affinities)?;
        this.linear_scan(classes);
        Ok(this)
    }

    fn add_constant(&mut self, bytes: &[u8], room: u64) -> Slot {
        let start = self.constants.len();
        self.constants.extend(bytes);
        self.constants.resize(start + room as usize, 0);
        Slot::Constant(start as u32)
    }

    /// A slot is reused only at its own size, so two slots are either the same or disjoint.
    fn linear_scan(&mut self, mut classes: Vec<Class>) {
        classes.sort_by_key(Class::span);
        let mut free = FxHashMap::<u64, Vec<u64>>::default();
        let mut active = BinaryHeap::new();
        for class in classes {
            let Some((start, end)) = class.span() else { continue };
            while let Some(&Reverse((ended, room, offset))) = active.peek()
                && ended <= start
            {
                free.entry(room).or_default().push(offset);
                active.pop();
            }
            let offset = free.get_mut(&class.room).and_then(Vec::pop).unwrap_or_else(|| {
                self.size += class.room;
                self.size - class.room
            });
            active.push(Reverse((end, class.room, offset)));
            self.slots.extend(class.members.iter().map(|&it| (it, Slot::Private(offset as u32))));
        }
        self.scratch = self.size;
    }

    pub fn is_vector(&self, value: Value) -> bool {
        self.sizes.contains_key(&value)
    }

    pub fn slot(&self, value: Value) -> Slot {
        self.slots.get(&value).copied().unwrap_or(Slot::ZEROS)
    }

    /// The copies that pass an edge's vectors, with their targets and sources. They are safe to run
    /// in order.
    pub fn copies(&mut self, f: &Function, edge: &Edge) -> Vec<(VectorOp, [Slot; 2])> {
        let copy = |(&param, &arg)| {
            let count = self.sizes.get(&param)?.div_ceil(8) as u16;
            let op = VectorOp { kind: VectorKind::Copy, element: Width::W64, count };
            Some((op, [param, arg].map(|it| self.slot(it)))).filter(|(_, [to, from])| to != from)
        };
        let pairs = f[edge.target].params.iter().zip(&edge.args);
        let mut copies: Vec<_> = pairs.filter_map(copy).collect();
        // The copies are parallel, so a source that is also a target is saved first.
        let targets: rustc_hash::FxHashSet<_> = copies.iter().map(|(_, [to, _])| *to).collect();
        let (mut saves, mut end) = (Vec::new(), self.scratch);
        for (op, [_, from]) in copies.iter_mut().filter(|(_, [_, from])| targets.contains(from)) {
            let saved = Slot::Private(end as u32);
            saves.push((*op, [saved, std::mem::replace(from, saved)]));
            end += (8 * u64::from(op.count)).next_multiple_of(SLOT_ALIGN);
        }
        self.size = self.size.max(end);
        saves.extend(copies);
        saves
    }
}
