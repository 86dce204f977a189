//! Turns the targets on the command line into what one cluster serves.

use std::time::Duration;

use futures_util::future::join_all;
use informer_http::{ApiResource, Error, ErrorKind};
use tokio::time::timeout;

use super::{Follower, Message};
use crate::args::{Format, Target};
use crate::resolve::{Resolved, resolve};
use crate::watched::Watched;
use crate::{console, printer_columns};

/// How long the watch waits for a CRD's printer columns before it starts without them.
const COLUMNS_WAIT: Duration = Duration::from_secs(5);
/// Saved objects are to be printed at once, even if the server does not answer.
const COLUMNS_WAIT_WITH_CACHE: Duration = Duration::from_secs(1);

impl Follower {
    /// One entry for each resource and name, without repeats.
    pub(super) async fn resolve_targets(&self) -> Result<Vec<Watched>, Error> {
        let mut targets: Vec<Target> = self.args.targets.list.iter().rev().cloned().collect();
        let (mut wanted, mut has_many) =
            (Vec::<Watched>::new(), self.args.targets.has_many_resources);
        while let Some(Target { resource: typed, mut name, has_slash }) = targets.pop() {
            let (resources, is_from_category) = match self.resolve(&typed).await? {
                Resolved::Category(members) => (members, true),
                Resolved::Resource(found, others) => {
                    if !others.is_empty() && wanted.iter().all(|known| known.api != found) {
                        let others: Vec<_> = others.iter().map(ToString::to_string).collect();
                        console::note(format!(
                            "warning: the short name {typed:?} is taken as {found}, and could also mean {}",
                            others.join(" or ")
                        ));
                    }
                    (vec![found], false)
                }
            };
            has_many |= is_from_category;
            if let Some((first, rest)) = name.as_ref().and_then(|name| name.split_once(',')) {
                let allows_commas = resources.iter().any(allows_commas);
                if has_slash && (!allows_commas || self.are_resources(rest).await) {
                    let target = |it: &str| Target { resource: it.into(), name: None, has_slash };
                    targets.extend(rest.split(',').map(target));
                    (name, has_many) = (Some(first.to_owned()), true);
                } else if !allows_commas {
                    self.refuse_comma(&typed)?;
                }
            }
            for api in resources {
                if !wanted.iter().any(|known| known.api == api && known.name == name) {
                    let name = name.clone();
                    wanted.push(Watched { name, is_from_category, ..Watched::new(api, false) });
                }
            }
        }
        let has_secrets = wanted.iter().any(|watched| watched.resource == "secrets");
        if has_secrets && self.args.cache.is_some() && !self.args.cache_secrets {
            console::note("warning: Secrets are not saved without --cache-secrets");
        }
        wanted.iter_mut().for_each(|watched| watched.is_one_of_many = has_many);
        if self.args.output.is_table() {
            let by_resource = wanted.chunk_by_mut(|a, b| a.api == b.api);
            join_all(by_resource.map(|names| self.add_columns(names))).await;
        }
        Ok(wanted)
    }

    async fn are_resources(&self, list: &str) -> bool {
        let catalog = self.cluster.factory.discovery().catalog().await;
        catalog.is_ok_and(|it| list.split(',').all(|resource| it.resolve_first(resource).is_ok()))
    }

    /// The name selects nothing. That is an error with `--until`, where it would count as gone.
    fn refuse_comma(&self, resource: &str) -> Result<(), Error> {
        let message = format!("no name of {resource} has a comma: put spaces between names");
        if self.args.until.is_some() {
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        console::note(format!("warning: {message}"));
        Ok(())
    }

    /// Many users may not read CRDs, so a failure is worth a warning only with `-o wide`.
    async fn add_columns(&self, names: &mut [Watched]) {
        let (api, wide) = (names[0].api.clone(), matches!(self.args.output, Format::Wide));
        let wait = if self.args.cache.is_some() { COLUMNS_WAIT_WITH_CACHE } else { COLUMNS_WAIT };
        let columns = printer_columns::fetch(&self.cluster.factory, &api, wide);
        let columns = timeout(wait.min(self.time_left()), columns).await;
        let no_answer = |_| Err(Error::new(ErrorKind::TimedOut, "the server has not answered"));
        match columns.unwrap_or_else(no_answer) {
            Ok(columns) => names.iter_mut().for_each(|each| each.columns.clone_from(&columns)),
            Err(error) if wide => console::note(format!(
                "warning: the printer columns of {api} are left out: {error}"
            )),
            Err(_) => {}
        }
    }

    async fn resolve(&self, typed: &str) -> Result<Resolved, Error> {
        let mut last_failure = None;
        let failed = |error: &Error| {
            last_failure = Some(error.clone());
            let _skipped_if_busy = self
                .messages
                .try_send(Message::DiscoveryFailed(self.cluster.clone(), error.clone()));
        };
        let discovery = self.cluster.factory.discovery();
        let found =
            resolve(&discovery, typed, self.args.exits(), self.args.cache.is_some(), failed);
        let found = timeout(self.time_left(), found).await;
        found.unwrap_or_else(|_| {
            let cause = last_failure
                .map_or("the server has not answered".to_owned(), |error| error.to_string());
            let message = format!("no sync within {:?}: {cause}", self.args.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }
}

/// Most types need a DNS name. These take nearly any text that can be a part of a URL's path.
fn allows_commas(resource: &ApiResource) -> bool {
    matches!(resource.group(), "rbac.authorization.k8s.io" | "certificates.k8s.io")
        || resource.plural() == "events"
}
