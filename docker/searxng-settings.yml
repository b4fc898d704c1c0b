use_default_settings: true
server:
  # It signs links to pictures, which are not used, and no port is published. SearXNG only refuses its own default.
  secret_key: reached-only-by-evie
  # With the limiter, a request for JSON gets 429.
  limiter: false
  image_proxy: false
search:
  formats: [html, json]
