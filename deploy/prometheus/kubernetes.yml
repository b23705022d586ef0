# For deploy/kubernetes. The headless services list every pod, ready or not.
# DNS adds no `namespace` label, which would displace the job namespace that the metrics carry.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamlineage-worker
    dns_sd_configs:
      - names: [_http._tcp.streamlineage-worker.streamlineage.svc.cluster.local]
  - job_name: streamlineage-serve
    # A file beside this one, with a key whose role has metrics = true.
    authorization:
      credentials_file: streamlineage.key
    dns_sd_configs:
      - names: [_http._tcp.streamlineage-serve.streamlineage.svc.cluster.local]
