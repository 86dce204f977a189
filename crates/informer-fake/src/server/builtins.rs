//! The built-in types that a cluster starts with.

use std::sync::{Arc, LazyLock};

use informer_api::{ApiResource, ResourceScope};

use super::schema;
use super::types::Type;

/// The API version, plural and kind, then `N` if it is namespaced, `S` if it has a status
/// subresource, `G` if it has generations and `R` if its replicas can be scaled, then (after a plus)
/// categories, short names and (after a dot) selectable fields.
const TABLE: &str = "
v1 configmaps ConfigMap N cm
v1 endpoints Endpoints N ep
v1 events Event N ev .reason .type .involvedObject.kind .involvedObject.name \
    .involvedObject.namespace .involvedObject.uid .involvedObject.apiVersion
v1 limitranges LimitRange N limits
v1 namespaces Namespace S ns .status.phase
v1 nodes Node S no .spec.unschedulable
v1 persistentvolumeclaims PersistentVolumeClaim NS pvc
v1 persistentvolumes PersistentVolume S pv
v1 pods Pod NSG +all po .spec.nodeName .spec.restartPolicy .spec.schedulerName .spec.hostNetwork \
    .spec.serviceAccountName .status.phase .status.podIP .status.nominatedNodeName
v1 resourcequotas ResourceQuota NS quota
v1 secrets Secret N .type
v1 serviceaccounts ServiceAccount N sa
v1 services Service NS +all svc .spec.clusterIP .spec.type
apps/v1 daemonsets DaemonSet NSG +all ds
apps/v1 deployments Deployment NSGR +all deploy
apps/v1 replicasets ReplicaSet NSGR +all rs .status.replicas
apps/v1 statefulsets StatefulSet NSGR +all sts
autoscaling/v2 horizontalpodautoscalers HorizontalPodAutoscaler NS +all hpa
batch/v1 cronjobs CronJob NSG +all cj
batch/v1 jobs Job NSG +all
networking.k8s.io/v1 ingresses Ingress NSG ing
networking.k8s.io/v1 networkpolicies NetworkPolicy NG netpol
policy/v1 poddisruptionbudgets PodDisruptionBudget NSG pdb
rbac.authorization.k8s.io/v1 clusterrolebindings ClusterRoleBinding -
rbac.authorization.k8s.io/v1 clusterroles ClusterRole -
rbac.authorization.k8s.io/v1 rolebindings RoleBinding N
rbac.authorization.k8s.io/v1 roles Role N
storage.k8s.io/v1 storageclasses StorageClass - sc
apiextensions.k8s.io/v1 customresourcedefinitions CustomResourceDefinition SG +api-extensions crd crds
coordination.k8s.io/v1 leases Lease N
discovery.k8s.io/v1 endpointslices EndpointSlice NG
";

pub(crate) static BUILTINS: LazyLock<Vec<Arc<Type>>> =
    LazyLock::new(|| TABLE.lines().filter_map(row).collect());

fn row(line: &str) -> Option<Arc<Type>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [api_version, plural, kind, traits, rest @ ..] = &words[..] else { return None };
    let scope =
        if traits.contains('N') { ResourceScope::Namespaced } else { ResourceScope::Cluster };
    let short_names = rest.iter().copied().filter(|word| !word.starts_with(['.', '+']));
    let api = ApiResource::new(api_version, plural, kind, scope)
        .with_short_names(short_names)
        .with_categories(rest.iter().filter_map(|word| word.strip_prefix('+')));
    Some(Arc::new(Type {
        is_builtin: true,
        has_status: traits.contains('S'),
        has_generation: traits.contains('G'),
        scale: traits.contains('R').then(|| ["/spec/replicas".into(), "/status/replicas".into()]),
        fields: rest.iter().filter_map(|word| word.strip_prefix('.')).map(Into::into).collect(),
        schema: schema::of_builtin(kind),
        ..Type::custom(api)
    }))
}
