//! From a name that was typed to a resource, however long the server is away.

use std::time::Duration;

use informer_http::internal::Backoff;
use informer_http::{ApiResource, Discovery, Error, ErrorKind};
use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Tells `failed` of each try that fails. An unknown name ends it, and with `gives_up` so does a
/// refusal that lasts.
pub(crate) async fn resolve(
    discovery: &Discovery,
    name: &str,
    gives_up: bool,
    mut failed: impl FnMut(&Error),
) -> Result<ApiResource, Error> {
    let (mut is_first, mut doubt_until) = (true, None);
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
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
            // With a code it is discovery itself that is missing, as behind a proxy that is starting.
            ErrorKind::NotFound if error.code().is_none() && is_first => true,
            ErrorKind::NotFound if error.code().is_none() => is_past(&error, &mut doubt_until),
            ErrorKind::NotFound | ErrorKind::Refused => {
                gives_up && is_past(&error, &mut doubt_until)
            }
            _ => {
                doubt_until = None;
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

fn is_past(error: &Error, doubt_until: &mut Option<Instant>) -> bool {
    let patience = error.kind().patience().unwrap_or_default();
    *doubt_until.get_or_insert(Instant::now() + patience) <= Instant::now()
}
