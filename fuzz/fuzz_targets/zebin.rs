//! Unpacks any bytes as a binary that was compiled ahead of time.

#![no_main]

use zemock_xe::{IpVersion, simd_sizes, unpack};

/// 12.60.7, a Max card.
const CARD: IpVersion = IpVersion(0x030f_0007);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(unpacked) = unpack(bytes, CARD) {
        simd_sizes(unpacked.ze_info.unwrap_or_default());
    }
});
