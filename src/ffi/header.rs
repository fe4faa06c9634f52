//! The first bytes of every handle, by which a real loader finds its driver's dispatch tables.

use std::ffi::c_void;

/// The layout of `ze_handle_t`: the tables of `ze`, `zet`, `zes` and `zer`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Header(pub [Pointer; 4]);

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pointer(pub *const c_void);

// SAFETY: it leads to a function or to a table that never changes.
unsafe impl Sync for Pointer {}
// SAFETY: as for `Sync`.
unsafe impl Send for Pointer {}
