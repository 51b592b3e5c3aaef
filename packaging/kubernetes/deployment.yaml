# Runs the image of ../container/example. docs/containers.md explains each choice.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: supd-example
spec:
  replicas: 2
  selector:
    matchLabels:
      app: supd-example
  template:
    metadata:
      labels:
        app: supd-example
    spec:
      # What `supctl plan shutdown --file supd.toml` gives, and 10 s for supd's own exit.
      terminationGracePeriodSeconds: 17
      containers:
        - name: tree
          image: supd-example
          imagePullPolicy: IfNotPresent
          ports:
            - containerPort: 8080
          readinessProbe:
            exec:
              command: [supctl, health]
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            exec:
              command: [supctl, ping]
            periodSeconds: 10
            timeoutSeconds: 3
          # When root gives up, supd exits 1, and its last lines say why.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 12345
            runAsGroup: 12345
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
