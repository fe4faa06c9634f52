//! Device addresses for events, at which a kernel or a wait on memory can see them complete.

use zemock_exec::Address;

use crate::context::Context;
use crate::error::Result;
use crate::memory::{PAGE, Placement, Published, Request};
use crate::observer::Owner;
use crate::scheduler::Word;

/// The words that one event has handed out. None is used twice, since the application may still
/// watch an earlier one.
#[derive(Default)]
pub(super) struct Words {
    pages: Vec<Published>,
    used: u64,
}

impl Words {
    pub fn next(&mut self, context: &Context) -> Result<Word> {
        let (page, offset) = ((self.used / PAGE) as usize, self.used % PAGE);
        if page == self.pages.len() {
            let request = Request::unlimited(PAGE, Placement::Host);
            self.pages.push(context.publish(context.create_allocation(request, Owner::Event)?));
        }
        self.used += Word::SIZE;
        Word::writable(context.memory(), Address(self.pages[page].address.0 + offset))
    }
}
