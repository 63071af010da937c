# yaml-language-server: $schema=../docs/kanca.schema.json
#
# Production: Apache Kafka, with edges and servers on hosts of their own. Both roles read this one
# file, and each needs only its own files beside it:
#
#   both:    kafka-ca.crt kafka-username kafka-password
#   edge:    stripe-secret github-secret
#   server:  tls.crt tls.key billing-token admin-token

data_dir: /var/lib/kanca
log: {format: json}

kafka:
  brokers: [kafka-1.example.internal:9093, kafka-2.example.internal:9093, kafka-3.example.internal:9093]
  tls: {ca: kafka-ca.crt}
  sasl:
    mechanism: scram-sha-512
    username: {file: kafka-username}
    password: {file: kafka-password}

edge:
  listen: ":8470"
  allow_plain_http: true          # a load balancer in front ends TLS
  trusted_proxies: [10.0.0.0/8]   # narrow this to the load balancer's addresses

server:
  listen: ":8471"
  tls: {cert: tls.crt, key: tls.key}

ops:
  listen: ":8472"
  console: false                  # to turn it on, give this listener TLS too

access:
  identities:
    billing:
      tokens: [{file: billing-token}]
      roles: [consume]
      subscriptions: [billing]
    admin:
      tokens: [{file: admin-token}]
      roles: [admin]

sources:
  stripe:
    provider: stripe
    secrets: [{file: stripe-secret}]
  github:
    provider: github
    secrets: [{file: github-secret}]
