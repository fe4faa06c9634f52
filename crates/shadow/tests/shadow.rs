//! Each shadow against a plain model.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use zemock_ir::ops::{self, Func, Width};
use zemock_ir::vcode::{MemoryOrder, Reach};
use zemock_shadow::ByteSet;
use zemock_shadow::race::{Access, AccessKind, Clocks, RaceShadow, Teams};
use zemock_shadow::undefined::{DEFINED, Definedness, Operand, UNDEFINED, Undefined, propagate};

const TEAMS: Teams = Teams { batch: 64, group: 32, sub_group: 16 };
/// Accesses lie around the edge of a page.
const BASE: u64 = 4096 - 64;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// So many neighbours reach an element each.
    Access {
        lane: usize,
        count: usize,
        index: u64,
        element: u64,
        is_write: bool,
    },
    GroupBarrier(usize),
    SubGroupBarrier(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let access = (
        select(&[0, 1, 16, 32, 48][..]),
        any::<bool>(),
        0..24u64,
        select(&[1, 2, 4, 8][..]),
        prop::bool::weighted(0.25),
    );
    prop_oneof![
        3 => access.prop_map(|(lane, is_whole, index, element, is_write)| {
            let count = if is_whole && lane % 16 == 0 { 16 } else { 1 };
            Step::Access { lane, count, index, element, is_write }
        }),
        2 => (0..2usize).prop_map(Step::GroupBarrier),
        1 => (0..4usize).prop_map(Step::SubGroupBarrier),
    ]
}

/// The first step that races with an earlier one, by comparing all pairs.
fn first_race(steps: &[Step]) -> Option<usize> {
    let mut earlier: Vec<(usize, usize, u64, bool)> = Vec::new();
    steps.iter().enumerate().position(|(time, &step)| {
        let Step::Access { lane, count, index, element, is_write } = step else { return false };
        let bytes = (0..count as u64 * element)
            .map(|byte| (lane + (byte / element) as usize, index * element + byte));
        let is_ordered = |then: usize, one: usize, other: usize| {
            one == other
                || steps[then..time].iter().any(|&between| match between {
                    Step::GroupBarrier(group) => [one / 32, other / 32] == [group; 2],
                    Step::SubGroupBarrier(team) => [one / 16, other / 16] == [team; 2],
                    Step::Access { .. } => false,
                })
        };
        let races = bytes.clone().any(|(lane, byte)| {
            earlier.iter().any(|&(then, other, at, wrote)| {
                at == byte && (wrote || is_write) && !is_ordered(then, lane, other)
            })
        });
        earlier.extend(bytes.map(|(lane, byte)| (time, lane, byte, is_write)));
        races
    })
}

fn first_conflict(steps: &[Step]) -> Option<usize> {
    let (shadow, mut clocks, mut memory) = (RaceShadow::new(8192), Clocks::default(), [0u8; 512]);
    let order = MemoryOrder { reach: Reach::Group, covers_global: true, ..MemoryOrder::default() };
    clocks.start(TEAMS, 640, false);
    steps.iter().zip(1u8..).position(|(&step, value)| {
        let mut is_found = false;
        clocks.tick();
        match step {
            Step::GroupBarrier(group) => clocks.group_barrier(group, order),
            Step::SubGroupBarrier(team) => _ = clocks.sub_group_barrier(team / 2, team * 16),
            Step::Access { lane, count, index, element, is_write } => {
                let (offset, data) = (index * element, [value; 128]);
                let access = Access {
                    offset: BASE + offset,
                    size: count as u64 * element,
                    share: Some(element),
                    kind: if is_write { AccessKind::Write } else { AccessKind::Read },
                    memory: memory[offset as usize..].as_mut_ptr(),
                    data: data.as_ptr(),
                };
                let who = clocks.accessor(lane / 32, lane, false, 0);
                // SAFETY: both arrays have room for 16 elements.
                unsafe { shadow.access(&who, &access, &mut |_| is_found = true) };
            }
        }
        is_found
    })
}

/// The size of the race shadow as a multiple of that of 128 pages, each of whose elements is written
/// by the work-item that `maker` gives. The elements have the sizes of `fields` in turn, and each
/// field has its own line.
fn growth(fields: &[u64], is_read: bool, maker: impl Fn(u64) -> u64) -> f64 {
    const SIZE: u64 = 128 << 12;
    let (shadow, mut clocks) = (RaceShadow::new(SIZE), Clocks::default());
    let (mut offset, memory, data) = (0, std::ptr::null_mut(), std::ptr::null());
    for (&size, index) in fields.iter().cycle().zip(0..) {
        if offset == SIZE {
            break;
        }
        clocks.start(TEAMS, maker(index), false);
        let who = clocks.accessor(0, 0, false, (index % fields.len() as u64) as u32);
        for &kind in &[AccessKind::Read, AccessKind::Write][usize::from(!is_read)..] {
            let access = Access { offset, size, share: None, kind, memory, data };
            // SAFETY: both pointers are null.
            unsafe { shadow.access(&who, &access, &mut |_| unreachable!("nothing is shared")) };
        }
        offset += size;
    }
    shadow.bytes() as f64 / SIZE as f64
}

#[test]
fn the_race_shadow_is_at_most_five_times_its_memory() {
    let scattered = |index: u64| index.wrapping_mul(0x9e37_79b1) % (1 << 22);
    // An image of 1,024 columns, in work-groups of 16 by 16.
    let tiled = |index: u64| {
        let (x, y) = (index % 1024, index / 1024);
        (y / 16 * 64 + x / 16) * 256 + y % 16 * 16 + x % 16
    };
    let all = [
        ("bytes", growth(&[1], true, |index| index)),
        ("pixels", growth(&[1, 1, 1], true, |index| index / 3)),
        ("tiles", growth(&[1], true, tiled)),
        ("grid stride", growth(&[1], true, |index| index % 3000)),
        ("structs", growth(&[4, 2, 1, 1], true, |index| index / 4)),
        ("scattered bytes", growth(&[1], false, scattered)),
        ("scattered halves", growth(&[2], true, scattered)),
        ("scattered words", growth(&[4], true, scattered)),
    ];
    assert!(all.iter().all(|(_, growth)| (2.0..=5.0).contains(growth)), "{all:?}");
    // The work-items of these records alone are 44 bits for each byte.
    assert!(growth(&[1], true, scattered) < 8.1);
}

const FUNCTIONS: [Func; 16] = {
    use Func::*;
    [Add, Sub, Mul, UDiv, And, Or, Xor, Shl, LShr, AShr, Eq, Ne, ULt, ULe, SLt, SLe]
};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn the_first_race_is_found_and_nothing_before_it(steps in vec(step(), 0..16)) {
        prop_assert_eq!(first_conflict(&steps), first_race(&steps));
    }

    #[test]
    fn a_bit_that_counts_as_defined_does_not_depend_on_undefined_ones(
        func in select(&FUNCTIONS[..]),
        values: [u8; 2],
        masks in [select(&[0u8, 0, 1, 0x0f, 0x30, 0x80, 0xff][..]), select(&[0u8, 0, 0, 2, 0xf0][..])],
        noise: [u8; 2],
    ) {
        let scalar = ops::definition(func, Width::W8, Width::W8).expect("a definition").scalar;
        let [a, b] = [0, 1].map(|it| Operand {
            value: values[it].into(),
            undefined: Undefined { bits: masks[it].into(), is_computed: false },
            width: Width::W8,
        });
        let undefined = propagate(func, scalar, Width::W8, [a, b, Operand::NONE]);
        let [other_a, other_b] = [0, 1].map(|it| (values[it] ^ noise[it] & masks[it]).into());
        prop_assert_eq!((scalar(a.value, b.value, 0) ^ scalar(other_a, other_b, 0)) & !undefined.bits, 0);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_set_gives_back_its_bytes(ranges in vec((0..20_000u64, select(&[1, 4, 70, 5000][..])), 0..8)) {
        let (mut set, mut model) = (ByteSet::default(), BTreeSet::new());
        for (start, size) in ranges {
            set.insert(start..start + size);
            model.extend(start..start + size);
        }
        let members = set.into_ranges().into_iter().flat_map(|(range, only)| {
            range.filter(move |&at| only.as_ref().is_none_or(|it| it.first_run(at..at + 1).is_some()))
        });
        prop_assert!(members.eq(model));
    }

    #[test]
    fn definedness_follows_writes_and_copies(
        steps in vec((0..4u8, 0..2usize, 0..4000u64, 0..4000u64, select(&[1, 100, 6000][..])), 0..12),
    ) {
        const SIZE: usize = 10_000;
        let shadows = [(); 2].map(|()| Definedness::new(SIZE as u64));
        let mut models = [[UNDEFINED; SIZE]; 2];
        for (what, which, to, from, size) in steps {
            let (shadow, bytes) = (&shadows[which], to as usize..(to + size) as usize);
            match what {
                0 => {
                    shadow.define(to..to + size);
                    models[which][bytes].fill(DEFINED);
                }
                1 => {
                    shadow.define_all();
                    models[which].fill(DEFINED);
                }
                2 => {
                    shadow.write(to, &vec![0x0f; bytes.len()], None);
                    models[which][bytes].fill(0x0f);
                }
                _ => {
                    shadow.copy_from(to, &shadows[1 - which], from..from + size);
                    let source = models[1 - which];
                    models[which][bytes].copy_from_slice(&source[from as usize..][..size as usize]);
                }
            }
            shadow.settle(0..SIZE as u64);
            let mut seen = [1; SIZE];
            shadow.read(0, &mut seen);
            prop_assert!(seen == models[which]);
            prop_assert_eq!(shadow.is_defined(), seen == [DEFINED; SIZE]);
        }
    }
}
