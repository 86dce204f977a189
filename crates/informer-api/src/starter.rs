//! What a discovering factory and its sources need of the factory that made them.

use std::sync::Arc;
use std::time::Duration;

use informer_core::{Informer, Resync, Sources};

use super::{Factory, Group, Member, Plan, Version};
use crate::Resource;
use crate::resource::Selection;

impl Factory {
    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    /// The same, without the hold on this factory's informers, so that it can be held in turn.
    pub(crate) fn detached(&self) -> Self {
        Self { informers: Arc::default(), groups: Arc::default(), ..self.clone() }
    }

    /// The same, and no view.
    pub(crate) fn detached_whole(&self) -> Self {
        Self { view: None, ..self.detached() }
    }

    /// Each server by itself, with its name, which is empty if there is but one.
    pub(crate) fn servers(&self) -> impl Iterator<Item = (Arc<str>, Self)> {
        self.members.iter().map(|member| {
            let discovery = match self.logical {
                true => member.connection.discovery.in_logical_cluster(super::WILDCARD),
                false => member.connection.discovery.clone(),
            };
            let members = [member.clone()].into();
            (member.cluster.clone(), Self { members, discovery, ..self.detached_whole() })
        })
    }

    /// Keeps a group running, and includes it in waits and in the shutdown.
    pub(crate) fn adopt(&self, group: Arc<dyn Group>) {
        let mut groups = self.groups.lock();
        groups.retain(|other| !other.is_stopped());
        groups.push(group);
    }

    /// An informer that nobody shares or waits for, free of selectors and of periodic resyncs.
    pub(crate) fn own_informer<T: Send + Sync + 'static>(
        &self,
        resource: Resource<T>,
    ) -> Informer<T> {
        let mut plain = Self { selection: Selection::default(), ..self.detached() };
        let members = self.members.iter().cloned();
        plain.members =
            members.map(|each| Member { selection: Selection::default(), ..each }).collect();
        let plain = plain.resync_every(Duration::ZERO, Resync::FromCache);
        plain.resync_every(Duration::ZERO, Resync::FromServer).informer(resource)
    }

    pub(crate) fn empty_informer<T: Send + Sync + 'static>(
        &self,
        name: String,
    ) -> (Informer<T>, Sources<T>) {
        let (informer, sources) = Informer::empty(name, self.settings.clone());
        // A cluster exists even while it gives this informer no source.
        let name = |member| if self.logical { super::WILDCARD } else { member };
        sources.add_clusters(self.members.iter().map(|member| name(&member.cluster)));
        (informer, sources)
    }

    /// Gives an informer the sources of one server.
    pub(crate) fn feed<T: Send + Sync + 'static>(
        &self,
        informer: (&Informer<T>, &Sources<T>),
        member: &Member,
        resource: &Resource<T>,
        version: Version,
    ) -> Arc<Plan<T>> {
        let spec = self.spec_for(member, &resource.spec);
        Plan::start(informer, member, spec, resource.decoder.clone(), version)
    }
}
