name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency: release

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  release:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Name the image
        run: |
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Build, and push a draft release and a candidate image
        uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean --timeout 60m
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Install the package just built
        run: sudo dpkg -i dist/archcheck_*_amd64.deb
      # A first release stops here until the new package is made public.
      - name: Gate the candidate
        uses: ./
        with:
          targets: ${{ env.IMAGE }}:${{ env.VERSION }}-candidate
          platforms: linux/amd64,linux/arm64,linux/arm/v7
          deep: true
          fail-on: warning
      - name: Promote it
        run: |
          archcheck retag "$IMAGE:$VERSION-candidate" --tag "$IMAGE:$VERSION"
          if [[ $VERSION != *-* ]]; then
            archcheck retag "$IMAGE:$VERSION" --tag "$IMAGE:latest" --force
          fi
          gh release edit "$GITHUB_REF_NAME" --draft=false
        env:
          GH_TOKEN: ${{ github.token }}
