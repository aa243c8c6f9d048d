version: 2
project_name: archcheck

before:
  hooks:
    - sh packaging/completions.sh build/completions

# The same commit and toolchain give the same bytes: no paths, clock or C library go in.
builds:
  - main: ./cmd/archcheck
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets:
      - linux_amd64_v1
      - linux_arm64_v8.0
      - linux_arm_7
      - darwin_amd64_v1
      - darwin_arm64_v8.0
      - windows_amd64_v1

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    builds_info: {owner: root, group: root, mode: 0755, mtime: &date "{{ .CommitDate }}"}
    # With plugin.yaml beside the binary, an unpacked archive is also a Helm plugin.
    files:
      - {src: LICENSE, info: &file {owner: root, group: root, mode: 0644, mtime: *date}}
      - {src: README.md, info: *file}
      - {src: "docs/*", info: *file}
      - {src: plugin.yaml, info: *file}
      - {src: packaging/helm-plugin.sh, info: *file}
      - {src: "build/completions/*", dst: completions, strip_parent: true, info: *file}

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Check that every image of a Kubernetes release pulls and starts on each platform
    maintainer: The archcheck project
    license: Apache-2.0
    section: devel
    recommends: [ca-certificates]
    mtime: *date
    rpm:
      buildhost: reproducible
    contents:
      - {src: LICENSE, dst: /usr/share/doc/archcheck/copyright, file_info: &mode {mode: 0644}}
      - {src: "docs/*", dst: /usr/share/doc/archcheck/, file_info: *mode}
      - {src: plugin.yaml, dst: /usr/share/archcheck/plugin.yaml, file_info: *mode}
      - {src: packaging/helm-plugin.sh, dst: /usr/share/archcheck/packaging/helm-plugin.sh, file_info: *mode}
      - {src: build/completions/archcheck.bash, dst: /usr/share/bash-completion/completions/archcheck, file_info: *mode}
      - {src: build/completions/archcheck.fish, dst: /usr/share/fish/vendor_completions.d/archcheck.fish, file_info: *mode}
      - {src: build/completions/archcheck.zsh, dst: /usr/share/zsh/vendor-completions/_archcheck, packager: deb, file_info: *mode}
      - {src: build/completions/archcheck.zsh, dst: /usr/share/zsh/site-functions/_archcheck, packager: rpm, file_info: *mode}

checksum:
  name_template: checksums.txt

# The release workflow builds the image, and publishes the draft once that has passed.
release:
  # Stated, so that a checkout without a remote can be checked and built too.
  github:
    owner: '{{ dir (envOrDefault "GITHUB_REPOSITORY" "archcheck/archcheck") }}'
    name: '{{ base (envOrDefault "GITHUB_REPOSITORY" "archcheck/archcheck") }}'
  draft: true
  replace_existing_draft: true
  prerelease: auto
