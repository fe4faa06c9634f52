//! Lets the C boundary give an object the same handle each time that a getter returns it.

/// The handle by which the application knows an object, once it has been given one.
pub type HandleCell = once_cell::sync::OnceCell<usize>;

/// Implements `AsRef<HandleCell>` for types that have the field `handle`.
macro_rules! has_handle_cell {
    ($($object:ty),*) => {$(
        impl AsRef<$crate::handle_cell::HandleCell> for $object {
            fn as_ref(&self) -> &$crate::handle_cell::HandleCell {
                &self.handle
            }
        }
    )*};
}
pub(crate) use has_handle_cell;
