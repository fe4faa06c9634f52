//! The library's place on disk, and the variables that name it.

use crate::{User, printed};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// The library that `zemock env` preloads, after the shell commands `setup`.
fn library(user: &User, setup: &str) -> PathBuf {
    printed(
        &mut user.shell(&format!(r#"{setup}; eval "$("$ZEMOCK" env)"; printf %s "$LD_PRELOAD""#)),
    )
    .into()
}

#[test]
fn the_library_is_cached_privately_and_repaired() {
    let user = User::new();
    let path = library(&user, ":");
    assert!(
        path.starts_with(user.path(".cache/zemock")) && path.ends_with("libzemock.so"),
        "{path:?}"
    );
    assert_eq!(
        fs::metadata(user.path(".cache/zemock")).unwrap().permissions().mode() & 0o777,
        0o700
    );

    let whole = fs::read(&path).unwrap();
    for damaged in [&whole[..whole.len() / 2], &vec![0; whole.len()]] {
        fs::remove_file(&path).unwrap();
        fs::write(&path, damaged).unwrap();
        assert_eq!(library(&user, ":"), path);
        assert!(fs::read(&path).unwrap() == whole);
    }
}

#[test]
fn first_runs_may_race() {
    let user = User::new();
    let paths = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| library(&user, ":"))).map(|thread| thread.join().unwrap())
    });
    assert!(paths.iter().all(|path| *path == paths[0]));
    assert_eq!(fs::read_dir(paths[0].parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn unfit_folders_are_passed_over() {
    let user = User::new();
    user.write("file", "");
    fs::create_dir_all(user.path("open/zemock")).unwrap();
    fs::set_permissions(user.path("open/zemock"), Permissions::from_mode(0o777)).unwrap();
    let fallback = user.path(format!("zemock-{}", rustix::process::geteuid().as_raw()));
    for cache in ["with space", "with:colon", "$LIB", "file", "open"] {
        let path = library(&user, &format!(r#"export XDG_CACHE_HOME="$HOME"'{cache}'"#));
        assert!(path.starts_with(&fallback), "{cache}: {path:?}");
    }
}

#[test]
fn env_is_safe_to_eval_twice_and_keeps_what_was_set() {
    let user = User::new();
    let name = "it's a \"$(touch x)\" `touch x`\n!.toml";
    user.write(name, "version = 1\ndriver.device.model = 'npu'");
    let script = r#"eval "$("$ZEMOCK" env -t "$NAME")"; eval "$("$ZEMOCK" env)"
                    exec printenv -0 ZEMOCK_TOPOLOGY LD_PRELOAD ASAN_OPTIONS"#;
    let inherited =
        [("NAME", name), ("LD_PRELOAD", "libm.so.6 libc.so.6"), ("ASAN_OPTIONS", "log_path='a b'")];
    let values = printed(user.shell(script).envs(inherited));
    let expected = [
        user.path(name).display().to_string(),
        format!("libm.so.6:libc.so.6:{}", library(&user, ":").display()),
        "verify_asan_link_order=0:log_path='a b'".to_owned(),
    ];
    assert_eq!(values.split_terminator('\0').collect::<Vec<_>>(), expected);
    assert!(!user.path("x").exists());
}
