//! Factories that span clusters, and views of one.

use std::sync::Arc;

use informer_core::{Error, ErrorKind};

use super::Factory;
use crate::Discovery;
use crate::connection::Connection;
use crate::resource::Selection;

/// The logical cluster that stands for all of them.
pub(crate) const WILDCARD: &str = "*";

/// One server behind a factory.
#[derive(Clone)]
pub(crate) struct Member {
    /// What its keys are prefixed with, empty for nothing.
    pub(crate) cluster: Arc<str>,
    pub(crate) connection: Arc<Connection>,
    /// The defaults that its own factory had.
    pub(super) selection: Selection,
}

/// Where a request about one object goes.
pub(crate) struct Route<'a> {
    pub(crate) connection: &'a Arc<Connection>,
    pub(crate) logical_cluster: Option<&'a str>,
}

impl Factory {
    /// Joins the factories of several servers. Each informer then has a source on every server,
    /// and keys read `name|namespace/object`. A server that is down keeps its objects in place
    /// and leaves the others live.
    ///
    /// Each server keeps the selectors of its factory, and its namespaces unless the joined
    /// factory or the resource names some. The settings are those of the first. No informer is
    /// shared with the given factories.
    ///
    /// It fails with no server, on a name that is empty, repeated or holds a `|`, and on a factory
    /// that spans clusters already.
    pub fn from_clusters(
        clusters: impl IntoIterator<Item = (impl Into<String>, Factory)>,
    ) -> Result<Self, Error> {
        let (mut members, mut first) = (Vec::<Member>::new(), None);
        for (name, factory) in clusters {
            let name: String = name.into();
            check_name(&name)?;
            if members.iter().any(|member| *member.cluster == name) {
                return Err(invalid(format!("the cluster {name:?} is given twice")));
            }
            if factory.spans_clusters() {
                return Err(invalid(format!("the factory for {name:?} spans clusters already")));
            }
            let (connection, selection) = (&factory.members[0].connection, &factory.selection);
            let (connection, selection) = (connection.clone(), selection.clone());
            members.push(Member { cluster: name.into(), connection, selection });
            first.get_or_insert(factory);
        }
        let first = first.ok_or_else(|| invalid("a factory needs at least one cluster".into()))?;
        let parts =
            members.iter().map(|each| (each.cluster.clone(), each.connection.discovery.clone()));
        Ok(Self {
            discovery: Discovery::union(parts.collect()),
            members: members.into(),
            informers: Arc::default(),
            groups: Arc::default(),
            selection: Selection::default(),
            ..first
        })
    }

    /// kcp's form: each informer is one watch under `/clusters/*/`, and each key takes its cluster
    /// from the object's `kcp.io/cluster` annotation.
    ///
    /// The server's URL must be that of a shard or a virtual workspace, with no `/clusters/` in
    /// it. This fails on a factory that spans clusters already.
    pub fn across_logical_clusters(self) -> Result<Self, Error> {
        if self.spans_clusters() {
            return Err(invalid("this factory spans clusters already".into()));
        }
        let discovery = self.discovery.in_logical_cluster(WILDCARD);
        Ok(Self { logical: true, discovery, ..self })
    }

    /// A view of one cluster. It shares the informers of the whole and hands out their
    /// [views](informer_core::Informer::cluster), so it starts no watch of its own. Its waits,
    /// its list of informers and its discovery are that cluster's, but [`remove`](Self::remove)
    /// and [`shutdown`](Self::shutdown) stop the whole.
    ///
    /// It fails on a name that this factory cannot have. Any logical cluster may come to exist.
    pub fn cluster(&self, name: &str) -> Result<Self, Error> {
        check_name(name)?;
        let Route { connection, logical_cluster } = self.route(Some(name))?;
        let discovery = &connection.discovery;
        let discovery = logical_cluster
            .map_or_else(|| discovery.clone(), |name| discovery.in_logical_cluster(name));
        Ok(Self { view: Some(name.into()), discovery, ..self.clone() })
    }

    /// Whether its keys have a cluster.
    pub(crate) fn spans_clusters(&self) -> bool {
        self.logical || !self.members[0].cluster.is_empty()
    }

    /// Where a key with this cluster leads. In a view, a key may leave the cluster out.
    pub(crate) fn route<'a>(&'a self, cluster: Option<&'a str>) -> Result<Route<'a>, Error> {
        let view = self.view.as_deref();
        if let Some((name, view)) = cluster.zip(view).filter(|(name, view)| name != view) {
            return Err(invalid(format!("the cluster {name:?} is outside this view of {view:?}")));
        }
        let connection = &self.members[0].connection;
        match cluster.or(view) {
            None if self.spans_clusters() => {
                Err(invalid("this factory spans clusters, so a key must name one".into()))
            }
            None => Ok(Route { connection, logical_cluster: None }),
            Some(name) if !self.spans_clusters() => {
                Err(invalid(format!("there is no cluster {name:?}: this factory has one server")))
            }
            Some(WILDCARD) if self.logical => Err(invalid("\"*\" names no single cluster".into())),
            Some(name) if self.logical => Ok(Route { connection, logical_cluster: Some(name) }),
            Some(name) => {
                let member = self.members.iter().find(|member| *member.cluster == *name);
                let member = member.ok_or_else(|| {
                    let known: Vec<_> = self.members.iter().map(|each| &*each.cluster).collect();
                    invalid(format!("there is no cluster {name:?}, only {}", known.join(", ")))
                })?;
                Ok(Route { connection: &member.connection, logical_cluster: None })
            }
        }
    }
}

/// With a `|` in one, the keys of two clusters could be the same text.
fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains('|') {
        return Err(invalid(format!("{name:?} cannot name a cluster: it is empty or holds a `|`")));
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
