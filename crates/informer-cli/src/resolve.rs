//! Resolves a resource name from the command line, and retries while the server is unavailable.

use std::time::Duration;

use informer_http::internal::Backoff;
use informer_http::{ApiResource, Discovery, Error, ErrorKind};
use tokio::time::{Instant, sleep};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// Calls `failed` for each attempt that will be retried. It fails on an unknown name, and with
/// `gives_up` also if the server keeps refusing.
pub(crate) async fn resolve(
    discovery: &Discovery,
    name: &str,
    gives_up: bool,
    mut failed: impl FnMut(&Error),
) -> Result<ApiResource, Error> {
    let (mut is_first, mut give_up_at) = (true, None);
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    loop {
        let error = match discovery.resolve_first(name).await {
            Ok(found) if found.supports("list") && found.supports("watch") => return Ok(found),
            Ok(found) => {
                let verbs = found.verbs().join(", ");
                let message =
                    format!("{} cannot be watched: the server offers only {verbs}", found.plural());
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            Err(error) => error,
        };
        let is_final = match error.kind() {
            ErrorKind::Invalid => true,
            // Without an HTTP code, the name is unknown. With one, discovery itself answered 404,
            // as it can behind a proxy that is starting.
            ErrorKind::NotFound if error.code().is_none() && is_first => true,
            ErrorKind::NotFound if error.code().is_none() => has_lasted(&error, &mut give_up_at),
            ErrorKind::NotFound | ErrorKind::Refused => {
                gives_up && has_lasted(&error, &mut give_up_at)
            }
            _ => {
                give_up_at = None;
                false
            }
        };
        if is_final {
            return Err(error);
        }
        failed(&error);
        is_first = false;
        sleep(backoff.after(&error)).await;
    }
}

/// Whether failures have gone on for longer than a temporary one would. The first sets the
/// deadline.
fn has_lasted(error: &Error, give_up_at: &mut Option<Instant>) -> bool {
    let patience = error.kind().patience().unwrap_or_default();
    *give_up_at.get_or_insert(Instant::now() + patience) <= Instant::now()
}
