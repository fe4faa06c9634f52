//! Makes what scenarios of several areas need: links, memory and lists.

use std::ffi::c_void;

use zemock_abi::*;

use super::Client;

impl Client {
    /// Makes a call that creates an object, and gives that a name.
    pub fn make<T: Show + Default>(
        &self,
        name: &str,
        call: impl FnOnce(*mut T) -> ze_result_t,
    ) -> Option<T> {
        let mut handle = T::default();
        let is_made = call(&mut handle) == ZE_RESULT_SUCCESS;
        is_made.then(|| self.name(handle.handle().unwrap_or(0), 1, name))?;
        Some(handle)
    }

    /// The same for a call that gives `size` bytes of addresses.
    pub fn make_range(
        &self,
        name: &str,
        size: usize,
        call: impl FnOnce(*mut *mut c_void) -> ze_result_t,
    ) -> Option<*mut c_void> {
        let mut start = std::ptr::null_mut();
        let is_made = call(&mut start) == ZE_RESULT_SUCCESS;
        is_made.then(|| self.name(start.addr(), size, format!("{name}[{size}]")))?;
        Some(start)
    }

    /// A link for a chain, which lasts as long as the process.
    pub fn link<T: Show>(&self, link: T) -> *mut c_void {
        let kind = std::any::type_name::<T>().rsplit(':').next().unwrap_or_default();
        let (name, link) = (format!("{kind}{}", self.show(&link)), Box::into_raw(Box::new(link)));
        self.name(link.addr(), 1, name);
        link.cast()
    }

    /// A link with a tag that no driver knows.
    pub fn unknown_link(&self) -> *mut c_void {
        let link = Box::into_raw(Box::new([0x12345u64, 0, 0, 0]));
        self.name(link.addr(), 1, "unknown_link");
        link.cast()
    }

    /// Whole pages of the process's own, which last as long as it does.
    pub fn plain_memory(&self, size: usize) -> *mut c_void {
        // SAFETY: it takes any size, and a power of two.
        let start = unsafe { libc::aligned_alloc(4096, size.next_multiple_of(4096)) };
        self.name(start.addr(), size, format!("plain[{size}]"));
        start
    }

    pub fn device_memory(&self, size: usize) -> *mut c_void {
        let desc = ze_device_mem_alloc_desc_t::tagged();
        let call = |out| self.zeMemAllocDevice(self.context, &desc, size, 0, self.device, out);
        self.make_range("device", size, call).expect("a plain allocation is made")
    }

    pub fn host_memory(&self, size: usize) -> *mut c_void {
        let desc = ze_host_mem_alloc_desc_t::tagged();
        let call = |out| self.zeMemAllocHost(self.context, &desc, size, 0, out);
        self.make_range("host", size, call).expect("a plain allocation is made")
    }

    pub fn shared_memory(&self, size: usize) -> *mut c_void {
        let (near, far) =
            (ze_device_mem_alloc_desc_t::tagged(), ze_host_mem_alloc_desc_t::tagged());
        let call =
            |out| self.zeMemAllocShared(self.context, &near, &far, size, 0, self.device, out);
        self.make_range("shared", size, call).expect("a plain allocation is made")
    }

    /// A regular list for one of the device's queue groups.
    pub fn list(&self, commandQueueGroupOrdinal: u32) -> Option<ze_command_list_handle_t> {
        let desc = ze_command_list_desc_t { commandQueueGroupOrdinal, ..Tagged::tagged() };
        let name = format!("list_of_group{commandQueueGroupOrdinal}");
        self.make(&name, |out| self.zeCommandListCreate(self.context, self.device, &desc, out))
    }
}
