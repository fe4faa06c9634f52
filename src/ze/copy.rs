//! Copies, fills and hints about memory.

use crate::ffi::prelude::*;
use zemock_runtime::operation::{Layout, Transfer};

/// Far above the largest that a client uses, which is 128 bytes.
const MAX_PATTERN: usize = 1 << 20;

impl Api {
    pub fn zeCommandListAppendMemoryCopy(
        list: Arc<List>,
        to: Address,
        from: Address,
        size: usize,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        // Intel's driver crashes, even with nothing to copy.
        let has_null = to.0 == 0 || from.0 == 0;
        ensure!(
            list.group.computes() || !has_null,
            NullPointer,
            "a copy engine is given a null pointer"
        );
        list.copy(to, from, size as u64, Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendMemoryCopyWithParameters(
        list: Arc<List>,
        to: Address,
        from: Address,
        size: usize,
        chain: Chain,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        ensure_no_link(chain)?;
        Self::zeCommandListAppendMemoryCopy(list, to, from, size, signal, count, waits)
    }

    pub fn zeCommandListAppendMemoryCopyFromContext(
        list: Arc<List>,
        to: Address,
        _: Arc<Context>,
        from: Address,
        size: usize,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        Self::zeCommandListAppendMemoryCopy(list, to, from, size, signal, count, waits)
    }

    pub fn zeCommandListAppendMemoryCopyRegion(
        list: Arc<List>,
        to: Address,
        to_region: &ze_copy_region_t,
        to_pitch: u32,
        to_slice_pitch: u32,
        from: Address,
        from_region: &ze_copy_region_t,
        from_pitch: u32,
        from_slice_pitch: u32,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let layout = |base, region: &ze_copy_region_t, row: u32, slice: u32| {
            // Intel's driver aborts.
            ensure!(
                row > 0 || slice == 0,
                InvalidArgument,
                "a slice pitch of {slice} has no row pitch"
            );
            let origin = [region.originX, region.originY, region.originZ];
            let layout = Layout { base, origin, row_pitch: row.into(), slice_pitch: slice.into() };
            // A compute engine takes a pitch of 0 as it is, so that every row is the first.
            Ok(if list.group.computes() {
                layout
            } else {
                layout.or_packed(from_region.width, from_region.height)
            })
        };
        let to = layout(to, to_region, to_pitch, to_slice_pitch)?;
        let from = layout(from, from_region, from_pitch, from_slice_pitch)?;
        // As in Intel's driver, the source says how much is copied.
        let extent = [from_region.width, from_region.height, from_region.depth];
        list.append(
            Transfer::region(list.memory(), to, from, extent)?,
            Dependencies { signal, waits },
        )
    }

    /// # Safety
    /// `pattern` is null, or points to `pattern_size` bytes.
    pub unsafe fn zeCommandListAppendMemoryFill(
        list: Arc<List>,
        to: Address,
        pattern: *const c_void,
        pattern_size: usize,
        size: usize,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let is_fit = pattern_size.is_power_of_two();
        card_rule!(
            is_fit,
            InvalidSize,
            "the pattern has {pattern_size} bytes, which is not a power of two"
        );
        // SAFETY: the caller's contract.
        unsafe { fill(&list, to, pattern, pattern_size, size, Dependencies { signal, waits }) }
    }

    /// Unlike the plain fill, this takes a pattern of any size.
    ///
    /// # Safety
    /// As for the plain fill.
    pub unsafe fn zeCommandListAppendMemoryFillWithParameters(
        list: Arc<List>,
        to: Address,
        pattern: *const c_void,
        pattern_size: usize,
        size: usize,
        chain: Chain,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        ensure_no_link(chain)?;
        // SAFETY: the caller's contract.
        unsafe { fill(&list, to, pattern, pattern_size, size, Dependencies { signal, waits }) }
    }

    /// Intel's older form, which checks more, and has its signal last.
    ///
    /// # Safety
    /// `waits` is null, or has `count` handles.
    pub unsafe fn zexCommandListAppendMemoryCopyWithParameters(
        list: Arc<List>,
        to: Address,
        from: Address,
        size: usize,
        chain: Chain,
        count: u32,
        waits: *mut ze_event_handle_t,
        signal: SignalEvent,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let waits = unsafe { check_older_form([to, from], count, waits) }?;
        Self::zeCommandListAppendMemoryCopyWithParameters(
            list, to, from, size, chain, signal, count, waits,
        )
    }

    /// # Safety
    /// As for the plain fill, and the older form of a copy.
    pub unsafe fn zexCommandListAppendMemoryFillWithParameters(
        list: Arc<List>,
        to: Address,
        pattern: *const c_void,
        pattern_size: usize,
        size: usize,
        chain: Chain,
        signal: SignalEvent,
        count: u32,
        waits: *mut ze_event_handle_t,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            let waits = check_older_form([to, Address(pattern as u64)], count, waits)?;
            Self::zeCommandListAppendMemoryFillWithParameters(
                list,
                to,
                pattern,
                pattern_size,
                size,
                chain,
                signal,
                count,
                waits,
            )
        }
    }

    pub fn zeCommandListAppendMemoryPrefetch(
        list: Arc<List>,
        address: Address,
        _: usize,
    ) -> Result<()> {
        list.context.prefetch(list.device(), address)
    }

    /// Advice changes nothing here, and Intel's driver checks none of it.
    pub fn zeCommandListAppendMemAdvise(
        list: Arc<List>,
        device: &Arc<Device>,
        _: Address,
        _: usize,
        _: ze_memory_advice_t,
    ) -> Result<()> {
        list.context.ensure_usable(device)
    }
}

/// # Safety
/// `waits` is null, or has `count` handles.
unsafe fn check_older_form(
    pointers: [Address; 2],
    count: u32,
    waits: *mut ze_event_handle_t,
) -> Result<WaitEvents> {
    card_rule!(
        pointers.iter().all(|it| it.0 != 0),
        NullPointer,
        "the source or the destination is null"
    );
    card_rule!(count == 0 || !waits.is_null(), InvalidSize, "phWaitEvents is null");
    // SAFETY: the caller's contract.
    unsafe { Decode::decode(waits, Parameter { name: "phWaitEvents", length: count as usize }) }
}

fn ensure_no_link(chain: Chain) -> Result<()> {
    let refused =
        |link| Err(error!(UnsupportedFeature, "a copy or fill cannot have {link}").as_on_a_card());
    chain.first().map_or(Ok(()), refused)
}

/// # Safety
/// `pattern` is null, or points to `pattern_size` bytes.
unsafe fn fill(
    list: &List,
    to: Address,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
    events: Dependencies,
) -> Result<()> {
    ensure!(
        pattern_size <= MAX_PATTERN,
        InvalidSize,
        "the pattern has {pattern_size} bytes, and the limit is {MAX_PATTERN}"
    );
    // SAFETY: the caller's contract.
    list.fill(to, size as u64, unsafe { slice(pattern.cast(), pattern_size, "pattern") }?, events)
}
