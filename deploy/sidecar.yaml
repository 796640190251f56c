# charmline beside one application, on loopback, with its state in SQLite on a volume.
# It needs the Secret `charmline-sidecar`, and both images: see docs/running/production.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: charmline-sidecar
automountServiceAccountToken: false
---
# All that readiness waits need, in this namespace. Add the other kinds that you wait on.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: charmline-sidecar-readiness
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
  name: charmline-sidecar-readiness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: charmline-sidecar-readiness}
subjects:
  - {kind: ServiceAccount, name: charmline-sidecar}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: charmline-sidecar
data:
  config.yaml: |
    listen: ["127.0.0.1:50051"]
    state_dir: /var/lib/charmline/state
    store_key_file: /run/secrets/charmline/key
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
    # To declare a controller, make the Secret `charmline-controller`, and uncomment this.
    # controllers:
    #   - name: main
    #     endpoints: ["10.0.0.5:17070"]
    #     user: admin
    #     password_file: /run/secrets/controller/password
    #     ca_certificate_file: /run/secrets/controller/ca.crt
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
kind: PersistentVolumeClaim
metadata:
  name: charmline-sidecar
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  # One server uses a state folder at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app}
    spec:
      serviceAccountName: charmline-sidecar
      # The application's own time to stop, and then shutdown_grace.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # A native sidecar: ready before the application starts, and stopped after it.
        - name: charmline
          image: charmline:0.1.0
          restartPolicy: Always
          args: [serve, --config, /etc/charmline/config.yaml]
          ports:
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
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/charmline, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/charmline, readOnly: true}
            - {name: account, mountPath: /run/secrets/account, readOnly: true}
            - {name: controller, mountPath: /run/secrets/controller, readOnly: true}
            - {name: state, mountPath: /var/lib/charmline}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: app
          image: your-application:1.0
          env:
            - {name: CHARMLINE_SERVER, value: "127.0.0.1:50051"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: app-token, mountPath: /run/secrets/charmline, readOnly: true}
      volumes:
        - name: config
          configMap: {name: charmline-sidecar}
        - name: secrets
          secret:
            secretName: charmline-sidecar
            defaultMode: 0440
            items:
              - {key: admin-token, path: admin-token}
              - {key: app-token, path: app-token}
              - {key: key, path: key}
        # The application sees its own token, and no other secret.
        - name: app-token
          secret:
            secretName: charmline-sidecar
            defaultMode: 0440
            items:
              - {key: app-token, path: token}
        - name: controller
          secret:
            secretName: charmline-controller
            optional: true
            defaultMode: 0440
            items:
              - {key: password, path: password}
              - {key: ca.crt, path: ca.crt}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
        - name: state
          persistentVolumeClaim: {claimName: charmline-sidecar}
        - name: scratch
          emptyDir: {}
