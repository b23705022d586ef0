# For clients. It has the pod as soon as that listens, since pushing needs no graph.
apiVersion: v1
kind: Service
metadata:
  name: streamlineage
spec:
  selector: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Headless, and with pods that are not ready, so that Prometheus finds each one.
apiVersion: v1
kind: Service
metadata:
  name: streamlineage-serve
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# The volume holds the graph and the runs, so a restart reads only what is new.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamlineage-serve
spec:
  serviceName: streamlineage-serve
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: serve}
    spec:
      # Service links are STREAMLINEAGE_* variables, which would be read as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: streamlineage
          # It admits nobody unless access.toml has a key or a provider. The audit log goes to standard output.
          args: [serve, --state-dir, /var/lib/streamlineage, --http-host, 0.0.0.0, --http-port, "8080",
                 --config, /etc/streamlineage/access.toml, --audit-log, "-"]
          envFrom:
            - configMapRef: {name: streamlineage}
            - secretRef: {name: streamlineage-serve-login}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          # /healthz stays up while Kafka is down, because a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz, which would keep pushes out until the graph is read. Until then, serve refuses reads itself.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 15
            timeoutSeconds: 5
          resources:
            # For a million edges and a million runs: see docs/performance.md.
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamlineage}
            - {name: tmp, mountPath: /tmp}
            - {name: access, mountPath: /etc/streamlineage, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: access, secret: {secretName: streamlineage-access}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
