//! Turns the targets on the command line into what one cluster serves.

use std::time::Duration;

use futures_util::future::join_all;
use informer_http::{Error, ErrorKind};
use tokio::time::timeout;

use super::{Follower, Message};
use crate::args::{Format, Target};
use crate::resolve::{Resolved, resolve};
use crate::watched::Watched;
use crate::{console, printer_columns};

/// How long the watch waits for a CRD's printer columns before it starts without them.
const COLUMNS_WAIT: Duration = Duration::from_secs(5);

impl Follower {
    /// One entry for each resource and name, without repeats.
    pub(super) async fn resolve_targets(&self) -> Result<Vec<Watched>, Error> {
        let mut targets: Vec<Target> = self.args.targets.list.iter().rev().cloned().collect();
        let (mut wanted, mut has_many) =
            (Vec::<Watched>::new(), self.args.targets.has_many_resources);
        while let Some(Target { resource: typed, mut name }) = targets.pop() {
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
            // `deploy/web,svc` lists two resources. Only RBAC's names can be expected to have commas.
            if let Some((first, rest)) = name.as_ref().and_then(|name| name.split_once(','))
                && resources[0].group() != "rbac.authorization.k8s.io"
                && let Ok(catalog) = self.cluster.factory.discovery().catalog().await
                && rest.split(',').all(|resource| catalog.resolve_first(resource).is_ok())
            {
                targets
                    .extend(rest.split(',').map(|it| Target { resource: it.into(), name: None }));
                (name, has_many) = (Some(first.to_owned()), true);
            }
            for api in resources {
                if !wanted.iter().any(|known| known.api == api && known.name == name) {
                    let name = name.clone();
                    wanted.push(Watched { name, is_from_category, ..Watched::new(api, false) });
                }
            }
        }
        wanted.iter_mut().for_each(|watched| watched.is_one_of_many = has_many);
        if self.args.output.is_table() {
            let by_resource = wanted.chunk_by_mut(|a, b| a.api == b.api);
            join_all(by_resource.map(|names| self.add_columns(names))).await;
        }
        Ok(wanted)
    }

    /// Many users may not read CRDs, so a failure is worth a warning only with `-o wide`.
    async fn add_columns(&self, names: &mut [Watched]) {
        let (api, wide) = (names[0].api.clone(), matches!(self.args.output, Format::Wide));
        let columns = printer_columns::fetch(&self.cluster.factory, &api, wide);
        let columns = timeout(COLUMNS_WAIT.min(self.time_left()), columns).await;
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
            timeout(self.time_left(), resolve(&discovery, typed, self.args.exits(), failed)).await;
        found.unwrap_or_else(|_| {
            let cause = last_failure
                .map_or("the server has not answered".to_owned(), |error| error.to_string());
            let message = format!("no sync within {:?}: {cause}", self.args.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }
}
