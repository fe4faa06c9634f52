//! Which unfinished commands need an object, so that ending one need not search the queues.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::driver::Node;
use crate::driver::command::LaunchKernel;
use crate::driver::schedule::{Signal, Step};
use crate::observe::{Actor, CommandId};

static PENDING: Mutex<BTreeMap<(Need, u64), Actor>> = Mutex::new(BTreeMap::new());

/// An object, by its address. The command keeps it alive, so no other can take that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// An allocation, a module, or the recorded command itself.
    Uses(usize),
    Raises(usize),
    Awaits(usize),
}

pub fn address<T: ?Sized>(object: &Arc<T>) -> usize {
    Arc::as_ptr(object).addr()
}

/// A command's entries in the index. They go when this is dropped.
pub struct Needs {
    id: CommandId,
    all: SmallVec<[Need; 4]>,
}

impl Needs {
    pub fn register(id: CommandId, step: &Step, actor: &Actor) -> Self {
        let mut all: SmallVec<_> =
            step.waits.iter().map(|wait| Need::Awaits(address(&wait.signal))).collect();
        all.extend(step.signal.iter().map(|signal| Need::Raises(address(signal))));
        if let Some(operation) = &step.operation {
            let launch = (&**operation as &dyn Any).downcast_ref::<LaunchKernel>();
            let used = (operation.allocations().into_iter().map(address))
                .chain(launch.map(|launch| address(&launch.kernel.module)))
                .chain(operation.is_work().then(|| address(operation)));
            all.extend(used.map(Need::Uses));
        }
        PENDING.lock().extend(all.iter().map(|&need| ((need, id.0), actor.clone())));
        Self { id, all }
    }

    pub fn has_waited_for(&self, signal: &Arc<Signal>) {
        PENDING.lock().remove(&(Need::Awaits(address(signal)), self.id.0));
    }
}

impl Drop for Needs {
    fn drop(&mut self) {
        let mut pending = PENDING.lock();
        self.all.iter().for_each(|&need| _ = pending.remove(&(need, self.id.0)));
    }
}

/// The oldest command that has this need. Those of a lost card will never run.
pub fn oldest(need: Need) -> Option<Actor> {
    let cards = Node::started()?.cards;
    let pending = PENDING.lock();
    let mut actors = pending.range((need, 0)..=(need, u64::MAX)).map(|(_, actor)| actor);
    actors.find(|actor| !cards[actor.engine.tile.card].is_lost()).cloned()
}
