//! What a kernel needs from its driver, checked and typed: arguments, payloads and memory.

use super::ze_info::{
    ArgumentInfo, ExecutionEnvironment, KernelInfo, PayloadArgument, UserAttributes,
};
use crate::Error;

/// A card has 2 MiB of scratch for a thread. Private memory has no limit but the card's size.
const MAX_THREAD_BYTES: u64 = 1 << 30;
const MAX_ARGUMENTS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub environment: ExecutionEnvironment,
    pub attributes: UserAttributes,
    pub parameters: Vec<Parameter>,
    /// The contents of the cross-thread payload.
    pub(super) entries: Vec<Entry>,
    /// The bytes of local ids that each thread gets.
    pub local_id_bytes: usize,
    /// Each index of the binding table, with the argument that it stands for.
    pub bindings: Vec<(u8, usize)>,
    /// Bytes for each thread.
    pub scratch: [u64; 2],
    pub private: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub kind: ParameterKind,
    /// As OpenCL C spells it, if the binary says.
    pub type_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// A struct is passed in pieces.
    Value {
        size: u32,
        last_piece: u32,
    },
    Pointer,
    Local {
        alignment: u32,
    },
}

/// That of an argument which the kernel does not use.
impl Default for ParameterKind {
    fn default() -> Self {
        Self::Value { size: 0, last_piece: 0 }
    }
}

/// The memory that a driver provides for a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The private variables and the stacks of all threads.
    Private,
    Printf,
    Assert,
    /// The counters of a barrier for all groups.
    Sync,
    /// The payloads themselves.
    Indirect,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub offset: usize,
    pub size: usize,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// Its bytes from an offset on.
    Argument {
        index: usize,
        from: usize,
    },
    GroupSize,
    GroupCount,
    GlobalSize,
    GlobalOffset,
    Dimensions,
    Address(Buffer),
    /// Where a section of the module's variables is.
    Constants,
    Globals,
    Zero,
}

impl Interface {
    pub(super) fn new(info: KernelInfo, arguments: Vec<ArgumentInfo>) -> Result<Self, Error> {
        let environment = info.execution_env;
        if !matches!(environment.simd_size, 1 | 8 | 16 | 32) {
            return Err(Error::Damaged(format!("the SIMD size is {}", environment.simd_size)));
        }
        let mut interface = Self {
            name: info.name,
            environment,
            attributes: info.user_attributes,
            parameters: Vec::new(),
            entries: Vec::new(),
            local_id_bytes: 0,
            bindings: Vec::new(),
            scratch: [0; 2],
            private: 0,
        };
        for argument in info.payload_arguments.iter().flatten() {
            let value = interface.value(argument)?;
            let (offset, size) = (argument.offset.into(), argument.size.into());
            interface.entries.push(Entry { offset, size, value });
        }
        for argument in arguments {
            let name = argument.type_name.split(';').next().map(str::to_owned);
            interface.parameter(argument.index.into())?.type_name = name;
        }
        for argument in &info.per_thread_payload_arguments {
            if !matches!(&*argument.arg_type, "local_id" | "packed_local_ids") {
                return Err(unknown_argument(argument));
            }
            interface.local_id_bytes = argument.size.into();
        }
        interface.bindings.extend(
            info.binding_table_indices.iter().map(|it| (it.bti_value, usize::from(it.arg_index))),
        );
        for buffer in &info.per_thread_memory_buffers {
            let lanes = if buffer.is_simt_thread { environment.simd_size } else { 1 };
            let size = u64::from(buffer.size) * u64::from(lanes);
            match (&*buffer.r#type, usize::from(buffer.slot)) {
                _ if size > MAX_THREAD_BYTES => {
                    let what = format!("more than {MAX_THREAD_BYTES} bytes of memory for a thread");
                    return Err(Error::Unsupported(what));
                }
                ("global", _) => interface.private = size,
                ("scratch", slot @ ..2) => interface.scratch[slot] = size,
                (kind, _) => {
                    return Err(Error::Unsupported(format!("a buffer of the type {kind}")));
                }
            }
        }
        Ok(interface)
    }

    /// Whether functions that the kernel calls find the sizes of the launch before its payloads.
    pub fn has_implicit_arguments(&self) -> bool {
        self.environment.has_stack_calls || self.environment.require_iab
    }

    pub fn uses(&self, buffer: Buffer) -> bool {
        self.entries.iter().any(|entry| entry.value == Value::Address(buffer))
    }

    fn value(&mut self, argument: &PayloadArgument) -> Result<Value, Error> {
        let index = argument.arg_index.and_then(|index| usize::try_from(index).ok());
        let from = argument.source_offset.unwrap_or(0).max(0) as u32;
        let is_bindless = argument.addrmode == "bindless";
        Ok(match (&*argument.arg_type, index) {
            ("arg_bypointer", _) if matches!(&*argument.addrspace, "image" | "sampler") => {
                return Err(Error::Unsupported(format!(
                    "an argument that is an {}",
                    argument.addrspace
                )));
            }
            _ if is_bindless => return Err(Error::Unsupported("a bindless argument".into())),
            ("arg_byvalue", Some(index)) => {
                if let ParameterKind::Value { size, last_piece } = &mut self.parameter(index)?.kind
                {
                    *size = (from + u32::from(argument.size)).max(*size);
                    *last_piece = from.max(*last_piece);
                }
                Value::Argument { index, from: from as usize }
            }
            ("arg_bypointer" | "buffer_address", Some(index)) => {
                self.parameter(index)?.kind = match &*argument.addrmode {
                    "slm" if argument.slm_alignment == 0 => ParameterKind::Local { alignment: 16 },
                    "slm" => ParameterKind::Local { alignment: argument.slm_alignment.into() },
                    _ => ParameterKind::Pointer,
                };
                Value::Argument { index, from: 0 }
            }
            // A bound buffer starts at its pointer.
            ("buffer_offset", _) => Value::Zero,
            ("local_size" | "enqueued_local_size", _) => Value::GroupSize,
            ("group_count", _) => Value::GroupCount,
            ("global_size", _) => Value::GlobalSize,
            ("global_id_offset", _) => Value::GlobalOffset,
            ("work_dimensions", _) => Value::Dimensions,
            ("private_base_stateless", _) => Value::Address(Buffer::Private),
            ("printf_buffer", _) => Value::Address(Buffer::Printf),
            ("assert_buffer", _) => Value::Address(Buffer::Assert),
            ("sync_buffer", _) => Value::Address(Buffer::Sync),
            ("implicit_arg_buffer", _) => Value::Address(Buffer::Indirect),
            ("const_base", _) => Value::Constants,
            ("global_base", _) => Value::Globals,
            _ => return Err(unknown_argument(argument)),
        })
    }

    fn parameter(&mut self, index: usize) -> Result<&mut Parameter, Error> {
        if index >= MAX_ARGUMENTS {
            return Err(Error::Unsupported(format!("more than {MAX_ARGUMENTS} arguments")));
        }
        self.parameters.resize_with(self.parameters.len().max(index + 1), Parameter::default);
        Ok(&mut self.parameters[index])
    }
}

fn unknown_argument(argument: &PayloadArgument) -> Error {
    Error::Unsupported(format!("a payload argument of the type {}", argument.arg_type))
}
