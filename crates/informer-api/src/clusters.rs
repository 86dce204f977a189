//! The servers behind a factory, and the routing of each key to its server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use informer_core::Error;

use crate::connection::Connection;
use crate::discovery::{Discovery, Union};
use crate::failure::invalid;
use crate::resource::Selection;

/// The name of kcp's logical cluster that stands for all of them.
pub(crate) const WILDCARD: &str = "*";

/// One server behind a factory.
#[derive(Clone)]
pub(crate) struct Member {
    /// The cluster name in the keys of its objects. It is empty unless the factory has named
    /// servers.
    pub(crate) cluster: Arc<str>,
    pub(crate) connection: Arc<Connection>,
    /// The namespaces and selectors of the factory that this server came from.
    pub(crate) selection: Selection,
}

/// Where a request about one object goes.
pub(crate) struct Route<'a> {
    pub(crate) connection: &'a Arc<Connection>,
    pub(crate) logical_cluster: Option<&'a str>,
    /// The cluster name for the keys of the objects read there, or empty if keys have none.
    pub(crate) name: &'a str,
}

/// One server, several named servers, or the logical clusters of one kcp. It is a cheap clone.
#[derive(Clone)]
pub(crate) struct Clusters {
    /// There is at least one.
    pub(crate) members: Arc<[Member]>,
    /// Each member's index in `members`, by its cluster.
    pub(crate) positions: Arc<HashMap<Arc<str>, usize>>,
    /// The members' selections without repeats, since most fleets have only one.
    pub(crate) selections: Arc<[Selection]>,
    /// True if the only member is a kcp that is read across its logical clusters.
    pub(crate) is_logical: bool,
    /// In a view, the one cluster that is shown.
    pub(crate) view: Option<Arc<str>>,
    pub(crate) discovery: Discovery,
}

impl Clusters {
    fn new(members: Vec<Member>, discovery: Discovery) -> Self {
        let positions = members.iter().map(|member| member.cluster.clone()).zip(0..).collect();
        #[expect(clippy::mutable_key_type, reason = "a namespace set hashes by its address")]
        let selections: HashSet<_> = members.iter().map(|each| each.selection.clone()).collect();
        let (positions, selections) = (Arc::new(positions), selections.into_iter().collect());
        let members = members.into();
        Self { members, positions, selections, is_logical: false, view: None, discovery }
    }

    pub(crate) fn single(connection: Connection) -> Self {
        let (connection, selection) = (Arc::new(connection), Selection::default());
        let discovery = connection.discovery.clone();
        Self::new(vec![Member { cluster: "".into(), connection, selection }], discovery)
    }

    /// Joins single servers, each with its name and its factory's selection.
    pub(crate) fn join<'a>(
        servers: impl Iterator<Item = (&'a str, &'a Self, &'a Selection)>,
    ) -> Result<Self, Error> {
        let (mut members, mut names) = (Vec::new(), HashSet::new());
        for (name, server, selection) in servers {
            check_name(name)?;
            if !names.insert(name) {
                return Err(invalid(format!("the cluster {name:?} is given twice")));
            }
            if server.spans_clusters() {
                return Err(invalid(format!("the factory for {name:?} spans clusters already")));
            }
            let (connection, selection) = (server.members[0].connection.clone(), selection.clone());
            members.push(Member { cluster: name.into(), connection, selection });
        }
        if members.is_empty() {
            return Err(invalid("a factory needs at least one cluster"));
        }
        let parts =
            members.iter().map(|each| (each.cluster.clone(), each.connection.discovery.clone()));
        let discovery = Discovery::new(Union(parts.collect()));
        Ok(Self::new(members, discovery))
    }

    pub(crate) fn across_logical_clusters(self) -> Result<Self, Error> {
        if self.spans_clusters() {
            return Err(invalid("this factory spans clusters already"));
        }
        let discovery = self.members[0].connection.discovery_in(Some(WILDCARD));
        Ok(Self { is_logical: true, discovery, ..self })
    }

    /// The view of one cluster. It keeps every member, since a view shares the informers of the
    /// whole factory.
    pub(crate) fn view_of(&self, name: &str) -> Result<Self, Error> {
        check_name(name)?;
        let Route { connection, logical_cluster, .. } = self.route(Some(name))?;
        let discovery = connection.discovery_in(logical_cluster);
        Ok(Self { view: Some(name.into()), discovery, ..self.clone() })
    }

    /// One of the members, without the others.
    pub(crate) fn only(&self, member: &Member) -> Self {
        let discovery = member.connection.discovery_in(self.is_logical.then_some(WILDCARD));
        Self { is_logical: self.is_logical, ..Self::new(vec![member.clone()], discovery) }
    }

    /// Whether keys have a cluster.
    fn spans_clusters(&self) -> bool {
        self.is_logical || !self.members[0].cluster.is_empty()
    }

    /// Finds the server for a key with this cluster. In a view, a key may leave the cluster out.
    pub(crate) fn route<'a>(&'a self, cluster: Option<&'a str>) -> Result<Route<'a>, Error> {
        let view = self.view.as_deref();
        if let Some((name, view)) = cluster.zip(view).filter(|(name, view)| name != view) {
            return Err(invalid(format!("the cluster {name:?} is outside this view of {view:?}")));
        }
        let position = match cluster.or(view) {
            None if self.spans_clusters() => {
                return Err(invalid("this factory spans clusters, so a key must name one"));
            }
            Some(name) if !self.spans_clusters() => {
                let message = format!("there is no cluster {name:?}: this factory has one server");
                return Err(invalid(message));
            }
            Some(WILDCARD) if self.is_logical => {
                return Err(invalid("\"*\" names no single cluster"));
            }
            Some(name) if !self.is_logical => *self.positions.get(name).ok_or_else(|| {
                let known: Vec<_> = self.members.iter().map(|each| &*each.cluster).collect();
                invalid(format!("there is no cluster {name:?}, only {}", known.join(", ")))
            })?,
            _ => 0,
        };
        let (connection, name) = (&self.members[position].connection, cluster.or(view));
        let logical_cluster = name.filter(|_| self.is_logical);
        Ok(Route { connection, logical_cluster, name: name.unwrap_or("") })
    }
}

/// A `|` ends the cluster in a key, so a name with one could give two clusters the same keys.
fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains('|') {
        return Err(invalid(format!("{name:?} cannot name a cluster: it is empty or holds a `|`")));
    }
    Ok(())
}
