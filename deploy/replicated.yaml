# Three replicas that share a PostgreSQL database, behind a Service, with TLS and tokens.
# It needs the Secrets `charmline` and `charmline-tls`, and the image: see docs/running/production.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: charmline
automountServiceAccountToken: false
---
# All that readiness waits need, in this namespace. Add the other kinds that you wait on.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: charmline-readiness
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods, services]
    verbs: [get, list, watch]
  # For the diagnosis of a failed wait. Without these, it says what it could not read.
  - apiGroups: [""]
    resources: [events, pods/log]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: charmline-readiness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: charmline-readiness}
subjects:
  - {kind: ServiceAccount, name: charmline}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: charmline
data:
  config.yaml: |
    listen: ["0.0.0.0:50051"]
    tls_certificate: /run/secrets/tls/tls.crt
    tls_key: /run/secrets/tls/tls.key
    store_file: /run/secrets/charmline/store-url
    store_key_file: /run/secrets/charmline/key
    state_dir: /var/lib/charmline/state
    probe_listen: 0.0.0.0:9090
    log_format: json
    # otlp_endpoint: http://otel-collector:4317
    shutdown_grace: 20s
    kubeconfig: /etc/charmline/kubeconfig
    access:
      callers:
        - name: admin
          role: admin
          token_file: /run/secrets/charmline/admin-token
        - name: app
          role: operator
          token_file: /run/secrets/charmline/app-token
  # The default cluster is the pod's own, as the account above.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: pod
    contexts:
      - name: pod
        context: {cluster: pod, user: pod}
    clusters:
      - name: pod
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /run/secrets/account/ca.crt
    users:
      - name: pod
        user:
          tokenFile: /run/secrets/account/token
---
apiVersion: v1
kind: Service
metadata:
  name: charmline
spec:
  selector: {app.kubernetes.io/name: charmline}
  ports:
    # Never `tls` or `tcp`: a mesh would pass those through, with any identity header that a caller
    # has forged. In a mesh this port works only once the server's own TLS is off.
    - {name: api, port: 50051, targetPort: api, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: charmline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: charmline}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: charmline
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: charmline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: charmline}
    spec:
      serviceAccountName: charmline
      # More than the preStop sleep and shutdown_grace together.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: charmline}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: charmline
          image: charmline:0.1.0
          args: [serve, --config, /etc/charmline/config.yaml]
          ports:
            - {name: api, containerPort: 50051}
            - {name: probes, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Lets the Service forget this pod before it refuses connections.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/charmline, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/charmline, readOnly: true}
            - {name: tls, mountPath: /run/secrets/tls, readOnly: true}
            - {name: account, mountPath: /run/secrets/account, readOnly: true}
            - {name: state, mountPath: /var/lib/charmline}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: charmline}
        - name: secrets
          secret:
            secretName: charmline
            defaultMode: 0440
            items:
              - {key: admin-token, path: admin-token}
              - {key: app-token, path: app-token}
              - {key: key, path: key}
              - {key: store-url, path: store-url}
        - name: tls
          secret:
            secretName: charmline-tls
            defaultMode: 0440
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
        - name: state
          emptyDir: {}
        - name: scratch
          emptyDir: {}
