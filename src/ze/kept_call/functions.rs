//! The functions whose calls can be kept, and for each a way to use its arguments again.

use zemock_check::Argument;

use crate::ffi::arguments::Length;
use crate::ffi::prelude::*;

/// One argument of a call: a number, a handle, a pointer or a small structure.
#[derive(Clone, Copy)]
pub struct Value {
    pub name: &'static str,
    bits: [u64; 2],
    /// For an array, the number of elements.
    pub length: usize,
}

impl Value {
    pub fn of(argument: &Argument) -> Self {
        let mut value =
            Self { name: argument.name, bits: [0; 2], length: argument.length.unwrap_or(0) };
        value.set(argument.value);
        value
    }

    /// Takes the bytes of a value, which has the parameter's type or one of the same layout.
    pub fn set(&mut self, value: &dyn Show) {
        let size = size_of_val(value);
        assert!(size <= size_of_val(&self.bits));
        // SAFETY: both have that many bytes, and no type of an argument has padding.
        unsafe { self.bits.as_mut_ptr().cast::<u8>().copy_from((&raw const *value).cast(), size) }
    }

    /// For a handle, a pointer or a size.
    pub fn word(self) -> usize {
        self.bits[0] as usize
    }

    /// # Safety
    /// It holds a `T`.
    pub unsafe fn get<T: Copy>(self) -> T {
        // SAFETY: the caller's contract.
        unsafe { std::mem::transmute_copy(&self.bits) }
    }
}

/// What to do with the arguments of a call.
pub enum Action<'a> {
    /// Makes the call again, on this list.
    Append(&'a Arc<List>),
    /// Hands them to a function of the application's, which takes one more.
    Visit { visitor: *mut c_void, user_data: *mut c_void },
    /// Hands each but the list to a closure.
    Show(&'a mut dyn FnMut(Argument)),
}

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    /// As for [`Call::only_synchronises`].
    pub only_synchronises: bool,
    /// The values must be arguments of this function, and what they point to must still be there.
    pub perform: unsafe fn(&[Value], Action) -> Result<()>,
}

/// Defines `find`, and `if_kept!`, which keeps some code only for the functions that are named here.
macro_rules! kept_functions {
    ($dollar:tt $($only_synchronises:literal: $($name:ident)*;)*) => {
        pub fn find(name: &str) -> Option<Function> {
            match name {
                $($(stringify!($name) => Some(Function {
                    name: stringify!($name),
                    only_synchronises: $only_synchronises,
                    perform: $name,
                }),)*)*
                _ => None,
            }
        }

        macro_rules! if_kept {
            $($(($name $dollar($dollar code:tt)*) => { $dollar($dollar code)* };)*)*
            ($dollar($dollar other:tt)*) => {};
        }
    };
}

// Those of Intel's driver. Any other call on a list that is capturing takes effect at once.
kept_functions! { $
    true:
        zeCommandListAppendBarrier
        zeCommandListAppendEventReset
        zeCommandListAppendMemoryRangesBarrier
        zeCommandListAppendQueryKernelTimestamps
        zeCommandListAppendSignalEvent
        zeCommandListAppendSignalExternalSemaphoreExt
        zeCommandListAppendWaitExternalSemaphoreExt
        zeCommandListAppendWaitOnEvents
        zeCommandListAppendWriteGlobalTimestamp;
    false:
        zeCommandListAppendHostFunction
        zeCommandListAppendImageCopy
        zeCommandListAppendImageCopyFromMemory
        zeCommandListAppendImageCopyFromMemoryExt
        zeCommandListAppendImageCopyRegion
        zeCommandListAppendImageCopyToMemory
        zeCommandListAppendImageCopyToMemoryExt
        zeCommandListAppendLaunchCooperativeKernel
        zeCommandListAppendLaunchKernel
        zeCommandListAppendLaunchKernelIndirect
        zeCommandListAppendLaunchKernelWithArguments
        zeCommandListAppendLaunchKernelWithParameters
        zeCommandListAppendLaunchMultipleKernelsIndirect
        zeCommandListAppendMemAdvise
        zeCommandListAppendMemoryCopy
        zeCommandListAppendMemoryCopyFromContext
        zeCommandListAppendMemoryCopyRegion
        zeCommandListAppendMemoryCopyWithParameters
        zeCommandListAppendMemoryFill
        zeCommandListAppendMemoryFillWithParameters
        zeCommandListAppendMemoryPrefetch
        zeCommandListGetNextCommandIdExp
        zeCommandListGetNextCommandIdWithKernelsExp
        zexCommandListAppendMemoryCopyWithParameters
        zexCommandListAppendMemoryFillWithParameters;
}

macro_rules! perform {
    ($name:ident($list:ident: $list_type:ty $(, $argument:ident: $ty:ty $([$length:ident])?)*)) => {
        unsafe fn $name(values: &[Value], action: Action) -> Result<()> {
            type Visitor = unsafe extern "C" fn($list_type, $($ty,)* *mut c_void) -> ze_result_t;
            let &[$list, $($argument),*] = values else {
                return Err(error!(Internal, "{} has other parameters", stringify!($name)));
            };
            // SAFETY: see `Function::perform`. The application vouches for a visitor's type.
            unsafe {
                $(let $argument: $ty = $argument.get();)*
                match action {
                    Action::Append(list) => Api::$name(list.clone(), $(Decode::decode(
                        $argument,
                        Parameter { name: stringify!($argument), length: 0 $(+ $length.length())? },
                    )?),*),
                    Action::Visit { visitor, user_data } => {
                        let visitor = std::mem::transmute::<*mut c_void, Visitor>(visitor);
                        match visitor($list.get(), $($argument,)* user_data) {
                            ZE_RESULT_SUCCESS => Ok(()),
                            code => Err(Error::answer(code)),
                        }
                    }
                    Action::Show(show) => {
                        $(show(Argument {
                            name: stringify!($argument),
                            value: &$argument,
                            length: None $(.or(Some($length.length())))?,
                        });)*
                        Ok(())
                    }
                }
            }
        }
    };
}

macro_rules! perform_if_kept {
    ($(fn $name:ident($($parameters:tt)*) -> $outcome:ty;)*) => {
        $(if_kept! { $name perform! { $name($($parameters)*) } })*
    };
}
for_each_function!(perform_if_kept);
for_each_intel_function!(perform_if_kept);
