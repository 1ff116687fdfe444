# Its namespace must allow it: pod-security.kubernetes.io/enforce=privileged
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mitrace
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mitrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mitrace
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9723"
    spec:
      hostPID: true # mitrace sees only the processes of its own PID namespace
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists # a node under pressure is tainted, and is the one to look at
      containers:
        - name: mitrace
          image: registry.example.com/mitrace:0.3.0 # your build of the Containerfile
          args: [export, --cgroup, kubepods, --listen, ":9723"]
          ports:
            - name: metrics
              containerPort: 9723
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 1Gi} # with room for a `kubectl exec ... mitrace triage`
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: # docs/install.md says what each is for
              drop: [ALL]
              add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SYS_RESOURCE]
            # A filter would inflate mitrace's measure of what a system call costs.
            seccompProfile:
              type: Unconfined
            # The runtime's profile forbids reading processes that have another. From Kubernetes 1.30.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: names, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup}
        # It holds only links, whose names say which pod each container is in.
        - name: names
          hostPath: {path: /var/log/containers}
