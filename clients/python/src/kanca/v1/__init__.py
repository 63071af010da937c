"""The generated messages and stubs of the kanca.v1 API."""
