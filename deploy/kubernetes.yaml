# orderjoin on Kubernetes, against a cluster with TLS and SCRAM. Set the image and the brokers, then:
#
#   kubectl create secret generic orderjoin --from-file=kafka-ca.pem \
#     --from-file=kafka-password --from-file=mysql-dsn --from-file=http-token
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: orderjoin
spec:
  clusterIP: None
  selector: {app: orderjoin}
  ports:
    - {name: http, port: 7480}
---
# A pod keeps its name and its disk, so a restart restores only the tail of each changelog.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orderjoin
spec:
  serviceName: orderjoin
  replicas: 3
  podManagementPolicy: Parallel # updates still go one pod at a time, each once the last is ready
  selector:
    matchLabels: {app: orderjoin}
  template:
    metadata:
      labels: {app: orderjoin}
    spec:
      terminationGracePeriodSeconds: 60 # to commit, write state to disk and leave the group
      enableServiceLinks: false # a Service named millrace-http would set MILLRACE_HTTP_* variables
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: orderjoin}
      containers:
        - name: orderjoin
          image: registry.example.com/orderjoin:1
          args: [run, --paid-status=1, --standbys=1]
          env:
            - {name: MILLRACE_BROKERS, value: "kafka-1:9093,kafka-2:9093,kafka-3:9093"}
            - {name: MILLRACE_TLS_CA_FILE, value: /secrets/kafka-ca.pem}
            - {name: MILLRACE_SASL, value: scram-sha-512}
            - {name: MILLRACE_SASL_USER, value: orderjoin}
            - {name: MILLRACE_SASL_PASSWORD_FILE, value: /secrets/kafka-password}
            - {name: MILLRACE_MYSQL_FILE, value: /secrets/mysql-dsn}
            - {name: MILLRACE_HTTP_TOKEN_FILE, value: /secrets/http-token}
          ports:
            - {name: http, containerPort: 7480}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # fails while state is restored
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi} # --memory defaults to 60% of this
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: orderjoin}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orderjoin
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: orderjoin}
