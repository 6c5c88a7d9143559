name: mi-dask

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the store}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the store}

x-node: &node
  image: mi-dask
  init: true
  secrets: [ca.pem, node.pem]
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://store:8333
    AWS_EC2_METADATA_DISABLED: "true"
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786

services:
  store:
    image: chrislusf/seaweedfs:latest
    user: ${STORE_USER:?set it to $(id -u)}
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -filer.localSocket=/data/filer.sock
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -s3.localSocket=/data/s3.sock
    environment: *keys
    volumes: [./store:/data]
    ports: ["127.0.0.1:8333:8333"]

  scheduler:
    <<: *node
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "127.0.0.1:0"]

  worker:
    <<: *node
    command: [dask, worker, --nthreads, "1", --memory-limit, "0", --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler, store]
    restart: on-failure
    deploy:
      replicas: 2

  job:
    <<: *node
    profiles: [job]
    command: [mi-dask, sr, --patches, "5e5", --out, "s3://mi-dask/runs/sr"]

secrets:
  ca.pem:
    file: certificates/ca.pem
  node.pem:
    file: certificates/node.pem
