//! What a `send` asks for. Its shared function and its descriptor say that, and its two sources hold
//! the addresses and the data.

use super::encoding::{Field, bits};
use super::opcode::coded;
use crate::Architecture;

coded! {
    /// The units outside the EU that take messages.
    SharedFunction {
        Null = 0x0 "null",
        LowBandwidthGlobal = 0x1 "ugml",
        Sampler = 0x2 "smpl",
        Gateway = 0x3 "gtwy",
        DataPort2 = 0x4 "dc2",
        RenderCache = 0x5 "rc",
        ReturnBuffer = 0x6 "urb",
        BindlessDispatch = 0x7 "btd",
        RayTracing = 0x8 "rta",
        ConstantCache = 0x9 "dcro",
        DataPort0 = 0xa "dc0",
        PixelInterpolator = 0xb "pixi",
        DataPort1 = 0xc "dc1",
        Typed = 0xd "tgm",
        Local = 0xe "slm",
        Global = 0xf "ugm",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    Memory(MemoryMessage),
    Block(BlockMessage),
    Fence {
        /// Whether it orders accesses only for the threads of the work-group.
        is_within_group: bool,
    },
    /// The thread arrives at a barrier. It waits for the others with `sync.bar`.
    Barrier,
    EndOfThread,
}

/// An access at an address for each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryMessage {
    pub operation: Operation,
    pub surface: Surface,
    pub address_bytes: u8,
    /// The size of an element in memory, and in a register.
    pub memory_bytes: u8,
    pub register_bytes: u8,
    pub shape: Shape,
    /// It is added to each address.
    pub offset: i32,
    /// Whether it goes past the caches that a volatile access must.
    pub is_uncached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    Atomic(AtomicOperation),
}

/// What addresses count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surface {
    /// They are pointers.
    Flat,
    /// The launch's payloads.
    Indirect,
    /// The local memory of the work-group.
    Local,
    /// One of the thread's own two spaces, for spilled registers and private variables.
    Scratch(u8),
    /// The buffer at this index of the binding table.
    Bound(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A bit for each element from a channel's address on. Each that is set starts a new register.
    Components(u8),
    /// So many elements from one address, which lie in the registers as they do in memory.
    Transposed(u8),
}

coded!(AtomicOperation {
    Increment = 0x08 "iinc",
    Decrement = 0x09 "idec",
    Load = 0x0a "load",
    Store = 0x0b "store",
    Add = 0x0c "iadd",
    Subtract = 0x0d "isub",
    SignedMin = 0x0e "smin",
    SignedMax = 0x0f "smax",
    UnsignedMin = 0x10 "umin",
    UnsignedMax = 0x11 "umax",
    CompareExchange = 0x12 "icas",
    FloatAdd = 0x13 "fadd",
    FloatSubtract = 0x14 "fsub",
    FloatMin = 0x15 "fmin",
    FloatMax = 0x16 "fmax",
    FloatCompareExchange = 0x17 "fcas",
    And = 0x18 "and",
    Or = 0x19 "or",
    Xor = 0x1a "xor",
});

/// An access to 2D blocks. The first source describes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockMessage {
    pub is_store: bool,
    pub element_bytes: u8,
    pub transpose: bool,
    pub vnni: bool,
    /// They are added to the block's x and y.
    pub offsets: [i16; 2],
}

const OPERATION: Field = bits![0:6];
const GATEWAY_OPERATION: Field = bits![0:3];
const VNNI: Field = bits![7:1];
const ADDRESS_SIZE: Field = bits![7:2];
const DATA_SIZE: Field = bits![9:3];
const SCOPE: Field = bits![9:3];
const VECTOR_SIZE: Field = bits![12:3];
const COMPONENT_MASK: Field = bits![12:4];
const TRANSPOSE: Field = bits![15:1];
const CACHING: Field = bits![17:3];
const ADDRESS_TYPE: Field = bits![29:2];
/// Of the extended descriptor.
const TABLE_INDEX: Field = bits![24:8];
const SURFACE_INDEX: Field = bits![6:26];
const FLAT_OFFSET: Field = bits![12:20];
const BOUND_OFFSET: Field = bits![12:12];
const BLOCK_OFFSETS: [Field; 2] = [bits![12:10], bits![22:10]];
/// This index of the binding table stands for no buffer.
const STATELESS: u32 = 255;

impl Message {
    /// The error names the message.
    pub fn decode(
        architecture: Architecture,
        function: SharedFunction,
        [descriptor, extended]: [u32; 2],
    ) -> Result<Self, String> {
        use SharedFunction::*;
        let fields = Descriptors { architecture, descriptor, extended };
        let decoded = match function {
            Gateway => match fields.get(GATEWAY_OPERATION) {
                0 => Ok(Self::EndOfThread),
                4 => Ok(Self::Barrier),
                _ => Err("an unknown operation"),
            },
            Global | LowBandwidthGlobal | Local | Typed if fields.get(OPERATION) == 0x1f => {
                Ok(Self::Fence { is_within_group: function == Local || fields.get(SCOPE) == 0 })
            }
            Global | LowBandwidthGlobal | Local => fields.untyped(function == Local),
            Sampler | Typed => Err("an access to an image"),
            BindlessDispatch | RayTracing => Err("ray tracing"),
            DataPort0 | DataPort1 | DataPort2 | ConstantCache => Err("the legacy data port"),
            Null | RenderCache | ReturnBuffer | PixelInterpolator => Err("graphics"),
        };
        decoded.map_err(|what| {
            format!("a message to {} for {what} (descriptor {descriptor:#010x})", function.name())
        })
    }
}

#[derive(Clone, Copy)]
struct Descriptors {
    architecture: Architecture,
    descriptor: u32,
    extended: u32,
}

impl Descriptors {
    fn get(self, field: Field) -> u32 {
        field.get(self.descriptor.into())
    }

    /// A signed field of the extended descriptor. Xe2 is the first to have these.
    fn offset(self, field: Field) -> i32 {
        let unused = u32::BITS - field.0[0].1;
        let offset = (field.get(self.extended.into()) << unused) as i32 >> unused;
        if self.architecture == Architecture::XeHpc { 0 } else { offset }
    }

    /// A message of the load/store cache.
    fn untyped(self, is_local: bool) -> Result<Message, &'static str> {
        let sizes = [[1, 1], [2, 2], [4, 4], [8, 8], [1, 4], [2, 4]];
        let &[memory_bytes, register_bytes] =
            sizes.get(self.get(DATA_SIZE) as usize).ok_or("an unknown size of data")?;
        let count = [1, 2, 3, 4, 8, 16, 32, 64][self.get(VECTOR_SIZE) as usize];
        let transpose = self.get(TRANSPOSE) != 0;
        let vector = || match count {
            _ if transpose && memory_bytes == register_bytes => Ok(Shape::Transposed(count)),
            ..=8 if !transpose => Ok(Shape::Components(u8::MAX >> (8 - count))),
            _ => Err("a vector that the hardware lacks"),
        };
        let masked = Shape::Components(self.get(COMPONENT_MASK) as u8);
        let (operation, shape) = match self.get(OPERATION) {
            0x00 => (Operation::Load, vector()?),
            0x02 => (Operation::Load, masked),
            0x04 | 0x1c => (Operation::Store, vector()?),
            0x06 => (Operation::Store, masked),
            code @ (0x03 | 0x07) if !is_local && self.get(ADDRESS_TYPE) == 0 => {
                let (is_store, vnni) = (code == 0x07, self.get(VNNI) != 0);
                let offsets = BLOCK_OFFSETS.map(|field| self.offset(field) as i16);
                let block = BlockMessage {
                    is_store,
                    element_bytes: memory_bytes,
                    transpose,
                    vnni,
                    offsets,
                };
                return Ok(Message::Block(block));
            }
            0x01 | 0x05 => return Err("a strided access"),
            0x1b => return Err("a load with a status"),
            code => match AtomicOperation::from_code(code) {
                Some(atomic) if count == 1 && !transpose && memory_bytes > 1 => {
                    (Operation::Atomic(atomic), Shape::Components(1))
                }
                _ => return Err("an unknown operation"),
            },
        };
        let address_bytes = match self.get(ADDRESS_SIZE) {
            2 => 4,
            3 => 8,
            _ => return Err("addresses of 16 bits"),
        };
        Ok(Message::Memory(MemoryMessage {
            operation,
            surface: if is_local { Surface::Local } else { self.surface(address_bytes)? },
            address_bytes,
            memory_bytes,
            register_bytes,
            shape,
            offset: match self.get(ADDRESS_TYPE) {
                0 => self.offset(FLAT_OFFSET),
                3 => self.offset(BOUND_OFFSET),
                _ => 0,
            },
            // Libraries store past the first cache for speed alone.
            is_uncached: self.get(CACHING) == 1
                || self.get(CACHING) == 2 && operation == Operation::Load,
        }))
    }

    fn surface(self, address_bytes: u8) -> Result<Surface, &'static str> {
        let extended = |field: Field| field.get(self.extended.into());
        match (self.get(ADDRESS_TYPE), extended(TABLE_INDEX)) {
            (0, _) | (3, STATELESS) if address_bytes == 8 => Ok(Surface::Flat),
            (0, _) | (3, STATELESS) => Ok(Surface::Indirect),
            (3, index) => Ok(Surface::Bound(index as u8)),
            (2, _) if extended(SURFACE_INDEX) < 2 => {
                Ok(Surface::Scratch(extended(SURFACE_INDEX) as u8))
            }
            _ => Err("a bindless surface"),
        }
    }
}
