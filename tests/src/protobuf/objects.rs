//! Objects that use each special type of the built-in APIs, and many ordinary fields.

use serde_json::{Value, json};

use crate::rig::Client;

const TEXT: &str = "<é> & \"quotes\" \\ \n\t\u{1}\u{7f}\u{2028}\u{1f600}";

fn pod_spec() -> Value {
    let probe =
        |port: Value| json!({"httpGet": {"port": port}, "terminationGracePeriodSeconds": 1});
    let term = json!({"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {
        "matchExpressions": [{"key": "a", "operator": "In", "values": ["", "b"]}],
    }});
    json!({
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "securityContext": {"runAsUser": 0, "supplementalGroups": [0, 2_000_000_000]},
        "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": -5}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "volumes": [
            {"name": "empty", "emptyDir": {}},
            {"name": "sized", "emptyDir": {"sizeLimit": "1.5Gi"}},
            {"name": "map", "configMap": {"name": "m", "optional": false, "defaultMode": 0}},
            {"name": "none", "projected": {}},
            {"name": "many", "projected": {"sources": [
                {"secret": {"name": "s"}},
                {"downwardAPI": {"items": [{"path": "cpu", "resourceFieldRef": {
                    "containerName": "c", "resource": "limits.cpu",
                }}]}},
            ]}},
            {"name": "claim", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}},
        ],
        "containers": [{
            "name": "c",
            "image": "i",
            "args": ["", TEXT],
            "env": [{"name": "A"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
            "envFrom": [{"configMapRef": {"name": "m"}}],
            "resources": {"limits": {"cpu": "0.5", "memory": "1e9"}, "requests": {"cpu": "0"}},
            "livenessProbe": probe(json!(80)),
            "startupProbe": probe(json!("web")),
            "readinessProbe": {"grpc": {"port": 1}},
        }],
    })
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}})
}

fn template(restart_policy: &str) -> Value {
    let mut spec = pod_spec();
    spec["restartPolicy"] = restart_policy.into();
    json!({"metadata": {"labels": {"app": "x"}}, "spec": spec})
}

fn definition() -> Value {
    let schema = json!({"type": "object", "properties": {
        "number": {"type": "number", "minimum": -0.000_000_1, "maximum": 1e21, "multipleOf": 0.5},
        "zero": {"type": "integer", "minimum": 0, "default": 2, "example": {"b": [1, null], "a": TEXT}},
        "choice": {"type": "string", "enum": ["a", null], "nullable": true},
        "list": {"type": "array", "items": {"type": "string"}, "maxItems": 0},
        "map": {"type": "object", "additionalProperties": {"type": "boolean"}},
        "open": {"type": "object", "additionalProperties": true},
        "port": {"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]},
    }});
    json!({"metadata": {"name": "shapes.example.com"}, "spec": {
        "group": "example.com",
        "scope": "Cluster",
        "names": {"plural": "shapes", "kind": "Shape"},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        }],
    }})
}

/// Creates the objects, in the namespace `default` or in none, and returns how many there are.
pub(super) async fn create_all(admin: &Client) -> usize {
    let (selector, time) = (json!({"matchLabels": {"app": "x"}}), "2026-01-02T03:04:05.000600Z");
    let workload = json!({"selector": selector, "template": template("Always")});
    let mut stateful = workload.clone();
    stateful["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]);
    let job = json!({"template": template("Never"), "backoffLimit": 0});
    let backend = json!({"service": {"name": "s", "port": {"number": 80}}});
    let webhook = json!({
        "name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": "https://127.0.0.1:1", "caBundle": "AP8="},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["no.example.com"], "apiVersions": ["*"], "resources": ["*"]}],
    });
    let namespaced = json!({
        "v1/pods": {"spec": pod_spec()},
        "v1/podtemplates": {"template": {"spec": pod_spec()}},
        "v1/configmaps": {"data": {"empty": "", "text": TEXT}, "binaryData": {"b": "AP8=", "e": ""}},
        "v1/secrets": {"stringData": {"empty": "", "text": TEXT}, "immutable": false},
        "v1/services": {"spec": {"ports": [{"name": "a", "port": 1, "targetPort": "web"}, {"name": "b", "port": 2}]}},
        "v1/endpoints": {"subsets": [{"addresses": [{"ip": "10.1.1.1"}], "ports": [{"port": 1}]}]},
        "v1/events": {"involvedObject": {"namespace": "default"}, "message": TEXT},
        "v1/limitranges": {"spec": {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Ti"}}]}},
        "v1/persistentvolumeclaims": {"spec": claim_spec()},
        "v1/replicationcontrollers": {"spec": {"replicas": 0, "template": template("Always")}},
        "v1/serviceaccounts": {"imagePullSecrets": [{"name": "s"}]},
        "apps/v1/deployments": {"spec": workload},
        "apps/v1/daemonsets": {"spec": workload},
        "apps/v1/replicasets": {"spec": workload},
        "apps/v1/statefulsets": {"spec": stateful},
        "apps/v1/controllerrevisions": {"revision": 0, "data": {"z": [1.5, null], "a": TEXT}},
        "autoscaling/v2/horizontalpodautoscalers": {"spec": {
            "maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"},
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
        }},
        "batch/v1/jobs": {"spec": job},
        "batch/v1/cronjobs": {"spec": {"schedule": "@daily", "jobTemplate": {"spec": job}}},
        "coordination.k8s.io/v1/leases": {"spec": {"holderIdentity": "", "renewTime": time}},
        "discovery.k8s.io/v1/endpointslices": {"addressType": "IPv4"},
        "events.k8s.io/v1/events": {
            "metadata": {"name": "new"}, "eventTime": time, "series": {"count": 2, "lastObservedTime": time},
            "reportingController": "example.com/a", "reportingInstance": "a", "action": "a", "reason": "a",
            "type": "Normal", "regarding": {"namespace": "default"},
        },
        "networking.k8s.io/v1/ingresses": {"spec": {"rules": [
            {"host": "a.example.com"},
            {"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}},
        ]}},
        "networking.k8s.io/v1/networkpolicies": {"spec": {"ingress": [{}, {"from": [{"podSelector": {}}]}]}},
        "policy/v1/poddisruptionbudgets": {"spec": {"maxUnavailable": 0, "selector": {}}},
        "rbac.authorization.k8s.io/v1/roles": {},
    });
    let cluster_scoped = json!({
        "v1/nodes": {
            "spec": {"taints": [{"key": "a", "effect": "NoExecute", "timeAdded": "1969-01-01T00:00:00Z"}]},
            "status": {"capacity": {"pods": "110"}, "images": [{}], "conditions": [{"type": "Ready", "status": "True"}]},
        },
        "v1/persistentvolumes": {"spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv"},
        }},
        "admissionregistration.k8s.io/v1/validatingwebhookconfigurations": {"webhooks": [webhook]},
        "apiextensions.k8s.io/v1/customresourcedefinitions": definition(),
        "node.k8s.io/v1/runtimeclasses": {"handler": "a", "overhead": {"podFixed": {"cpu": "1m"}}},
        "scheduling.k8s.io/v1/priorityclasses": {"value": -7},
        "storage.k8s.io/v1/csidrivers": {"spec": {"tokenRequests": [{"audience": ""}]}},
        "storage.k8s.io/v1/storageclasses": {"provisioner": "example.com/a", "parameters": {"a": ""}},
    });
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "u", "controller": false});
    let metadata = json!({
        "name": "x", "labels": {"a": "", "b": "c"}, "annotations": {"text": TEXT},
        "ownerReferences": [owner], "finalizers": ["example.com/keep"],
    });
    let mut count = 0;
    for (objects, scope) in [(namespaced, "/namespaces/default"), (cluster_scoped, "")] {
        for (resource, mut object) in
            serde_json::from_value::<serde_json::Map<_, _>>(objects).unwrap()
        {
            let (api_version, plural) = resource.rsplit_once('/').unwrap();
            object.as_object_mut().unwrap().entry("metadata").or_insert(metadata.clone());
            admin.create(&format!("{}{scope}/{plural}", root(api_version)), object).await;
            count += 1;
        }
    }
    admin.delete("/api/v1/namespaces/default/secrets/x").await;
    count
}

/// The path under which an API version is served.
pub(super) fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" })
}
