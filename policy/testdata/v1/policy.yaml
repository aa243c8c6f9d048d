# Every key of version 1. Users have files like this one, so it must load, with
# the same meaning, in every later release. Add new fixtures; never edit this.
version: 1
platforms: [linux/amd64, linux/arm64, linux/arm/v7]
visibility: public
registries: [ghcr.io/acme, registry.k8s.io]
deep: true
checks: {short-name: off, stale-digest: error, not-private: warning}
extraImages: [ghcr.io/acme/installer:1.4.0]
imagePaths: [{kind: Database, path: spec.engine.ref}]
charts:
  profiles:
    - {name: ha, values: [values-ha.yaml], set: [metrics.enabled=true]}
images:
  - match: ghcr.io/acme/enterprise-*
    platforms: [linux/amd64]
    visibility: private
    signature: {key: cosign.pub, tlog: false}
  - match: registry.k8s.io/**
    signature:
      identity: release@example.com
      issuer: https://issuer.example.com
      trustedRoot: trusted_root.json
  - match: docker.io/library/legacy
    ignore: [platform-missing]
    reason: replaced in 2.0
    until: 2027-03-01
