//! Resolves a resource or a category from the command line, and retries while the server is unavailable.

use std::time::Duration;

use informer_http::internal::Backoff;
use informer_http::{ApiResource, Catalog, Discovery, Error, ErrorKind};
use tokio::time::{Instant, sleep};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// What a word on the command line stands for.
pub(crate) enum Resolved {
    /// With the other resources that have the same short name.
    Resource(ApiResource, Vec<ApiResource>),
    Category(Vec<ApiResource>),
}

/// Calls `failed` for each attempt that will be retried. It fails on an unknown name, and with
/// `gives_up` also if the server keeps refusing. With `may_be_saved`, the first catalog may be from an
/// earlier run, so a name that it lacks is looked up again.
pub(crate) async fn resolve(
    discovery: &Discovery,
    name: &str,
    gives_up: bool,
    may_be_saved: bool,
    mut failed: impl FnMut(&Error),
) -> Result<Resolved, Error> {
    let (mut is_first, mut give_up_at) = (true, None);
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    loop {
        let mut catalog =
            if is_first { discovery.catalog().await } else { discovery.refresh().await };
        if is_first && may_be_saved && catalog.as_ref().is_ok_and(|it| look_up(it, name).is_err()) {
            catalog = discovery.refresh().await;
        }
        let error = match catalog.and_then(|catalog| look_up(&catalog, name)) {
            Ok(Resolved::Resource(found, _)) if !is_watchable(&found) => {
                return Err(unwatchable(&found));
            }
            Ok(resolved) => return Ok(resolved),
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

/// The name of a resource takes priority over that of a category, so that no CRD can take it over.
fn look_up(catalog: &Catalog, name: &str) -> Result<Resolved, Error> {
    match catalog.resolve_all(name) {
        Ok(found) => {
            let (first, mut others) = (found[0].clone(), found[1..].to_vec());
            let is_name = |other: &str| other.eq_ignore_ascii_case(name);
            others.retain(|other| other.short_names().iter().any(|short| is_name(short)));
            Ok(Resolved::Resource(first, others.into_iter().cloned().collect()))
        }
        Err(error) => {
            let members = catalog.in_category(name).into_iter().filter(|it| is_watchable(it));
            let members: Vec<_> = members.cloned().collect();
            if members.is_empty() { Err(error) } else { Ok(Resolved::Category(members)) }
        }
    }
}

fn is_watchable(resource: &ApiResource) -> bool {
    resource.supports("list") && resource.supports("watch")
}

fn unwatchable(resource: &ApiResource) -> Error {
    let offer = match resource.verbs() {
        [] => "no verbs for it".to_owned(),
        verbs => format!("only {}", verbs.join(", ")),
    };
    let message = format!("{} cannot be watched: the server offers {offer}", resource.plural());
    Error::new(ErrorKind::Unsupported, message)
}

/// Whether failures have gone on for longer than a temporary one would. The first sets the
/// deadline.
fn has_lasted(error: &Error, give_up_at: &mut Option<Instant>) -> bool {
    let patience = error.kind().patience().unwrap_or_default();
    *give_up_at.get_or_insert(Instant::now() + patience) <= Instant::now()
}
