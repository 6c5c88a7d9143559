apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: mi-dask
spec:
  job:
    spec:
      restartPolicy: Never  # or a cancelled or hopeless job would start again for ever
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 1000
      volumes: &volumes
        - name: tls
          secret:
            secretName: mi-dask-tls
      containers:
        - name: job
          image: &image registry.example.org/mi-dask:0.1.0
          args: [mi-dask, sr, --patches, "5e6", --out, "s3://my-bucket/runs/sr"]
          env: &scheduler
            - name: DASK_SCHEDULER_ADDRESS
              value: tls://mi-dask-scheduler:8786
          envFrom: &store
            - secretRef:
                name: mi-dask-store
          volumeMounts: &mounts
            - name: tls
              mountPath: /run/secrets/ca.pem
              subPath: ca.pem
            - name: tls
              mountPath: /run/secrets/node.pem
              subPath: node.pem
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
  cluster:
    spec:
      scheduler:
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "127.0.0.1:0"]
              ports:
                - name: tcp-comm
                  containerPort: 8786
                  protocol: TCP
              readinessProbe:
                tcpSocket:
                  port: tcp-comm
              volumeMounts: *mounts
              securityContext: *unprivileged
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: mi-dask
            dask.org/component: scheduler
          ports:
            - name: tcp-comm
              protocol: TCP
              port: 8786
              targetPort: tcp-comm
      worker:
        replicas: 8
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --nthreads, "1", --memory-limit, "0", --dashboard-address, "127.0.0.1:0"]
              env: *scheduler
              envFrom: *store
              volumeMounts: *mounts
              securityContext: *unprivileged
              resources:
                requests:
                  cpu: "1"
                  memory: 3Gi
