//! Writes what a call has answered, to be compared.

use std::ffi::c_void;

use zemock_abi::*;

use super::Client;

impl Client {
    /// One answer of the last call. An address in it must have a name.
    pub fn field(&self, name: &str, value: &dyn Show) {
        self.fact(name, self.show(value));
    }

    /// The same, for something that follows from the answer.
    pub fn fact(&self, name: &str, value: impl ToString) {
        self.transcript.iter().for_each(|transcript| transcript.field(name, &value.to_string()));
    }

    /// Every field of a structure that the last call has filled in. `prefix` tells it from others.
    pub fn fields(&self, prefix: &str, record: &dyn Show) {
        let text = self.show(record);
        let (mut depth, mut is_quoted) = (0, false);
        let ends_a_field = |character| {
            is_quoted ^= character == '"';
            depth += i32::from("{[".contains(character)) - i32::from("]}".contains(character));
            character == ',' && depth == 0 && !is_quoted
        };
        for field in text[1..text.len() - 1].split(ends_a_field) {
            let (name, value) = field.trim_start().split_once('=').expect("it is a structure");
            if name != "pNext" {
                self.fact(&format!("{prefix}{name}"), value);
            }
        }
    }

    /// Makes a call that gives one value, and compares that.
    pub fn value<T: Show + Default>(&self, call: impl FnOnce(*mut T) -> ze_result_t) -> Option<T> {
        let mut value = T::default();
        (call(&mut value) == ZE_RESULT_SUCCESS).then(|| self.field("value", &value))?;
        Some(value)
    }

    /// Makes a call that fills in a structure, and compares that.
    pub fn query<T: Show + Tagged>(&self, call: impl FnOnce(*mut T) -> ze_result_t) -> Option<T> {
        self.query_with(T::tagged(), std::ptr::null_mut(), call)
    }

    /// The same, with an `L` chained to it, which is compared too.
    pub fn query_linked<T: Show + Tagged, L: Show + Tagged>(
        &self,
        call: impl FnOnce(*mut T) -> ze_result_t,
    ) {
        let link = self.link(L::tagged());
        if self.query_with(T::tagged(), link, call).is_some() {
            // SAFETY: the link is never freed, and has this type.
            self.fields("link.", unsafe { &*link.cast::<L>() });
        }
    }

    /// The same, with a structure as the caller has it, and a chain.
    pub fn query_with<T: Show + Tagged>(
        &self,
        mut head: T,
        chain: *mut c_void,
        call: impl FnOnce(*mut T) -> ze_result_t,
    ) -> Option<T> {
        let pointer = &raw mut head;
        // SAFETY: a tagged structure starts as this one does.
        unsafe { (*pointer.cast::<ze_base_properties_t>()).pNext = chain };
        (call(pointer) == ZE_RESULT_SUCCESS).then(|| self.fields("", &head))?;
        Some(head)
    }

    /// Asks for the count of some items, and then for the items.
    pub fn all<T: Clone + Default>(
        &self,
        call: impl Fn(*mut u32, *mut T) -> ze_result_t,
    ) -> Vec<T> {
        let mut count = 0;
        call(&mut count, std::ptr::null_mut());
        self.field("count", &count);
        let mut items = vec![T::default(); count as usize];
        call(&mut count, items.as_mut_ptr());
        items
    }

    /// Makes such a call once, with room for none, some or more than all, and gives what it wrote.
    pub fn some<T: Clone>(
        &self,
        blank: T,
        call: impl FnOnce(*mut u32, *mut T) -> ze_result_t,
    ) -> Vec<T> {
        let room = self.pick(&[0, 1, 2, 100]);
        let (mut count, mut items) = (room, vec![blank; 100]);
        let array = if self.one_in(8) { std::ptr::null_mut() } else { items.as_mut_ptr() };
        let is_done = call(&mut count, array) == ZE_RESULT_SUCCESS;
        is_done.then(|| self.fact(&format!("count with room for {room}"), count));
        items.truncate(if is_done && !array.is_null() { count.min(room) as usize } else { 0 });
        items
    }

    pub(super) fn show(&self, value: &dyn Show) -> String {
        let mut printer = Printer::new(zemock_os::address_space::try_read, false);
        printer.argument(value, None);
        self.with_names(&printer.text)
    }
}
