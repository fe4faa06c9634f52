//! The output of kernels: `printf`, and the messages of failed assertions.

use zemock_ir::{Access, Message, Op, PrintfArgument};
use zemock_math::printf::{Expected, Format, Value};

use crate::bytecode::Instruction;
use crate::fault::{ExecResult, Fault};
use crate::lanes::Lanes;
use crate::machine::Machine;

const MAX_TEXT: usize = 1 << 20;

pub unsafe fn print(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    let Op::Print(index) = inst.op else { return Ok(()) };
    let (plan, registers) = (machine.plan, machine.registers);
    let mut failures = String::new();
    for lane in lanes.iter() {
        // SAFETY: see `Handler`.
        let next = unsafe { registers.lane::<u64>(inst.operands.args[0], lane).read() };
        let mut reader = Reader { machine, site: inst.site, lane, next };
        let status = match &plan.function.messages[index as usize] {
            Message::Printf(arguments) => reader.printf(arguments)?,
            Message::Assert => {
                failures += &reader.assertion()?;
                0
            }
        };
        // SAFETY: see `Handler`.
        unsafe { registers.lane::<i32>(inst.operands.result, lane).write(status) };
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(Box::new(Fault::Assert { text: format!("AssertHandler::printMessage\n{failures}") }))
}

/// One lane's arguments.
struct Reader<'a, 'b> {
    machine: &'a mut Machine<'b>,
    site: usize,
    lane: usize,
    next: u64,
}

impl Reader<'_, '_> {
    fn scalar(&mut self) -> ExecResult<u64> {
        let host = self.machine.host(self.site, self.lane, Access::Read, self.next, 8)?;
        self.next = self.next.wrapping_add(8);
        // SAFETY: these eight bytes have been checked.
        Ok(unsafe { host.cast::<u64>().read_unaligned() })
    }

    fn text(&mut self, address: u64, limit: Option<usize>) -> ExecResult<Vec<u8>> {
        if address == 0 {
            return Ok(b"(null)".into());
        }
        let mut text = Vec::new();
        while text.len() < limit.unwrap_or(MAX_TEXT) {
            let at = address.wrapping_add(text.len() as u64);
            let host = self.machine.host(self.site + 1, self.lane, Access::Read, at, 1)?;
            // SAFETY: this byte has been checked.
            match unsafe { host.read() } {
                0 => break,
                byte => text.push(byte),
            }
        }
        Ok(text)
    }

    fn string(&mut self) -> ExecResult<Vec<u8>> {
        let address = self.scalar()?;
        self.text(address, None)
    }

    /// As in OpenCL, a call that is wrong prints nothing and returns -1.
    fn printf(&mut self, arguments: &[PrintfArgument]) -> ExecResult<i32> {
        let Ok(format) = Format::parse(&self.string()?) else { return Ok(-1) };
        let mut read = Vec::new();
        for (&PrintfArgument { width, float, count }, expected) in
            arguments.iter().zip(format.arguments())
        {
            let scalars = (0..count).map(|_| self.scalar()).collect::<ExecResult<Vec<u64>>>()?;
            let text = match (expected, &scalars[..]) {
                (Expected::String { limit }, &[address]) => Some(self.text(address, limit)?),
                _ => None,
            };
            let value = |bits| match float {
                true => Value::Float(f64::from_bits(bits)),
                false => Value::Int { bits, width: width.bits() as u32 },
            };
            read.push((scalars.into_iter().map(value).collect::<Vec<_>>(), text));
        }
        let values = read.iter().map(|(scalars, text)| match (&scalars[..], text) {
            (_, Some(text)) => Value::String(text),
            (&[scalar], _) => scalar,
            (vector, _) => Value::Vector(vector),
        });
        let Ok(text) = format.render(&values.collect::<Vec<_>>()) else { return Ok(-1) };
        self.machine.context.output.extend(text);
        Ok(0)
    }

    fn assertion(&mut self) -> ExecResult<String> {
        let (expression, file, line) = (self.string()?, self.string()?, self.scalar()? as i32);
        let [expression, file, function] = [expression, file, self.string()?];
        let [expression, file, function] =
            [&expression, &file, &function].map(|text| String::from_utf8_lossy(text));
        let launch = &self.machine.plan.launch;
        let global = self.machine.work_item(self.lane);
        let local = |d: usize| {
            global[d].wrapping_sub(launch.global_offset[d]) % u64::from(launch.group_size[d])
        };
        let ([x, y, z], [i, j, k]) = (global, [0, 1, 2].map(local));
        Ok(format!(
            "{file}:{line}: {function}: global id: [{x},{y},{z}], local id: [{i},{j},{k}] \
             Assertion `{expression}` failed\n"
        ))
    }
}
