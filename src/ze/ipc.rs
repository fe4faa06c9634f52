//! Sharing memory and event pools with other processes.

use crate::ffi::prelude::*;
use zemock_runtime::memory::{Allocation, IpcHandle};

pub(super) fn read(data: [c_char; 64]) -> Result<IpcHandle> {
    IpcHandle::from_bytes(data.map(c_char::cast_unsigned))
}

pub(super) fn write(handle: IpcHandle) -> [c_char; 64] {
    handle.to_bytes().map(u8::cast_signed)
}

/// Intel's driver also takes a physical memory handle in place of a pointer.
fn exportable(context: &Context, address: Address) -> Result<Arc<Allocation>> {
    let physical =
        || handles::shared::<PhysicalMemory>(ze_physical_mem_handle_t(address.0 as usize), "ptr");
    context.get(address).or_else(|why| physical().map(|it| it.0.clone()).or(Err(why)))
}

fn handle_of(
    context: &Context,
    allocation: &Allocation,
    part: usize,
) -> Result<ze_ipc_mem_handle_t> {
    Ok(ze_ipc_mem_handle_t { data: write(context.memory().export(allocation, part)?) })
}

impl Api {
    pub fn zeMemGetIpcHandle(
        context: Arc<Context>,
        address: Address,
        out: Out<ze_ipc_mem_handle_t>,
    ) -> Result<()> {
        out.set(handle_of(&context, &*exportable(&context, address)?, 0)?)
    }

    /// A handle for each tile that holds a part of the memory.
    ///
    /// # Safety
    /// `handles` is null, or has room for `count` of them, or for all if that is 0.
    pub unsafe fn zexMemGetIpcHandles(
        context: Arc<Context>,
        address: Address,
        count: Out<u32>,
        handles: OutList<ze_ipc_mem_handle_t>,
    ) -> Result<()> {
        let allocation = exportable(&context, address)?;
        let parts = 0..allocation.parts().len().max(1);
        let handles =
            // SAFETY: the caller's contract.
            if count.get() == 0 { unsafe { handles.with_room(parts.len()) } } else { handles };
        handles.fill(count, parts, |part| handle_of(&context, &allocation, part))
    }

    pub fn zexMemOpenIpcHandles(
        context: Arc<Context>,
        device: &Arc<Device>,
        _: u32,
        handles: &[ze_ipc_mem_handle_t],
        _bias: ze_ipc_memory_flags_t,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        let handles = handles.iter().map(|handle| read(handle.data)).collect::<Result<Vec<_>>>()?;
        out.set_address(context.open_ipc_parts(device, &handles)?)
    }

    pub fn zeMemGetIpcHandleWithProperties(
        context: Arc<Context>,
        address: Address,
        chain: Chain,
        out: Out<ze_ipc_mem_handle_t>,
    ) -> Result<()> {
        let stranger =
            chain.first().filter(|link| link.get::<ze_ipc_mem_handle_type_ext_desc_t>().is_none());
        if let Some(link) = stranger {
            return Err(
                error!(InvalidArgument, "{link} says nothing of an IPC handle").as_on_a_card()
            );
        }
        let kinds =
            chain.find::<ze_ipc_mem_handle_type_ext_desc_t>().map_or(0, |desc| desc.typeFlags);
        let is_local = kinds & ZE_IPC_MEM_HANDLE_TYPE_FLAG_FABRIC_ACCESSIBLE == 0;
        ensure!(is_local, UnsupportedFeature, "a handle cannot be opened on another host");
        Self::zeMemGetIpcHandle(context, address, out)
    }

    pub fn zeMemGetIpcHandleFromFileDescriptorExp(
        context: Arc<Context>,
        descriptor: u64,
        out: Out<ze_ipc_mem_handle_t>,
    ) -> Result<()> {
        let handle = context
            .memory()
            .original_handle(IpcHandle::of_descriptor(descriptor.try_into().unwrap_or(-1)))?;
        out.set(ze_ipc_mem_handle_t { data: write(handle) })
    }

    pub fn zeMemGetFileDescriptorFromIpcHandleExp(
        context: Arc<Context>,
        handle: ze_ipc_mem_handle_t,
        out: Out<u64>,
    ) -> Result<()> {
        out.set(context.memory().original_handle(read(handle.data)?)?.descriptor as u64)
    }

    pub fn zeMemPutIpcHandle(context: Arc<Context>, handle: ze_ipc_mem_handle_t) -> Result<()> {
        read(handle.data).map(|handle| context.memory().put(handle))
    }

    pub fn zeMemOpenIpcHandle(
        context: Arc<Context>,
        device: &Arc<Device>,
        handle: ze_ipc_mem_handle_t,
        _bias: ze_ipc_memory_flags_t,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        out.set_address(context.open_ipc(device, read(handle.data)?)?)
    }

    pub fn zeMemCloseIpcHandle(context: Arc<Context>, address: Address) -> Result<()> {
        context.free(address, FreePolicy::Immediate)
    }

    pub fn zeEventPoolGetIpcHandle(
        pool: Arc<EventPool>,
        out: Out<ze_ipc_event_pool_handle_t>,
    ) -> Result<()> {
        out.set(ze_ipc_event_pool_handle_t { data: write(pool.export()?) })
    }

    pub fn zeEventPoolPutIpcHandle(
        context: Arc<Context>,
        handle: ze_ipc_event_pool_handle_t,
    ) -> Result<()> {
        context.first_device().ensure_has_function("zeEventPoolPutIpcHandle")?;
        read(handle.data).map(|handle| context.memory().put(handle))
    }

    pub fn zeEventPoolOpenIpcHandle(
        context: Arc<Context>,
        handle: ze_ipc_event_pool_handle_t,
        out: Out<ze_event_pool_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(&EventPool::open(context, read(handle.data)?)?)?)
    }

    pub fn zeEventPoolCloseIpcHandle(pool: Owned<EventPool>) -> Result<()> {
        pool.destroy().map(drop)
    }
}
