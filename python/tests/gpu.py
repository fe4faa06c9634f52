"""Just enough of Level Zero for the inner tests. It starts much sooner than dpnp, and can make mistakes."""

import ctypes
import functools
from ctypes import byref, c_size_t, c_uint32, c_void_p

SUCCESS, DEVICE_LOST, OUT_OF_DEVICE_MEMORY = 0, 0x70000001, 0x70000003

ze = ctypes.CDLL("libze_loader.so.1")


def described(stype: int) -> ctypes.Array[c_uint32]:
    """Any descriptor with default values."""
    return (c_uint32 * 16)(stype)


@functools.cache
def devices() -> tuple[c_void_p, list[c_void_p]]:
    driver, count, handles = c_void_p(), c_uint32(64), (c_void_p * 64)()
    assert ze.zeInit(0) == ze.zeDriverGet(byref(c_uint32(1)), byref(driver)) == SUCCESS
    assert ze.zeDeviceGet(driver, byref(count), handles) == SUCCESS
    return driver, [c_void_p(handle) for handle in handles[: count.value]]


def count() -> int:
    return len(devices()[1])


@functools.cache
def context() -> c_void_p:
    handle = c_void_p()
    assert ze.zeContextCreate(devices()[0], described(0xD), byref(handle)) == SUCCESS
    return handle


def allocate(size: int = 64) -> tuple[int, c_void_p]:
    memory, device = c_void_p(), devices()[1][0]
    return ze.zeMemAllocDevice(context(), described(0x15), c_size_t(size), c_size_t(0), device, byref(memory)), memory


def new_list() -> c_void_p:
    handle = c_void_p()
    assert ze.zeCommandListCreateImmediate(context(), devices()[1][0], described(0xE), byref(handle)) == SUCCESS
    return handle


def fill(commands: c_void_p, memory: c_void_p, size: int) -> int:
    return ze.zeCommandListAppendMemoryFill(commands, memory, b"x", c_size_t(1), c_size_t(size), None, 0, None)


def overrun() -> None:
    fill(new_list(), allocate(64)[1], 65)


def race_without_waiting() -> None:
    """The finding comes only when the second fill has ended."""
    size = 32 << 20
    memory = allocate(size)[1]
    assert fill(new_list(), memory, size) == fill(new_list(), memory, size) == SUCCESS


def works() -> bool:
    (status, memory), commands = allocate(), new_list()
    forever = ctypes.c_uint64(-1)
    return status == fill(commands, memory, 64) == ze.zeCommandListHostSynchronize(commands, forever) == SUCCESS
