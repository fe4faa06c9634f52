//! Checks the machine's own Level Zero loader, which matters when zemock is its driver and not preloaded.

use std::path::Path;

use libloading::Library;

use crate::environment;

pub const DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";
const NAME: &str = "libze_loader.so.1";

pub fn problems() -> Vec<String> {
    let drivers = environment::get(DRIVERS).unwrap_or_default().to_string_lossy().into_owned();
    let absent = drivers.split(',').filter(|path| path.contains('/') && !Path::new(path).is_file());
    let mut problems: Vec<_> =
        absent.map(|path| format!("{DRIVERS} names {path:?}, which is no file")).collect();
    // SAFETY: this is the library that any client would load, and nothing in it is called.
    let is_current = unsafe {
        Library::new(NAME)
            .map(|loader| std::mem::ManuallyDrop::new(loader).get::<fn()>(b"zeInitDrivers").is_ok())
    };
    let why = match is_current {
        Ok(true) => return problems,
        Ok(false) => {
            format!("this machine's {NAME} is too old for SYCL and sysman: it has no zeInitDrivers")
        }
        Err(why) => format!("there is no usable real loader ({why})"),
    };
    problems.push(format!(
        "{why}. `zemock run` does without it, even if a program opens it by its path"
    ));
    problems
}
