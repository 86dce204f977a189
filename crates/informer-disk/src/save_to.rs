//! The one option that turns saving on.

use std::sync::Arc;

use informer_api::for_disk::{Archive, Compressed};
use informer_api::{Factory, Resource};
use informer_core::{InformerBuilder, Source, Storage};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Folder;
use crate::directory::Directory;
use crate::file::SavedFile;
use crate::json::AsJson;

/// Makes informers start from the state that an earlier run has saved in a folder, and save theirs.
///
/// | On | It covers | The value's type needs |
/// | --- | --- | --- |
/// | [`Factory`] | The informers that this handle starts from now on, and discovery | Nothing |
/// | [`Resource`] | Its informer, unless that is running already | Nothing |
/// | [`InformerBuilder`], [`Source`] | A `ListWatch` of your own | `Serialize` and `Deserialize` |
///
/// A `ListWatch` of your own is known by its source's name, scope and shard, so set those first.
/// Give it a name that says which server and collection it reads.
pub trait SaveTo: sealed::Sealed + Sized {
    /// Takes a path or a [`Folder`]. It does no I/O: a folder that cannot be used shows in the
    /// informer's status, and stops nothing.
    #[must_use]
    fn save_to(self, folder: impl Into<Folder>) -> Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Factory {}
    impl<T> Sealed for super::Resource<T> {}
    impl<T> Sealed for super::Source<T> {}
    impl<T> Sealed for super::InformerBuilder<T> {}
}

impl SaveTo for Factory {
    fn save_to(self, folder: impl Into<Folder>) -> Self {
        self.with_archive(Arc::new(Files(Directory::new(folder.into()))))
    }
}

impl<T: 'static> SaveTo for Resource<T> {
    fn save_to(self, folder: impl Into<Folder>) -> Self {
        self.with_archive(Arc::new(Files(Directory::new(folder.into()))))
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> SaveTo for Source<T> {
    fn save_to(self, folder: impl Into<Folder>) -> Self {
        let identity = json!(["source", self.description()]).to_string();
        self.storage(AsJson(SavedFile::new(Directory::new(folder.into()), identity)))
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> SaveTo for InformerBuilder<T> {
    fn save_to(self, folder: impl Into<Folder>) -> Self {
        self.map_source(|source| source.save_to(folder))
    }
}

#[derive(Debug)]
struct Files(Arc<Directory>);

impl Archive for Files {
    fn open(&self, identity: String) -> Box<dyn Storage<Compressed>> {
        Box::new(SavedFile::new(self.0.clone(), identity))
    }

    fn includes_secrets(&self) -> bool {
        self.0.options.includes_secrets
    }
}
