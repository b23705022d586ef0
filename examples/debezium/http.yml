transport:
  type: http
  url: http://localhost:8080
  compression: gzip
  auth:
    type: api_key
    apiKey: YOUR-KEY
