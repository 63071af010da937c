# WhatsApp
provider: meta
