# Runs website-controller with just the rights that it needs. Build an image of the example, name it
# below, and run `kubectl apply -f deploy.yaml`.
apiVersion: v1
kind: Namespace
metadata: {name: website-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: website-controller, namespace: website-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: website-controller}
rules:
  # It installs its own definition. An apply that creates needs both create and patch.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [websites.example.com]
    verbs: [create, patch, list, watch]
  - {apiGroups: [example.com], resources: [websites], verbs: [get, list, watch]}
  - {apiGroups: [example.com], resources: [websites/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: website-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: website-controller}
subjects: [{kind: ServiceAccount, name: website-controller, namespace: website-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election, namespace: website-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # With --shard-group in place of --lease, use [create, patch, delete, list, watch].
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election, namespace: website-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects: [{kind: ServiceAccount, name: website-controller, namespace: website-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: website-controller, namespace: website-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: website-controller}
  template:
    metadata:
      labels: {app: website-controller}
    spec:
      serviceAccountName: website-controller
      containers:
        - name: controller
          image: website-controller
          args: [--lease, website-system/website-controller, --admin, ":8080"]
          ports: [{name: admin, containerPort: 8080}]
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
