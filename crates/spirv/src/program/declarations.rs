//! What a kernel declares that a driver reports or acts on, and that its code does not depend on.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, FunctionParameterAttribute, Op};
use zemock_ir::ops::Width;

use super::Program;
use crate::module::Module;
use crate::scope::Symbol;
use crate::types::{Kind, Type};
use crate::words::{HEADER_WORDS, Id};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declarations {
    /// For each parameter, the alignment of what it points to, or 1.
    pub alignments: Vec<u64>,
    /// For each parameter, where the last piece of its value starts. Intel's compiler passes a struct
    /// in pieces that end at its padding.
    pub last_pieces: Vec<u64>,
    /// The type of `vec_type_hint`, as OpenCL C spells it.
    pub vector_hint: Option<String>,
    /// How many threads are to share the registers of an EU. With 0 the compiler chooses.
    pub threads_per_eu: Option<u32>,
}

impl Program {
    pub fn declarations(&self, kernel: &str) -> Option<Declarations> {
        let Symbol { unit, id } = self.entry_point(kernel).ok()?;
        let (module, function) = (&unit.module, &unit.module.functions[&id]);
        let alignment = |&[ty, _]: &[Id; 2]| {
            module.ty(ty).and_then(|ty| module.pointee(ty)).map_or(1, |it| it.align.max(1))
        };
        let last_piece_of = |&[ty, id]: &[Id; 2]| {
            let value = module.ty(ty).and_then(|ty| module.pointee(ty)).ok();
            value
                .filter(|_| module.is_decorated(id, Decoration::FuncParamAttr))
                .map_or(0, last_piece)
        };
        // An entry point may only wrap the function that has the annotation.
        let mut modes =
            [&id].into_iter().chain(&function.callees).flat_map(|it| module.modes.get(it));
        Some(Declarations {
            alignments: function.parameters.iter().map(alignment).collect(),
            last_pieces: function.parameters.iter().map(last_piece_of).collect(),
            vector_hint: module.modes.get(&id).and_then(|it| vector_hint(it.vector_hint?)),
            threads_per_eu: modes.find_map(|it| it.threads_per_eu),
        })
    }

    /// The types of a kernel's parameters in OpenCL C. Few programs ask, so nothing is indexed for
    /// this, and it reads all the module's declarations.
    pub fn argument_types(&self, kernel: &str) -> Option<Vec<String>> {
        let Symbol { unit, id } = self.entry_point(kernel).ok()?;
        let (module, mut names) = (&unit.module, TypeNames::default());
        let (parameters, prefix) =
            (&module.functions[&id].parameters, format!("kernel_arg_type.{kernel}."));
        let all = module.instructions(HEADER_WORDS..module.words.len());
        for instruction in all.take_while(|it| it.op() != Some(Op::Function)) {
            const ZERO_EXTENDED: [u32; 2] =
                [Decoration::FuncParamAttr as u32, FunctionParameterAttribute::Zext as u32];
            match (instruction.op(), instruction.operands) {
                (Some(Op::String), _) => {
                    let text = instruction.string(1).unwrap_or_default();
                    let stated = text.strip_prefix(&prefix).map(split_types);
                    if let Some(types) = stated.filter(|types| types.len() == parameters.len()) {
                        return Some(types);
                    }
                }
                (Some(Op::Name), &[id, ..]) if module.ty(id).is_ok() => {
                    names.structs.extend(instruction.string(1).map(|name| (id, name)));
                }
                (Some(Op::Decorate), [id, rest @ ..]) if rest == ZERO_EXTENDED => {
                    names.unsigned.insert(*id);
                }
                _ => {}
            }
        }
        Some(parameters.iter().map(|&parameter| names.of_parameter(module, parameter)).collect())
    }
}

/// Each byte of padding is a piece, and so is each run of members.
fn last_piece(ty: &Type) -> u64 {
    match &ty.kind {
        Kind::Array(element, 1..) => match last_piece(element) {
            0 => 0,
            within => ty.size - element.size + within,
        },
        Kind::Struct(members) => {
            let mut end = ty.size;
            for member in members.iter().rev().filter(|member| member.ty.size > 0) {
                if member.offset + member.ty.size < end {
                    return end.min(ty.size - 1);
                }
                match last_piece(&member.ty) {
                    0 => end = member.offset,
                    within => return member.offset + within,
                }
            }
            0
        }
        _ => 0,
    }
}

/// The translator's list, in which a comma ends each type. One within a template does not count.
fn split_types(list: &str) -> Vec<String> {
    let mut depth = 0;
    let ends_a_type = |character| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        character == ',' && depth == 0
    };
    list.split_terminator(ends_a_type).map(String::from).collect()
}

fn vector_hint(operand: u32) -> Option<String> {
    const ELEMENTS: [&str; 7] = ["uchar", "ushort", "uint", "ulong", "half", "float", "double"];
    let element = ELEMENTS.get(operand as usize & 0xffff)?;
    Some(match operand >> 16 {
        0 | 1 => element.to_string(),
        count => format!("{element}{count}"),
    })
}

/// What SPIR-V still shows of the types of a source.
#[derive(Default)]
struct TypeNames {
    structs: FxHashMap<Id, String>,
    /// The parameters that are known to have no sign.
    unsigned: FxHashSet<Id>,
}

impl TypeNames {
    fn of_parameter(&self, module: &Module, [mut ty, id]: [Id; 2]) -> String {
        // A pointer's type may lead back to itself.
        const MAX_POINTERS: usize = 16;
        let mut pointers = 0;
        while let Ok(&Type { kind: Kind::Pointer { pointee, .. }, .. }) = module.ty(ty)
            && pointers < MAX_POINTERS
        {
            (ty, pointers) = (pointee, pointers + 1);
        }
        let by_value = module.is_decorated(id, Decoration::FuncParamAttr);
        let stars = "*".repeat(pointers.saturating_sub(by_value.into()));
        let sign = if self.unsigned.contains(&id) { "u" } else { "" };
        match (self.structs.get(&ty), module.ty(ty)) {
            (Some(name), _) => match name.split_once('.') {
                Some((kind @ ("struct" | "union"), name)) => format!("{kind} {name}{stars}"),
                _ => format!("{name}{stars}"),
            },
            (None, Ok(ty)) => format!("{sign}{}{stars}", spelling(ty)),
            (None, Err(_)) => format!("void{stars}"),
        }
    }
}

fn spelling(ty: &Type) -> String {
    use zemock_image::Kind::*;
    let plain = match &ty.kind {
        Kind::Vector(element, count) => return format!("{}{count}", spelling(element)),
        Kind::Bool => "bool",
        Kind::Int { bits: ..=8 } => "char",
        Kind::Int { bits: 9..=16 } => "short",
        Kind::Int { bits: 17..=32 } => "int",
        Kind::Int { .. } => "long",
        Kind::Float(Width::W16) => "half",
        Kind::Float(Width::W32) => "float",
        Kind::Float(_) => "double",
        Kind::Array(..) => "array",
        Kind::Struct(_) => "struct",
        Kind::Sampler => "sampler_t",
        Kind::Image(Buffer) => "image1d_buffer_t",
        Kind::Image(Image1D) => "image1d_t",
        Kind::Image(Image1DArray) => "image1d_array_t",
        Kind::Image(Image2D) => "image2d_t",
        Kind::Image(Image2DArray) => "image2d_array_t",
        Kind::Image(Image3D) => "image3d_t",
        _ => "void",
    };
    plain.into()
}
