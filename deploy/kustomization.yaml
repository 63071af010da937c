# kubectl apply -k deploy, once the Secrets kanca-edge and kanca-server hold the files that kanca.yaml lists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/edge.yaml, kubernetes/server.yaml]
images:
  - {name: kanca, newName: registry.example.com/kanca, newTag: latest}
configMapGenerator:
  - name: kanca
    files: [kanca.yaml]
    options: {disableNameSuffixHash: true} # running pods reload it
