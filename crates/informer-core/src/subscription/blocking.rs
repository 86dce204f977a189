//! Running a handler where it may block.

use std::panic::resume_unwind;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

/// Makes an async handler that calls `handler` on a blocking thread, unless `is_removed` by the
/// time that it has one. A panic there becomes a panic of the future.
pub fn off_thread<E: Send + 'static>(
    handler: impl FnMut(E) + Send + 'static,
    is_removed: impl Fn() -> bool + Send + Sync + 'static,
) -> impl FnMut(E) -> BoxFuture<'static, ()> + Send + 'static {
    let shared = Arc::new((Mutex::new(handler), is_removed));
    move |event| {
        let shared = shared.clone();
        let call = tokio::task::spawn_blocking(move || {
            let (handler, is_removed) = &*shared;
            if !is_removed() {
                handler.lock()(event);
            }
        });
        Box::pin(async {
            if let Err(Ok(panic)) = call.await.map_err(|error| error.try_into_panic()) {
                resume_unwind(panic);
            }
        })
    }
}
