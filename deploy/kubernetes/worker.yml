# Headless, and with pods that are not ready, so that Prometheus finds each one.
apiVersion: v1
kind: Service
metadata:
  name: streamlineage-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: worker}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
# A worker's identity is in its volume, so a restarted pod takes its partitions straight back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamlineage-worker
spec:
  serviceName: streamlineage-worker
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamlineage, app.kubernetes.io/component: worker}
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
        - name: worker
          image: streamlineage
          args: [run, --state-dir, /var/lib/streamlineage, --http-host, 0.0.0.0, --http-port, "9464"]
          envFrom:
            - configMapRef: {name: streamlineage}
            - secretRef: {name: streamlineage-worker-login}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # /healthz stays up while Kafka is down, because a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamlineage}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
