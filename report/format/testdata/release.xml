<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="archcheck" tests="8" failures="3" errors="1">
  <testsuite name="archcheck" tests="8" failures="3" errors="1">
    <testcase name="docker.io/library/legacy:1" classname="archcheck" file="chart/templates/legacy.yaml" line="31">
      <system-out>ignored platform-missing: docker.io/library/legacy:1 (linux/arm64): the image has only linux/amd64&#xA;At chart/templates/legacy.yaml:31, Deployment/legacy, container main&#xA;Ignored: replaced in 2.0&#xA;Fix: Build it.</system-out>
    </testcase>
    <testcase name="ghcr.io/acme/agent:2.0" classname="archcheck" file="chart/templates/agent.yaml" line="31">
      <failure type="binary-mismatch" message="/agent is built for amd64">error binary-mismatch: ghcr.io/acme/agent:2.0 (linux/arm64): /agent is built for amd64&#xA;At chart/templates/agent.yaml:31, Deployment/agent, container main&#xA;Fix: Build it for arm64.</failure>
    </testcase>
    <testcase name="ghcr.io/acme/new:2.0" classname="archcheck" file="chart/templates/new.yaml" line="31">
      <failure type="not-public" message="it is private or missing">error not-public: ghcr.io/acme/new:2.0: it is private or missing&#xA;At chart/templates/new.yaml:31, Deployment/new, container main&#xA;Fix: Make it public, or set `visibility: any`.</failure>
    </testcase>
    <testcase name="ghcr.io/acme/operator:0.1.0" classname="archcheck" file="chart/templates/operator.yaml" line="31">
      <failure type="platform-missing" message="it has no linux/amd64 image: it is a lone linux/arm64 image">error platform-missing: ghcr.io/acme/operator:0.1.0 (linux/amd64): it has no linux/amd64 image: it is a lone linux/arm64 image&#xA;At chart/templates/operator.yaml:31, Deployment/operator, container main&#xA;Set by chart/values.yaml:4, image.repository&#xA;Set by --set, image.tag&#xA;Fix: The builds exist under sibling tags. Add them to the index, which keeps what it already has:&#xA;  archcheck assemble ghcr.io/acme/operator:0.1.0-amd64 ghcr.io/acme/operator:0.1.0-armv7 --tag ghcr.io/acme/operator:0.1.0&#xA;&#xA;error platform-missing: ghcr.io/acme/operator:0.1.0 (linux/arm/v7): it has no linux/arm/v7 image: it is a lone linux/arm64 image&#xA;At chart/templates/operator.yaml:31, Deployment/operator, container main&#xA;Set by chart/values.yaml:4, image.repository&#xA;Set by --set, image.tag&#xA;Fix: The builds exist under sibling tags. Add them to the index, which keeps what it already has:&#xA;  archcheck assemble ghcr.io/acme/operator:0.1.0-amd64 ghcr.io/acme/operator:0.1.0-armv7 --tag ghcr.io/acme/operator:0.1.0</failure>
    </testcase>
    <testcase name="ghcr.io/acme/web:2.0" classname="archcheck" file="chart/templates/web.yaml" line="31"></testcase>
    <testcase name="quay.io/acme/slow:1" classname="archcheck" file="chart/templates/slow.yaml" line="31">
      <error type="unreachable" message="quay.io answered 503">error unreachable: quay.io/acme/slow:1: quay.io answered 503&#xA;At chart/templates/slow.yaml:31, Deployment/slow, container main&#xA;Fix: Run again.</error>
    </testcase>
    <testcase name="registry.example.com/platform/ingress/kube-webhook-certgen:v1.4.4@sha256:a9f03b34a3cbfbb26d103a14046ab2c5130a80c3d69d526ff8063d2b37b9fd3f" classname="archcheck" file="chart/templates/release-ingress-admission-create-certificate.yaml" line="31">
      <system-out>warning stale-digest: registry.example.com/platform/ingress/kube-webhook-certgen:v1.4.4@sha256:a9f03b34a3cbfbb26d103a14046ab2c5130a80c3d69d526ff8063d2b37b9fd3f: the tag now points elsewhere&#xA;At chart/templates/release-ingress-admission-create-certificate.yaml:31, Deployment/release-ingress-admission-create-certificate, container main&#xA;Fix: Update the digest.</system-out>
    </testcase>
    <testcase name="DaemonSet/node agent" classname="archcheck" file="my chart/ds.yaml" line="9">
      <system-out>warning unschedulable: DaemonSet/node agent (linux/arm/v7): its nodeSelector admits no such node&#xA;At my chart/ds.yaml:9, DaemonSet/node agent, namespace ops&#xA;Fix: Remove the selector.</system-out>
    </testcase>
    <system-out>Ignored 1 finding (platform-missing): replaced in 2.0&#xA;Skipped visibility: a staging copy was asked (ghcr.io/acme/web:2.0)&#xA;Note: 2 components are switched off in the values; --optional checks them too&#xA;FAIL: 7 images, 1 could not be checked, 3 errors, 2 warnings, 1 ignored.</system-out>
  </testsuite>
</testsuites>
