registry: registry.acme.example

operator:
  repository: acme/operator
  tag: "" # defaults to appVersion

agent:
  repository: acme/agent
  tag: "1.4.0"

gateway:
  repository: acme/gateway
  tag: "2.8.1"

migrate:
  repository: acme/migrate
  tag: "1.4.0"
