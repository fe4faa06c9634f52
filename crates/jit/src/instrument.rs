//! Decides where code that is built for checking writes its access log.
//!
//! An entry is an instruction of its own. So each access is lowered as it is in any other code, with
//! its guards and gathers.

use rustc_hash::FxHashMap;
use zemock_ir::Access;
use zemock_ir::vcode::{Check, Kind, SiteKind, VCode, VInst, VReg};

/// Puts a [`Check::Log`] before all that the sanitizer must hear of, in place of the other checks.
/// Returns the instructions that each stands for.
pub fn add_log_entries(code: &mut VCode) -> Vec<Vec<VInst>> {
    let mut logged: Vec<Vec<VInst>> = Vec::new();
    for block in code.blocks.iter_mut().filter(|_| code.checks.is_some()) {
        // By their addresses: the entries of the loads that only loads and arithmetic have followed.
        let mut open = FxHashMap::default();
        // Whether no access has come since the sub-group was last ordered.
        let mut is_ordered = false;
        for inst in std::mem::take(&mut block.insts) {
            let is_logged = match inst.kind {
                Kind::Pure(_) | Kind::Move { masked: false } | Kind::Check(Check::Branch) => false,
                // Native code runs only once local memory is proven.
                Kind::Access(..) if code.sites[inst.site].is_local => false,
                Kind::Access(..) if code.sites[inst.site].kind == SiteKind::Plain(Access::Read) => {
                    is_ordered = false;
                    let key = (inst.args, inst.stride);
                    match open.get(&key).map(|&number: &usize| &mut logged[number]) {
                        Some(loads) if loads[0].kind == inst.kind => {
                            loads.push(inst.clone());
                            false
                        }
                        _ => {
                            open.insert(key, logged.len());
                            true
                        }
                    }
                }
                kind => {
                    open.clear();
                    let orders = inst.orders_sub_group();
                    let was_ordered = std::mem::replace(&mut is_ordered, orders);
                    matches!(kind, Kind::Access(..) | Kind::Check(_)) || orders && !was_ordered
                }
            };
            if is_logged {
                let (kind, offset) = (Kind::Check(Check::Log), logged.len() as u64);
                block.insts.push(VInst { kind, offset, result: VReg::NONE, ..inst.clone() });
                logged.push(vec![inst.clone()]);
            }
            if !matches!(inst.kind, Kind::Check(_)) {
                block.insts.push(inst);
            }
        }
    }
    logged
}
