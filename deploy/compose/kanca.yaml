# For compose.yaml, which publishes these ports on loopback only. See ../kanca.yaml for production.
data_dir: /var/lib/kanca
kafka: {brokers: ["kafka:9092"]}
edge: {listen: ":8470", allow_plain_http: true}
server: {listen: ":8471"}
ops: {listen: ":8472"}
access: {allow_anonymous: true}

sources:
  stripe:
    provider: stripe
    secrets: [{env: STRIPE_SECRET}]
