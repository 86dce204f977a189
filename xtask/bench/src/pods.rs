//! Realistic pods, the same on every run: 8 kB of JSON each, 4.5 kB without `managedFields`.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// The Deployments take these in turn.
pub const NAMESPACES: usize = 50;
const WORDS: &str = "account alert api archive audit auth backup badge basket batch billing blob \
    booking broker cache campaign cart catalog chat checkout claim config consent content coupon \
    credit cron customer dash delivery device digest dispatch edge email event export feed file \
    fleet forecast fraud gateway geo graph identity image import index ingest inventory invoice job \
    ledger license locale login loyalty map market media metric model notify offer order partner \
    payment photo policy price profile promo proxy query queue quota rank rating refund render \
    report review risk route sales search session shard ship signup sms stock stream supply sync \
    tax tenant ticket token trace upload user vault video wallet webhook worker";

/// Makes pods that belong to a number of Deployments.
#[derive(Clone, Copy, Debug)]
pub struct Pods {
    /// How many templates there are. With as many as pods, no two are alike.
    pub deployments: u64,
}

struct Dice(Rng);

impl Dice {
    fn pick<'a>(&mut self, words: &'a str) -> &'a str {
        let at = self.0.usize(..words.split(' ').count());
        words.split(' ').nth(at).unwrap_or_default()
    }

    fn text(&mut self, alphabet: &[u8], length: usize) -> String {
        (0..length).map(|_| char::from(alphabet[self.0.usize(..alphabet.len())])).collect()
    }

    fn suffix(&mut self, length: usize) -> String {
        self.text(b"bcdfghjklmnpqrstvwxz2456789", length)
    }

    fn hex(&mut self, length: usize) -> String {
        self.text(b"0123456789abcdef", length)
    }

    fn uid(&mut self) -> String {
        [8, 4, 4, 4, 12].map(|length| self.hex(length)).join("-")
    }

    fn variable(&mut self) -> Value {
        let (word, sort) =
            (self.pick(WORDS), self.pick("URL HOST PORT ENABLED TOPIC TOKEN POOL_SIZE"));
        let name = format!("{}_{sort}", word.to_uppercase());
        let value = match sort {
            "TOKEN" => {
                let secret = json!({"name": format!("{word}-{}", self.suffix(8)), "key": "token"});
                return json!({"name": name, "valueFrom": {"secretKeyRef": secret}});
            }
            "URL" | "HOST" => format!("https://{word}.{}.svc.cluster.local", self.pick(WORDS)),
            "TOPIC" => format!("{word}-{}-{}", self.pick(WORDS), self.hex(6)),
            "ENABLED" => self.0.bool().to_string(),
            _ => self.0.u32(1..30_000).to_string(),
        };
        json!({"name": name, "value": value})
    }

    fn container(&mut self, name: &str, variables: usize) -> Value {
        let version =
            format!("{}.{}.{}-{}", self.0.u8(..9), self.0.u8(..40), self.0.u8(..20), self.hex(7));
        let variables: Map<String, Value> =
            (0..variables).map(|_| self.variable()).map(|v| (v["name"].to_string(), v)).collect();
        json!({
            "name": name, "image": format!("registry.example.com/{name}:{version}"),
            "env": variables.values().collect::<Vec<_>>(), "resources": {},
            "imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File",
            "terminationMessagePath": "/dev/termination-log",
        })
    }
}

/// A time some seconds into one day.
pub fn time(seconds: u64) -> String {
    format!("2026-09-21T{:02}:{:02}:{:02}Z", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

impl Pods {
    /// Pod number `number`, as a server stores it but for its version.
    pub fn pod(self, number: u64) -> Value {
        let mut own =
            Dice(Rng::with_seed((number + (1 << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let (metadata, spec, digests) = self.template(number % self.deployments);
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        let prefix = pod["metadata"]["generateName"].as_str().unwrap_or_default().to_owned();
        let (node, started) = (own.0.u32(..400), own.0.u64(..80_000));
        let host = format!("10.{}.{}.{}", node % 7, node * 37 % 251, node * 11 % 253 + 1);
        let ip = format!("100.{}.{}.{}", 64 + node / 256, node % 256, own.0.u8(2..255));
        let token = format!("kube-api-access-{}", own.suffix(5));
        pod["spec"]["nodeName"] = format!("ip-{}.ec2.internal", host.replace('.', "-")).into();
        pod["spec"]["volumes"][1]["name"] = token.clone().into();
        pod["spec"]["containers"][0]["volumeMounts"][1]["name"] = token.into();

        let conditions = ["PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready"]
            .map(|sort| json!({"type": sort, "status": "True", "lastProbeTime": null, "lastTransitionTime": time(started + own.0.u64(..30))}));
        let statuses = [0, 1].map(|at| {
            let container = &pod["spec"]["containers"][at];
            let name = container["name"].as_str().unwrap_or_default();
            json!({
                "name": name, "image": container["image"], "ready": true, "started": true, "restartCount": 0,
                "imageID": format!("registry.example.com/{name}@sha256:{}", digests[at]),
                "containerID": format!("containerd://{}", own.hex(64)), "lastState": {},
                "state": {"running": {"startedAt": time(started + own.0.u64(..20))}},
            })
        });
        let status = json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": time(started),
            "hostIP": host, "hostIPs": [{"ip": host}], "podIP": ip, "podIPs": [{"ip": ip}],
            "conditions": conditions, "containerStatuses": statuses,
        });
        let manager = |name: &str, fields: Value| {
            json!({
                "manager": name, "operation": "Update", "apiVersion": "v1", "time": time(started),
                "fieldsType": "FieldsV1", "fieldsV1": field_set(&fields),
            })
        };
        let controller = manager(
            "kube-controller-manager",
            json!({"metadata": pod["metadata"], "spec": pod["spec"]}),
        );
        let mut kubelet = manager("kubelet", json!({"status": status}));
        kubelet["subresource"] = "status".into();

        pod["status"] = status;
        let metadata = &mut pod["metadata"];
        // The number keeps names apart at any scale.
        metadata["name"] = format!("{prefix}{}{}", own.suffix(3), number / self.deployments).into();
        metadata["uid"] = own.uid().into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = time(started).into();
        metadata["managedFields"] = json!([controller, kubelet]);
        pod
    }

    fn template(self, deployment: u64) -> (Value, Value, [String; 2]) {
        let mut dice = Dice(Rng::with_seed(deployment.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let (app, hash) = (format!("{}-{}", dice.pick(WORDS), dice.pick(WORDS)), dice.suffix(10));
        let space = deployment as usize % NAMESPACES;
        let namespace = format!(
            "{}-{}",
            WORDS.split(' ').nth(space * 2).unwrap_or_default(),
            ["prod", "staging", "dev"][space % 3]
        );
        let port = [80, 3000, 5000, 8080, 8443, 9000][dice.0.usize(..6)];
        let mut metadata = json!({
            "generateName": format!("{app}-{hash}-"), "namespace": namespace,
            "labels": {
                "app.kubernetes.io/name": app, "pod-template-hash": hash, "team": dice.pick(WORDS),
                "app.kubernetes.io/version": format!("{}.{}", dice.0.u8(..9), dice.0.u8(..40)),
                format!("example.com/{}", dice.pick(WORDS)): dice.pick(WORDS),
            },
            "annotations": {"checksum/config": dice.hex(64)},
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{hash}"),
                "uid": dice.uid(), "controller": true, "blockOwnerDeletion": true,
            }],
        });
        if dice.0.bool() {
            metadata["annotations"]["prometheus.io/scrape"] = "true".into();
            metadata["annotations"]["prometheus.io/port"] = (port + 1).to_string().into();
        }
        let probe = |path: &str| {
            json!({
                "httpGet": {"path": path, "port": port, "scheme": "HTTP"},
                "periodSeconds": 10, "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3,
            })
        };
        let variables = dice.0.usize(2..10);
        let mut main = dice.container(&app, variables);
        main["ports"] = json!([{"name": "http", "containerPort": port, "protocol": "TCP"}]);
        main["resources"] = json!({
            "requests": {"cpu": format!("{}m", dice.0.u32(1..19) * 50), "memory": format!("{}Mi", dice.0.u32(1..16) * 64)},
            "limits": {"memory": format!("{}Gi", dice.0.u8(1..8))},
        });
        main["readinessProbe"] = probe(dice.pick("/ready /readyz /health/ready"));
        if dice.0.f32() < 0.6 {
            main["livenessProbe"] = probe(dice.pick("/healthz /livez /ping"));
        }
        main["volumeMounts"] = json!([
            {"name": "config", "mountPath": format!("/etc/{app}")},
            {"readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"},
        ]);
        let sidecar = dice.pick("envoy fluent-bit otel-collector vault-agent oauth2-proxy");
        let tolerations = ["not-ready", "unreachable"].map(|taint| {
            json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        let spec = json!({
            "containers": [main, dice.container(sidecar, 1)],
            "volumes": [
                {"name": "config", "configMap": {"name": format!("{app}-{}", dice.suffix(10)), "defaultMode": 420}},
                {"projected": {"defaultMode": 420, "sources": [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]}},
            ],
            "serviceAccountName": app, "serviceAccount": app, "tolerations": tolerations,
            "restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
            "securityContext": {}, "schedulerName": "default-scheduler", "priority": 0,
            "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
        });
        (metadata, spec, [dice.hex(64), dice.hex(64)])
    }
}

/// The fields of `value`, in the notation of `managedFields`.
fn field_set(value: &Value) -> Value {
    let entry = |entry: &Value| {
        let key = ["containerPort", "mountPath", "uid", "type", "ip", "name"]
            .into_iter()
            .find(|key| entry.get(key).is_some())?;
        let mut fields = if key == "uid" { json!({}) } else { field_set(entry) };
        fields["."] = json!({});
        Some((format!("k:{}", json!({key: entry[key]})), fields))
    };
    match value {
        Value::Object(members) => (members.iter())
            .map(|(name, value)| match &**name {
                "containerStatuses" | "secretKeyRef" => (format!("f:{name}"), json!({})),
                _ => (format!("f:{name}"), field_set(value)),
            })
            .collect(),
        Value::Array(entries) => Value::Object(entries.iter().filter_map(entry).collect()),
        _ => json!({}),
    }
}
