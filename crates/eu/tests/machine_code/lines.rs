//! The source lines of machine code.

use std::collections::BTreeSet;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use crate::compiler::*;
use crate::device::Device;

/// Each kernel has one line, whose number is its own.
const SOURCE: &str = "kernel void k1(global int *out) { out[get_global_id(0)] = 1; }
kernel void k2(global int *out) { out[get_global_id(0)] *= out[2]; }
kernel void k3(global int *out) { out[3] = get_local_id(0); }";

/// Intel's compiler does this at random.
#[test]
fn kernels_keep_their_lines_whichever_symbols_lose_their_names() {
    let Some(ocloc) = ocloc() else { return };
    let original = Binary::build(&ocloc, SOURCE, "-g").bytes;
    let file = ElfFile64::<LittleEndian>::parse(&*original).unwrap();
    for lost in 0..8 {
        let mut bytes = original.to_vec();
        for kernel in (1..=3).filter(|kernel| lost >> (kernel - 1) & 1 != 0) {
            for symbol in file.symbols().filter(|it| it.name() == Ok(&format!(".text.k{kernel}"))) {
                let name = std::ptr::from_ref(&symbol.elf_symbol().st_name);
                bytes[name.addr() - original.as_ptr().addr()..][..4].fill(0);
            }
        }
        let module = Module::load(&bytes.into(), &mut Device::default()).unwrap();
        for number in 1..=3 {
            let kernel = module.program.kernel(&format!("k{number}"), 0).unwrap().unwrap();
            let code = &kernel.code[0];
            let addresses = code.address..code.address + code.bytes.len() as u32;
            let lines =
                BTreeSet::from_iter(addresses.filter_map(|it| Some(kernel.lines.at(it)?.1)));
            assert_eq!(lines, [number].into(), "without the names {lost:03b}");
        }
    }
}
