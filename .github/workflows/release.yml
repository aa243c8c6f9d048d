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
    env:
      PLATFORMS: linux/amd64,linux/arm64,linux/arm/v7
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - uses: docker/setup-buildx-action@v3
      - name: Name the image
        run: |
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Build, and upload a draft release
        uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean --timeout 60m
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Install the package just built
        run: sudo dpkg -i dist/archcheck_*_amd64.deb
      # No clock goes in, so that a second run of this job finds its image already pushed.
      - name: Build the image to a layout
        run: |
          install -D dist/archcheck_linux_amd64_v1/archcheck build/context/linux/amd64/archcheck
          install -D dist/archcheck_linux_arm64_v8.0/archcheck build/context/linux/arm64/archcheck
          install -D dist/archcheck_linux_arm_7/archcheck build/context/linux/arm/v7/archcheck
          docker buildx build -f Dockerfile --platform "$PLATFORMS" --provenance=false \
            --build-arg BY_PLATFORM=1 --build-arg "SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)" \
            --label "org.opencontainers.image.version=$VERSION" --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --output type=oci,tar=false,rewrite-timestamp=true,dest=build/image build/context
      - name: Gate it before the push
        uses: ./
        with:
          targets: oci:build/image
          platforms: ${{ env.PLATFORMS }}
          deep: true
          fail-on: warning
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # A first release stops here, after the push, until the new package is made public.
      - name: Push it, and pull it as a stranger
        run: archcheck promote "$IMAGE:$VERSION" --from "$IMAGE=oci:build/image" --platforms "$PLATFORMS"
      - name: Publish the release
        run: |
          if [[ $VERSION != *-* ]]; then
            archcheck retag "$IMAGE:$VERSION" --tag "$IMAGE:latest" --force
          fi
          gh release edit "$GITHUB_REF_NAME" --draft=false
        env:
          GH_TOKEN: ${{ github.token }}
