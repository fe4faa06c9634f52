//! In every tier the sanitizer finds the mistakes that a model does, and no others. That covers its
//! short cuts: the access log, and the proofs that spare an allocation or later work-groups the checks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use zemock_exec::{Argument, Fault, Tiering};

use crate::device::{self, Device, TIERINGS};
use crate::log::Log;
use crate::random::Random;
use crate::toolchain;

/// Enough for several batches.
const GROUPS: u64 = 40;
const SUB_GROUP: u64 = 16;
/// The limit of loops, and the elements of local memory.
const N: u64 = 128;
/// The size of each array.
const BYTES: u64 = 1 << 17;

/// The ids, the size of a group and a loop's counter.
#[derive(Clone, Copy)]
struct Item {
    group: u64,
    own: u64,
    size: u64,
    i: u64,
}

type Formula = (&'static str, fn(Item) -> u64);

const LOCAL_INDEXES: [Formula; 9] = [
    ("i", |it| it.i),
    ("i", |it| it.i),
    ("L", |it| it.own),
    ("L ^ 1", |it| it.own ^ 1),
    ("L ^ 16", |it| it.own ^ 16),
    ("L * 5 % S", |it| it.own * 5 % it.size),
    ("L / 2", |it| it.own / 2),
    ("(G == 37 ? L / 2 : L)", |it| if it.group == 37 { it.own / 2 } else { it.own }),
    ("L + 64", |it| it.own + 64),
];
const GLOBAL_INDEXES: [Formula; 12] = [
    ("G * n + i", |it| it.group * N + it.i),
    ("G * n + i", |it| it.group * N + it.i),
    ("(int)(G * n) + (int)i", |it| it.group * N + it.i),
    ("G * (n - 1) + i", |it| it.group * (N - 1) + it.i),
    ("G * n + L + 64", |it| it.group * N + it.own + 64),
    ("G * n + L + 1", |it| it.group * N + it.own + 1),
    ("G * n + (L ^ 3)", |it| it.group * N + (it.own ^ 3)),
    ("G * n + L * 2", |it| it.group * N + it.own * 2),
    ("G * n + i + 6000", |it| it.group * N + it.i + 6000),
    ("G * n + i + 5119", |it| it.group * N + it.i + 5119),
    ("i * 40 + G", |it| it.i * 40 + it.group),
    ("G * n", |it| it.group * N),
];
const GUARDS: [Formula; 8] = [
    ("1", |_| 1),
    ("1", |_| 1),
    ("1", |_| 1),
    ("1", |_| 1),
    ("L < 20", |it| (it.own < 20).into()),
    ("L == 0", |it| (it.own == 0).into()),
    ("G == 38", |it| (it.group == 38).into()),
    ("G != 39 || L % 3", |it| (it.group != 39 || it.own % 3 != 0).into()),
];
/// What comes before a statement, and the size of the teams that it orders in a work-group.
const BARRIERS: [Formula; 6] = [
    ("", |_| 1),
    ("barrier(3);", |it| it.size),
    ("barrier(3);", |it| it.size),
    ("barrier(3);", |it| it.size),
    ("sub_group_barrier(3);", |_| SUB_GROUP),
    ("if (G != 36) barrier(3);", |it| if it.group != 36 { it.size } else { 1 }),
];

#[derive(Clone, Copy)]
struct Statement {
    barrier: Formula,
    guard: Formula,
    index: Formula,
    is_loop: bool,
    is_local: bool,
    is_store: bool,
}

impl Statement {
    /// No two work-items store one same value.
    fn text(&self) -> String {
        let element = format!("{}[{}]", if self.is_local { "t" } else { "a" }, self.index.0);
        let access = if self.is_store {
            format!("{element} = G * S + L")
        } else {
            format!("sum += {element}")
        };
        let head = if self.is_loop { "for (uint i = L; i < n; i += S)" } else { "uint i = L;" };
        format!("{} {{ {head} if ({}) {access}; }}\n", self.barrier.0, self.guard.0)
    }
}

/// Whether a launch has a race, and if not, whether it reads local memory that nothing wrote.
fn model(statements: &[Statement], size: u64) -> Option<&'static str> {
    let mut elements = HashMap::<_, Vec<(usize, Item)>>::new();
    for (time, statement) in statements.iter().enumerate() {
        for (group, own) in (0..GROUPS * size).map(|id| (id / size, id % size)) {
            let counters =
                (own..if statement.is_loop { N } else { own + 1 }).step_by(size as usize);
            for item in counters
                .map(|i| Item { group, own, size, i })
                .filter(|&it| statement.guard.1(it) != 0)
            {
                let key = (statement.is_local.then_some(group), statement.index.1(item));
                elements.entry(key).or_default().push((time, item));
            }
        }
    }
    let races = |&(then, one): &(usize, Item), &(now, other): &(usize, Item)| {
        let teams = statements[then + 1..=now].iter().map(|it| it.barrier.1(one)).chain([1]);
        (statements[then].is_store || statements[now].is_store)
            && !(one.group == other.group
                && teams.into_iter().any(|team| one.own / team == other.own / team))
    };
    let has_race =
        |all: &Vec<_>| (0..all.len()).any(|now| all[..now].iter().any(|it| races(it, &all[now])));
    let is_unwritten = |all: &Vec<(usize, Item)>| !statements[all[0].0].is_store;
    let race = elements.values().any(has_race).then_some("race");
    let mut local = elements.iter().filter(|(key, _)| key.0.is_some());
    race.or(local.any(|(_, all)| is_unwritten(all)).then_some("uninitialised"))
}

/// Runs a kernel with an observer. Returns that, and where the first array starts.
fn watch(module: &[u8], name: &str, size: u64, tiering: Tiering) -> (Arc<Log>, u64) {
    let mut device = Device::default();
    let program = device.load_one(module).expect("a module").with_tiering(tiering);
    let arrays = [(); 2].map(|()| device.allocate(&vec![0xff; BYTES as usize]));
    let mut arguments = arrays.each_ref().map(device::pointer).to_vec();
    arguments.extend([N, size].map(|it| Argument::Bytes((it as u32).to_le_bytes()[..].into())));
    let mut launch = device.launch([GROUPS as u32, 1, 1], [size as u32, 1, 1], arguments);
    let log = Log::watch(&mut launch);
    device::run(&program.kernel(name).expect("a kernel"), launch).expect("no fault");
    (log, arrays[0].start().0)
}

/// The kinds of the mistakes that each tier finds in a kernel.
fn findings(module: &[u8], name: &str, size: u64) -> [BTreeSet<&'static str>; TIERINGS.len()] {
    TIERINGS.map(|tiering| {
        let (log, _) = watch(module, name, size, tiering);
        let kind = |fault: &Fault| match fault {
            Fault::Race(_) => "race",
            Fault::Uninitialised { .. } => "uninitialised",
            Fault::DivisionByZero { .. } => "division",
            Fault::Misaligned { .. } => "misaligned",
            Fault::Stray { .. } => "stray",
            Fault::Barrier { .. } | Fault::SubGroup { .. } => "barrier",
            _ => "other",
        };
        log.faults.lock().iter().map(kind).collect()
    })
}

const HEAD: &str = "
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define G get_group_id(0)
#define L get_local_id(0)
#define K(name, T) kernel void name(global T *a, global T *b, uint n, uint S)
";

#[test]
fn races_and_unwritten_local_memory_agree_with_a_model() {
    if !toolchain::present() {
        return;
    }
    let mut random = Random::new();
    let mut draw = |_| {
        let (size, ty) =
            (random.pick(&[32, 48, 64]), random.pick(&["ushort", "uint", "uint", "ulong"]));
        let (spaces, count) =
            (random.pick(&[[false; 2], [true; 2], [false, true]]), 1 + random.below(3));
        let statement = |number| {
            let is_local = random.pick(&spaces);
            Statement {
                barrier: random.pick(&BARRIERS),
                guard: random.pick(&GUARDS),
                index: random.pick(if is_local { &LOCAL_INDEXES } else { &GLOBAL_INDEXES }),
                is_loop: random.pick(&[false, true]),
                is_local,
                is_store: number == 0 || random.below(3) == 0,
            }
        };
        (size, ty, Vec::from_iter((0..=count).map(statement)))
    };
    let cases = Vec::from_iter((0..120 * toolchain::rounds()).map(&mut draw));
    let sources = Vec::from_iter(cases.iter().enumerate().map(|(number, (_, ty, statements))| {
        let body = String::from_iter(statements.iter().map(Statement::text));
        format!(
            "K(k{number}, {ty}) {{ local {ty} t[{N}]; {ty} sum = n;\n{body}b[G * S + L] = sum; }}\n"
        )
    }));
    let module = toolchain::compile(&(HEAD.to_owned() + &sources.concat()), ".cl", &["-O0"]);
    let mut outcomes = HashMap::<_, usize>::new();
    for (number, (size, _, statements)) in cases.iter().enumerate() {
        let expected = model(statements, *size);
        *outcomes.entry(expected).or_default() += 1;
        for (mut found, tiering) in
            findings(&module, &format!("k{number}"), *size).into_iter().zip(TIERINGS)
        {
            found.retain(|&kind| expected != Some("race") || kind != "uninitialised");
            assert_eq!(
                found,
                expected.into_iter().collect(),
                "{tiering:?}, groups of {size}: {}",
                sources[number]
            );
        }
    }
    assert!(outcomes.len() == 3 && outcomes.values().all(|&count| count >= 5), "{outcomes:?}");
}

/// Each is made only by a late work-group, whose sites are known by then.
#[test]
fn a_mistake_of_one_late_group_is_found() {
    let cases = [
        ("b[G * S + L] = n / (G * S + L - 2000);", "division"),
        ("b[G * S + L] = *(global uint *)((global char *)(a + L) + (G == 38));", "misaligned"),
        (
            "b[G * S + L] = *(global uint *)((global char *)(a + L * 7 % 9) + (G == 38 && L == 9));",
            "misaligned",
        ),
        ("b[G * S + L] = a[L + (G == 38 ? 1ul << 34 : 0)];", "stray"),
        ("if (G != 38 || L < 32) barrier(3);", "barrier"),
        ("if (G != 38 || L < 40) sub_group_barrier(3);", "barrier"),
        ("a[G == 38 && L == 3 ? 0 : G * S + L] += 1;", "race"),
        ("local uint t; t = G == 38 ? L : 0; barrier(1); b[G * S + L] = t;", "race"),
        ("local uint t[64]; if (G == 38 && L) return; t[L] = 1; b[G * S + L] = t[L] + n;", ""),
        (
            "local uint t[64]; uint i = 0; for (; i < (G == 38); i++); t[L >> i] = L; b[G * S + L] = n;",
            "race",
        ),
        // Local addresses that arguments are added to, and global ones that local pointers are part of.
        (
            "local char t[512]; ulong start = (ulong)t + n + 15 & ~15ul; \
             local uint *p = (local uint *)(start + (ulong)a - ((ulong)a >> 2 << 2)); p[L] = L; b[G * S + L] = p[63 - L];",
            "race",
        ),
        (
            "local uint t[128]; for (local uint *p = t + L; p < t + n; p += S) \
             *(global uint *)((ulong)(a + G * 127) + (ulong)p - (ulong)t) = G;",
            "race",
        ),
        (
            "uint t[128]; for (uint *p = t + L; p < t + n; p += S) \
             *(global uint *)((ulong)(a + G * 127) + (ulong)p + -(ulong)t) = *p = G;",
            "race",
        ),
        ("a[0] = 7; b[G * S + L] = n / S;", ""),
    ];
    if !toolchain::present() {
        return;
    }
    let sources = cases
        .iter()
        .enumerate()
        .map(|(number, (body, _))| format!("K(k{number}, uint) {{ {body} }}\n"));
    let module =
        toolchain::compile(&(HEAD.to_owned() + &String::from_iter(sources)), ".cl", &["-O0"]);
    for (number, (body, kind)) in cases.into_iter().enumerate() {
        for (found, tiering) in
            findings(&module, &format!("k{number}"), 64).into_iter().zip(TIERINGS)
        {
            assert_eq!(String::from_iter(found), kind, "{tiering:?}: {body}");
        }
    }
}

/// Each case has a statement, whether it reaches an element in a work-item, and whether every element
/// must have a name. `I` is the global id, which stays below 2,560.
#[test]
fn the_work_item_that_is_named_for_an_element_has_reached_it() {
    type Reaches = fn(u64, u64) -> bool;
    let cases: [(&str, Reaches, bool); 11] = [
        ("b[I] = b[2 * I + 9000] + a[2 * I];", |id, at| at == 2 * id, true),
        ("a[L * 64 | G] = 1;", |id, at| at == id % 64 * 64 + id / 64, true),
        (
            "if (L % 8 < 4) { global uint *p = a + L / 8 * 6 + L % 8 + G * 48; b[I] = p[0] + p[1]; }",
            |id, at| id % 8 < 4 && (0..2).any(|next| at == id / 8 * 6 + id % 8 + next),
            false,
        ),
        ("a[I] = 1;", |id, at| at == id, true),
        ("a[3000 - I] = 1;", |id, at| at == 3000 - id, true),
        ("if (L % 3) a[L * 40 + G] = 1;", |id, at| at == id % 64 * 40 + id / 64, true),
        (
            "for (uint i = L; i < n; i += S) a[G * n + i] = 1;",
            |id, at| at / N * 64 + at % 64 == id,
            true,
        ),
        ("a[I * 7 % 2560] = 1;", |id, at| at == id * 7 % 2560, false),
        ("b[I] = a[L];", |id, at| at == id % 64, false),
        (
            "if (I < 2000) b[I] = a[I] + a[I + 1] + a[I + 2];",
            |id, at| id < 2000 && (id..id + 3).contains(&at),
            false,
        ),
        (
            "if (I < 900) a[4 * I] = 1; else if (I > 999) a[4 * I - 2000] = 2;",
            |id, at| at == 4 * id && id < 900 || at + 2000 == 4 * id && id > 999,
            false,
        ),
    ];
    if !toolchain::present() {
        return;
    }
    let source =
        |(number, (body, ..)): (usize, (&str, _, _))| format!("K(k{number}, uint) {{ {body} }}\n");
    let sources = String::from_iter(cases.into_iter().enumerate().map(source));
    let head = format!("{HEAD}#define I get_global_id(0)\n");
    let module = toolchain::compile(&(head + &sources), ".cl", &["-O0"]);
    for (number, (body, reaches, is_complete)) in cases.into_iter().enumerate() {
        for tiering in TIERINGS {
            let (log, start) = watch(&module, &format!("k{number}"), 64, tiering);
            let (ranges, mut named) = (log.accesses.lock(), 0);
            for range in
                ranges.iter().filter(|it| (start..start + BYTES).contains(&it.addresses.start))
            {
                for address in range.addresses.clone().step_by(4) {
                    let (bytes, element) = (address..address + 4, (address - start) / 4);
                    let id = range.work_item_among(&bytes).map(|(_, [id, ..])| id);
                    let may_lack = !is_complete || range.overlap(&bytes).is_none();
                    let is_right = id.map_or(may_lack, |id| reaches(id, element));
                    assert!(is_right, "{tiering:?}: {id:?} for element {element} of {body}");
                    named += usize::from(id.is_some());
                }
            }
            assert!(named > 0, "{tiering:?}: {body}");
        }
    }
}
