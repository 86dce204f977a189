//! Adding and removing one finalizer, without touching anyone else's.

use informer_core::{Error, ErrorKind, Object};
use serde_json::json;

use super::{Operation, Writer, Written};

/// How often the edit is made anew when another write gets in between.
const ATTEMPTS: u32 = 5;

/// Both read the object from the server and, unless nothing is to be done, patch it on condition
/// that it has not changed since. So they need the rights to get and to patch, and are safe with
/// an `object` from a stale cache. To save the read, first ask your copy's header whether it
/// [has the finalizer](informer_core::Header::has_finalizer).
impl<T: Send + Sync + 'static> Writer<T> {
    /// Keeps the object from going until the finalizer is removed. Add it before making whatever
    /// must be cleaned up. It fails with [`ErrorKind::NotFound`] if the object is gone or has been
    /// replaced by another of its name.
    ///
    /// If this is cancelled, the server may still act on it. It is safe to repeat.
    pub async fn add_finalizer<U>(
        &self,
        object: &Object<U>,
        finalizer: &str,
    ) -> Result<Written<T>, Error> {
        let add = |list: &mut Vec<String>| {
            if !list.iter().any(|other| other == finalizer) {
                list.push(finalizer.to_owned());
            }
        };
        self.edit_finalizers(object, add).await
    }

    /// Lets the object go, as far as this finalizer is concerned. If it is gone already, that is
    /// a success.
    ///
    /// If this is cancelled, the server may still act on it. It is safe to repeat.
    pub async fn remove_finalizer<U>(
        &self,
        object: &Object<U>,
        finalizer: &str,
    ) -> Result<Written<T>, Error> {
        match self.edit_finalizers(object, |list| list.retain(|other| other != finalizer)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Written::gone(object.key().clone(), object.header().uid().map(str::to_owned)))
            }
            answer => answer,
        }
    }

    async fn edit_finalizers<U>(
        &self,
        object: &Object<U>,
        edit: impl Fn(&mut Vec<String>),
    ) -> Result<Written<T>, Error> {
        let (key, uid) = (object.key(), object.header().uid());
        let mut attempts = 0;
        loop {
            let (answer, current) = self.fetch(key).await?;
            if uid.is_some_and(|uid| current.header().uid() != Some(uid)) {
                let error = Error::new(ErrorKind::NotFound, "another object has taken its name");
                return Err(self.explain(error, Operation::MergePatch, None, key));
            }
            let before = answer.finalizers();
            let mut after = before.to_vec();
            edit(&mut after);
            if after == before {
                return Ok(Written::new(&answer, current));
            }
            let version = current.header().resource_version();
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": after}});
            attempts += 1;
            match self.merge_patch(key, &patch).await {
                Err(error) if error.kind() == ErrorKind::Conflict && attempts < ATTEMPTS => {}
                answer => return answer,
            }
        }
    }
}
