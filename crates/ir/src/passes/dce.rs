//! The `dce` pass: dead-code elimination, of instructions and of block parameters.
//!
//! It marks from the effects backwards, so a cycle of values that only feed one another goes too.

use rustc_hash::FxHashMap;

use super::aliases::Aliases;
use super::params::{incoming, retain_params};
use crate::analysis::Cfg;
use crate::function::{Function, TooLarge, Value};

/// Keeps what has an effect and all that it needs, and leaves no alias in use.
pub fn remove_dead(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> Result<(), TooLarge> {
    let mut work: Vec<Value> = Vec::new();
    let mut params = FxHashMap::default();
    f.charge(f.value_count() / 16)?;
    for &block in &cfg.order {
        let data = &mut f.blocks[block.index()];
        aliases.apply_to_terminator(&mut data.terminator);
        params.extend(data.params.iter().enumerate().map(|(i, &param)| (param, (block, i))));
        work.extend(data.terminator.operands());
        work.extend(data.insts.iter().filter(|value| f.insts[value.index()].op.has_effect()));
    }
    let mut live = vec![false; f.value_count()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        aliases.apply(&mut f.insts[value.index()].args);
        work.extend(&f[value].args);
        if let Some(&(block, index)) = params.get(&value) {
            work.extend(incoming(f, cfg, block, index));
        }
    }
    retain_params(f, cfg, |param| live[param.index()]);
    for &block in &cfg.order {
        f[block].insts.retain(|value| live[value.index()]);
    }
    Ok(())
}
