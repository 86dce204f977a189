//! The sources of one informer: one for each server and namespace.

use std::sync::Arc;

use informer_core::{Informer, Scope, Settings, Source, Sources};

use super::Member;
use super::list_watch::ApiListWatch;
use crate::Collection;
use crate::decode::Reading;
use crate::resource::{Follower, Namespaces, Spec};

struct Plan<T> {
    sources: Sources<T>,
    member: Member,
    collection: Collection,
    reading: Arc<Reading<T>>,
    optional: bool,
}

/// `specs` has one entry for each member.
pub(super) fn start<T: Send + Sync + 'static>(
    members: &[Member],
    specs: &[Spec],
    reading: Reading<T>,
    settings: Settings,
) -> Informer<T> {
    let (informer, sources) = Informer::empty(specs[0].collection.resource_name(), settings);
    let reading = Arc::new(reading);
    for (member, spec) in members.iter().cloned().zip(specs) {
        let collection = spec.selection.narrow(spec.collection.clone());
        let (sources, reading) = (sources.clone(), reading.clone());
        let plan = Plan { sources, member, collection, reading, optional: spec.optional };
        match &spec.selection.namespaces {
            None | Some(Namespaces::All) => plan.add([None]),
            Some(Namespaces::Fixed(names)) => plan.add(names.iter().map(|name| Some(&**name))),
            Some(Namespaces::Changing(set)) => set.follow(Box::new(plan)),
        }
    }
    informer
}

impl<T: Send + Sync + 'static> Plan<T> {
    fn add<'a>(&self, namespaces: impl IntoIterator<Item = Option<&'a str>>) {
        let sources = namespaces.into_iter().map(|namespace| self.source(&self.member, namespace));
        // Members and namespaces are distinct, so this fails only once the informer has stopped.
        let _stopped = self.sources.add(sources);
    }

    fn source(&self, member: &Member, namespace: Option<&str>) -> Source<T> {
        let collection =
            namespace.into_iter().fold(self.collection.clone(), Collection::with_namespace);
        let name = match &*member.cluster {
            "" => collection.to_string(),
            cluster => format!("{collection} on {cluster}"),
        };
        let (connection, reading) = (member.connection.clone(), self.reading.clone());
        let source =
            Source::new(ApiListWatch { connection, collection, reading, absent: false.into() });
        let source = source.name(name).scope(scope(member, namespace));
        if self.optional { source.optional() } else { source }
    }
}

fn scope(member: &Member, namespace: Option<&str>) -> Scope {
    // An empty name would mean all namespaces. It gets a scope of its own, where it fails alone.
    let namespace = namespace.map_or("", |name| if name.is_empty() { "\"\"" } else { name });
    Scope::all().in_cluster(&member.cluster).in_namespace(namespace)
}

impl<T: Send + Sync + 'static> Follower for Plan<T> {
    fn watch(&self, namespaces: &[&str]) {
        self.add(namespaces.iter().copied().map(Some));
    }

    fn unwatch(&self, namespace: &str) {
        self.sources.remove(&scope(&self.member, Some(namespace)));
    }

    fn is_stopped(&self) -> bool {
        self.sources.is_stopped()
    }
}
