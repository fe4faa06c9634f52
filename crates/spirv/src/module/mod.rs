//! The parser. It makes one pass over a module, checks its outline, and indexes what lowering will
//! ask for: types, constants, decorations and where functions lie. What only some kernels need is
//! indexed when it is first asked for, since most kernels of a large module are never launched.

mod function;
mod length;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{
    AddressingModel, Decoration, ExecutionMode, ExecutionModel, FunctionParameterAttribute,
    LinkageType, Op, StorageClass,
};
use zemock_ir::ops::Width;

pub use function::{FloatUse, Function};

use crate::error::{BuildError, Result, invalid, unsupported};
use crate::types::{Kind, Type};
use crate::words::{HEADER_WORDS, Id, Instruction, Words, literal};

/// The number that DPC++ gives to `HostAccessINTEL`, which differs from the registered one.
const DRAFT_HOST_ACCESS: u32 = 6147;

const DEBUG_SOURCE: u32 = spirv::NonsemanticShaderDebuginfo100Op::DebugSource as u32;
const BFLOAT_ENCODING: u32 = spirv::FPEncoding::BFloat16KHR as u32;

/// The cost of a division grows with the square of this.
const MAX_INTEGER_BITS: u32 = 1024;

/// The decorations that change a result. All others are hints.
const MEANINGFUL: [Decoration; 11] = [
    Decoration::Alignment,
    Decoration::BuiltIn,
    Decoration::CPacked,
    Decoration::FPRoundingMode,
    Decoration::FuncParamAttr,
    Decoration::HostAccessINTEL,
    Decoration::LinkageAttributes,
    Decoration::ReferencedIndirectlyINTEL,
    Decoration::SaturatedConversion,
    Decoration::SIMTCallINTEL,
    Decoration::VectorComputeFunctionINTEL,
];

/// The execution modes of an entry point.
#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub group_size: Option<[u32; 3]>,
    pub group_size_hint: Option<[u32; 3]>,
    pub sub_group_size: Option<u32>,
    /// The bytes that explicit SIMD asks for with `slm_init`.
    pub local_memory: u32,
    /// The operand of `VecTypeHint`.
    pub vector_hint: Option<u32>,
    /// From an annotation, which is how SYCL asks for a size of register file.
    pub threads_per_eu: Option<u32>,
}

/// A variable outside any function.
#[derive(Clone, Copy)]
pub struct Variable {
    pub id: Id,
    pub class: Option<StorageClass>,
    pub initialiser: Option<Id>,
}

/// A module, and the indexes into it.
#[derive(Default)]
pub struct Module {
    pub words: Words,
    pub entry_points: Vec<(String, Id)>,
    pub modes: FxHashMap<Id, Modes>,
    pub functions: FxHashMap<Id, Function>,
    pub variables: Vec<Variable>,
    pub instruction_sets: FxHashMap<Id, String>,
    /// The bits of each scalar constant, after specialization.
    pub scalars: FxHashMap<Id, u64>,
    /// The bytes in each specialization constant, by its `SpecId`.
    pub constant_sizes: FxHashMap<u32, usize>,
    pub address_taken: Vec<Id>,
    /// Whether it has explicit SIMD.
    pub is_vector_compute: bool,
    pub declares_bfloat: bool,
    pub declares_images: bool,
    /// Whether it declares a capability of matrix products or 2D blocks.
    pub declares_matrices: bool,
    types: FxHashMap<Id, Arc<Type>>,
    /// The bits of each `OpSpecConstantOp` that could be the length of an array.
    expressions: FxHashMap<Id, u64>,
    spec_ids: FxHashMap<Id, u32>,
    /// The words that hold all names and strings.
    debug_section: Range<usize>,
    addresses: OnceLock<FxHashSet<Id>>,
    /// These three hold the positions of instructions.
    definitions: FxHashMap<Id, usize>,
    names: OnceLock<FxHashMap<Id, usize>>,
    decorations: FxHashMap<(Id, Decoration), usize>,
}

impl Module {
    pub fn parse(bytes: &Bytes, constants: &[(u32, Vec<u8>)]) -> Result<Self> {
        Self::parse_until(bytes, constants, None)
    }

    /// Stops at the first function.
    pub fn parse_declarations(bytes: &Bytes) -> Result<Self> {
        Self::parse_until(bytes, &[], Some(Op::Function))
    }

    fn parse_until(bytes: &Bytes, constants: &[(u32, Vec<u8>)], end: Option<Op>) -> Result<Self> {
        let shared = Words::decode(bytes)?;
        let words = &shared[..];
        let constants = constants.iter().map(|(id, bytes)| (*id, &bytes[..])).collect();
        let mut module = Self { words: shared.clone(), ..Self::default() };
        let mut addressing = None;
        let mut position = HEADER_WORDS;
        while position < words.len() {
            let instruction = Instruction::at(words, position)?;
            match instruction.op() {
                Some(Op::Name | Op::String) => {
                    if module.debug_section.is_empty() {
                        module.debug_section.start = position;
                    }
                    module.debug_section.end = position + instruction.word_count();
                }
                op @ Some(_) if op == end => break,
                Some(Op::Function) => {
                    position = module.function(words, position)?;
                    continue;
                }
                Some(Op::MemoryModel) => addressing = Some(instruction.word(0)?),
                Some(op) => module.declare(op, instruction, position, &constants)?,
                None => {}
            }
            position += instruction.word_count();
        }
        match addressing.map(AddressingModel::from_u32) {
            Some(Some(AddressingModel::Physical64)) => {}
            Some(Some(model)) => return unsupported(format!("the addressing model {model:?}")),
            _ => return invalid("it has no valid OpMemoryModel"),
        }
        Ok(module)
    }

    /// Takes in one instruction that is outside any function.
    fn declare(
        &mut self,
        op: Op,
        instruction: Instruction,
        position: usize,
        constants: &FxHashMap<u32, &[u8]>,
    ) -> Result<()> {
        match op {
            Op::Capability => {
                use spirv::Capability::{self, *};
                match Capability::from_u32(instruction.word(0)?) {
                    Some(ImageBasic) => self.declares_images = true,
                    Some(VectorComputeINTEL) => self.is_vector_compute = true,
                    Some(
                        CooperativeMatrixKHR
                        | SubgroupMatrixMultiplyAccumulateINTEL
                        | Subgroup2DBlockIOINTEL
                        | Subgroup2DBlockTransformINTEL
                        | Subgroup2DBlockTransposeINTEL,
                    ) => self.declares_matrices = true,
                    _ => {}
                }
            }
            Op::ExtInstImport => {
                self.instruction_sets.insert(instruction.word(0)?, instruction.string(1)?);
            }
            Op::EntryPoint => {
                let [model, function] = instruction.words()?;
                if model != ExecutionModel::Kernel as u32 {
                    return unsupported("an entry point that is not a Kernel");
                }
                self.entry_points.push((instruction.string(2)?, function));
            }
            Op::ExecutionMode => self.execution_mode(instruction)?,
            Op::Decorate | Op::DecorateString => self.decorate(instruction, position)?,
            Op::GroupDecorate => {
                for kind in MEANINGFUL {
                    if let Some(&position) = self.decorations.get(&(instruction.word(0)?, kind)) {
                        // Groups repeat hints. A name that is repeated is malformed, and costly.
                        if let Decoration::LinkageAttributes | Decoration::HostAccessINTEL = kind {
                            return invalid("a group of decorations holds a name");
                        }
                        let targets = instruction.rest(1).iter();
                        self.decorations.extend(targets.map(|&id| ((id, kind), position)));
                    }
                }
            }
            Op::TypeStructContinuedINTEL
            | Op::ConstantCompositeContinuedINTEL
            | Op::SpecConstantCompositeContinuedINTEL => {
                return unsupported(instruction.to_string());
            }
            Op::Constant
            | Op::ConstantTrue
            | Op::ConstantFalse
            | Op::SpecConstant
            | Op::SpecConstantTrue
            | Op::SpecConstantFalse => {
                self.define(instruction, position)?;
                self.scalar(op, instruction, constants)?;
            }
            Op::Variable | Op::UntypedVariableKHR => {
                self.define(instruction, position)?;
                let [_, id, class] = instruction.words()?;
                let initialiser = instruction.word(if op == Op::Variable { 3 } else { 4 }).ok();
                let class = StorageClass::from_u32(class);
                self.variables.push(Variable { id, class, initialiser });
            }
            Op::SpecConstantOp => {
                self.define(instruction, position)?;
                self.evaluate_expression(instruction);
            }
            Op::ConstantFunctionPointerINTEL => {
                self.define(instruction, position)?;
                self.address_taken.push(instruction.word(2)?);
            }
            Op::Undef
            | Op::ConstantNull
            | Op::ConstantComposite
            | Op::ConstantSampler
            | Op::SpecConstantComposite
            | Op::AsmINTEL => self.define(instruction, position)?,
            // All else of the debug information goes unread, and it can be most of a module.
            Op::ExtInst if instruction.word(3)? == DEBUG_SOURCE => {
                self.define(instruction, position)?;
            }
            _ => {
                if let Some(ty) = self.parse_type(op, instruction)? {
                    self.declares_bfloat |= ty.is_bfloat();
                    self.types.insert(instruction.word(0)?, Arc::new(ty));
                }
            }
        }
        Ok(())
    }

    fn define(&mut self, instruction: Instruction, position: usize) -> Result<()> {
        let id = instruction.word(1)?;
        match self.definitions.insert(id, position) {
            Some(_) => invalid(format!("%{id} is defined twice")),
            None => Ok(()),
        }
    }

    fn execution_mode(&mut self, instruction: Instruction) -> Result<()> {
        let [function, mode] = instruction.words()?;
        let modes = self.modes.entry(function).or_default();
        let size = || instruction.words().map(|[_, _, x, y, z]| Some([x, y, z]));
        match ExecutionMode::from_u32(mode) {
            Some(ExecutionMode::LocalSize) => modes.group_size = size()?,
            Some(ExecutionMode::LocalSizeHint) => modes.group_size_hint = size()?,
            Some(ExecutionMode::SharedLocalMemorySizeINTEL) => {
                modes.local_memory = instruction.word(2)?
            }
            Some(ExecutionMode::VecTypeHint) => modes.vector_hint = Some(instruction.word(2)?),
            Some(ExecutionMode::SubgroupSize) => modes.sub_group_size = Some(instruction.word(2)?),
            _ => {}
        }
        Ok(())
    }

    fn decorate(&mut self, instruction: Instruction, position: usize) -> Result<()> {
        let [target, kind] = instruction.words()?;
        if kind == Decoration::SpecId as u32 {
            self.spec_ids.insert(target, instruction.word(2)?);
        } else if kind == Decoration::UserSemantic as u32
            && let Some(count) = instruction.string(2)?.strip_prefix("num-thread-per-eu")
        {
            self.modes.entry(target).or_default().threads_per_eu = count.trim().parse().ok();
        }
        let kind = match kind {
            DRAFT_HOST_ACCESS => Some(Decoration::HostAccessINTEL),
            kind => Decoration::from_u32(kind).filter(|kind| MEANINGFUL.contains(kind)),
        };
        // A parameter has many attributes, and we keep only the one that matters.
        let hint = kind == Some(Decoration::FuncParamAttr)
            && instruction.word(2)? != FunctionParameterAttribute::ByVal as u32;
        if let (Some(kind), false) = (kind, hint) {
            self.decorations.insert((target, kind), position);
        }
        Ok(())
    }

    /// Records the bits of a scalar constant, or those that the caller has specialized it to.
    fn scalar(
        &mut self,
        op: Op,
        instruction: Instruction,
        constants: &FxHashMap<u32, &[u8]>,
    ) -> Result<()> {
        let [ty, id] = instruction.words()?;
        let ty = self.ty(ty)?;
        let (size, is_bool) = (ty.size.min(8) as usize, matches!(ty.kind, Kind::Bool));
        let mut bits = match op {
            Op::ConstantTrue | Op::SpecConstantTrue => 1,
            _ => literal(instruction.rest(2)),
        };
        if let Some(spec_id) = self.spec_ids.get(&id).copied() {
            self.constant_sizes.insert(spec_id, size);
            if let Some(bytes) = constants.get(&spec_id) {
                bits = bytes.iter().take(size).rev().fold(0, |high, &b| high << 8 | u64::from(b));
            }
        }
        self.scalars.insert(id, if is_bool { u64::from(bits != 0) } else { bits });
        Ok(())
    }

    fn parse_type(&self, op: Op, instruction: Instruction) -> Result<Option<Type>> {
        let operand = |index| self.shared_type(instruction.word(index)?).cloned();
        let kind = match op {
            Op::TypeVoid => Kind::Void,
            Op::TypeBool => Kind::Bool,
            Op::TypeInt => match instruction.word(1)? {
                bits @ 1..=64 => Kind::Int { bits },
                bits @ 65..=MAX_INTEGER_BITS => Kind::WideInt { bits },
                _ => Kind::Opaque(op),
            },
            Op::TypeFloat => match instruction.rest(1) {
                [16] => Kind::Float(Width::W16),
                [16, BFLOAT_ENCODING] => Kind::BFloat,
                [32] => Kind::Float(Width::W32),
                [64] => Kind::Float(Width::W64),
                _ => Kind::Opaque(op),
            },
            Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => Kind::Pointer {
                class: StorageClass::from_u32(instruction.word(1)?),
                pointee: instruction.word(2).unwrap_or(0),
            },
            Op::TypeVector => {
                return Type::vector(operand(1)?, instruction.word(2)?.into()).map(Some);
            }
            Op::TypeArray => {
                let count = self.array_length(instruction.word(2)?)?;
                return Type::array(operand(1)?, count).map(Some);
            }
            Op::TypeRuntimeArray => return Type::array(operand(1)?, 0).map(Some),
            Op::TypeStruct => {
                let members =
                    (1..instruction.operands.len()).map(operand).collect::<Result<_>>()?;
                let packed = self.is_decorated(instruction.word(0)?, Decoration::CPacked);
                return Type::structure(members, packed).map(Some);
            }
            Op::TypeEvent | Op::TypeSampledImage => Kind::Handle,
            Op::TypeImage => Kind::image(instruction.words()?),
            Op::TypeBufferSurfaceINTEL => {
                Kind::Pointer { class: Some(StorageClass::CrossWorkgroup), pointee: 0 }
            }
            Op::TypeSampler => Kind::Sampler,
            Op::TypeCooperativeMatrixKHR => {
                let [_, _, constants @ ..] = instruction.words::<6>()?;
                let constant = |id| u32::try_from(*self.scalars.get(&id)?).ok();
                Kind::matrix(operand(1)?, constants.map(constant))
            }
            Op::TypeFunction
            | Op::TypeOpaque
            | Op::TypeMatrix
            | Op::TypeDeviceEvent
            | Op::TypeReserveId
            | Op::TypeQueue
            | Op::TypePipe
            | Op::TypePipeStorage
            | Op::TypeNamedBarrier => Kind::Opaque(op),
            _ => return Ok(None),
        };
        Ok(Some(Type::simple(kind)))
    }

    fn shared_type(&self, id: Id) -> Result<&Arc<Type>> {
        let unknown = || BuildError::Invalid(format!("%{id} is not a known type"));
        self.types.get(&id).ok_or_else(unknown)
    }

    pub fn ty(&self, id: Id) -> Result<&Type> {
        self.shared_type(id).map(|ty| &**ty)
    }

    pub fn pointee(&self, pointer: &Type) -> Result<&Type> {
        match pointer.kind {
            _ if pointer.is_untyped_pointer() => invalid("an untyped pointer has no pointee"),
            Kind::Pointer { pointee, .. } => self.ty(pointee),
            _ => invalid("an operand is not a pointer"),
        }
    }

    /// The type of what a variable holds, from the instruction that declares it.
    pub fn stored_type(&self, variable: Instruction) -> Result<&Type> {
        match variable.op() {
            Some(Op::UntypedVariableKHR) => self.ty(variable.word(3)?),
            _ => self.pointee(self.ty(variable.word(0)?)?),
        }
    }

    /// The same for a variable outside any function.
    pub fn variable_type(&self, id: Id) -> Result<&Type> {
        self.stored_type(self.definition(id)?)
    }

    /// The bytes of each variable in local memory, and the most that a kernel reserves there.
    pub fn local_sizes(&self) -> impl Iterator<Item = u64> {
        let locals = self.variables.iter().filter(|it| it.class == Some(StorageClass::Workgroup));
        let reserved = self.modes.values().map(|modes| modes.local_memory.into()).max();
        locals.flat_map(|it| self.variable_type(it.id)).map(|ty| ty.size).chain(reserved)
    }

    /// The instruction outside any function that defines `id`.
    pub fn definition(&self, id: Id) -> Result<Instruction<'_>> {
        match self.definitions.get(&id) {
            Some(&position) => Instruction::at(&self.words, position),
            None => invalid(format!("%{id} is used but not defined")),
        }
    }

    /// The instructions in a range of words, such as a block's.
    pub fn instructions(&self, range: Range<usize>) -> impl Iterator<Item = Instruction<'_>> {
        let (words, mut position) = (&self.words[..range.end], range.start);
        std::iter::from_fn(move || {
            let instruction =
                (position < words.len()).then(|| Instruction::at(words, position))?.ok()?;
            position += instruction.word_count();
            Some(instruction)
        })
    }

    /// The text of an `OpString`, or the name that `OpName` gives to a function or a variable.
    pub fn name(&self, id: Id) -> Option<String> {
        let names = self.names.get_or_init(|| self.index_names());
        Instruction::at(&self.words, *names.get(&id)?).ok()?.string(1).ok()
    }

    /// Leaves out the names of values within functions, which are nearly all.
    fn index_names(&self) -> FxHashMap<Id, usize> {
        let (mut names, mut position) = (FxHashMap::default(), self.debug_section.start);
        for instruction in self.instructions(self.debug_section.clone()) {
            if let [id, ..] = *instruction.operands
                && (instruction.opcode == Op::String as u32
                    || instruction.opcode == Op::Name as u32 && self.definitions.contains_key(&id))
            {
                names.insert(id, position);
            }
            position += instruction.word_count();
        }
        names
    }

    /// The variables, and the constants that may hold the address of a variable or a function.
    pub fn addresses(&self) -> &FxHashSet<Id> {
        self.addresses.get_or_init(|| {
            let is_address = |id: &Id| {
                !self.scalars.contains_key(id)
                    && !self.functions.contains_key(id)
                    && !self.is_decorated(*id, Decoration::BuiltIn)
            };
            self.definitions.keys().copied().filter(is_address).collect()
        })
    }

    fn decoration(&self, id: Id, kind: Decoration) -> Option<Instruction<'_>> {
        Instruction::at(&self.words, *self.decorations.get(&(id, kind))?).ok()
    }

    pub fn is_decorated(&self, id: Id, kind: Decoration) -> bool {
        self.decorations.contains_key(&(id, kind))
    }

    pub fn decoration_value(&self, id: Id, kind: Decoration) -> Option<u32> {
        self.decoration(id, kind)?.word(2).ok()
    }

    pub fn linkage(&self, id: Id) -> Option<(String, LinkageType)> {
        let decoration = self.decoration(id, Decoration::LinkageAttributes)?;
        Some((decoration.string(2).ok()?, LinkageType::from_u32(*decoration.operands.last()?)?))
    }

    pub fn host_name(&self, id: Id) -> Option<String> {
        self.decoration(id, Decoration::HostAccessINTEL)?.string(3).ok()
    }
}
