sources:
  stripe:
    provider: stripe
    secrets: [{env: STRIPE_SECRET}]
    fetch:
      host: http://127.0.0.1:8480/api # the stand-in; leave it out for Stripe itself
      params: {api_key: {env: STRIPE_API_KEY}}
