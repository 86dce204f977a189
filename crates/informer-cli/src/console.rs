//! Writes notes, logs and a progress line to standard error. The progress line is cleared before
//! anything else is written.

use std::io::{self, IsTerminal, Write};

use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::text::{fit, printable};

/// Whether a progress line is on the screen.
static SHOWN: Mutex<bool> = Mutex::new(false);

/// Prints one line. A write error is ignored, so that the watch continues.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = Log.write_all(format!("{}\n", printable(text.as_ref())).as_bytes());
}

/// Replaces the progress line, on a terminal.
pub(crate) fn show_progress(text: &str) {
    if is_screen(&io::stderr()) {
        let width = terminal_size::terminal_size_of(io::stderr()).map_or(80, |size| size.0.0);
        let mut shown = SHOWN.lock();
        let text = fit(&printable(text), usize::from(width).saturating_sub(1));
        *shown = write!(io::stderr(), "\r{text}\x1b[K").is_ok();
    }
}

pub(crate) fn clear_progress() {
    if std::mem::take(&mut *SHOWN.lock()) {
        let _ = io::stderr().write_all(b"\r\x1b[K");
    }
}

/// Whether a stream understands escape sequences.
pub(crate) fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Without `-v` only the warnings of the server, the kubeconfig and `--cache` are logged, since
/// failures have notes of their own.
pub(crate) fn start_logging(verbosity: u8) {
    let targets = match verbosity {
        0 => ["informer_http", "informer_core::hub::saver", "informer_api::discovery::saved"]
            .into_iter()
            .map(|target| (target, Level::WARN))
            .collect(),
        1 => Targets::new().with_target("informer", Level::DEBUG),
        _ => Targets::new().with_target("informer", Level::TRACE),
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Log).with_target(false);
    let registry = tracing_subscriber::registry().with(targets);
    if verbosity == 0 {
        registry.with(layer.without_time()).init()
    } else {
        registry.with(layer).init()
    }
}

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        clear_progress();
        io::stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
