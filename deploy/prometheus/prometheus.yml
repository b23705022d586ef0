# For docker-compose.yml. The rules and the dashboard rely on these two job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamlineage-worker
    static_configs:
      - targets: ["processor:9464"]
  - job_name: streamlineage-serve
    static_configs:
      - targets: ["serve:8080"]
