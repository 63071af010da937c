# iyzico
# Direct, hosted-page and subscription formats. iyzico must turn on X-IYZ-SIGNATURE-V3 for the account.
# A few fields are signed, with nothing between them, so whoever captured a request could move
# digits between the payment id and the conversation id. Such a copy keeps the event's id.
# Subscription bodies without merchantId need params.merchant_id.
format: json
verify:
  algorithm: hmac-sha256
  signature: header('X-IYZ-SIGNATURE-V3')
  variants:
    - when: &subscription present(body.subscriptionReferenceCode)
      signed: >-
        first(params.merchant_id, body.merchantId) + secret + body.iyziEventType +
        body.subscriptionReferenceCode + body.orderReferenceCode + body.customerReferenceCode
      require: body.iyziEventType.matches('^subscription[.]')
    - when: "!present(body.subscriptionReferenceCode) && present(body.token)"
      signed: secret + body.iyziEventType + body.iyziPaymentId + body.token + first(body.paymentConversationId, '') + body.status
      require: (body.iyziEventType + ' ' + body.iyziPaymentId + ' ' + body.status).matches('^[A-Z0-9_]*[A-Z] [0-9]+ [A-Z][A-Z0-9_]+$')
    - when: "!present(body.subscriptionReferenceCode) && !present(body.token)"
      signed: secret + body.iyziEventType + body.paymentId + first(body.paymentConversationId, '') + body.status
      require: (body.iyziEventType + ' ' + body.paymentId + ' ' + body.status).matches('^[A-Z0-9_]*[A-Z] [0-9]+ [A-Z][A-Z0-9_]+$')
event:
  # iyziReferenceCode is not signed, so the id comes from the fields that are.
  fallback_id: signed
  type: body.iyziEventType
  resource: body.paymentId
  occurred_at: body.iyziEventTime
  attributes:
    status: body.status
    order_reference: body.paymentConversationId
  variants:
    - when: *subscription
      resource: body.subscriptionReferenceCode
      attributes:
        status: body.iyziEventType.after('subscription.order.')
        order_reference: body.orderReferenceCode
    - when: present(body.token)
      resource: body.iyziPaymentId
sample:
  body: |
    {"iyziEventType": "API_AUTH", "iyziEventTime": {{unix_ms}}, "iyziReferenceCode": "{{id}}", "paymentId": 1001,
     "paymentConversationId": "order-{{id}}", "status": "SUCCESS"}
