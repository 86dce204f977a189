//! Resources for the types of `k8s-openapi` and `kube`.
//!
//! The macros expand in the user's crate, so that we depend on no version of either.

/// The [`Resource`](crate::Resource) for a `k8s-openapi` type: `builtin!(Pod)`.
///
/// Your crate must depend on `k8s-openapi`, in any version.
#[macro_export]
macro_rules! builtin {
    ($type:ty) => {{
        let resource = $crate::Resource::<$type>::new(
            <$type as ::k8s_openapi::Resource>::API_VERSION,
            <$type as ::k8s_openapi::Resource>::URL_PATH_SEGMENT,
        )
        .kind(<$type as ::k8s_openapi::Resource>::KIND)
        .shrink_to_fit();
        let scope = ::std::any::TypeId::of::<<$type as ::k8s_openapi::Resource>::Scope>();
        if scope == ::std::any::TypeId::of::<::k8s_openapi::ClusterResourceScope>() {
            resource.cluster_scoped()
        } else if scope == ::std::any::TypeId::of::<::k8s_openapi::NamespaceResourceScope>() {
            resource.namespace_scoped()
        } else {
            resource
        }
    }};
}

/// The [`Resource`](crate::Resource) for a type made by kube's `#[derive(CustomResource)]`:
/// `custom!(Website)`.
///
/// Your crate must depend on `kube`, in any version.
#[macro_export]
macro_rules! custom {
    ($type:ty) => {{
        let resource = $crate::Resource::<$type>::new(
            &<$type as ::kube::Resource>::api_version(&()),
            &<$type as ::kube::Resource>::plural(&()),
        )
        .kind(<$type as ::kube::Resource>::kind(&()));
        let scope = ::std::any::TypeId::of::<<$type as ::kube::Resource>::Scope>();
        if scope == ::std::any::TypeId::of::<::kube::core::ClusterResourceScope>() {
            resource.cluster_scoped()
        } else if scope == ::std::any::TypeId::of::<::kube::core::NamespaceResourceScope>() {
            resource.namespace_scoped()
        } else {
            resource
        }
    }};
}
