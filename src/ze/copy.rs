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
        list.append(
            Transfer::linear(list.memory(), to, from, size as u64)?,
            Dependencies { signal, waits },
        )
    }

    pub fn zeCommandListAppendMemoryCopyWithParameters(
        list: Arc<List>,
        to: Address,
        from: Address,
        size: usize,
        _: Unchecked,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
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
        let layout = |base, region: &ze_copy_region_t, row: u32, slice: u32| Layout {
            base,
            origin: [region.originX, region.originY, region.originZ],
            row_pitch: row.into(),
            slice_pitch: slice.into(),
        };
        let to = layout(to, to_region, to_pitch, to_slice_pitch);
        let from = layout(from, from_region, from_pitch, from_slice_pitch);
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
        ensure!(
            pattern_size <= MAX_PATTERN,
            InvalidSize,
            "the pattern has {pattern_size} bytes, and the limit is {MAX_PATTERN}"
        );
        // SAFETY: the caller's contract.
        let pattern = unsafe { slice(pattern.cast(), pattern_size, "pattern") }?;
        list.fill(to, size as u64, pattern, Dependencies { signal, waits })
    }

    /// # Safety
    /// As for the plain fill.
    pub unsafe fn zeCommandListAppendMemoryFillWithParameters(
        list: Arc<List>,
        to: Address,
        pattern: *const c_void,
        pattern_size: usize,
        size: usize,
        _: Unchecked,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            Self::zeCommandListAppendMemoryFill(
                list,
                to,
                pattern,
                pattern_size,
                size,
                signal,
                count,
                waits,
            )
        }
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
        let waits = unsafe { check_older_form([to, from], chain, count, waits) }?;
        Self::zeCommandListAppendMemoryCopy(list, to, from, size, signal, count, waits)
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
            let waits = check_older_form([to, Address(pattern as u64)], chain, count, waits)?;
            Self::zeCommandListAppendMemoryFill(
                list,
                to,
                pattern,
                pattern_size,
                size,
                signal,
                count,
                waits,
            )
        }
    }

    pub fn zeCommandListAppendMemoryPrefetch(
        list: Arc<List>,
        address: Address,
        size: usize,
    ) -> Result<()> {
        list.context.check_hint(list.device(), address, size as u64)
    }

    pub fn zeCommandListAppendMemAdvise(
        list: Arc<List>,
        device: &Arc<Device>,
        address: Address,
        size: usize,
        advice: ze_memory_advice_t,
    ) -> Result<()> {
        ensure!(advice.name().is_some(), InvalidEnumeration, "{} is not an advice", advice.0);
        list.context.check_hint(device, address, size as u64)
    }
}

/// # Safety
/// `waits` is null, or has `count` handles.
unsafe fn check_older_form(
    pointers: [Address; 2],
    chain: Chain,
    count: u32,
    waits: *mut ze_event_handle_t,
) -> Result<WaitEvents> {
    card_rule!(
        pointers.iter().all(|it| it.0 != 0),
        NullPointer,
        "the source or the destination is null"
    );
    card_rule!(count == 0 || !waits.is_null(), InvalidSize, "phWaitEvents is null");
    card_rule!(
        chain.first().is_none(),
        UnsupportedFeature,
        "no link is known for a copy or a fill"
    );
    // SAFETY: the caller's contract.
    unsafe { Decode::decode(waits, Parameter { name: "phWaitEvents", length: count as usize }) }
}
