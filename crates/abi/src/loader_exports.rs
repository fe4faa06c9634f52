//! The names and the exports of the Level Zero loader itself, which are in none of the API's headers.
//!
//! `zemock-preload` compiles this file too, so it uses nothing but `core`.

use core::ffi::CStr;

/// The name by which programs open the loader, and so ours.
pub const SONAME: &CStr = c"libze_loader.so.1";

/// Whether `dlopen` would find a loader at this path, under any of its versioned names.
pub fn names_the_loader(path: &[u8]) -> bool {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    matches!(
        file.strip_prefix(b"libze_loader.so"),
        Some([] | [b'.', b'1'] | [b'.', b'1', b'.', ..])
    )
}

/// Hands a macro the functions by which clients ask about the loader.
#[macro_export]
macro_rules! for_each_loader_export { ($then:ident) => { $then! {
    fn zeLoaderInit() -> ze_result_t;
    fn zelLoaderGetContext() -> usize;
    fn zelLoaderDriverCheck(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> ze_result_t;
    fn zelLoaderTracingLayerInit(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> ze_result_t;
    fn zelLoaderZerTracingLayerInit(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> ze_result_t;
    fn zelLoaderTracingLayerRegisterExtensionCallback(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> ze_result_t;
    fn zelGetLoaderVersion(version: *mut zel_component_version_t) -> ze_result_t;
    fn zelLoaderGetVersion(version: *mut zel_component_version_t) -> ze_result_t;
    fn zelLoaderGetVersions(num_elems: *mut usize, versions: *mut zel_component_version_t) -> ze_result_t;
    fn zelLoaderGetVersionsInternal(num_elems: *mut usize, versions: *mut zel_component_version_t) -> ze_result_t;
    fn zelLoaderTranslateHandle(handleType: u32, handleIn: usize, handleOut: *mut usize) -> ze_result_t;
    fn zelLoaderTranslateHandleInternal(handleType: u32, handleIn: usize, handleOut: *mut usize) -> ze_result_t;
    fn zelRegisterTeardownCallback(application_callback: usize, loader_callback: *mut TeardownNotice, index: *mut u32) -> ze_result_t;
    fn zelCheckIsLoaderInTearDown() -> bool;
    fn zelSetDriverTeardown() -> ze_result_t;
    fn zelSetDelayLoaderContextTeardown() -> ();
    fn zelLoaderContextTeardown() -> ();
} } }

/// Hands a macro the functions that control the tracing layer.
#[macro_export]
macro_rules! for_each_tracer_export { ($then:ident) => { $then! {
    fn zelEnableTracingLayer() -> ze_result_t;
    fn zelDisableTracingLayer() -> ze_result_t;
    fn zelGetTracingLayerState(enabled: *mut bool) -> ze_result_t;
    fn zelTracerCreate(desc: *const zel_tracer_desc_t, phTracer: *mut zel_tracer_handle_t) -> ze_result_t;
    fn zelTracerDestroy(hTracer: zel_tracer_handle_t) -> ze_result_t;
    fn zelTracerSetPrologues(hTracer: zel_tracer_handle_t, pCoreCbs: *mut ze_callbacks_t) -> ze_result_t;
    fn zelTracerSetEpilogues(hTracer: zel_tracer_handle_t, pCoreCbs: *mut ze_callbacks_t) -> ze_result_t;
    fn zelTracerSetEnabled(hTracer: zel_tracer_handle_t, enable: ze_bool_t) -> ze_result_t;
    fn zelGetTracerApiProcAddrTable(version: ze_api_version_t, pDdiTable: *mut c_void) -> ze_result_t;
    fn zeLoaderGetTracingHandle() -> *mut c_void;
} } }
