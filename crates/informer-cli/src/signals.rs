//! Handles Ctrl-C, a closed output pipe, SIGTERM and SIGUSR1.

use std::process::exit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;

use crate::{cache, console};

/// Exits quietly on Ctrl-C or once nobody reads the output, even while a write is blocked or the
/// cluster is quiet. It first makes the last save of `--cache`, and with `saves` does so on SIGTERM
/// too. The receiver gets a message for each SIGUSR1.
pub(crate) fn listen(saves: bool, waits: bool) -> (mpsc::Receiver<()>, Interruption) {
    let has_begun = Arc::new(AtomicBool::new(false));
    let interruption = Interruption(has_begun.clone());
    tokio::spawn(async move {
        let code = tokio::select! {
            Ok(()) = tokio::signal::ctrl_c() => 130,
            Some(()) = output_closed() => code_for_closed_output(waits).into(),
            Some(()) = terminated(), if saves => 143,
            else => return,
        };
        has_begun.store(true, Ordering::SeqCst);
        cache::save_all().await;
        console::clear_progress();
        exit(code);
    });
    let (sender, resync) = mpsc::channel(1);
    forward_usr1(sender);
    (resync, interruption)
}

/// A closed output is a normal end, unless `--until` still `waits`: then 0 would claim that its
/// condition holds.
pub(crate) fn code_for_closed_output(waits: bool) -> u8 {
    if waits {
        console::note("error: the output was closed before the wait of --until was over");
    }
    waits.into()
}

/// Whether the command is about to exit for one of those reasons.
pub(crate) struct Interruption(Arc<AtomicBool>);

impl Interruption {
    /// The last save stops the informers, which ends the main loop too. That must not decide the exit
    /// code, so this then never returns.
    pub(crate) async fn exit_if_any(&self) {
        if self.0.load(Ordering::SeqCst) {
            std::future::pending().await
        }
    }
}

#[cfg(unix)]
async fn terminated() -> Option<()> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::terminate()).ok()?.recv().await
}

#[cfg(not(unix))]
async fn terminated() -> Option<()> {
    None
}

#[cfg(unix)]
fn forward_usr1(sender: mpsc::Sender<()>) {
    use tokio::signal::unix::{SignalKind, signal};
    if let Ok(mut signals) = signal(SignalKind::user_defined1()) {
        tokio::spawn(async move {
            while signals.recv().await.is_some() && sender.send(()).await.is_ok() {}
        });
    }
}

/// Waits until the reader closes the output pipe. Returns `None` at once if the output is not a
/// pipe.
#[cfg(unix)]
async fn output_closed() -> Option<()> {
    use std::os::fd::AsFd;

    use tokio::io::Interest;
    let output = std::fs::File::from(std::io::stdout().as_fd().try_clone_to_owned().ok()?);
    let is_pipe = std::os::unix::fs::FileTypeExt::is_fifo(&output.metadata().ok()?.file_type());
    // Unchecked, because the checked form would make our own writes to the pipe non-blocking.
    let pipe =
        tokio::net::unix::pipe::Sender::from_file_unchecked(is_pipe.then_some(output)?).ok()?;
    pipe.ready(Interest::ERROR).await.ok().map(drop)
}

#[cfg(not(unix))]
fn forward_usr1(_: mpsc::Sender<()>) {}

#[cfg(not(unix))]
async fn output_closed() -> Option<()> {
    None
}
