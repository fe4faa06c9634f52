//! Random programs of vector operations, against a model that works an element at a time.
//!
//! Their branches and loops part the work-items, and pass vectors round in any order, so they also
//! try the allocation of slots.

use std::sync::Arc;

use zemock_exec::{CompileOptions, CompiledKernel, Fault, Kernel, Parameter, Tiering};
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::vector::{Region, VectorKind, VectorOp};
use zemock_ir::{
    Align, Edge, Function, Input, Op, Signature, Terminator, Value, WorkItemId, text, verify,
};

use crate::device::{self, Device, TIERINGS};
use crate::random::Random;

const PROGRAMS: usize = 120;
const WORK_ITEMS: u32 = 21;
const VARIABLES: usize = 4;
/// In each variable. No width makes a multiple of 16 elements of it.
const BYTES: usize = 168;

#[derive(Clone)]
enum Step {
    /// The target is a function of itself and the source.
    Map(Func),
    /// The lesser of the two, by a comparison and a choice.
    Choose,
    Alias,
    Swap,
    /// Moves `count` elements from one region to another. The work-item's id moves both on.
    Move {
        from: Region,
        to: Region,
        count: u16,
    },
    MoveElement,
    SplatSum,
    Permute(Vec<u64>),
    /// From the work-item's input, and to its output. Odd positions are masked off.
    Gather(Vec<u64>),
    Scatter(Vec<u64>),
    /// Exchanges the target with what a private variable holds.
    Stash,
    /// Runs its body as often as the work-item's id, plus a number, leaves modulo 3.
    Repeat(u64, Vec<Statement>),
}

#[derive(Clone)]
struct Statement {
    step: Step,
    element: Width,
    target: usize,
    source: usize,
}

fn length(element: Width) -> u16 {
    BYTES as u16 / element.bytes() as u16
}

fn statements(random: &mut Random, depth: u32) -> Vec<Statement> {
    (0..1 + random.below(7)).map(|_| statement(random, depth)).collect()
}

fn statement(random: &mut Random, depth: u32) -> Statement {
    let element = random.pick(&[Width::W8, Width::W16, Width::W32, Width::W64]);
    let length = length(element);
    let mut indexes = |limit: u16| (0..length).map(|_| random.below(limit.into()) as u64).collect();
    let (inside, anywhere) = (indexes(length), indexes(length + 3));
    let mut region = || Region {
        length,
        width: random.pick(&[1, 3, 4, 12]),
        row_stride: random.pick(&[-2, 0, 1, 5]),
        stride: random.pick(&[-1, 0, 1, 1, 2]),
    };
    let (from, to) = (region(), region());
    let step = match random.below(if depth == 0 { 13 } else { 17 }) {
        0 | 1 => Step::Map(random.pick(&[Func::Add, Func::Sub, Func::Mul, Func::Std(Std::u_hadd)])),
        2 => Step::Choose,
        3 => Step::Alias,
        4 => Step::Swap,
        5 | 6 => Step::Move { from, to, count: 12 },
        7 => Step::MoveElement,
        8 => Step::SplatSum,
        9 => Step::Permute(anywhere),
        10 => Step::Gather(inside),
        11 => Step::Scatter(inside),
        12 => Step::Stash,
        _ => Step::Repeat(random.below(3) as u64, statements(random, depth - 1)),
    };
    Statement { step, element, target: random.below(VARIABLES), source: random.below(VARIABLES) }
}

/// One work-item, with each vector as bytes.
struct Model<'a> {
    id: u64,
    input: &'a [u8],
    variables: Vec<Vec<u8>>,
    stash: Vec<u8>,
    scattered: Vec<u8>,
}

fn get(bytes: &[u8], element: Width, index: i64) -> u64 {
    let found = bytes.chunks(element.bytes() as usize).nth(index as usize).unwrap_or_default();
    found.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn set(bytes: &mut [u8], element: Width, index: i64, value: u64) {
    if let Some(place) = bytes.chunks_mut(element.bytes() as usize).nth(index as usize) {
        place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
    }
}

impl Model<'_> {
    fn run(&mut self, &Statement { ref step, element, target, source }: &Statement) {
        let (old, given) = (self.variables[target].clone(), self.variables[source].clone());
        let (id, all) = (self.id as i64, 0..i64::from(length(element)));
        let (a, b) = (|i| get(&old, element, i), |i| get(&given, element, i));
        let mut put = |i, value| set(&mut self.variables[target], element, i, value);
        let even = |indexes: &[u64]| all.clone().zip(indexes.to_vec()).filter(|it| it.1 % 2 == 0);
        match step {
            Step::Map(Func::Add) => all.for_each(|i| put(i, a(i).wrapping_add(b(i)))),
            Step::Map(Func::Sub) => all.for_each(|i| put(i, a(i).wrapping_sub(b(i)))),
            Step::Map(Func::Mul) => all.for_each(|i| put(i, a(i).wrapping_mul(b(i)))),
            Step::Map(_) => all.for_each(|i| put(i, a(i).midpoint(b(i)))),
            Step::Choose => all.for_each(|i| put(i, a(i).min(b(i)))),
            Step::Alias => self.variables[target] = given,
            Step::Swap => self.variables.swap(target, source),
            Step::Move { from, to, count } => {
                (0..*count).for_each(|i| put(id + to.distance(i), b(id + from.distance(i))));
            }
            Step::MoveElement => put(2 * id, b(id + 3)),
            Step::SplatSum => {
                let sum = all.clone().map(b).fold(0, u64::wrapping_add);
                all.for_each(|i| put(i, sum));
            }
            Step::Permute(indexes) => all.zip(indexes).for_each(|(i, &at)| put(i, b(at as i64))),
            Step::Gather(indexes) => {
                even(indexes).for_each(|(i, at)| put(i, get(self.input, element, at as i64)));
            }
            Step::Scatter(indexes) => {
                even(indexes)
                    .for_each(|(i, at)| set(&mut self.scattered, element, at as i64, b(i)));
            }
            Step::Stash => std::mem::swap(&mut self.variables[target], &mut self.stash),
            Step::Repeat(more, body) => {
                (0..(self.id + more) % 3).flat_map(|_| body).for_each(|it| self.run(it));
            }
        }
    }
}

/// The same program as a kernel.
struct Builder {
    f: Function,
    id: Value,
    input: Value,
    output: Value,
    stash: Value,
    variables: Vec<Value>,
}

impl Builder {
    fn emit(&mut self, kind: VectorKind, element: Width, count: u16, args: &[Value]) -> Value {
        self.f.vector(VectorOp { kind, element, count }, args)
    }

    fn constant(&mut self, element: Width, elements: impl ExactSizeIterator<Item = u64>) -> Value {
        let (index, count) = (self.f.constants.len() as u32, elements.len() as u16);
        let bytes =
            elements.flat_map(|it| it.to_le_bytes().into_iter().take(element.bytes() as usize));
        self.f.constants.push(bytes.collect());
        self.emit(VectorKind::Constant(index), element, count, &[])
    }

    fn load(&mut self, address: Value) -> Value {
        self.emit(VectorKind::Load(Align::BYTE), Width::W8, BYTES as u16, &[address])
    }

    fn store(&mut self, address: Value, vector: Value) {
        self.emit(
            VectorKind::Store(Align::BYTE),
            Width::W32,
            length(Width::W32),
            &[address, vector],
        );
    }

    fn indexed(
        &mut self,
        kind: VectorKind,
        element: Width,
        indexes: &[u64],
        [base, data]: [Value; 2],
    ) -> Value {
        let count = length(element);
        let offsets = self.constant(Width::W64, indexes.iter().map(|it| it * element.bytes()));
        let mask = self.constant(Width::W8, indexes.iter().map(|it| 1 - it % 2));
        let base = self.emit(VectorKind::Splat, Width::W64, count, &[base]);
        let addresses =
            self.emit(VectorKind::Map(Func::Add, Width::W64), Width::W64, count, &[base, offsets]);
        self.emit(kind, element, count, &[addresses, mask, data])
    }

    fn add(&mut self, &Statement { ref step, element, target, source }: &Statement) {
        use VectorKind::*;
        let (a, b, all, id) =
            (self.variables[target], self.variables[source], length(element), self.id);
        self.variables[target] = match *step {
            Step::Map(func) => self.emit(Map(func, element), element, all, &[a, b]),
            Step::Choose => {
                let is_less = self.emit(Map(Func::ULt, element), Width::W8, all, &[a, b]);
                self.emit(Map(Func::Select, Width::W8), element, all, &[is_less, a, b])
            }
            Step::Alias => b,
            Step::Swap => return self.variables.swap(target, source),
            Step::Move { from, to, count } => {
                let part = self.emit(Read(from), element, count, &[b, id]);
                self.emit(Write(to), element, count, &[a, part, id])
            }
            Step::MoveElement => {
                let (from, to) = (self.f.offset(id, 3), self.f.with_constant(Func::Mul, id, 2));
                let scalar = self.emit(Extract, element, all, &[b, from]);
                self.emit(Insert, element, all, &[a, scalar, to])
            }
            Step::SplatSum => {
                let sum = self.emit(Reduce(Func::Add), element, all, &[b]);
                self.emit(Splat, element, all, &[sum])
            }
            Step::Permute(ref indexes) => {
                let indexes = self.constant(Width::W32, indexes.iter().copied());
                self.emit(Permute { length: all }, element, all, &[b, indexes])
            }
            Step::Gather(ref indexes) => self.indexed(Gather, element, indexes, [self.input, a]),
            Step::Scatter(ref indexes) => {
                self.indexed(Scatter, element, indexes, [self.output, b]);
                a
            }
            Step::Stash => {
                let stashed = self.load(self.stash);
                self.store(self.stash, a);
                stashed
            }
            Step::Repeat(more, ref body) => return self.repeat(more, body),
        };
    }

    fn repeat(&mut self, more: u64, body: &[Statement]) {
        let (head, after, sum) = (self.f.block(), self.f.block(), self.f.offset(self.id, more));
        let jump = |this: &mut Self, left| {
            let args = this.variables.iter().copied().chain([left]).collect();
            this.f.terminate(Terminator::Jump(Edge { target: head, args }));
        };
        let trips = self.f.with_constant(Func::URem, sum, 3);
        jump(self, trips);
        self.f.current = head;
        let params: Vec<_> = (0..VARIABLES).map(|_| self.f.param(head, Width::W64)).collect();
        let left = self.f.param(head, Width::W32);
        let is_done = self.f.compare_constant(Func::Eq, left, 0);
        self.f.branch_if(is_done, after.into());
        self.variables = params.clone();
        body.iter().for_each(|it| self.add(it));
        let left = self.f.with_constant(Func::Sub, left, 1);
        jump(self, left);
        (self.f.current, self.variables) = (after, params);
    }
}

/// A work-item's input is its variables. Its output is what it scatters, and then its variables.
fn function(program: &[Statement]) -> Function {
    let mut f = Function::default();
    let id = f.leaf(Op::WorkItemId(WorkItemId::Global(0)), Width::W64);
    let [input, output] = [0, 1].map(|index| {
        let base = f.leaf(Op::Input(Input::Argument { index, offset: 0 }), Width::W64);
        f.index(base, id, (VARIABLES as u64 + u64::from(index)) * BYTES as u64)
    });
    let (id, stash) = (f.resize(id, Width::W32), f.private(BYTES as u64));
    let mut builder = Builder { f, id, input, output, stash, variables: Vec::new() };
    for index in 0..VARIABLES {
        let address = builder.f.offset(input, (index * BYTES) as u64);
        let variable = builder.load(address);
        builder.variables.push(variable);
    }
    builder.store(stash, builder.variables[0]);
    program.iter().for_each(|it| builder.add(it));
    for index in 0..VARIABLES {
        let address = builder.f.offset(output, ((1 + index) * BYTES) as u64);
        builder.store(address, builder.variables[index]);
    }
    builder.f
}

fn run(f: Function, tiering: Tiering, input: &[u8]) -> Result<Vec<u8>, Fault> {
    let signature = Signature { parameters: vec![Parameter::Pointer; 2], ..Signature::default() };
    let options = CompileOptions { tiering, ..CompileOptions::default() };
    let kernel: Arc<dyn Kernel> =
        Arc::new(CompiledKernel::new(signature, f, options).expect("a kernel"));
    let mut device = Device::default();
    let input = device.allocate(input);
    let output = device.allocate(&vec![0; WORK_ITEMS as usize * (1 + VARIABLES) * BYTES]);
    let arguments = vec![device::pointer(&input), device::pointer(&output)];
    device::run(&kernel, device.launch([1; 3], [WORK_ITEMS, 1, 1], arguments))?;
    Ok(device::contents(&output))
}

const INPUT_BYTES: usize = WORK_ITEMS as usize * VARIABLES * BYTES;

#[test]
fn random_programs_agree_with_the_model_in_every_tier_and_through_the_text_form() {
    let mut random = Random::new();
    for _ in 0..PROGRAMS {
        let program = [statements(&mut random, 2), statements(&mut random, 2)].concat();
        let input: Vec<u8> = (0..INPUT_BYTES).map(|_| random.word() as u8).collect();
        let expected = input.chunks(VARIABLES * BYTES).zip(0..).flat_map(|(input, id)| {
            let variables: Vec<_> = input.chunks(BYTES).map(<[u8]>::to_vec).collect();
            let (stash, scattered) = (variables[0].clone(), vec![0; BYTES]);
            let mut model = Model { id, input, variables, stash, scattered };
            program.iter().for_each(|it| model.run(it));
            [model.scattered, model.variables.concat()].concat()
        });
        let (expected, printed) = (expected.collect::<Vec<_>>(), function(&program).to_string());
        let parsed = text::parse(&printed).unwrap();
        assert_eq!((verify(&parsed), &parsed.to_string()), (Ok(()), &printed));
        for tiering in TIERINGS {
            let found = run(parsed.clone(), tiering, &input).unwrap();
            assert!(found == expected, "{tiering:?} differs from the model on\n{printed}");
        }
    }
}

#[test]
fn a_load_that_ends_outside_its_allocation_faults_at_the_first_such_element() {
    let fault = run(function(&[]), Tiering::Interpreter, &[0; INPUT_BYTES - 5]).unwrap_err();
    let Fault::Memory { work_item, address, size, .. } = fault else { unreachable!("{fault}") };
    assert_eq!((work_item[0], address.0 as u32, size), (20, INPUT_BYTES as u32 - 5, 1));
}

#[test]
fn the_verifier_finds_a_vector_of_two_sizes() {
    let f = text::parse(
        "block0:
            v1: i64 = vector.load arg0 elements(8, i32)
            vector.store arg0, v1 elements(8, i16)
            return",
    );
    let error = verify(&f.unwrap()).unwrap_err().to_string();
    assert!(error.contains("v1 is not of one size"), "{error}");
}
