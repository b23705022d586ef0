apiVersion: 1
providers:
  - name: streamlineage
    type: file
    options:
      path: /etc/grafana/dashboards
