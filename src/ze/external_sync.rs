//! Synchronising a list with something other than an event: a word of memory, or an external semaphore.

use std::cmp::Ordering;

use zemock_runtime::operation::{
    Condition, SignalSemaphores, WaitForSemaphores, WaitOnMemory, WriteToMemory,
};

use crate::ffi::prelude::*;

impl Api {
    pub fn zexCommandListAppendWaitOnMemory(
        list: Option<Arc<List>>,
        desc: &zex_wait_on_mem_desc_t,
        address: Address,
        value: u32,
        signal: SignalEvent,
    ) -> Result<()> {
        let list = given(list, "hCommandList")?;
        let wait = WaitOnMemory::for_u32(list.memory(), address, condition(desc)?, value)?;
        list.append(wait, Dependencies { signal, ..Default::default() })
    }

    pub fn zexCommandListAppendWaitOnMemory64(
        list: Option<Arc<List>>,
        desc: &zex_wait_on_mem_desc_t,
        address: Address,
        value: u64,
        signal: SignalEvent,
    ) -> Result<()> {
        let (list, condition) = (given(list, "hCommandList")?, condition(desc)?);
        list.device().ensure_has_function("zexCommandListAppendWaitOnMemory64")?;
        let wait = WaitOnMemory::for_u64(list.memory(), address, condition, value)?;
        list.append(wait, Dependencies { signal, ..Default::default() })
    }

    /// Memory is always coherent here, so the scope means nothing.
    pub fn zexCommandListAppendWriteToMemory(
        list: Option<Arc<List>>,
        _: &zex_write_to_mem_desc_t,
        address: Address,
        value: u64,
    ) -> Result<()> {
        let list = given(list, "hCommandList")?;
        list.append(WriteToMemory::new(list.memory(), address, value)?, Dependencies::default())
    }

    pub fn zeDeviceImportExternalSemaphoreExt(
        _: &Arc<Device>,
        desc: Desc<ze_external_semaphore_ext_desc_t>,
        out: Out<ze_external_semaphore_ext_handle_t>,
    ) -> Result<()> {
        let link = given(desc.chain.first(), "the descriptor's pNext")?;
        let descriptor = link.get::<ze_external_semaphore_fd_ext_desc_t>().map(|it| it.fd);
        card_rule!(
            descriptor.is_some() || link.get::<ze_external_semaphore_win32_ext_desc_t>().is_some(),
            UnsupportedFeature,
            "{link} does not name a semaphore"
        );
        let name = ze_external_semaphore_ext_flag_t(desc.flags).name();
        card_rule!(
            name.is_some(),
            InvalidArgument,
            "{:#x} is not one kind of semaphore",
            desc.flags
        );
        let kind = match desc.flags {
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD => Some(SemaphoreKind::Binary),
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_FD => {
                Some(SemaphoreKind::Timeline)
            }
            _ => None,
        };
        let (descriptor, kind) = descriptor.zip(kind).ok_or_else(|| {
            error!(UnsupportedFeature, "that kind of semaphore is for Windows").as_on_a_card()
        })?;
        out.set(handles::create(Semaphore::import(descriptor, kind)?)?)
    }

    pub fn zeDeviceReleaseExternalSemaphoreExt(semaphore: Owned<Semaphore>) -> Result<()> {
        semaphore.destroy().map(drop)
    }

    pub fn zeCommandListAppendSignalExternalSemaphoreExt(
        list: Arc<List>,
        _: u32,
        semaphores: Handles<Arc<Semaphore>>,
        values: &[ze_external_semaphore_signal_params_ext_t],
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        ensure_takes_semaphores(&list)?;
        let pairs = semaphores.into_iter().zip(values.iter().map(|it| it.value));
        list.append(SignalSemaphores(pairs.collect()), Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendWaitExternalSemaphoreExt(
        list: Arc<List>,
        _: u32,
        semaphores: Handles<Arc<Semaphore>>,
        values: &[ze_external_semaphore_wait_params_ext_t],
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        ensure_takes_semaphores(&list)?;
        let pairs = semaphores.into_iter().zip(values.iter().map(|it| it.value));
        list.append(WaitForSemaphores(pairs.collect()), Dependencies { signal, waits })
    }
}

fn ensure_takes_semaphores(list: &List) -> Result<()> {
    card_rule!(
        list.is_immediate(),
        UnsupportedFeature,
        "only an immediate list can use an external semaphore"
    );
    Ok(())
}

fn condition(desc: &zex_wait_on_mem_desc_t) -> Result<Condition> {
    Ok(match desc.actionFlag {
        ZEX_WAIT_ON_MEMORY_FLAG_EQUAL => Ordering::is_eq,
        ZEX_WAIT_ON_MEMORY_FLAG_NOT_EQUAL => Ordering::is_ne,
        ZEX_WAIT_ON_MEMORY_FLAG_GREATER_THAN => Ordering::is_gt,
        ZEX_WAIT_ON_MEMORY_FLAG_GREATER_THAN_EQUAL => Ordering::is_ge,
        ZEX_WAIT_ON_MEMORY_FLAG_LESSER_THAN => Ordering::is_lt,
        ZEX_WAIT_ON_MEMORY_FLAG_LESSER_THAN_EQUAL => Ordering::is_le,
        other => {
            return Err(error!(InvalidArgument, "{other:#x} is not one comparison").as_on_a_card());
        }
    })
}
