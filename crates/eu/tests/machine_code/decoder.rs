//! The disassembly of every binary that these tests build must be what `ocloc disasm` prints.

use std::path::Path;
use std::process::Command;

use zemock_math::{Half, Real};
use zemock_xe::{Architecture, isa};

use crate::compiler::{Binary, Module};
use crate::device::Device;

pub fn compare_with_intels(ocloc: &Path, binary: &Binary) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut command = Command::new(ocloc);
    command
        .args(["disasm", "-device", "pvc", "-file"])
        .arg(&binary.path)
        .arg("-dump")
        .arg(folder.path());
    zemock_testkit::stdout(&mut command);
    let module = Module::load(&binary.bytes, &mut Device::default()).expect("the binary loads");
    for name in module.program.kernel_names() {
        let intels = std::fs::read_to_string(folder.path().join(format!(".text.{name}.asm")));
        let intels = intels.expect("a file for each kernel");
        let intels =
            intels.lines().map(normalised).filter(|line| !line.is_empty() && line != "illegal");
        let code = module.program.unrelocated_code(name).expect("each kernel has code");
        let own = isa::instructions(Architecture::XeHpc, code)
            .map(|it| it.expect("it decodes").to_string());
        let (own, intels) =
            (Vec::from_iter(own.filter(|line| line != "illegal")), Vec::from_iter(intels));
        for (own, intels) in own.iter().zip(&intels) {
            assert_eq!(own, intels, "in {name} of {:?}", binary.path);
        }
        assert_eq!(own.len(), intels.len(), "the instructions in {name} of {:?}", binary.path);
    }
}

/// Without labels, comments and hints for scheduling, and with floats as their bits.
fn normalised(line: &str) -> String {
    let line = line.split("//").next().unwrap_or_default().replace("nomme<1;1,0>", "nomme");
    let (instruction, hints) = line.split_once('{').unwrap_or((&line, ""));
    let words = instruction.split_whitespace().filter(|word| !word.ends_with(':'));
    let words = words.map(|word| float_bits(word).unwrap_or_else(|| word.to_owned()));
    Vec::from_iter(words.chain(hints.contains("EOT").then(|| "{EOT}".into()))).join(" ")
}

fn float_bits(word: &str) -> Option<String> {
    fn bits<T: Real>(text: &str, number: impl Fn(&str) -> Option<T>) -> Option<u64> {
        let Some((kind, payload)) = text.strip_suffix(')').and_then(|it| it.split_once("nan(0x"))
        else {
            return Some(number(text)?.to_raw());
        };
        let infinity =
            T::from_f64(if kind.starts_with('-') { -f64::INFINITY } else { f64::INFINITY });
        let quiet = u64::from(kind.ends_with('q')) << (T::FRACTION_BITS - 1);
        Some(infinity.to_raw() | quiet | u64::from_str_radix(payload, 16).ok()?)
    }
    let (text, ty) = word.split_once(':')?;
    let bits = match ty {
        "hf" => bits(text, |text| text.parse().ok().map(Half::from_f64)),
        "f" => bits::<f32>(text, |text| text.parse().ok()),
        "df" => bits::<f64>(text, |text| text.parse().ok()),
        _ => None,
    };
    Some(format!("0x{:X}:{ty}", bits?))
}
