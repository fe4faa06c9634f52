//! The macros in which `generated/types.rs` is written: one for each kind of C declaration.

/// Handles are integers here because nothing may follow one without checking it first.
macro_rules! handle {
    ($name:ident) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub usize);

        impl crate::Show for $name {
            fn show(&self, printer: &mut crate::Printer) {
                printer.put(format_args!("{:#x}", self.0));
            }

            fn handle(&self) -> Option<usize> {
                Some(self.0)
            }
        }
    };
}

/// An integer newtype, since a caller may pass a value that we have never heard of.
macro_rules! named_values {
    ($name:ident { $($value:ident = $number:literal,)* }) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const NAMES: &[(&str, u32)] = &[$((stringify!($value), $number)),*];

            pub fn name(self) -> Option<&'static str> {
                Self::NAMES.iter().find(|(_, number)| *number == self.0).map(|(name, _)| *name)
            }
        }

        impl crate::Show for $name {
            fn show(&self, printer: &mut crate::Printer) {
                match self.name() {
                    Some(name) => printer.text += name,
                    None => printer.put(format_args!("{:#x}", self.0)),
                }
            }
        }
    };
}

macro_rules! enumeration {
    ($name:ident { $($value:ident = $number:literal,)* }) => {
        named_values!($name { $($value = $number,)* });
        $(pub const $value: $name = $name($number);)*
    };
}

/// Flags are plain integers, like the `_flags_t` fields that hold them.
macro_rules! flags {
    ($name:ident { $($value:ident = $number:literal,)* }) => {
        named_values!($name { $($value = $number,)* });
        $(pub const $value: u32 = $number;)*
    };
}

macro_rules! record {
    (@show struct $self:ident $printer:ident $($field:ident)*) => {
        $printer.record(&[$((stringify!($field), &$self.$field)),*])
    };
    (@show union $self:ident $printer:ident $($field:ident)*) => {
        $printer.text += "{...}"
    };
    ($keyword:tt $name:ident { $($field:ident: $ty:ty,)* }) => {
        impl crate::Show for $name {
            #[inline]
            fn show(&self, printer: &mut crate::Printer) {
                record!(@show $keyword self printer $($field)*);
            }
        }

        #[repr(C)]
        #[derive(Clone, Copy)]
        pub $keyword $name {
            $(pub $field: $ty,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: the fields are numbers, raw pointers and optional function pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    };
}

macro_rules! tagged {
    ($name:ident = $tag:ident) => {
        // SAFETY: the generator tags only records that start with `stype` and `pNext`.
        unsafe impl crate::Tagged for $name {
            const STYPE: u32 = $tag.0;

            fn tagged() -> Self {
                Self { stype: $tag, ..Self::default() }
            }
        }
    };
}

/// A structure of Intel's own, which starts with `stype` and `pNext` and has this tag.
macro_rules! link {
    ($name:ident = $tag:literal { $($field:ident: $ty:ty,)* }) => {
        record!(
            struct $name {
                stype: ze_structure_type_t,
                pNext: *mut c_void,
                $($field: $ty,)*
            }
        );
        const _: () = {
            const TAG: ze_structure_type_t = ze_structure_type_t($tag);
            tagged!($name = TAG);
        };
    };
}
