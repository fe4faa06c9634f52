//! The table through which an ICD loader calls us. `cl_khr_icd` fixes each function's position.

use std::ffi::c_void;
use std::sync::LazyLock;

use super::abi::*;
use super::call::{Result, guard, guard_creation};
use super::{build, context, device, platform, program};

/// OpenCL 3.0 has 149 functions. The rest is for those of a later loader.
const LENGTH: usize = 192;

#[repr(C)]
pub struct Table([usize; LENGTH]);

/// A function that fails. `_` stands for each argument before its status: all are integers or pointers.
macro_rules! refused {
    ($name:ident) => {{
        extern "C" fn refusal() -> Status {
            guard(stringify!($name), refuse)
        }
        refusal as *const ()
    }};
    ($name:ident($($argument:tt)*)) => {{
        extern "C" fn refusal($($argument: usize,)* status: Option<&mut Status>) -> Handle {
            guard_creation(stringify!($name), status, refuse)
        }
        refusal as *const ()
    }};
}

pub fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        // A loader finds the table by a call's first object. So the positions that are not listed
        // are reached only with a queue, a buffer, a kernel or the like, and we make none.
        let mut table = [no_such_object as *const () as usize; LENGTH];
        for (position, function) in entries() {
            table[position] = function.addr();
        }
        Table(table)
    });
    &TABLE
}

fn entries() -> Vec<(usize, *const ())> {
    vec![
        (1, platform::clGetPlatformInfo as _),
        (2, device::clGetDeviceIDs as _),
        (3, device::clGetDeviceInfo as _),
        (4, context::clCreateContext as _),
        (5, context::clCreateContextFromType as _),
        (6, context::clRetainContext as _),
        (7, context::clReleaseContext as _),
        (8, context::clGetContextInfo as _),
        (9, refused!(clCreateCommandQueue(_ _ _))),
        (14, refused!(clCreateBuffer(_ _ _ _))),
        (15, refused!(clCreateImage2D(_ _ _ _ _ _ _))),
        (16, refused!(clCreateImage3D(_ _ _ _ _ _ _ _ _))),
        (19, refused!(clGetSupportedImageFormats)),
        (22, refused!(clCreateSampler(_ _ _ _))),
        (26, program::clCreateProgramWithSource as _),
        (27, program::clCreateProgramWithBinary as _),
        (28, program::clRetainProgram as _),
        (29, program::clReleaseProgram as _),
        (30, build::clBuildProgram as _),
        (32, program::clGetProgramInfo as _),
        (33, program::clGetProgramBuildInfo as _),
        (34, refused!(clCreateKernel(_ _))),
        (35, refused!(clCreateKernelsInProgram)),
        (65, no_extension_function as _),
        (66, refused!(clCreateFromGLBuffer(_ _ _))),
        (67, refused!(clCreateFromGLTexture2D(_ _ _ _ _))),
        (68, refused!(clCreateFromGLTexture3D(_ _ _ _ _))),
        (69, refused!(clCreateFromGLRenderbuffer(_ _ _))),
        (74, refused!(clGetGLContextInfoKHR)),
        (84, refused!(clCreateUserEvent(_))),
        (89, refused!(clCreateSubDevicesEXT)),
        (90, device::clRetainDevice as _),
        (91, device::clReleaseDevice as _),
        (92, refused!(clCreateEventFromGLsyncKHR(_ _))),
        (93, device::clCreateSubDevices as _),
        (94, device::clRetainDevice as _),
        (95, device::clReleaseDevice as _),
        (96, refused!(clCreateImage(_ _ _ _ _))),
        (97, refused!(clCreateProgramWithBuiltInKernels(_ _ _ _))),
        (98, build::clCompileProgram as _),
        (99, build::clLinkProgram as _),
        (100, platform::clUnloadPlatformCompiler as _),
        (107, no_extension_function as _),
        (108, refused!(clCreateFromGLTexture(_ _ _ _ _))),
        (119, refused!(clCreateFromEGLImageKHR(_ _ _ _ _))),
        (122, refused!(clCreateEventFromEGLSyncKHR(_ _ _))),
        (123, refused!(clCreateCommandQueueWithProperties(_ _ _))),
        (124, refused!(clCreatePipe(_ _ _ _ _))),
        (126, clSVMAlloc as _),
        (127, refused!(clSVMFree)),
        (133, refused!(clCreateSamplerWithProperties(_ _))),
        (138, refused!(clCreateProgramWithIL(_ _ _))),
        (140, refused!(clGetDeviceAndHostTimer)),
        (141, refused!(clGetHostTimer)),
        (143, refused!(clSetDefaultDeviceCommandQueue)),
        (144, refused!(clSetProgramReleaseCallback)),
        (145, refused!(clSetProgramSpecializationConstant)),
        (146, refused!(clCreateBufferWithProperties(_ _ _ _ _))),
        (147, refused!(clCreateImageWithProperties(_ _ _ _ _ _))),
        (148, refused!(clSetContextDestructorCallback)),
    ]
}

fn refuse<T>() -> Result<T> {
    Err(CL_INVALID_OPERATION
        .because("zemock's OpenCL platform only builds programs; kernels run through Level Zero"))
}

extern "C" fn clSVMAlloc() -> Handle {
    guard_creation("clSVMAlloc", None, refuse)
}

extern "C" fn no_extension_function() -> *const c_void {
    std::ptr::null()
}

extern "C" fn no_such_object() -> Status {
    guard("an OpenCL call", || Err(CL_INVALID_VALUE.because("its first handle has the wrong type")))
}
