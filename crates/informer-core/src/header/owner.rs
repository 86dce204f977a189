//! A reference to an owner.

/// A reference from an object to one that owns it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    api_version: Box<str>,
    kind: Box<str>,
    name: Box<str>,
    uid: Box<str>,
    controller: bool,
}

impl Owner {
    /// An owner that does not manage the object.
    pub fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(Box::from);
        Self { api_version, kind, name, uid, controller: false }
    }

    /// Marks this owner as the one that manages the object.
    #[must_use]
    pub fn controlling(mut self) -> Self {
        self.controller = true;
        self
    }

    /// The owner's group and version, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The owner's kind, such as `ReplicaSet`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The owner's name. It is in the owned object's namespace, or in none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The owner's uid.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Whether this owner manages the object.
    pub fn is_controller(&self) -> bool {
        self.controller
    }
}
