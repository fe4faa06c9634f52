//! `.cargo/config.toml` puts each test on a virtual node.

use std::ffi::c_void;
use std::ptr::null_mut;

#[link(name = "ze_loader")]
unsafe extern "C" {
    fn zeInit(flags: u32) -> u32;
    fn zeDriverGet(count: &mut u32, drivers: *mut *mut c_void) -> u32;
    fn zeDeviceGet(driver: *mut c_void, count: &mut u32, devices: *mut *mut c_void) -> u32;
}

#[test]
fn aurora_has_twelve_tiles() {
    let (mut driver, mut tiles) = (null_mut(), 0);
    // SAFETY: each count is the room behind its pointer.
    unsafe {
        assert_eq!(zeInit(0), 0);
        assert_eq!(zeDriverGet(&mut 1, &mut driver), 0);
        assert_eq!(zeDeviceGet(driver, &mut tiles, null_mut()), 0);
    }
    assert_eq!(tiles, 12);
}
