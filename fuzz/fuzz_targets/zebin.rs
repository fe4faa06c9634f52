//! Unpacks any bytes as a binary that was compiled ahead of time.

#![no_main]

use zemock_xe::{IpVersion, execution_environments, unpack};

/// 12.60.7, a Max card.
const CARD: IpVersion = IpVersion(0x030f_0007);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(unpacked) = unpack(bytes, CARD) {
        execution_environments(unpacked.ze_info.unwrap_or_default());
    }
});
