# Set the image and the brokers, and create the three secrets first: see docs/operate/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamlineage
resources:
  - worker.yml
  - serve.yml
images:
  - {name: streamlineage, newName: registry.example.com/streamlineage, newTag: 0.1.0}
# Its name gets a hash, so a change here restarts the pods.
configMapGenerator:
  - name: streamlineage
    literals:
      - STREAMLINEAGE_BROKERS=kafka.example.com:9093
      - STREAMLINEAGE_LOG_FORMAT=json
