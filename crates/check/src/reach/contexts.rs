//! Tells which uses of one context's memory in another are mistakes.
//!
//! Intel's driver has one address space for all contexts, and no call gives the context of a pointer.
//! So a library with a context of its own, as in MPI or OpenMP, uses its caller's memory there, and
//! cannot do otherwise. Only one who has both contexts could have used the right one.

use parking_lot::Mutex;
use zemock_runtime::observer::ContextInfo;

use crate::stack::Stack;

#[derive(Clone, PartialEq, Eq)]
enum Client {
    /// The program, with its own calls.
    Program,
    /// The file with this name, through SYCL, whose specification forbids it too.
    Sycl(String),
    /// A library with its own calls, or several clients.
    Other,
}

/// Attached to a context: who has obtained it.
#[derive(Default)]
struct Holder(Mutex<Option<Client>>);

/// The caller is about to get the context's handle.
pub fn obtained(context: &ContextInfo) {
    let stack = Stack::here();
    let client = match stack.direct_caller() {
        _ if stack.is_from_sycl() => stack.caller().map_or(Client::Other, Client::Sycl),
        Some(file) if file.is_program => Client::Program,
        _ => Client::Other,
    };
    let holder = &mut *context.attachments.get::<Holder>().0.lock();
    let is_shared = holder.as_ref().is_some_and(|earlier| *earlier != client);
    *holder = Some(if is_shared { Client::Other } else { client });
}

/// Whether these are two contexts that one client should have kept apart.
pub fn are_mixed_up(one: &ContextInfo, other: &ContextInfo) -> bool {
    let holder = |context: &ContextInfo| context.attachments.get::<Holder>().0.lock().clone();
    !std::ptr::eq(one, other)
        && holder(one)
            .is_some_and(|client| client != Client::Other && Some(client) == holder(other))
}
