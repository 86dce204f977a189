//! Handles Ctrl-C, a closed output pipe and SIGUSR1.

use std::process::exit;

use tokio::sync::mpsc;

use crate::console;

/// Exits quietly on Ctrl-C or once nobody reads the output, even while a write is blocked or the
/// cluster is quiet. The result gets a message for each SIGUSR1.
pub(crate) fn listen() -> mpsc::Receiver<()> {
    tokio::spawn(async {
        let code = tokio::select! {
            Ok(()) = tokio::signal::ctrl_c() => 130,
            Some(()) = output_closed() => 0,
            else => return,
        };
        console::clear_progress();
        exit(code);
    });
    let (sender, resync) = mpsc::channel(1);
    forward_usr1(sender);
    resync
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
