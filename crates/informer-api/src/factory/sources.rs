//! The sources of one informer: one for each server and namespace.

use informer_core::{Informer, Scope, Settings, Source, Sources};

use super::Member;
use super::list_watch::ApiListWatch;
use crate::Collection;
use crate::decode::{Decoder, Reading};
use crate::resource::{Follower, Namespaces, Spec};

struct Plan<T> {
    sources: Sources<T>,
    member: Member,
    collection: Collection,
    decoder: Decoder<T>,
    keep_managed_fields: bool,
    optional: bool,
}

/// `specs` has one entry for each member.
pub(super) fn start<T: Send + Sync + 'static>(
    members: &[Member],
    specs: &[Spec],
    decoder: &Decoder<T>,
    settings: Settings,
) -> Informer<T> {
    let (informer, sources) = Informer::empty(specs[0].collection.resource_name(), settings);
    for (member, spec) in members.iter().cloned().zip(specs) {
        let collection = spec.selection.narrow(spec.collection.clone());
        if let Some(observer) = &member.connection.observer {
            observer.informer_started(informer.cluster(&member.cluster).monitor(), &collection);
        }
        let (sources, decoder) = (sources.clone(), decoder.clone());
        let Spec { keep_managed_fields, optional, .. } = *spec;
        let plan = Plan { sources, member, collection, decoder, keep_managed_fields, optional };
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
        let reading = Reading {
            decoder: self.decoder.clone(),
            keep_managed_fields: self.keep_managed_fields,
            logical_clusters: collection.logical_cluster().is_some(),
            limits: member.connection.limits,
        };
        let source = Source::new(ApiListWatch::new(member.connection.clone(), collection, reading));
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
