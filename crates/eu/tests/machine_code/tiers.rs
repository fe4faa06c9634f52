//! Native code does what the interpreter does, on random instructions and messages. Libraries generate
//! many that no compiler would.

use std::sync::Arc;

use zemock_eu::MachineKernel;
use zemock_exec::{CompileOptions, Fault, Kernel, Region as Memory, Tiering};
use zemock_xe::isa::message::SharedFunction;
use zemock_xe::isa::*;
use zemock_xe::zebin;

use crate::compiler::*;
use crate::device::{self, Device};
use crate::generator::Random;

/// The registers that random instructions use. They are loaded first, and stored last.
const FIRST: u8 = 8;
const COUNT: u8 = 16;
const BYTES: usize = COUNT as usize * REGISTER_BYTES;
/// Each work-group is one thread, and has its own registers in memory.
const GROUPS: usize = 6;
const LENGTH: u32 = 16;
const NULL: Register = Register::Architecture(ArchRegister::Null, 0);
const INTEGERS: [Type; 10] = {
    use Type::*;
    [U8, I8, U16, I16, U32, I32, U32, I32, U64, I64]
};
const FLOATS: [Type; 6] = {
    use Type::*;
    [Float, Float, Double, Double, Half, BFloat]
};

fn operand(register: Register, byte: usize, ty: Type, stride: u8) -> Operand {
    Operand::new(Place::Direct { register, byte: byte as u8 }, ty, Region::strided(stride))
}

fn general(number: u8, ty: Type) -> Operand {
    operand(Register::General(number), 0, ty, 1)
}

fn special(kind: ArchRegister, number: u8) -> Operand {
    operand(Register::Architecture(kind, number), 0, Type::U32, 1)
}

fn immediate(bits: u64, ty: Type) -> Operand {
    Operand::new(Place::Immediate(bits), ty, Region::SCALAR)
}

fn instruction(opcode: Opcode, count: u8, to: Option<Operand>, from: &[Operand]) -> Instruction {
    Instruction {
        offset: 0,
        length: LENGTH,
        opcode,
        channels: Channels { count, first: 0 },
        no_mask: true,
        predicate: None,
        condition: None,
        flag: Flag(0),
        saturate: false,
        destination: to,
        sources: std::array::from_fn(|index| from.get(index).copied()),
        detail: Detail::None,
    }
}

/// A load or a store, whose addresses are in a register. `shape` has the descriptor's bits from 9 on.
fn send(
    function: SharedFunction,
    count: u8,
    loads: bool,
    shape: u32,
    [addresses, data]: [u8; 2],
) -> Instruction {
    let address_size = if function == SharedFunction::Local { 2 } else { 3 };
    let bits = if loads { 0 } else { 4 } | address_size << 7 | shape << 9;
    let [descriptor, extended] = [bits, 0].map(Descriptor::Immediate);
    let [addresses, data] = [addresses, data].map(|number| general(number, Type::U32));
    let detail = Send { function, descriptor, extended, data_length: None, ends_thread: false };
    let plain = match loads {
        true => instruction(Opcode::Send, count, Some(data), &[addresses]),
        false => instruction(Opcode::Send, count, None, &[addresses, data]),
    };
    Instruction { detail: Detail::Send(detail), ..plain }
}

/// Loads or stores the registers of the thread's work-group.
fn transfer_registers(memory: &Memory, loads: bool) -> Vec<Instruction> {
    const EIGHT_REGISTERS: u32 = 3 | 7 << 3 | 1 << 6;
    let (address, group) = (general(4, Type::U64), operand(Register::General(0), 4, Type::U32, 0));
    let half = |half: u8| {
        let start = immediate(memory.start().0 + u64::from(half) * BYTES as u64 / 2, Type::U64);
        [
            instruction(
                Opcode::Mad,
                1,
                Some(address),
                &[start, group, immediate(BYTES as u64, Type::U16)],
            ),
            send(SharedFunction::Global, 1, loads, EIGHT_REGISTERS, [4, FIRST + 8 * half]),
        ]
    };
    [half(0), half(1)].concat()
}

/// Puts code between the loading and the storing of registers. Some channels skip it, if `diverges`.
fn program(
    memory: &Memory,
    control: u64,
    diverges: bool,
    body: &[Instruction],
) -> Vec<Instruction> {
    let mov = |count, to, from| instruction(Opcode::Mov, count, Some(to), &[from]);
    let (flags, last) = (special(ArchRegister::Flag, 0), general(FIRST + COUNT - 1, Type::U32));
    let mut all = transfer_registers(memory, true);
    all.push(mov(1, special(ArchRegister::Control, 0), immediate(control, Type::U32)));
    all.push(mov(4, flags, last));
    let accumulator = |number| special(ArchRegister::Accumulator, number);
    all.extend([0, 2].map(|number| mov(32, accumulator(number), general(FIRST, Type::U32))));
    let branch = |opcode, distance: Option<i32>| Instruction {
        no_mask: false,
        detail: Detail::Branch(Branch { jip: distance, uip: distance, control: false }),
        ..instruction(opcode, 32, None, &[])
    };
    if diverges {
        let predicate = Some(Predicate { control: PredicateControl::Each, is_inverted: false });
        let distance = (body.len() as i32 + 1) * LENGTH as i32;
        all.push(Instruction { predicate, ..branch(Opcode::Goto, Some(distance)) });
    }
    all.extend(body);
    all.extend([branch(Opcode::Join, Some(LENGTH as i32)), mov(4, last, flags)]);
    all.extend(transfer_registers(memory, false));
    let [descriptor, extended] = [Descriptor::Immediate(0); 2];
    let function = SharedFunction::Gateway;
    let end = Send { function, descriptor, extended, data_length: None, ends_thread: true };
    all.push(Instruction { detail: Detail::Send(end), ..instruction(Opcode::Send, 1, None, &[]) });
    all
}

/// An empty kernel with local memory, whose code is replaced.
struct Template(zebin::Kernel);

impl Template {
    fn new() -> Option<Self> {
        let binary = Binary::build(&ocloc()?, "kernel void empty() {}", SIMD32);
        let module = binary.machine_code(&mut Device::default());
        let mut kernel = module.program.kernel("empty", 0)?.expect("the kernel loads");
        let environment = &mut kernel.interface.environment;
        (environment.offset_to_skip_per_thread_data_load, environment.slm_size) = (0, 1024);
        assert_eq!(environment.simd_size, 32);
        kernel.code.truncate(1);
        Some(Self(kernel))
    }

    fn with(&mut self, code: &[Instruction], tiering: Tiering) -> Option<Arc<dyn Kernel>> {
        let section = &mut self.0.code[0];
        section.bytes = vec![0; code.len() * LENGTH as usize];
        let offsets = (section.address..).step_by(LENGTH as usize);
        let placed = code.iter().zip(offsets).map(|(&it, offset)| Instruction { offset, ..it });
        let options = CompileOptions { tiering, ..CompileOptions::default() };
        let kernel = MachineKernel::of_instructions(&self.0, &[placed.collect()], options);
        Some(Arc::new(kernel.ok()?))
    }

    /// Runs code in each tier from the same memory, and compares that and the fault. Returns the fault.
    fn compare(
        &mut self,
        code: &[Instruction],
        device: &Device,
        memory: &[&Memory],
    ) -> Option<Fault> {
        let before = Vec::from_iter(memory.iter().map(|it| device::contents(it)));
        let outcomes = TIERINGS.map(|tiering| {
            memory.iter().zip(&before).for_each(|(region, bytes)| assert!(region.write(0, bytes)));
            let launch = device.launch([GROUPS as u32, 1, 1], [32, 1, 1], Vec::new());
            let fault =
                device::run(&self.with(code, tiering).expect("the code loads"), launch).err();
            (fault, Vec::from_iter(memory.iter().flat_map(|it| device::contents(it))))
        });
        for (tiering, (fault, bytes)) in TIERINGS.iter().zip(&outcomes) {
            let differs = bytes.iter().zip(&outcomes[0].1).position(|(a, b)| a != b);
            let register =
                differs.map(|at| (at / BYTES, FIRST as usize + at % BYTES / 64, at % 64));
            assert!(
                register.is_none() && *fault == outcomes[0].0,
                "{tiering:?} gives {fault:?}, and differs at (group, register, byte) {register:?}:\n{}",
                String::from_iter(code.iter().map(|it| format!("{it}\n")))
            );
        }
        outcomes.into_iter().next()?.0
    }
}

/// Words that are small, at a limit, moderate floats or anything.
fn random_bytes(random: &mut Random, count: usize) -> Vec<u8> {
    let word = |_| {
        let any = random.word();
        let limits =
            [0, 1, u32::MAX, 1 << 31, u32::MAX >> 1, 0x7f80_0000, 0x3f80_0000, 0x4f00_0000];
        let choices = [any, any % 70, any & 0x83ff_ffff | 0x4000_0000, random.pick(&limits)];
        random.pick(&choices).to_le_bytes()
    };
    (0..count / 4).flat_map(word).collect()
}

fn random_operand(random: &mut Random, ty: Type, count: u8, is_source: bool) -> Operand {
    let stride = random.pick(&[1, 1, 1, 1, 2, 4, u8::from(!is_source), u8::from(!is_source)]);
    let stride = if usize::from(count * stride) * ty.bytes() > 256 { 1 } else { stride };
    let register = match random.below(12) {
        0 => Register::Architecture(ArchRegister::Accumulator, 0),
        1 if is_source => return immediate(u64::from(random.word()) >> random.below(32), ty),
        _ => Register::General(FIRST + random.below(8) as u8),
    };
    let element = random.below(REGISTER_BYTES / ty.bytes());
    let byte = random.pick(&[0, 0, 0, 1, element]) * ty.bytes();
    let [absolute, negate] = [(); 2].map(|()| is_source && random.below(10) == 0);
    Operand { absolute, negate, ..operand(register, byte, ty, stride) }
}

fn random_channels(random: &mut Random, plain: Instruction) -> Instruction {
    use PredicateControl::*;
    let count = plain.channels.count;
    let first = if count > 16 { 0 } else { random.pick(&[0, 0, 16, 32 - count.max(4)]) };
    let control = random.pick(&[Each, Each, Each, Any, All]);
    let predicate = Predicate { control, is_inverted: random.below(2) == 0 };
    Instruction {
        channels: Channels { count, first },
        no_mask: random.below(3) == 0,
        predicate: (random.below(4) == 0).then_some(predicate),
        flag: Flag(random.below(4) as u8),
        ..plain
    }
}

fn random_instruction(random: &mut Random) -> Instruction {
    use Condition::*;
    use Opcode::*;
    let unary = [Mov, Mov, Mov, Mov, Not, Frc, Rndu, Rndd, Rnde, Rndz, Lzd, Cbit, Math];
    let binary = [
        Add, Mul, Avg, Mac, Mach, Macl, Addc, Subb, Sel, Sel, And, Or, Xor, Shr, Shl, Asr, Ror,
        Rol, Cmp, Cmp, Cmpn, Math,
    ];
    let ternary = [Add3, Dp4a, Mad, Mad, Bfn, Csel, Bfe];
    let arity = random.pick(&[1, 2, 2, 3]);
    let opcode = random.pick([&unary[..], &binary, &ternary][arity - 1]);
    let (count, [types, others]) = (
        random.pick(&[1, 2, 4, 8, 16, 16, 32, 32]),
        [(); 2].map(|()| random.pick(&[&INTEGERS[..], &FLOATS])),
    );
    let usual = random.pick(types);
    let operands = Vec::from_iter((0..=arity).map(|index| {
        let choices = [usual, usual, random.pick(if index == 0 { others } else { types })];
        let ty = random.pick(&choices);
        random_operand(random, ty, count, index > 0)
    }));
    let function = {
        use MathFunction::*;
        if arity == 2 { Invm } else { random.pick(&[Inv, Sqrt, Rsqrt, Rsqrtm, Exp]) }
    };
    let condition =
        random.pick(&[Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual, Unordered]);
    let has_condition =
        matches!(opcode, Cmp | Cmpn | Csel) || random.below(if opcode == Sel { 2 } else { 8 }) == 0;
    let plain = Instruction {
        condition: has_condition.then_some(condition),
        saturate: random.below(8) == 0,
        detail: match opcode {
            Math => Detail::Math(function),
            Bfn => Detail::TruthTable(random.word() as u8),
            _ => Detail::None,
        },
        ..instruction(opcode, count, Some(operands[0]), &operands[1..])
    };
    random_channels(random, plain)
}

/// Which NaN an operation gives is left open, so these replace each that it has written.
fn without_nans(Instruction { destination, channels, .. }: Instruction) -> Vec<Instruction> {
    let Some(result) = destination.filter(|it| it.ty.is_float()) else { return Vec::new() };
    let (flag, ones) = (Flag(6), immediate(u64::MAX >> (64 - 8 * result.ty.bytes()), result.ty));
    let compare = instruction(Opcode::Cmp, 1, Some(operand(NULL, 0, result.ty, 1)), &[result; 2]);
    let replace = instruction(Opcode::Mov, 1, Some(result), &[ones]);
    let predicate = Some(Predicate { control: PredicateControl::Each, is_inverted: false });
    vec![
        Instruction { channels, flag, condition: Some(Condition::Unordered), ..compare },
        Instruction { channels, flag, predicate, ..replace },
    ]
}

#[test]
fn random_instructions_give_the_same_in_every_tier() {
    let Some(mut template) = Template::new() else { return };
    let mut random = Random::new();
    for round in 0..400 * rounds() {
        let mut device = Device::default();
        let registers = device.allocate(&random_bytes(&mut random, GROUPS * BYTES));
        let (mut body, length) = (Vec::new(), 1 + round % 24);
        while body.len() < length {
            let next = random_instruction(&mut random);
            let longer = [&body[..], &[next], &without_nans(next)].concat();
            if template.with(&longer, Tiering::Reference).is_some() {
                body = longer;
            }
        }
        // The usual mode of floats, then one that flushes, one that rounds down and one that rounds integers.
        let control = random.pick(&[0xc0, 0xc0, 0xc0, 0xc0, 0xc0, 0, 0xe0, 0x10c0]);
        let code = program(&registers, control, round % 3 == 0, &body);
        assert_eq!(template.compare(&code, &device, &[&registers]), None);
    }
}

/// The first threads stay within their memory, which lets native code try the later ones.
#[test]
fn random_messages_move_and_refuse_the_same_in_every_tier() {
    const SIZE: usize = 1024;
    let Some(mut template) = Template::new() else { return };
    let (mut random, mut faults, rounds) = (Random::new(), 0, 600 * rounds());
    for round in 0..rounds {
        let mut device = Device::default();
        let data = device.allocate(&random_bytes(&mut random, SIZE));
        let (is_local, is_transposed) = (round % 3 == 0, round % 7 == 0);
        let (data_size, size) = random
            .pick(&[(2, 4), (2, 4), (3, 8), (4, 1), (5, 2)][..if is_transposed { 3 } else { 5 }]);
        let vector =
            if size < 4 { 0 } else { random.below(if is_transposed { 8 } else { 8 / size + 2 }) };
        let record = size * [1, 2, 3, 4, 8, 16, 32, 64][vector];
        let channels = if is_transposed { 1 } else { random.pick(&[1, 16, 32, 32]) };
        let channels = if channels * record > 512 { 16 } else { channels };

        let mut registers = random_bytes(&mut random, GROUPS * BYTES);
        for (group, own) in registers.chunks_mut(BYTES).enumerate() {
            let (spacing, odd_one) =
                (random.pick(&[0, size, size, record, record]), random.below(160));
            let last = SIZE - (channels.min(16) - 1) * spacing - record;
            let starts = [(); 2].map(|()| {
                let [within, beyond] = [random.below(last / size) * size, last + size];
                random.pick(&[0, last, within, if group == GROUPS - 1 { beyond } else { within }])
            });
            let (base, bytes) = if is_local { (0, 4) } else { (data.start().0, 8) };
            for (channel, place) in own.chunks_mut(bytes).take(32).enumerate() {
                let offset = if channel == odd_one {
                    0
                } else {
                    starts[channel / 16] + channel % 16 * spacing
                };
                place.copy_from_slice(&(base + offset as u64).to_le_bytes()[..bytes]);
            }
        }
        let registers = device.allocate(&registers);

        let function = if is_local { SharedFunction::Local } else { SharedFunction::Global };
        let shape = data_size | (vector as u32) << 3 | u32::from(is_transposed) << 6;
        let message = |loads, data| {
            let plain = send(function, channels as u8, loads, shape, [FIRST, data]);
            Instruction { no_mask: is_transposed, ..plain }
        };
        // What is stored in local memory shows only if it is loaded again. A load may replace its addresses.
        let both = [message(false, FIRST + 4), message(true, random.pick(&[FIRST, FIRST + 6]))];
        let body = &both[usize::from(!is_local && round % 2 == 0)..];
        let code = program(&registers, 0xc0, round % 5 == 0, body);
        faults += usize::from(template.compare(&code, &device, &[&registers, &data]).is_some());
    }
    assert!((rounds / 20..rounds / 2).contains(&faults), "{faults} of {rounds} had a fault");
}
