//! Reads a collection once, a page at a time, with no cache and no watch.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use informer_core::internal::{RetryAtOnce, cut_short};
use informer_core::{Error, ErrorKind, ListPart, ListRequest, ListWatch, Object};

use crate::Resource;
use crate::read::{ApiListWatch, Version};
use crate::sources::{SourceId, Target};
use crate::starter::Starter;
use crate::write::retrying_if_throttled;

/// A server ends a list request after this long.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The objects of a resource as the server has them now. Made by
/// [`Factory::list`](crate::Factory::list).
///
/// All the pages of one namespace or cluster show the same moment. A server keeps that moment for a
/// few minutes, and a later page fails with [`ErrorKind::Expired`]. An object that does not decode
/// fails its page, with an error that names it. A 429 is retried as a [`Writer`](crate::Writer)
/// retries it.
#[must_use = "nothing is read until `all` or `next_page` is called"]
pub struct Listing<T> {
    resource: Resource<T>,
    page_size: u32,
    /// One for each cluster and namespace that has pages left.
    parts: VecDeque<Part<T>>,
}

struct Part<T> {
    target: Arc<Target>,
    id: SourceId,
    /// It is made for the first page.
    reader: Option<ApiListWatch<T>>,
    page_token: Option<String>,
}

impl<T: Send + Sync + 'static> Listing<T> {
    pub(crate) fn new(starter: &Starter, resource: Resource<T>) -> Self {
        let (clusters, mut parts) = (&starter.clusters, VecDeque::new());
        let view = clusters.view.as_deref();
        let is_shown = |cluster: &str| clusters.is_logical || view.is_none_or(|it| it == cluster);
        for member in clusters.members.list().iter().filter(|member| is_shown(&member.cluster)) {
            let mut target = starter.target(member, &resource.spec, Version::Exact);
            if let Some(view) = view.filter(|_| clusters.is_logical) {
                target = target.in_logical_cluster(view);
            }
            let target = Arc::new(target);
            parts.extend(target.namespaces.list().into_iter().map(|namespace| Part {
                target: target.clone(),
                id: (member.cluster.clone(), namespace),
                reader: None,
                page_token: None,
            }));
        }
        Self { resource, page_size: starter.settings.page_limit(), parts }
    }

    /// Reads the next page, or returns `None` after the last. A page may be empty. Its size is that
    /// of the factory's [settings](informer_core::Settings::page_size).
    ///
    /// After an error or a cancellation, the next call asks for the same page again.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Object<T>>>, Error> {
        let Some(part) = self.parts.front_mut() else { return Ok(None) };
        let Part { target, id, reader, page_token } = part;
        let Resource { spec, decoder, .. } = &self.resource;
        let reader = &*reader.get_or_insert_with(|| target.list_watch(id.1.as_deref(), decoder));
        let request = ListRequest::new().with_limit(self.page_size);
        let request = page_token.iter().fold(request, ListRequest::with_page_token);
        let shard = spec.current_shard();
        let read = || async {
            let (mut list, mut objects) = (reader.list(request.clone()).await?, Vec::new());
            while let Some(part) = list.try_next().await? {
                match part {
                    ListPart::Item(item)
                        if shard.as_ref().is_none_or(|it| it.contains(item.header())) =>
                    {
                        objects.push(item.in_cluster(&id.0).decode()?);
                    }
                    ListPart::Skipped(error) => return Err(error),
                    ListPart::End { next_page, .. } => return Ok((objects, next_page)),
                    _ => {}
                }
            }
            Err(cut_short())
        };
        let (objects, next_page) = loop {
            match retrying_if_throttled(PAGE_TIMEOUT, &read).await {
                Ok(page) => break page,
                // The reader has changed to JSON.
                Err(error) if error.extension::<RetryAtOnce>().is_some() => {}
                Err(error) if error.kind() == ErrorKind::Absent && spec.optional => {
                    break (Vec::new(), None);
                }
                Err(error) => return Err(error.during("list", target.source_name(id))),
            }
        };
        *page_token = next_page.filter(|token| !token.is_empty());
        if page_token.is_none() {
            self.parts.pop_front();
        }
        Ok(Some(objects))
    }

    /// Reads all the remaining pages. It is cancel safe.
    pub async fn all(mut self) -> Result<Vec<Object<T>>, Error> {
        let mut objects = Vec::new();
        while let Some(page) = self.next_page().await? {
            objects.extend(page);
        }
        Ok(objects)
    }
}

impl<T> fmt::Debug for Listing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listing").field(&self.resource).finish()
    }
}
