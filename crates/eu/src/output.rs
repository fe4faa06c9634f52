//! The text that a launch leaves in its buffers for `printf` and for failed assertions.
//!
//! Each call has appended the address of its format, and then a tag and a value for each argument.

use zemock_exec::{Address, Fault, Region};
use zemock_math::printf::{Expected, Format, Value};
use zemock_xe::zebin::Buffer;

use crate::plan::Plan;

const MAX_TEXT: u64 = 1 << 20;
/// In place of a format: the buffer had no room for the call.
const OVERFLOW: u64 = u32::MAX as u64;
/// With this bit the address is a length, and the format itself follows.
const INLINE_FORMAT: u64 = 1 << 63;

/// Writes what the launch has printed.
pub fn print(plan: &Plan) {
    let text = plan.buffer(Buffer::Printf).map(|buffer| render(plan, buffer, 0));
    text.filter(|text| !text.is_empty()).inspect(|text| zemock_os::c_stdout::write(text));
}

pub fn failed_assertion(plan: &Plan) -> Option<Fault> {
    let buffer = plan.buffer(Buffer::Assert).filter(|&buffer| word(buffer, 4) != 0)?;
    let text = String::from_utf8_lossy(&render(plan, buffer, 8)).into_owned();
    Some(Fault::Assert { text: format!("AssertHandler::printMessage\n{text}") })
}

/// Up to so many bytes from an offset, as far as the region goes.
fn contents(region: &Region, offset: u64, size: u64) -> impl Iterator<Item = u8> {
    (offset..offset.saturating_add(size)).map_while(|offset| {
        let host = region.host(Address(region.start().0.wrapping_add(offset)), 1)?;
        // SAFETY: the region has this byte.
        Some(unsafe { host.read_volatile() })
    })
}

fn word(region: &Region, offset: u64) -> u64 {
    contents(region, offset, 4).enumerate().map(|(at, byte)| u64::from(byte) << (8 * at)).sum()
}

/// `counter` is the offset of the word that says where the calls end. They start after it.
fn render(plan: &Plan, buffer: &Region, counter: u64) -> Vec<u8> {
    let first = counter + 4;
    let calls =
        Vec::from_iter(contents(buffer, first, word(buffer, counter).saturating_sub(first)));
    let mut reader = Reader { plan, rest: &calls };
    std::iter::from_fn(|| reader.call()).flatten().collect()
}

struct Reader<'a> {
    plan: &'a Plan,
    rest: &'a [u8],
}

impl Reader<'_> {
    fn number(&mut self, bytes: usize) -> Option<u64> {
        let own = self.rest.split_off(..bytes)?;
        Some(own.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    fn string(&self, address: u64) -> Vec<u8> {
        let Some(region) = self.plan.launch.memory.region(Address(address)) else {
            return b"(null)".into();
        };
        contents(&region, address.wrapping_sub(region.start().0), MAX_TEXT)
            .take_while(|&it| it != 0)
            .collect()
    }

    /// The text of the next call. As in OpenCL, one whose arguments are wrong prints nothing.
    fn call(&mut self) -> Option<Vec<u8>> {
        let format = match self.number(8).filter(|&it| it != OVERFLOW)? {
            length if length >> 32 == INLINE_FORMAT >> 32 => {
                let padded = self.rest.split_off(..(length as u32 as usize).next_multiple_of(4))?;
                padded.split(|&byte| byte == 0).next()?.to_vec()
            }
            address => self.string(address),
        };
        let format = Format::parse(&format).ok()?;
        let mut read = Vec::new();
        for expected in format.arguments() {
            let (scalars, is_vector) = self.argument()?;
            let text = match (expected, &scalars[..]) {
                (Expected::String { .. }, &[Value::Int { bits, .. }]) => Some(self.string(bits)),
                _ => None,
            };
            read.push((scalars, is_vector, text));
        }
        let values = read.iter().map(|argument| match argument {
            (_, _, Some(text)) => Value::String(text),
            (scalars, false, _) => scalars[0],
            (scalars, true, _) => Value::Vector(scalars),
        });
        Some(format.render(&Vec::from_iter(values)).unwrap_or_default())
    }

    /// Its components, and whether it is a vector.
    fn argument(&mut self) -> Option<(Vec<Value<'static>>, bool)> {
        let tag = self.number(4)?;
        let (bytes, is_float) = match tag {
            1 | 9 => (1, false),
            2 | 10 => (2, false),
            3 | 11 => (4, false),
            5..=7 | 12 => (8, false),
            4 | 13 => (4, true),
            8 | 14 => (8, true),
            _ => return None,
        };
        let is_vector = tag >= 9;
        let count = if is_vector { self.number(4)? } else { 1 };
        let scalar = |bits: u64| match (is_float, bytes) {
            (true, 4) => Value::Float(f32::from_bits(bits as u32).into()),
            (true, _) => Value::Float(f64::from_bits(bits)),
            (false, _) => Value::Int { bits, width: 8 * bytes as u32 },
        };
        let scalars = (0..count).map(|_| self.number(bytes).map(scalar)).collect::<Option<_>>()?;
        // Each component has a word, though they are packed.
        self.rest.split_off(..4usize.saturating_sub(bytes) * count as usize)?;
        Some((scalars, is_vector))
    }
}
