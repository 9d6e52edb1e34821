# Helm 4 takes a post-renderer only as a plugin. This one needs spreadguard on the PATH; see docs/git.md.
apiVersion: v1
type: postrenderer/v1
name: spreadguard
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: spreadguard
      args: [fix, --filename, "-"]
