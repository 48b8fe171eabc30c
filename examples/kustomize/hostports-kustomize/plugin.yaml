# A post-renderer for Helm 4, which takes one only as a plugin.
apiVersion: v1
type: postrenderer/v1
name: hostports-kustomize
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: sh
    args: ["${HELM_PLUGIN_DIR}/kustomize.sh"]
