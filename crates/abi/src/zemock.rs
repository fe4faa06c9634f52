// The source of include/zemock.h. The doc comments are written for C.

use std::ffi::{c_char, c_int, c_void};

use crate::{ze_device_handle_t, ze_result_t};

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

/// Totals of the commands that have started.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct zemock_counters_t {
    /// The size of this structure as the caller knows it. Later versions append fields.
    pub size: usize,
    pub launches: u64,
    /// By copies and fills.
    pub bytes_copied: u64,
    /// Bytes of device and shared memory: now, and the sum of each tile's highest.
    pub memory: u64,
    pub peak_memory: u64,
    /// The launches again, by c-slice.
    pub cslice_launches: [u64; 16],
}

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
    /// Adds fault rules, written as for `zemock run --fault`, such as
    /// "call=zeMemAllocDevice,nth=2,result=OUT_OF_DEVICE_MEMORY". Calls are counted from now, in
    /// this process. A rule without a call changes the node at once.
    pub inject: unsafe extern "C" fn(rules: *const c_char) -> ze_result_t,
    /// Ends all of this process's rules. What they have done to the node stays.
    pub clear_faults: unsafe extern "C" fn() -> ze_result_t,
    /// Fills in what this process has done so far on the tiles of `device`, or with NULL on all.
    /// The caller sets `counters->size`.
    pub get_counters: unsafe extern "C" fn(
        device: ze_device_handle_t,
        counters: *mut zemock_counters_t,
    ) -> ze_result_t,
}

// SAFETY: the one instance points only at static text and functions.
unsafe impl Sync for zemock_api_t {}
