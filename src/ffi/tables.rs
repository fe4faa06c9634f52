//! The dispatch tables: copied out by the getters, and shown to the loader by every handle.

use zemock_abi::*;

use super::call::Function;
use super::exports;
use super::header::{Header, Pointer};
use zemock_runtime::Result;

/// The API level of the function list.
const VERSION: ze_api_version_t = ZE_API_VERSION_CURRENT;

/// The layout of `ze_dditable_driver_t` and its three siblings.
#[repr(C)]
struct ApiTables<const N: usize> {
    version: ze_api_version_t,
    is_valid: u8,
    tables: [Pointer; N],
}

macro_rules! tables {
    ($($api:ident { $($getter:ident { $($function:ident = $since:literal,)* })* })*) => {$(
        mod $api {
            use super::*;

            $(mod $getter {
                use super::*;

                pub static SLOTS: &[Pointer] = &[$(Pointer(exports::$function as _)),*];

                #[unsafe(no_mangle)]
                unsafe extern "C" fn $getter(version: ze_api_version_t, table: *mut Pointer) -> ze_result_t {
                    static FUNCTION: Function = Function::new(stringify!($getter));
                    exports::answer(&FUNCTION, &|| {
                        exports::forward!($getter(version: ze_api_version_t, table: *mut Pointer) -> ze_result_t);
                        // SAFETY: the caller's table has the slots of the version that it asks for.
                        unsafe { fill(version, table, SLOTS, &[$($since),*]) }.map(|()| ZE_RESULT_SUCCESS)
                    })
                }
            })*

            static TABLES: ApiTables<{ [$(stringify!($getter)),*].len() }> = ApiTables {
                version: VERSION,
                is_valid: 1,
                tables: [$(Pointer($getter::SLOTS.as_ptr().cast())),*],
            };
            pub const ADDRESS: Pointer = Pointer((&raw const TABLES).cast());
        }
    )*};
}
for_each_table!(tables);

/// What every handle starts with.
pub const HEADER: Header = Header([ze::ADDRESS, zet::ADDRESS, zes::ADDRESS, zer::ADDRESS]);

/// Writes only the slots that exist at `version`: an old loader's table has no room for more.
///
/// # Safety
/// `table` is null, or has room for those slots.
#[inline(never)]
pub unsafe fn fill(
    version: ze_api_version_t,
    table: *mut Pointer,
    slots: &[Pointer],
    since: &[u16],
) -> Result<()> {
    ensure!(!table.is_null(), NullPointer, "pDdiTable is null");
    let major = version.0 >> 16;
    ensure!(major == 1, UnsupportedVersion, "API version {major} is asked for, and we have 1");
    for (index, (&slot, &minor)) in slots.iter().zip(since).enumerate() {
        if version.0 >= make_version(1, minor) {
            // SAFETY: the caller's contract.
            unsafe { table.add(index).write(slot) };
        }
    }
    Ok(())
}
