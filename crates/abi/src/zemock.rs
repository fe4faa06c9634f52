// The source of include/zemock.h. The doc comments are written for C.

use std::ffi::{c_char, c_int, c_void};

use crate::ze_result_t;

/// The value of one kernel argument, as the application set it. For local memory `value` is NULL.
#[repr(C)]
pub struct zemock_argument_t {
    pub size: usize,
    pub value: *const c_void,
}

/// One launch of a registered kernel. It is valid until the kernel's function returns.
#[repr(C)]
pub struct zemock_launch_t {
    /// The size of this structure in the running library. Later versions append fields.
    pub size: usize,
    /// The name by which the application created the kernel.
    pub name: *const c_char,
    pub group_count: [u32; 3],
    pub group_size: [u32; 3],
    pub global_offset: [u64; 3],
    /// Where it runs, in physical numbers.
    pub card: u32,
    pub tile: u32,
    pub cslice: u32,
    pub argument_count: u32,
    pub arguments: *const zemock_argument_t,
    /// Gives a host pointer to `size` bytes at `pointer`, which may be a device pointer. If the
    /// kernel may not touch them all, it gives NULL, and the launch ends with the device lost.
    /// Any thread may call it.
    pub map: unsafe extern "C" fn(
        launch: *const zemock_launch_t,
        pointer: *const c_void,
        size: usize,
    ) -> *mut c_void,
}

/// Does the work of a whole launch, on a thread of zemock's. It may block, and may be running for
/// several queues at once. A result other than 0 loses the device.
pub type zemock_kernel_fn =
    Option<unsafe extern "C" fn(launch: *const zemock_launch_t, user_data: *mut c_void) -> c_int>;

/// What zemock offers beyond Level Zero.
#[repr(C)]
pub struct zemock_api_t {
    /// The size of this structure in the running library. Later versions append fields.
    pub size: usize,
    /// zemock's version, such as "0.1.0".
    pub version: *const c_char,
    /// Makes `function` the body of each kernel that is created from now on under a name that
    /// matches `name`, where `*` stands for any text and `?` for any character. The latest
    /// registration wins, also over the topology's rules.
    ///
    /// `argument_sizes` gives the bytes of each argument. A kernel of the application's must
    /// have just those, and a new name can be created from the builtin module. If it is NULL,
    /// the function accepts the arguments of whatever kernel it replaces.
    pub register_kernel: unsafe extern "C" fn(
        name: *const c_char,
        argument_count: u32,
        argument_sizes: *const usize,
        function: zemock_kernel_fn,
        user_data: *mut c_void,
    ) -> ze_result_t,
}

// SAFETY: the one instance points only at static text and functions.
unsafe impl Sync for zemock_api_t {}
