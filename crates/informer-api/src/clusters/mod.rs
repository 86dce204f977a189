//! The servers behind a factory, and the routing of each key to its server.

mod members;

use std::collections::HashSet;
use std::sync::Arc;

use informer_core::Error;
use tokio::sync::watch;

pub(crate) use self::members::{ClusterFollower, Member, Members};
use crate::connection::Connection;
use crate::discovery::{Discovery, Union};
use crate::failure::invalid;
use crate::resource::Selection;

/// The name of kcp's logical cluster that stands for all of them.
pub(crate) const WILDCARD: &str = "*";
/// An error about an unknown cluster names this many of the known ones.
const NAMED_IN_ERROR: usize = 20;

/// Where a request about one object goes.
pub(crate) struct Route<'a> {
    pub(crate) connection: Arc<Connection>,
    pub(crate) logical_cluster: Option<&'a str>,
    /// The cluster name for the keys of the objects read there, or empty if keys have none.
    pub(crate) name: &'a str,
}

/// One server, several named servers, or the logical clusters of one kcp. It is a cheap clone.
#[derive(Clone)]
pub(crate) struct Clusters {
    pub(crate) members: Members,
    /// The members' selections without repeats, since most fleets have only one. It is `None` if
    /// the members can change.
    pub(crate) selections: Option<Arc<[Selection]>>,
    has_names: bool,
    /// True if the only member is a kcp that is read across its logical clusters.
    pub(crate) is_logical: bool,
    /// In a view, the one cluster that is shown.
    pub(crate) view: Option<Arc<str>>,
    discovery: Discovery,
    /// Nothing is sent. A provider learns from the closing of this channel that it is not needed.
    users: watch::Sender<()>,
}

impl Clusters {
    /// Named servers, of which there are none yet.
    pub(crate) fn changing() -> Self {
        let members = Members::default();
        let discovery = Discovery::new(Union(Box::new({
            let members = members.clone();
            move || members.discoveries()
        })));
        Self {
            members,
            selections: None,
            has_names: true,
            is_logical: false,
            view: None,
            discovery,
            users: watch::Sender::new(()),
        }
    }

    pub(crate) fn single(connection: Connection) -> Self {
        let discovery = connection.discovery.clone();
        Self::of_one("", (Arc::new(connection), Selection::default()), discovery)
    }

    fn of_one(name: &str, server: (Arc<Connection>, Selection), discovery: Discovery) -> Self {
        let (members, selections) = (Members::default(), Some([server.1.clone()].into()));
        members.set(name, Some(server));
        let has_names = !name.is_empty();
        Self {
            members,
            selections,
            has_names,
            is_logical: false,
            view: None,
            discovery,
            users: watch::Sender::new(()),
        }
    }

    /// Joins single servers, each with its name and its factory's selection.
    pub(crate) fn join<'a>(
        servers: impl Iterator<Item = (&'a str, &'a Self, &'a Selection)>,
    ) -> Result<Self, Error> {
        #[expect(clippy::mutable_key_type, reason = "a namespace set hashes by its address")]
        let mut selections = HashSet::new();
        let joined = Self::changing();
        for (name, server, selection) in servers {
            if joined.members.get(name).is_some() {
                return Err(invalid(format!("the cluster {name:?} is given twice")));
            }
            joined.insert(name, server, selection)?;
            selections.insert(selection.clone());
        }
        if selections.is_empty() {
            return Err(invalid("a factory needs at least one cluster"));
        }
        Ok(Self { selections: Some(selections.into_iter().collect()), ..joined })
    }

    /// Adds a single server under this name, or replaces the one that has it.
    pub(crate) fn insert(
        &self,
        name: &str,
        server: &Self,
        selection: &Selection,
    ) -> Result<(), Error> {
        check_name(name)?;
        let spans = |_| invalid(format!("the factory for {name:?} spans clusters already"));
        let connection = server.unnamed_connection().map_err(spans)?;
        self.set(name, Some((connection, selection.clone())));
        Ok(())
    }

    /// Returns whether there was such a cluster.
    pub(crate) fn remove(&self, name: &str) -> bool {
        self.set(name, None)
    }

    fn set(&self, name: &str, server: Option<(Arc<Connection>, Selection)>) -> bool {
        self.members.set_problem(name, None);
        let has_changed = self.members.set(name, server);
        if has_changed {
            self.discovery.reset();
        }
        has_changed
    }

    /// Records why a cluster could not be set up. If it is a member, it stays as it is.
    pub(crate) fn report_problem(&self, name: &str, error: Error) {
        self.members.set_problem(name, Some(error));
    }

    /// A clone, and a channel that closes once all other clones are dropped.
    pub(crate) fn without_counting_as_user(&self) -> (Self, watch::Receiver<()>) {
        (Self { users: watch::Sender::new(()), ..self.clone() }, self.users.subscribe())
    }

    pub(crate) fn is_changing(&self) -> bool {
        self.selections.is_none()
    }

    pub(crate) fn across_logical_clusters(self) -> Result<Self, Error> {
        let discovery = self.unnamed_connection()?.discovery_in(Some(WILDCARD));
        Ok(Self { is_logical: true, discovery, ..self })
    }

    fn unnamed_connection(&self) -> Result<Arc<Connection>, Error> {
        let member = self.members.get("").filter(|_| !self.is_logical);
        Ok(member.ok_or_else(|| invalid("this factory spans clusters already"))?.connection.clone())
    }

    /// The view of one cluster. It keeps every member, since a view shares the informers of the
    /// whole factory.
    pub(crate) fn view_of(&self, name: &str) -> Result<Self, Error> {
        check_name(name)?;
        let Route { connection, logical_cluster, .. } = self.route(Some(name))?;
        let discovery = match self.is_changing() {
            // A view must follow a replacement, and must not keep a removed cluster's connection.
            true => {
                let (members, name) = (self.members.clone(), Arc::<str>::from(name));
                let of_member = move || Some(members.get(&name)?.connection.discovery.clone());
                let only = move || of_member().map(|it| ("".into(), it)).into_iter().collect();
                Discovery::new(Union(Box::new(only)))
            }
            false => connection.discovery_in(logical_cluster),
        };
        Ok(Self { view: Some(name.into()), discovery, ..self.clone() })
    }

    pub(crate) fn discovery(&self) -> Discovery {
        self.discovery.clone()
    }

    /// One of the members, without the others.
    pub(crate) fn only(&self, member: &Member) -> Self {
        let discovery = member.connection.discovery_in(self.is_logical.then_some(WILDCARD));
        let server = (member.connection.clone(), member.selection.clone());
        Self { is_logical: self.is_logical, ..Self::of_one(&member.cluster, server, discovery) }
    }

    /// Finds the server for a key with this cluster. In a view, a key may leave the cluster out.
    pub(crate) fn route<'a>(&'a self, cluster: Option<&'a str>) -> Result<Route<'a>, Error> {
        let view = self.view.as_deref();
        if let Some((name, view)) = cluster.zip(view).filter(|(name, view)| name != view) {
            return Err(invalid(format!("the cluster {name:?} is outside this view of {view:?}")));
        }
        let (name, keys_have_clusters) = (cluster.or(view), self.has_names || self.is_logical);
        let server = match name {
            None if keys_have_clusters => {
                return Err(invalid("this factory spans clusters, so a key must name one"));
            }
            Some(name) if !keys_have_clusters => {
                let message = format!("there is no cluster {name:?}: this factory has one server");
                return Err(invalid(message));
            }
            Some(WILDCARD) if self.is_logical => {
                return Err(invalid("\"*\" names no single cluster"));
            }
            Some(name) if self.has_names => name,
            _ => "",
        };
        let member = self.members.get(server).ok_or_else(|| self.no_such_cluster(server))?;
        let logical_cluster = name.filter(|_| self.is_logical);
        Ok(Route {
            connection: member.connection.clone(),
            logical_cluster,
            name: name.unwrap_or(""),
        })
    }

    fn no_such_cluster(&self, name: &str) -> Error {
        let members = self.members.list();
        let known: Vec<_> = members.iter().take(NAMED_IN_ERROR).map(|it| &*it.cluster).collect();
        invalid(match members.len() {
            0 => format!("there is no cluster {name:?}, and no other"),
            1..=NAMED_IN_ERROR => {
                format!("there is no cluster {name:?}, only {}", known.join(", "))
            }
            all => format!("there is no cluster {name:?} among the {all} that this factory has"),
        })
    }
}

/// A `|` ends the cluster in a key, so a name with one could give two clusters the same keys.
fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains('|') {
        return Err(invalid(format!("{name:?} cannot name a cluster: it is empty or holds a `|`")));
    }
    Ok(())
}
