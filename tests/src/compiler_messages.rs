//! What the compiler says about the usual mistakes.
//!
//! Each test runs `rustc` on a few lines, against a library that was built for this test binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::rig::unique;

/// Returns the compiler's messages if `code` does not compile.
fn errors(name: &str, library: &Path, code: &str) -> Option<String> {
    let output = env::temp_dir().join(unique(&format!("informer-rustc-{}", std::process::id())));
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2024", "--crate-type=lib", "--emit=metadata", "--out-dir"])
        .arg(&output)
        .arg(format!("--extern={name}={}", library.display()))
        .arg(format!("-Ldependency={}", library.parent().unwrap().display()))
        // The compiler finds the library's source, which it quotes, from the workspace's root.
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("rustc");
    write!(rustc.stdin.take().unwrap(), "use {name}::*;\n{code}").unwrap();
    let result = rustc.wait_with_output().unwrap();
    let _not_made = fs::remove_dir_all(output);
    (!result.status.success()).then(|| String::from_utf8_lossy(&result.stderr).into_owned())
}

/// Whether `library` was built from the checkout. `cargo xtask package` builds copies into the same
/// folder, whose source the compiler cannot find to quote it.
fn is_of_checkout(library: &Path) -> bool {
    let stem = library.file_stem().unwrap().to_string_lossy();
    let sources = library.with_file_name(format!("{}.d", stem.trim_start_matches("lib")));
    fs::read_to_string(sources).is_ok_and(|sources| sources.contains(": crates/"))
}

/// The messages for `code` with `mistake` in place of `cure`. With the cure it has to compile.
fn messages(name: &str, code: &str, cure: &str, mistake: &str) -> String {
    let folder = fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap();
    let mut builds: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    builds.retain(|path| {
        let file = path.file_name().unwrap().to_string_lossy();
        file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib") && is_of_checkout(path)
    });
    builds.sort_by_key(|path| path.metadata().and_then(|it| it.modified()).unwrap());
    // The newest may be from another compiler.
    let library = builds.iter().rev().find(|library| errors(name, library, code).is_none());
    let library = library.unwrap_or_else(|| panic!("{:?}", errors(name, &builds[0], code)));
    errors(name, library, &code.replace(cure, mistake)).expect("the mistake compiles")
}

#[track_caller]
fn assert_says(messages: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(messages.contains(part), "no {part:?} in {messages}"));
}

#[test]
fn the_compiler_says_to_derive_deserialize() {
    let calls = [r#"Resource::<u8>::new("v1", "pods")"#, "other.decode_as::<u8>()"];
    for call in calls {
        let code = format!("pub struct Pod; pub fn f(other: Resource<()>) {{ _ = {call}; }}");
        let parts = ["cannot be decoded as `Pod`", "add `#[derive(serde::Deserialize)]` to `Pod`"];
        assert_says(&messages("informer_api", &code, "u8", "Pod"), &parts);
    }
}

#[test]
fn the_compiler_names_the_value_that_is_not_send_and_what_to_do_with_it() {
    let code = "pub fn f(builder: ControllerBuilder<()>) {
        _ = builder.spawn(|_, count: std::sync::Arc<std::sync::Mutex<u8>>| async move {
            { let mut guard = count.lock().unwrap(); *guard += 1; }
            std::future::pending::<Result<Action, String>>().await
        }, Default::default());
    }";
    let guard = "let mut guard = count.lock().unwrap(); *guard += 1;";
    let messages = messages("informer_controller", code, &format!("{{ {guard} }}"), guard);
    assert_says(&messages, &["guard` maybe used later", "in a block with no `.await`"]);
}

const INDEX: &str = "pub fn f(pods: Informer<String>) { _ = pods.index(|pod| [pod.to_string()]); }";

#[test]
fn the_compiler_says_to_wrap_a_single_index_key() {
    let messages = messages("informer_core", INDEX, "[pod.to_string()]", "pod.to_string()");
    assert_says(&messages, &["Return `[key]`, an `Option` or a `Vec`"]);
}

/// This error comes from the borrow checker, to whose messages a library cannot add.
#[test]
fn the_manual_has_the_cure_under_the_compilers_words_for_a_borrowed_index_key() {
    let words = ["lifetime may not live long enough", "return type of closure is"];
    assert_says(&messages("informer_core", INDEX, "to_string", "as_str"), &words);
    assert_says(include_str!("../../docs/reading.md"), &words);
}
